"""What is averaged, what is kept apart, and what is chosen."""

import json
import shutil

import pytest

from benchmarks.synthetic_runs import GROUPS, manifest, write_run
from tests.reports.reader import columns, prose, table


def test_a_row_is_the_mean_and_sample_deviation_over_orders_and_seeds(add, runs):
    add("kt", 50, [40, 42], forward_transfer=2.0)
    add({"method": "kt", "seed": 1, "wandb.mode": "offline", "sam.rho": 0.3}, 53, [47], forward_transfer=5.0)
    headings = "runs", "task 1", "task 3", "task 3 sd", "dev F1", "BWT", "FWT", "seconds"
    assert columns(table(runs), *headings) == [
        ("3", "45.00", "43.00", "3.61", "51.00", "-1.50", "3.00", "12.0")
    ]
    by_order = columns(table(runs, name="orders"), "order 0", "order 0 sd", "order 1")
    assert by_order == [("43.50", "4.95", "42.00")]


def test_the_best_is_chosen_on_dev_and_reported_on_test(add, runs):
    add({"sam.rho": 0.1}, 50, [90, 90])
    add({"sam.rho": 0.2}, 51, [30, 32])
    assert columns(table(runs), "sam.rho", "task 3") == [("0.2", "31.00"), ("0.1", "90.00")]
    assert "Best on dev of 2 settings: sharpseq sam.rho=0.2, with test F1 31.00 ± 1.41" in prose(runs)


def test_a_setting_cannot_win_by_running_only_the_easy_order(add, runs):
    add("kt", 60, [60])
    add("sharpseq", 61, [61])
    add({"method": "sharpseq", "tasks.order": 1}, 40, [40])
    assert columns(table(runs), "method", "dev F1") == [("sharpseq", "50.50"), ("kt", "60.00")]
    assert "are ranked on the 1 that all have" in prose(runs)


def test_settings_with_no_run_in_common_get_a_caution(add, runs):
    add({"method": "kt", "seed": 1}, 60, [60])
    add({"method": "bic", "seed": 2}, 61, [61])
    assert "the ranking may mislead" in prose(runs)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ({}, {"data_hash": "d2"}),
        ({"tasks.negatives": "silver"}, {}),
        ({"tasks.shots": 5}, {}),
        ({"tasks.first_shots": 5}, {}),
        ({}, {"groups": (GROUPS[0] + GROUPS[1], GROUPS[2])}),
    ],
)
def test_other_data_negatives_or_tasks_get_a_section_of_their_own(add, runs, values, options):
    add("kt", 50, [40])
    add({"method": "kt", "seed": 1} | values, 50, [60], **options)
    assert sorted(columns(table(runs), "section", "runs")) == [("1", "1"), ("2", "1")]


def test_an_encoder_is_known_by_its_content(add, runs):
    add({"encoder.name": "/a/bert"}, 52, [40])
    add({"encoder.name": "/moved/bert", "data.path": "/moved/corpus", "seed": 1}, 52, [42])
    add({"encoder.name": "/b/bert", "encoder.revision": "r2"}, 50, [60])
    assert columns(table(runs), "encoder.name", "task 3") == [("bert@r1", "41.00"), ("bert@r2", "60.00")]


def test_two_versions_of_a_methods_file_are_two_methods(runs):
    for seed, version in enumerate("ab"):
        run = manifest({"method": "/work/mine.py", "seed": seed}) | {"method_hash": version}
        write_run(runs / version, run, 50 - seed, 40)
    assert columns(table(runs), "method", "runs") == [("mine.py@a", "1"), ("mine.py@b", "1")]


def test_a_joint_run_bounds_each_stream_on_its_data_and_is_not_ranked(add, runs):
    add("retain", 50, [50])
    add({"method": "retain", "tasks.negatives": "disjoint"}, 40, [40])
    add({"method": "retain", "tasks.joint": True}, 70, [71])
    add("joint", 80, [81], data_hash="d2")
    assert columns(table(runs), "section", "method", "task 1", "task 3") == [
        ("1", "retain", "52.00", "50.00"),
        ("1", "retain (joint)", "", "71.00"),
        ("2", "retain", "42.00", "40.00"),
        ("2", "retain (joint)", "", "71.00"),
        ("3", "joint", "81.00", ""),
    ]


def test_a_run_in_two_folders_counts_once(add, runs, tmp_path):
    first, _ = add("kt", 50, [40, 50])
    copy = shutil.copytree(first, tmp_path / "copy")
    assert columns(table(runs, copy, runs), "runs", "task 3") == [("2", "45.00")]


def test_columns_are_the_differences_that_the_methods_do_not_tell(add, runs):
    add("kt", 50, [40])
    add("sharpseq", 51, [40])
    assert [key for key in table(runs)[0] if "." in key] == ["encoder.name"]
    add({"method": "bic", "train.epochs": 30}, 52, [40])
    assert columns(table(runs), "method", "train.epochs") == [("bic", "30"), ("sharpseq", "15"), ("kt", "15")]


def test_an_ablation_of_many_keys_names_each_row_by_its_change(add, runs):
    keys = "head.width head.depth train.epochs train.patience train.batch_size memory.size memory.draw"
    keys = [*keys.split(), "generator.ratio", "generator.components"]
    add({}, 60, [40])
    for number, key in enumerate(keys):
        add({key: 7}, 50 - number, [40])
    assert [row["method"] for row in table(runs)] == ["sharpseq", *(f"sharpseq {key}=7" for key in keys)]


def test_a_run_from_before_a_setting_existed_is_averaged_with_later_ones(add, runs):
    old, _ = add("kt", 50, [40, 50])
    result = json.loads((old / "result.json").read_text())
    del result["config"]["head"]["pooling"]
    (old / "result.json").write_text(json.dumps(result))
    assert columns(table(runs), "runs") == [("2",)]


def test_a_change_that_no_column_shows_is_told(add, runs):
    add({"method": "sharpseq", "generator.mix": "even", "sam.rho": 0.1}, 60, [50])
    add({"method": "sharpseq", "generator.mix": "even"}, 50, [50])
    add("finetune", 20, [20])
    text = prose(runs, only=["scores"])
    assert "Unlike its preset, sharpseq has generator.mix=even." in text
    assert "Unlike its preset, finetune" not in text


def test_a_change_to_several_presets_is_told_once(add, runs):
    for method, score in (("kt", 60), ("kcn", 50), ("finetune", 20)):
        add({"method": method, "train.epochs": 7}, score, [score])
    assert "Unlike their presets, kt, kcn and finetune have train.epochs=7." in prose(runs, only=["scores"])


def test_the_draws_of_few_shot_tasks_are_averaged_and_tested_in_pairs(add, runs):
    for seed, (ours, theirs) in enumerate([(50, 40), (53, 42), (56, 47)]):
        add({"method": "kt", "tasks.shots": 5, "seed": seed}, 60, [ours])
        add({"method": "bic", "tasks.shots": 5, "seed": seed}, 50, [theirs])
    assert columns(table(runs), "method", "task 3") == [("kt", "53.00"), ("bic", "43.00")]
    assert columns(table(runs, name="tests"), "pairs", "difference", "verdict") == [("3", "-10.00", "worse")]
    assert "all sentences a type first, then 5" in prose(runs)
