import pytest
from hypothesis import given
from hypothesis import strategies as st

from ced import UserError
from ced.data.corpus import load_corpus
from ced.data.groups import balanced_groups, choose_groups, in_order, published_groups
from ced.data.tasks import oracle_task
from tests.mini import window, write_lines


def test_published_groups():
    for name, sizes in (("maven", [33, 30, 39, 35, 31]), ("ace05", [9, 6, 5, 5, 8])):
        groups = published_groups(name)
        assert [len(group) for group in groups] == sizes
        assert len(set().union(*groups)) == sum(sizes)


@pytest.mark.parametrize(
    ("order", "first_types"),
    [
        (0, "Violence Military_operation Commerce_buy Justifying Testing"),
        (1, "Testing Justifying Commerce_buy Military_operation Violence"),
        (2, "Violence Justifying Military_operation Testing Commerce_buy"),
        (3, "Military_operation Commerce_buy Violence Justifying Testing"),
        (4, "Justifying Testing Violence Military_operation Commerce_buy"),
    ],
)
def test_published_orders(order, first_types):
    assert [task[0] for task in in_order(published_groups("maven"), order)] == first_types.split()


@pytest.mark.parametrize("count", [3, 4, 6, 12])
def test_the_five_orders_are_distinct_permutations_for_any_number_of_groups(count):
    groups = tuple((f"{index:02}",) for index in range(count))
    orders = {in_order(groups, order) for order in range(5)}
    assert [tuple(sorted(order)) for order in orders] == [groups] * 5


def test_two_groups_have_no_third_order():
    with pytest.raises(UserError, match="only 2 order"):
        in_order((("A",), ("B",)), 2)


@given(st.lists(st.integers(1, 500), min_size=5, max_size=40), st.integers(1, 5))
def test_balanced_groups_differ_by_no_more_than_one_type(counts, wanted):
    mentions = {f"T{index}": count for index, count in enumerate(counts)}
    groups = balanced_groups(mentions, wanted)
    totals = [sum(mentions[name] for name in group) for group in groups]
    assert sorted(name for group in groups for name in group) == sorted(mentions)
    assert min(totals) > 0
    assert max(totals) - min(totals) <= max(counts)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (7, "cannot fill 7 groups"),
        ("ace05", "no training mention of the group Justice:Convict"),
        ((("Atack",),), "Did you mean 'Attack'"),
        ((("Attack",), ("Attack", "Pay")), "2 times"),
    ],
)
def test_groups_that_do_not_fit(corpus, setting, message):
    with pytest.raises(UserError, match=message):
        choose_groups(load_corpus(corpus), setting)


def test_oracle_negatives(tmp_path):
    record = window("old new later none", (0, 1, "Old"), (1, 2, "New"), (2, 3, "Later"))
    for split in ("train", "dev", "test"):
        write_lines(tmp_path / f"{split}.json", [record])
    task = oracle_task(load_corpus(tmp_path), ["Old"], ("New",))
    assert (task.train.rows.tolist(), task.train.labels.tolist()) == ([1, 2, 3], [2, 0, 0])
    assert (task.dev.rows.tolist(), task.dev.labels.tolist()) == ([4, 5, 6, 7], [1, 2, 0, 0])
