"""`ced export`: write the folder, and measure how far its predictions are from the model's."""

import logging
from importlib.metadata import version
from pathlib import Path

import onnx
import torch
from onnx.external_data_helper import set_external_data
from tokenizers import Tokenizer

from ced.config.entries import Entries, read_overrides
from ced.config.schema import DataSettings
from ced.deployment import export_folder as files
from ced.deployment.export.graphs import graphs
from ced.deployment.export.quantising import quantise
from ced.deployment.predict.classifier import Classifier
from ced.deployment.predict.documents import Documents
from ced.deployment.predict.events import find_events
from ced.deployment.predict.torch_scorer import describe
from ced.deployment.stored_model import StoredModel, new_folder, open_model, own_split, require_new
from ced.errors import UserError
from ced.files import Json
from ced.methods.retain.refit import refit
from ced.methods.retain.whitening import has_private_space
from ced.models.encoder import Encoder

logger = logging.getLogger(__name__)

_CHANGEABLE = ("encoder.name", "data.candidates", "method")
_AS_EXPORTED = {"encoder.precision": "float32", "train.device": "cpu"}
_SENTENCES_COMPARED = 300
_MIN_SHARE_KEPT = 0.9
_MAX_INLINE_BYTES = 1024
# All that predicting, evaluating and serving need besides ced itself.
_LIGHT_INSTALL = (
    "fastapi",
    "icu4py",
    "numpy",
    "onnxruntime",
    "pyyaml",
    "rich",
    "tokenizers",
    "typer",
    "uvicorn",
)


def export(model: Path, overrides: Entries, out: Path, precision: str, check: Documents | None) -> Json:
    stored = open_model(model, overrides, _CHANGEABLE)
    require_new(out, stored.folder, files.FILES)
    overrides = overrides | read_overrides(_AS_EXPORTED)
    stored = open_model(model, overrides, tuple(overrides))
    texts, origin = _own_text(stored.settings.data) if check is None else (_as_read(check), "the given text")
    with new_folder(out, stored.folder, files.FILES) as draft:
        logger.info("Writing the encoder and the head as ONNX, in %s.", precision)
        _write(stored, draft, precision)
        logger.info("Comparing the two models on %s.", origin)
        moved = _moved(Classifier(model, overrides), Classifier(draft, {}), texts)
    moved["measured_on"] = origin
    if moved["kept"] < _MIN_SHARE_KEPT * moved["events"] - 1:
        logger.warning(
            "Many predictions moved. Score the export with `ced evaluate`, or use --precision float32."
        )
    size = sum((out / name).stat().st_size for name in files.FILES)
    return {"folder": str(out), "precision": precision, "bytes": size, "moved": moved}


def _write(stored: StoredModel, out: Path, precision: str) -> None:
    learner, backbone = stored.load(torch.device("cpu"))
    if has_private_space(learner):
        logger.info("This model's updates are fitted anew, as they would give away words of its background.")
        refit(learner, backbone, stored.settings)
    description = describe(learner, stored.settings)
    encoder, detector = backbone.frozen(learner)
    _save_tokenizer(encoder, out / files.TOKENIZER)
    encoder_graph, head_graph = graphs(encoder, detector)
    if precision == "int8":
        quantise(encoder_graph)
    _save_with_weights_apart(encoder_graph, out)
    onnx.save(head_graph, out / files.HEAD)
    (out / files.REQUIREMENTS).write_text("".join(f"{name}=={version(name)}\n" for name in _LIGHT_INSTALL))
    recipe, suffix = encoder.recipe, detector.suffix()
    room = encoder.room - (0 if suffix is None else len(suffix))
    framing = files.Framing(
        word_prefix=recipe.word_prefix, start=recipe.start, end=recipe.end, unknown=recipe.unknown, room=room
    )
    files.write_manifest(out, description, framing, precision)


def _save_with_weights_apart(model: onnx.ModelProto, out: Path) -> None:
    """One ONNX file holds at most 2 GB."""
    (out / files.WEIGHTS).write_bytes(b"")  # ONNX appends to it.
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) > _MAX_INLINE_BYTES:
            set_external_data(tensor, files.WEIGHTS)
    onnx.save(model, out / files.ENCODER)


def _save_tokenizer(encoder: Encoder, path: Path) -> None:
    if not isinstance(backend := getattr(encoder.tokenizer, "backend_tokenizer", None), Tokenizer):
        raise UserError("this encoder's tokenizer is written in Python, and cannot be exported.")
    backend.no_padding()
    backend.no_truncation()
    path.write_text(backend.to_str(), "utf-8")


def _as_read(documents: Documents) -> list[Json]:
    return [{"text": documents.as_read(document)} for document in documents]


def _own_text(data: DataSettings) -> tuple[list[Json], str]:
    """From the corpus that trained the model if that is still there, and else from the demo corpus."""
    found = own_split(data, "dev") or own_split(DataSettings(), "dev")
    assert found
    return [{"text": sentence.text} for sentence in found[0][:_SENTENCES_COMPARED]], found[1]


def _moved(model: Classifier, exported: Classifier, texts: list[Json]) -> Json:
    def scores(classifier: Classifier) -> dict[tuple[int, int, int, str], float]:
        documents = enumerate(find_events(classifier, Documents(texts)))
        return {
            (n, e["start"], e["end"], e["type"]): e["score"] for n, own in documents for e in own["events"]
        }

    before, after = scores(model), scores(exported)
    changes = [abs(before[event] - after[event]) for event in before.keys() & after.keys()]
    return {
        "documents": len(texts),
        "events": len(before),
        "kept": len(changes),
        "lost": len(before) - len(changes),
        "gained": len(after) - len(changes),
        "mean_score_change": sum(changes) / max(1, len(changes)),
    }
