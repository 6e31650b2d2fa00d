import pytest

import ced


@pytest.mark.parametrize(
    "override",
    [
        "head.width=10000000",
        "memory.size=1000000000",
        "generator.ratio=1e9",
        f"train.batch_size={2**64}",
        "sam.rho=1e300",
    ],
)
def test_a_value_that_no_machine_could_hold_is_refused_by_its_key(train, override):
    key, value = override.split("=")
    with pytest.raises(ced.UserError, match=f"{key} cannot be '{value}'. The limit is"):
        train("sharpseq", {key: value})


def test_aliases_that_multiply_are_refused_and_plain_ones_are_read(mini_settings, tmp_path):
    lines = ["a0: &a0 [x, x, x]", *(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 12))]
    for text in ("\n".join(lines), "a: &a [*a]"):
        (tmp_path / "c.yaml").write_text(text)
        with pytest.raises(ced.UserError, match=r"c.yaml: with its aliases written out"):
            ced.train(tmp_path / "c.yaml")
    (tmp_path / "s.yaml").write_text("grid: {seed: &few [1, 2], memory.size: *few}")
    assert (
        len(ced.sweep(tmp_path / "s.yaml", mini_settings, out=tmp_path / "out", dry_run=True)["trials"]) == 4
    )
