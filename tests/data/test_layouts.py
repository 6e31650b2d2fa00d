"""Finding each split's files: shards, repositories, and a file or folder for each document or annotator."""

import gzip
import json

import pytest

import ced
from benchmarks.corpus_writers import WRITERS
from ced.data.loading import load_corpus
from ced.data.readers.in_memory import corpus_id
from ced.deployment.predict.evaluation import sentences_to_score
from ced.deployment.predict.inputs import read_documents
from tests.data.reading import read, saved, summary, zipped
from tests.mini import window, write_lines

SPLITS = ("train", "dev", "test")
ONE_EACH = dict.fromkeys(SPLITS, (1, 1, 1))
TAGS = ["O", "B-Quit"]


def tagged(*words, tags=TAGS):
    return [{"tokens": [word, "quit"], "ner_tags": tags} for word in words]


def conll(*words):
    return "".join(f"{word} O\nquit B-Quit\n\n" for word in words)


def dataset(*words):
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_list(tagged(*words, tags=[0, 1]))
    return table.cast_column("ner_tags", datasets.Sequence(datasets.ClassLabel(names=TAGS)))


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "brat"])
@pytest.mark.parametrize("pattern", ["train-{:05}-of-00011", "train_part{}", "train/shard{}", "train_{:02}"])
def test_shards_are_the_whole_file(tmp_path, name, pattern):
    documents = {f"doc {chr(97 + n)}": [([f"Men{n}", "quit"], [(1, 2, "Quit")])] for n in range(11)}
    whole = load_corpus(WRITERS[name](tmp_path / "all", documents))
    for number, own in enumerate(documents):
        (file := tmp_path / "c" / pattern.format(number)).parent.mkdir(parents=True, exist_ok=True)
        WRITERS[name](file, {own: documents[own]})
    for path in (tmp_path / "c", zipped(tmp_path / "c.zip", tmp_path / "c")):
        corpus = load_corpus(path)
        assert (corpus.data_hash, corpus.documents_hash) == (whole.data_hash, whole.documents_hash)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train-0-of-3 train-2-of-3", "train-0-of-3.* 3 shards"),
        ("train-0-of-1 train-0-of-2 train-1-of-2", "train-0-of-1.*another version"),
        ("train-0-of-1-ab12 train-0-of-1-cd34", "another version"),
        ("train_1 train_2", "train_1.*train_2.*both"),
        ("train_05 train_10 train_20", "train_05.*train_10.*both"),
        ("train_v01 train_v02", "train_v01.*train_v02.*both"),
        ("en-train-0-of-1 fr-train-0-of-1", "en-train.*fr-train.*both"),
        ("en/train fr/train", "2 corpora.*en"),
        ("a/part1 eval/part1", "'eval' hints"),
        ("train/a/train train/a/test train/b/x", r"a/test\.jsonl lies in the train split"),
        ("train/a train/test", "train is named for one split"),
        ("data/test data/dev", "data/dev.* hints"),
    ],
)
def test_files_that_may_not_belong_together_are_refused(tmp_path, names, message):
    for name in names.split():
        write_lines(tmp_path / f"{name}.jsonl", tagged(name))
    with pytest.raises(ced.UserError, match=message):
        ced.check(tmp_path)


def test_a_lone_shard_is_a_doubt_and_a_broken_one_is_refused(tmp_path):
    write_lines(tmp_path / "a" / "train-00000-of-00002.jsonl", tagged("Men"))
    assert summary(tmp_path / "a")[1] == [("train-00000-of-00002.jsonl", "doubt")]
    saved(tmp_path / "b" / "train_part1.bmes", conll("Men"))
    saved(tmp_path / "b" / "train_part2.bmes", "Men quit.\n")
    with pytest.raises(ced.UserError, match="train_part2"):
        ced.check(tmp_path / "b")


@pytest.mark.parametrize("suffix", [".char.bmes", ".conllu", ".data"])
def test_a_split_may_have_any_suffix(tmp_path, suffix):
    for split in SPLITS:
        saved(tmp_path / f"{split}{suffix}", conll(split))
    for name in ("train.py", "train.log", "train_ids.txt"):
        saved(tmp_path / name, "a\nb\n")
    assert summary(tmp_path) == (ONE_EACH, [("train_ids.txt", "unused")])
    saved(tmp_path / f"test{suffix}", "Men\nleft\n")
    assert list(summary(tmp_path)[0]) == ["train", "dev"]
    assert list(read_documents(tmp_path)) == [{"text": "Men left"}]


def test_text_files_with_few_untagged_words_are_splits_too(tmp_path):
    for split in SPLITS:
        saved(tmp_path / f"{split}.txt", f"{split} O\ngave QUIT\nup QUIT\n")
    assert summary(tmp_path) == (ONE_EACH, [])


@pytest.mark.parametrize("name", ["{}.conll", "{}.bmes", "{}/a.conll"])
def test_splits_may_differ_in_their_form(tmp_path, name):
    write_lines(tmp_path / "train.jsonl", tagged("Men"))
    for split in ("dev", "test"):
        saved(tmp_path / name.format(split), conll(split))
    assert summary(tmp_path) == (ONE_EACH, [])
    assert list(summary(tmp_path, version=1)[0]) == ["train"]


@pytest.mark.parametrize("pattern", ["train_part{}.conll", "train-{}-of-2.conll"])
def test_only_some_parts_of_a_split_may_be_compressed(tmp_path, pattern):
    saved(tmp_path / pattern.format(0), conll("Men"))
    (tmp_path / f"{pattern.format(1)}.gz").write_bytes(gzip.compress(conll("Two").encode()))
    assert summary(tmp_path) == ({"train": (2, 2, 2)}, [])


@pytest.mark.parametrize("name", ["test.conll.zst", "test.7z", "eval/test.conll"])
def test_a_split_that_is_not_found_or_cannot_be_unpacked_is_named(tmp_path, name):
    saved(tmp_path / "train.conll", conll("Men"))
    saved(tmp_path / name, conll("Two") if "/" in name else "packed")
    assert summary(tmp_path)[1] == [(name.partition("/")[0], "unused")]


def card(folder, text):
    return saved(folder / "README.md", f"---\n{text}\n---\nA corpus.\n").parent


def config(name, more="", **files):
    listed = [{"split": split, "path": path} for split, path in files.items()]
    return f"- config_name: {name}\n{more}  data_files: {json.dumps(listed)}\n"


def test_a_repository_with_several_configs_needs_a_default_or_a_folder(tmp_path):
    for language in ("en", "fr"):
        (tmp_path / language).mkdir()
        for split in ("train", "validation", "test"):
            dataset(language + split).to_parquet(tmp_path / language / f"{split}-00000-of-00001.parquet")
    en, fr = (
        {split: f"{own}/{split}-*" for split in ("train", "validation", "test")} for own in ("en", "fr")
    )
    with pytest.raises(ced.UserError, match="configs en, fr"):
        ced.check(card(tmp_path, f"configs:\n{config('en', **en)}{config('fr', **fr)}"))
    assert summary(tmp_path / "fr") == (ONE_EACH, [])
    card(tmp_path, "configs:\n" + config("en", **en) + config("fr", "  default: true\n", **fr))
    assert summary(tmp_path) == (ONE_EACH, [])
    assert [own["text"] for own in read_documents(tmp_path)] == ["frtest quit"]


def test_a_card_names_the_splits_and_the_numbers_of_json_and_csv(tmp_path):
    write_lines(tmp_path / "a.jsonl", tagged("Ann", tags=[0, 1]))
    dataset("Ben").to_csv(tmp_path / "b.csv")
    saved(tmp_path / "c.csv", 'tokens,ner_tags\n"[""Cleo"", ""quit""]","[0, 1]"\n')
    write_lines(tmp_path / "d.jsonl", tagged("Dan"))
    feature = {"name": "ner_tags", "list": {"class_label": {"names": {"0": "O", "1": "B-Quit"}}}}
    names = f"dataset_info: {json.dumps({'features': [feature]})}"
    card(tmp_path, f"{names}\nconfigs:\n" + config("x", train="a.jsonl", validation="b.csv", test="c.*"))
    assert summary(tmp_path) == (ONE_EACH, [("d.jsonl", "unused")])
    for files, message in (({"test": "a.*"}, "'test'"), ({"test": "e.csv"}, "e.csv")):
        with pytest.raises(ced.UserError, match=f"README.md.*{message}"):
            ced.check(card(tmp_path, "configs:\n" + config("x", train="a.jsonl", **files)))


def test_what_datasets_saved_is_read_without_its_caches_and_old_shards(tmp_path):
    datasets = pytest.importorskip("datasets")
    dataset(*"abcde").save_to_disk(tmp_path / "one", num_shards=3)
    dataset(*"wxyz").save_to_disk(tmp_path / "one", num_shards=2)
    datasets.load_from_disk(tmp_path / "one").map(lambda row: {"n": 1})
    assert len(list(tmp_path.glob("one/*.arrow"))) == 6
    assert summary(tmp_path / "one") == ({"train": (4, 4, 4)}, [])
    assert [own["text"][0] for own in read_documents(tmp_path / "one")] == list("wxyz")
    datasets.DatasetDict({split: dataset(split) for split in SPLITS}).save_to_disk(tmp_path / "all")
    assert (
        summary(tmp_path / "all") == summary(zipped(tmp_path / "a.zip", tmp_path / "all")) == (ONE_EACH, [])
    )


def test_a_test_split_whose_tags_are_withheld_is_left_out(tmp_path):
    write_lines(tmp_path / "train.jsonl", tagged("Men"))
    write_lines(tmp_path / "test.jsonl", tagged("Two", tags=[-1, -1]))
    assert summary(tmp_path) == ({"train": (1, 1, 1)}, [])


@pytest.mark.parametrize("suffix", [".conll", ".txt", ".tsv", ".bmes"])
def test_a_conll_file_is_a_document_where_there_are_several(tmp_path, suffix):
    for name in ("train/a/doc_01", "train/a/doc_02", "train/b/doc_01", "dev/doc_01", "test/bomb test"):
        saved(tmp_path / f"{name}{suffix}", conll(name.replace(" ", ""), name[::-1].replace(" ", "")))
    saved(tmp_path / "train" / "a" / "README.txt", "Three reports.\n")
    assert summary(tmp_path) == ({"train": (3, 6, 6), "dev": (1, 2, 2), "test": (1, 2, 2)}, [])
    assert summary(tmp_path / "dev")[0] == {"train": (2, 2, 2)}


@pytest.mark.parametrize("name", WRITERS)
def test_annotators_add_up_and_the_later_one_holds_where_they_disagree(tmp_path, name):
    words = ["Men", "quit", "and", "left", "town"]
    labels = {"ann": [(1, 2, "Quit"), (3, 4, "Leave")], "ben": [(3, 4, "Move"), (4, 5, "Place")]}
    for annotator, triggers in labels.items():
        (tmp_path / annotator).mkdir()
        documents = {"1": [([annotator, "quit"], [(1, 2, "Quit")])], "2": [(words, triggers)]}
        WRITERS[name](tmp_path / annotator / "export", documents)
    sentences, flaws = read(tmp_path)
    both = (" ".join(words), "quit=Quit", "left=Move", "town=Place")
    assert sentences == [("ann quit", "quit=Quit"), both, ("ben quit", "quit=Quit")]
    assert [kind for _, kind in flaws] == ["conflict"]
    assert summary(tmp_path)[0] == {"train": (3, 3, 5)}


def test_annotators_files_of_conll_that_overlap_are_no_documents(tmp_path):
    saved(tmp_path / "ann.conll", conll(*"abc"))
    saved(tmp_path / "ben.conll", conll(*"cde"))
    assert summary(tmp_path) == ({"train": (5, 5, 5)}, [])


def brat(folder, text, *lines):
    saved(folder / "a.txt", text)
    saved(folder / "a.ann", "\n".join(lines))


def test_annotators_copies_of_a_brat_text_may_differ_in_their_line_ends(tmp_path):
    brat(tmp_path / "train/ann", "Rain.\nMen quit.\n", "T1\tQuit 10 14\tquit")
    brat(tmp_path / "train/ben", "\ufeffRain.\r\nMen quit.", "T1\tQuit 11 15\tquit", "T2\tCrowd 7 10\tMen")
    assert read(tmp_path) == ([("Rain .",), ("Men quit .", "Men=Crowd", "quit=Quit")], [(1, "no_events")])
    assert len(read(tmp_path, version=1)[0]) == 4


def test_brat_documents_are_the_corpus_whatever_lies_beside_them(tmp_path):
    brat(tmp_path, "Men quit", "T1\tQuit 4 8\tquit", "E1\tQuit:T1")
    saved(tmp_path / "train.xlsx", "locked")
    saved(tmp_path / "test" / "a.conll", conll("Two"))
    assert summary(tmp_path) == ({"train": (1, 1, 1)}, [("test", "unused"), ("train.xlsx", "unused")])


def test_a_folder_of_annotators_may_lie_beside_a_test_file(tmp_path):
    for name in ("train/ann", "train/ben", "test"):
        write_lines(tmp_path / f"{name}.jsonl", tagged(name))
    assert summary(tmp_path) == ({"train": (2, 2, 2), "test": (1, 1, 1)}, [])


def test_what_a_brat_corpus_leaves_out_is_named(tmp_path):
    brat(tmp_path / "ann", "Men quit", "T1\tQuit 4 8\tquit", "E1\tQuit:T1")
    brat(tmp_path / "ben", "Two quit", "T1\tQuit 4 8\tquit")
    write_lines(tmp_path / "cleo" / "export.jsonl", tagged("Men"))
    saved(tmp_path / "dan" / "b.txt", "Rain")
    assert summary(tmp_path)[1] == [("cleo", "unused"), ("ben", "doubt"), ("b.txt", "unpaired")]


def test_a_document_that_goes_on_in_the_next_file_is_one(tmp_path):
    for name, documents in (("a", ["north", "south"]), ("b", ["south", "west"])):
        write_lines(
            tmp_path / f"{name}.json",
            [window(f"{name} {own}", (0, 1, "A"), document=own) for own in documents],
        )
    assert summary(tmp_path) == ({"train": (3, 4, 4)}, [])


def test_a_model_is_not_scored_on_the_archive_that_trained_it(tmp_path):
    archive = zipped(tmp_path / "a.zip", {"corpus/all.conll": conll(*"abcdefg")})
    assert len(sentences_to_score(archive, None)[0]) == 7
    assert len(sentences_to_score(archive, corpus_id(archive))[0]) == 1


@pytest.mark.parametrize("name", ["data/train.conll", "data/train/part1.conll"])
def test_a_training_split_deeper_down_is_not_taken_for_the_test(tmp_path, name):
    saved(tmp_path / name, conll(*"abcdefg"))
    assert len(sentences_to_score(tmp_path, None)[0]) == 1


def test_a_link_that_leads_back_up_is_not_followed(tmp_path):
    saved(tmp_path / "a" / "b" / "x.conll", conll("Men"))
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert summary(tmp_path) == ({"train": (1, 1, 1)}, [])
