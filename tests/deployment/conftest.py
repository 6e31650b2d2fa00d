import copy
import shutil
from functools import cache
from importlib import import_module
from unittest import mock

import pytest

import ced
from tests.methods.retain.sentences import few
from tests.mini import GROUPS, TO_CONVERGENCE, window, write_lines
from tests.support import read_lines


@pytest.fixture(scope="session")
def phrased(corpus, tmp_path_factory):
    """The mini corpus with a type whose trigger has two words, neither of which is an event alone."""
    folder = shutil.copytree(corpus, tmp_path_factory.mktemp("phrased") / "corpus")
    for split, count in (("train", 24), ("dev", 4), ("test", 4)):
        texts = [["crews", "rain", "late"][: n % 4] for n in range(count)]
        closures = [
            window(
                [*before, "shut", "down", "roads", "."],
                (len(before), len(before) + 2, "Close"),
                document=split,
            )
            for before in texts
        ]
        plain = [
            line
            for line in read_lines(folder / f"{split}.jsonl")
            if "shut down" not in " ".join(line["tokens"])
        ]
        write_lines(folder / f"{split}.jsonl", plain + closures)
    return folder


@pytest.fixture(scope="session")
def trained(train, phrased):
    """A run that has learnt that corpus well. It classifies spans, and so needs its known phrases."""
    settings = TO_CONVERGENCE | {"data.path": phrased, "tasks.groups": [[*GROUPS[0], "Close"], GROUPS[1]]}
    settings |= {"data.candidates": "content_words", "encoder.layers": [1]}
    return cache(lambda method="retain": train(method, settings))


@pytest.fixture(scope="session")
def updated(trained, tmp_path_factory):
    """A model with a small update and a removed type, so that its head has every part."""
    folder = tmp_path_factory.mktemp("updated")
    ced.learn(trained(), few("Hire"), out=folder / "learnt")
    ced.types(folder / "learnt", remove="Meet", rename={"Pay": "Fund"}, out=folder / "model")
    return folder / "model"


@pytest.fixture(scope="session")
def one_registry():
    """For each graph, torch's exporter spends a third of a second listing the same operators."""
    pytest.importorskip("onnxscript")
    registry = import_module("torch.onnx._internal.exporter._registration").ONNXRegistry
    with mock.patch.object(registry, "from_torchlib", staticmethod(cache(registry.from_torchlib))):
        yield


@pytest.fixture(scope="session")
def export_updated(one_registry, updated, tmp_path_factory):
    """Export that model. Its graphs take seconds to trace, so only the first export does that."""
    from ced.deployment.export import writer

    traced, trace = [], writer.graphs

    def graphs(*arguments):
        traced[:] = traced or trace(*arguments)
        return copy.deepcopy(traced)

    def export(out=None, **options):
        with mock.patch.object(writer, "graphs", graphs):
            return ced.export(updated, out=out or tmp_path_factory.mktemp("exported"), **options)

    return export


@pytest.fixture(scope="session")
def light(export_updated):
    """An export in float32. A new process opens it in a fraction of the time that torch takes to import."""
    return export_updated(precision="float32", check=["rain"])["folder"]
