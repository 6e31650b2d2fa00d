"""The one ranking of settings."""

import pytest

import ced
from benchmarks.synthetic_runs import GROUPS, manifest, write_listing, write_run
from ced.cli.sweep_tables import print_ranking
from ced.data.score import DOCUMENT_GROUPS
from ced.sweeps.analysis import summarize
from ced.sweeps.best import top_sweep
from ced.sweeps.storage.sweep_folder import SweepFolder
from tests.reports.reader import columns, table


def trial(name, dev_f1, test=0, seed=0, **changes):
    found = {"values": {"method": name, "seed": seed}, "status": "finished", "folder": f"{name}-{seed}"}
    scores = {"dev_f1": dev_f1, "test_f1": [test], "candidates": "tags", "protocol": "p"}
    return found | scores | {"seed": seed, "task_types": [["A"]]} | changes


def names(trials, kind="ranking"):
    return [setting["values"]["method"] for setting in summarize(trials)[kind]]


def test_settings_are_ranked_by_mean_final_dev_f1_alone():
    trials = [
        trial("a", [90, 70], 90),
        trial("a", [90, 40], 90, 1),
        trial("b", [0, 59], 10),
        trial("b", [0, 61], 20, 1),
    ]
    summary = summarize([*trials, trial("c", [99, 99], 99), trial("c", [], seed=1, status="failed")])
    assert [(own["dev_f1"], own["test_f1"], own["folders"]) for own in summary["ranking"]] == [
        (60, 15, ["b-0", "b-1"]),
        (55, 90, ["a-0", "a-1"]),
    ]
    assert summary["best_model"] == "b-1/model"


def test_the_joint_bound_is_no_competitor_unless_all_are_joint():
    joint = trial("joint", [90])
    assert [names([joint, trial("kt", [80, 60])], kind) for kind in ("ranking", "bounds")] == [
        ["kt"],
        ["joint"],
    ]
    assert summarize([joint, trial("kt", [], status="pending", tasks=2)])["best_model"] is None
    assert names([joint, trial("prompt-joint", [91])]) == ["prompt-joint", "joint"]


def test_scores_from_raw_text_come_first():
    assert names([trial("given", [76], candidates="content_words"), trial("raw", [66])]) == ["raw", "given"]


def test_the_status_the_closing_table_and_the_report_rank_on_the_seeds_that_all_share(tmp_path, capsys):
    listed = {}
    for rho, seed, dev_f1 in [(0.1, 0, 50), (0.1, 1, 90), (0.2, 0, 60)]:  # Seed 1 is easy.
        run = manifest(values := {"sam.rho": rho, "seed": seed})
        write_run(tmp_path / "trials" / run["identity"], run, dev_f1, 50)
        listed[run["identity"]] = values
    write_listing(tmp_path, listed)
    summary = ced.status(tmp_path)
    assert [(own["values"]["sam.rho"], own["dev_f1"]) for own in summary["ranking"]] == [(0.2, 60), (0.1, 50)]
    assert columns(table(tmp_path), "sam.rho") == [("0.2",), ("0.1",)]
    print_ranking(summary)
    assert "orders or seeds" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("key", "hard", "easy", "content"),
    [
        ("tasks.shots", 5, 50, {}),
        ("tasks.first_shots", 5, 50, {}),
        ("tasks.negatives", "silver", "oracle", {}),
        ("data.path", "/hard", "/easy", {"data_hash": "d2"}),
        ("tasks.groups", 3, 2, {"groups": (GROUPS[0], GROUPS[1] + GROUPS[2])}),
    ],
)
def test_settings_of_another_protocol_are_ranked_apart(tmp_path, capsys, key, hard, easy, content):
    listed = {}
    for value, rho, dev_f1 in [(hard, 0.1, 30), (hard, 0.2, 40), (easy, 0.1, 80), (easy, 0.2, 70)]:
        run = manifest(values := {key: value, "sam.rho": rho}, **content if value == easy else {})
        write_run(tmp_path / "trials" / run["identity"], run, dev_f1, 50)
        listed[run["identity"]] = values
    write_listing(tmp_path, listed)
    summary = ced.status(tmp_path)
    places = [(own["comparison"], own["rank"], own["dev_f1"]) for own in summary["ranking"]]
    assert places == [(1, 1, 40), (1, 2, 30), (2, 1, 80), (2, 2, 70)]
    assert summary["best_model"] == f"{tmp_path}/trials/{list(listed)[1]}/model"
    print_ranking(summary)
    assert " 2.1 " in capsys.readouterr().out

    chosen = top_sweep(SweepFolder.at(tmp_path), 1, {}).chosen
    assert [(str(own[key]), str(own["sam.rho"])) for own in chosen] == [
        (str(hard), "0.2"),
        (str(easy), "0.1"),
    ]
    with pytest.raises(ced.UserError, match="--top 3"):
        top_sweep(SweepFolder.at(tmp_path), 3, {})


def counts(correct):
    """Ten documents of 100 spans each."""
    padding = [0] * (DOCUMENT_GROUPS - 10)
    return dict.fromkeys(("dev", "test"), ([*correct, *padding], [100] * 10 + padding))


def test_a_gap_that_rests_on_one_document_is_a_tie_and_test_f1_decides_none():
    hits = {"best": [30] * 10, "lucky": [20] + [30] * 9, "worse": [28] * 10}
    trials = [
        trial(name, [sum(own) / 5 + seed + (name == "best") * seed / 100], 99 * (name == "worse"), seed)
        for name, own in hits.items()
        for seed in range(3)
    ]
    without = summarize(trials)["ranking"]
    assert [(own["tied"], own["test_interval"]) for own in without] == [(True, None), *[(False, None)] * 2]
    ranking = summarize([t | {"by_document": counts(hits[t["values"]["method"]])} for t in trials])["ranking"]
    assert [(own["values"]["method"], own["tied"]) for own in ranking] == [
        ("best", True),
        ("lucky", True),
        ("worse", False),
    ]
    assert [own["tied"] for own in summarize(trials[::3])["ranking"]] == [None] * 3
