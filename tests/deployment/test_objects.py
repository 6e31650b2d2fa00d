"""The Python API with objects where the commands take paths."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ced
from tests.methods.retain.sentences import few
from tests.mini import FILLERS
from tests.support import read_json, read_lines, same_weights


@pytest.mark.parametrize("method", ["retain", "esco"])
def test_a_loaded_detector_takes_one_text_or_many_from_several_threads(trained, method):
    detector, texts = ced.load(trained(method)), [f"{word} bombed rain." for word in FILLERS]
    assert detector.types == list(ced.types(trained(method))["types"])
    assert detector(texts) == detector.predict(iter(texts)) == list(ced.predict(trained(method), texts))
    alone = [detector(text) for text in texts]
    assert [[event["type"] for event in own["events"]] for own in alone] == [["Attack"]] * len(texts)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(detector, texts * 20)) == alone * 20
    assert len(detector(texts[0], threshold=0)["events"]) > 1


def test_a_frame_gives_its_rows(trained):
    (found,) = ced.load(trained())(pd.DataFrame({"n": [4], "body": ["crews met."]}), text_field="body")
    assert (found["n"], found["events"][0]["trigger"]) == (4, "met")


def test_records_and_a_dict_train_the_same_run_as_files(train, mini_settings, corpus, tmp_path):
    splits = {split: read_lines(corpus / f"{split}.jsonl") for split in ("train", "dev", "test")}
    config = {key: value for key, value in mini_settings.items() if key != "data.path"}
    for _ in range(2):  # The second call finds the run finished.
        result = ced.train(config | {"data": {"path": splits}}, {"method": "kt"}, out=tmp_path)
    from_files = train("kt")
    assert same_weights(tmp_path, from_files)
    assert result["identity"] == read_json(from_files / "result.json")["identity"]
    sweep = {"base": config | {"data.path": splits}, "grid": {"sam.rho": [0.1, 0.2]}}
    assert len(ced.sweep(sweep, out=tmp_path / "sweep", dry_run=True)["trials"]) == 2


def test_of_the_records_that_trained_a_model_only_the_held_out_ones_are_scored(train, corpus):
    records = [own | {"doc_id": str(n)} for n, own in enumerate(read_lines(corpus / "train.jsonl"))]
    run = train("finetune", {"data.path": records, "tasks.groups": 1})
    assert ced.evaluate(run, records)["gold"] == round(len(records) * 413 / 2913)
    assert ced.evaluate(run, records[1:])["gold"] == len(records) - 1


def test_a_model_learns_from_a_frame_and_knows_a_name_however_its_accent_is_spelt(trained, tmp_path, caplog):
    texts = [" ".join(record["tokens"]) for record in few("Hire")]
    words = [record["event_mentions"][0]["trigger"]["text"] for record in few("Hire")]
    frame = pd.DataFrame({"text": texts, "trigger": words, "type": "Embauche\u0301"})
    assert ced.learn(trained(), frame, out=tmp_path / "a")["new_types"] == ["Embauche\u0301"]
    again = {"text": texts, "trigger": words, "type": ["Embauch\u00e9"] * 4 + ["attack"]}
    assert ced.evaluate(tmp_path / "a", again)["by_type"]["Embauche\u0301"]["gold"] == 4
    assert ced.learn(tmp_path / "a", again, out=tmp_path / "b")["new_types"] == ["attack"]
    assert "If it is the model's 'Attack', spell it so" in caplog.text


# Python refuses to write out an integer of over 4,300 digits.
HUGE = 10**5000
LONG = ["crews met " * 50] * 5000
LOOP, LIST_LOOP = {}, []
LOOP["seed"] = LOOP
LIST_LOOP.append(LIST_LOOP)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, out: ced.train(None, {"data.path": LONG}), "record 1 is 'crews met"),
        (lambda model, out: ced.train(None, {"seed": LONG}), "seed cannot be"),
        (lambda model, out: ced.train(LONG), "is no path"),
        (lambda model, out: ced.train(None, 3), "3 is not an override"),
        (lambda model, out: ced.sweep({"grid": {}}, out=out), "the sweep: there is no grid"),
        (lambda model, out: ced.report(LONG), "is no path"),
        (lambda model, out: ced.check(LONG[0] * 100), "is no path"),
        (lambda model, out: ced.check(7), "7 holds no records"),
        (lambda model, out: ced.check({"text": "a", "label": []}), "is no corpus"),
        (lambda model, out: ced.train(LOOP), "'seed' contains itself"),
        (lambda model, out: ced.load(model, LOOP), "'seed' contains itself"),
        (lambda model, out: ced.sweep({"grid": {"seed": LIST_LOOP}}, out=out), "'grid.seed' contains itself"),
        (lambda model, out: ced.check([LOOP]), "record 1"),
        (lambda model, out: ced.check(pd.DataFrame({"text": [LOOP]})), "a cell of the frame"),
        (lambda model, out: ced.check(np.array(3)), "holds no records"),
        (lambda model, out: ced.load(model)(np.array("a")), "holds no texts"),
        (lambda model, out: ced.load(model, np.array(3)), "is not an override"),
        (lambda model, out: ced.types(model, remove=np.array(3), out=out), "`remove` cannot be"),
        (lambda model, out: ced.results(np.array(3)), "is no path"),
        (lambda model, out: ced.report(out, names=np.array([1, 2])), "does not name a row"),
        (lambda model, out: ced.load(model)("a\0 \0b\0"), "NUL"),
        (lambda model, out: ced.load(model)([{"text": "a\0 \0b\0"}]), "NUL"),
        (lambda model, out: ced.load(None), "None is no path"),
        (lambda model, out: ced.load(model)({"text": "a"}), "holds no texts"),
        (lambda model, out: ced.load(model)("a", threshold="high"), "threshold cannot be 'high'"),
        (
            lambda model, out: ced.evaluate(model, [{"text": "a", "label": []}, {"x": 1}]),
            r"^record 2: the keys",
        ),
        (
            lambda model, out: ced.learn(model, {"train": [{"x": 1}]}, out=out),
            r"^record 1 of train: the keys",
        ),
        (lambda model, out: ced.types(model, rename=LONG, out=out), "`rename` cannot be"),
        (lambda model, out: ced.export(model, out=out, precision="int4"), "no precision 'int4'"),
        (lambda model, out: ced.load(model)("a", threshold=10**400), "threshold cannot be"),
        (lambda model, out: ced.load(model)("a", threshold=HUGE), "threshold cannot be"),
        (lambda model, out: ced.load(model)([HUGE]), "text"),
        (lambda model, out: ced.load(HUGE), "is no path"),
        (lambda model, out: ced.load(model, {"seed": HUGE}), "'seed'"),
        (lambda model, out: ced.load(model, {"seed": {HUGE}}), "'seed'"),
        (lambda model, out: ced.check([{"text": "a", "label": [[0, HUGE, "A"]]}]), "record 1"),
        (lambda model, out: ced.serve(model, port=HUGE), "port cannot be"),
        (lambda model, out: ced.report(out, names=[HUGE]), "does not name a row"),
        (lambda model, out: ced.report(model, format=HUGE), "format"),
        (lambda model, out: ced.load(model)("a", threshold=True), "threshold cannot be True"),
        (lambda model, out: ced.load(model)("a", paragraphs="no"), "`paragraphs` cannot be 'no'"),
        (lambda model, out: ced.learn(model, out=out, fully_labelled="no"), "`fully_labelled` cannot be"),
        (lambda model, out: ced.suggest(model, ["a"], type=pd.Series(["Pay"])), "type cannot be"),
        (lambda model, out: ced.types(model, merge=pd.Series(["Pay"]), out=out), "`merge` cannot be"),
        (lambda model, out: ced.check(pd.DataFrame([[1, 2]], columns=["a", "a"])), "the same name"),
        (lambda model, out: ced.serve(out, host=""), "host cannot be ''"),
        (lambda model, out: ced.cache(clear="no"), "`clear` cannot be 'no'"),
        (lambda model, out: ced.sweep({}, dry_run="no"), "`dry_run` cannot be 'no'"),
        (lambda model, out: ced.load("\ud800"), "is no path"),
        (lambda model, out: ced.load("a/" * 3000), "is no path"),
    ],
)
def test_a_wrong_argument_gets_a_short_message(trained, tmp_path, call, message):
    with pytest.raises(ced.UserError, match=message) as refusal:
        call(trained(), tmp_path / "out")
    assert len(str(refusal.value)) < 1600


def test_a_warning_about_records_names_no_scratch_file(trained, caplog):
    records = [{"text": "crews met.", "label": [[6, 8, "Meet"]]}]
    assert ced.evaluate(trained(), {"test": records})["origin"] == "the test split"
    assert "the test split: 1 span" in caplog.text
    assert "records-" not in caplog.text
