"""Tagged words in a table: a word or a sentence in each row."""

import pandas as pd
import pytest

import ced
from tests.data.reading import read, saved, summary, texts, workbook

READ = [('Men gave up "', "gave up=Quit"), ("NA fell",)]
WORDS = 'sentence_id,word,tag\n1,Men,O\n1,gave,B-Quit\n1,up,I-Quit\n1,"""",O\n2,NA,O\n2,fell,O\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", WORDS),
        (
            "a.csv",
            "My words;;\n\n" + WORDS.replace(",", ";").replace("\n", "\r\n;;\r\n").replace("word;", "TOKEN;"),
        ),
        ("a.tsv", WORDS.replace(",", "\t").replace('""""', '"')),
        ("a.txt", WORDS.replace(",", "\t").replace("\n", "\n\n")),
        ("a.csv", WORDS.replace("sentence_id", "id").replace("B-", "").replace("I-", "")),
        ("a.csv", WORDS.replace(",O", ",")),
        (
            "a.csv",
            "Sentence #,Word,POS,Tag\nS 1,Men,N,O\n,gave,V,B-Quit\n,up,P,I-Quit\n"
            ',"""",X,O\nS 2,NA,N,O\n,fell,V,O',
        ),
        ("a.csv", 'label,word\nO,Men\nB-Quit,gave\nI-Quit,up\nO,""""\n,\nO,NA\nO,fell\n'),
        ("a.csv", 'tokens,tags\n"Men gave up """,O B-Quit I-Quit O\nNA fell,O O\n'),
        (
            "a.tsv",
            """Tokens\tTags\n['Men', 'gave', 'up', '"']\t['O', 'B-Quit', 'I-Quit', 'O']\n"""
            "['NA' 'fell']\t['O' 'O']",
        ),
    ],
    ids=range(10),
)
def test_a_table_of_tags_however_it_is_saved(tmp_path, name, text):
    assert read(saved(tmp_path / name, text)) == (READ, [])
    assert texts(tmp_path / name) == [own[0] for own in READ]


def test_a_word_in_each_row_of_any_container(tmp_path):
    frame = pd.read_csv(saved(tmp_path / "a.csv", WORDS), keep_default_na=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.feather")
    frame.to_json(tmp_path / "a.json", orient="records")
    workbook(tmp_path / "a.xlsx", words=[list(frame.columns), *frame.values.tolist()])
    for file in tmp_path.iterdir():
        assert (
            (read(file), texts(file)) == ((READ, []), texts(frame)) == ((READ, []), [own[0] for own in READ])
        )


def test_a_sentence_with_a_field_called_word_is_predicted_on_whole():
    assert texts([{"sentence": "Men quit", "word": "quit", "label": "verb"}]) == ["Men quit"]


def test_sentences_may_be_numbered_within_each_document(tmp_path):
    rows = "a,1,Men,O|a,1,quit,B-Quit|a,2,Rain,O|b,1,Snow,O|".replace("|", "\n")
    assert summary(saved(tmp_path / "a.csv", f"doc_id,sent_id,word,tag\n{rows}")) == (
        {"train": (2, 3, 1)},
        [],
    )


def test_a_table_of_words_without_tags_is_a_blind_test(tmp_path):
    saved(tmp_path / "train.csv", WORDS)
    saved(tmp_path / "test.csv", "sentence_id,word\n1,Rain\n1,fell\n")
    assert (list(summary(tmp_path)[0]), texts(tmp_path)) == (["train"], ["Rain fell"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WORDS + "1,again,O\n", ":8: .*'1'"),
        (WORDS + "2,hard,\n", ":8: .*no tag"),
        (WORDS + "2,,B-Quit\n", ":8: .*no word"),
        ("sentence,word,label\nMen quit,quit,Quit\n", ":2: .*'label'"),
        ("line,word,tag\n" + "1,Men,O\n" * 201, ":2: .*sentence_id"),
        ("tokens,tags\n['a' ... 'z'],['O' ... 'O']\n", ":2: .*list"),
    ],
    ids=["order", "tag", "word", "no tags", "no sentences", "cut list"],
)
def test_an_unclear_table_of_tags_is_named(tmp_path, text, message):
    with pytest.raises(ced.UserError, match=rf"a\.csv{message}"):
        read(saved(tmp_path / "a.csv", text))
