import torch

from ced.models.kernel import Kernel, KernelTerm, from_bytes, to_bytes
from ced.training.model_folder import pack, unpack


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_all_terms_at_once_add_what_each_does_alone():
    vectors, logits = random(50, 24), random(50, 5)
    empty = Kernel.fitted_to(vectors, layers=2)
    points = empty.place(vectors)
    terms = [
        KernelTerm(label, to_bytes(points[n : 3 * n]), random(2 * n), random(12, seed=n), n / 4, power)
        for n, (label, power) in enumerate([(3, 1), (1, 16), (3, 32), (2, 1)])
    ]
    plain = logits.clone()
    for term in terms:
        cosines, power = points @ from_bytes(term.anchors).T, 2 * term.power
        plain[:, term.label] += (
            cosines.clamp(min=0) ** power @ term.weights + points @ term.direction + term.bias
        )

    stored = Kernel(empty.with_terms(terms).state_dict())
    torch.testing.assert_close(stored(vectors, logits), plain)
    assert [term.power for term in stored.terms] == [1, 16, 32, 1]
    assert torch.equal(empty(vectors, logits), logits)


def test_points_have_the_length_1_even_if_a_dimension_never_varies():
    vectors = random(50, 24).index_fill(1, torch.tensor([0, 12]), 3)
    points = Kernel.fitted_to(vectors, layers=2).place(vectors)
    torch.testing.assert_close(points.norm(dim=1), torch.ones(50))
    torch.testing.assert_close(from_bytes(to_bytes(points)), points, rtol=0, atol=0.01)


def test_packing_saves_room_and_loses_nothing():
    one_piece = random(20, 64).half().float().repeat(1, 2)
    state = {"exemplars/A": one_piece, "exemplars/B": random(3, 128), "exemplars/C": random(0, 128)}
    state |= {"mixtures/weights/A": random(3), "own/state/odd": random(2, 3)}
    packed = pack(state)
    torch.testing.assert_close(unpack(packed), state, rtol=0, atol=0)
    assert packed["exemplars/A"].nbytes == one_piece.nbytes / 4
