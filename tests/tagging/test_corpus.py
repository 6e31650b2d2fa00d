"""A corpus as raw text gives it."""

import pytest

import ced
from ced.data.loading import coverage, load_corpus
from tests.mini import window, write_lines


def corpus_of(folder, *records, rule="tags", test=None):
    for split in ("train", "dev", "test"):
        write_lines(folder / f"{split}.jsonl", test if test and split == "test" else records)
    return load_corpus(folder, rule)


def rows(corpus, split="train"):
    own, names = corpus.rows[split], [None, *corpus.types]
    columns = zip(corpus.spans[own].tolist(), corpus.labels[own], corpus.is_inside[own], strict=True)
    return [
        (corpus.sentences[n].words[word], names[label], inside) for (n, word, _), label, inside in columns
    ]


def test_a_function_word_of_any_trigger_is_a_row_wherever_it_stands(tmp_path):
    corpus = corpus_of(tmp_path, window("A rash after the dose", (2, 3, "Harm")), window("After a nap"))
    assert rows(corpus) == [
        *(("rash", None, False), ("after", "Harm", False), ("dose", None, False)),
        *(("After", None, False), ("nap", None, False)),
    ]


def test_words_and_sentences_are_split_as_in_raw_text(tmp_path):
    corpus = corpus_of(tmp_path, window("It ended . A drug-induced rash", (4, 5, "Harm")))
    assert [s.words for s in corpus.sentences[:2]] == [
        ("It", "ended", "."),
        ("A", "drug", "-", "induced", "rash"),
    ]
    assert rows(corpus)[1:4] == [("drug", "Harm", False), ("-", "Harm", True), ("induced", "Harm", True)]
    assert (corpus.mentions("train"), corpus.classes(["Harm"])) == ({"Harm": 1}, ("Harm", "Harm (inside)"))


def omni(text, start, end):
    return {"id": "d", "text": text, "events": [{"type": "Rise", "triggers": [{"position": [start, end]}]}]}


def test_a_trigger_within_a_word_is_learnt_as_that_word_and_cannot_be_scored_right(tmp_path, caplog):
    corpus = corpus_of(tmp_path, omni("Its overexpression grew", 4, 8), omni("Prices rose", 7, 11))
    assert rows(corpus)[0] == ("overexpression", "Rise", False)
    assert coverage(corpus, "test") == 0.5
    assert "50.0% of the test triggers cannot be found" in caplog.text


def test_chinese_is_tagged_by_character_with_or_without_spaces(tmp_path):
    plain = corpus_of(tmp_path, omni("物价上涨了。", 2, 4))
    spaced = corpus_of(tmp_path, window("物价 上涨 了 。", (1, 2, "Rise")))
    assert rows(plain)[2:4] == [("上", "Rise", False), ("涨", "Rise", True)]
    assert plain.data_hash == spaced.data_hash


def test_a_test_trigger_adds_no_word_to_the_rows(tmp_path):
    corpus = corpus_of(
        tmp_path, window("It rose", (1, 2, "Rise")), test=[window("rash after", (1, 2, "Rise"))]
    )
    assert (rows(corpus, "test"), corpus.mentions("test")) == ([("rash", None, False)], {"Rise": 1})
    assert coverage(corpus, "test") == 0


@pytest.mark.parametrize(("rule", "warns"), [("content_words", True), ("all_words", False), ("tags", False)])
def test_low_coverage_gets_a_warning_with_its_size(tmp_path, caplog, rule, warns):
    records = [window("rash after dose", (1, 2, "Harm")), *[window("dose caused rash", (1, 2, "Harm"))] * 3]
    corpus_of(tmp_path, *records, rule=rule)
    assert ("25.0% of the test triggers cannot be found in raw text" in caplog.text) == warns


def test_a_type_cannot_have_the_name_of_an_inside_class(tmp_path):
    with pytest.raises(ced.UserError, match=r"cannot end in.*Rename Rise \(inside\)"):
        corpus_of(tmp_path, window("It rose", (1, 2, "Rise (inside)")))
