"""Listing a stored model's types, and renaming, merging or removing them.

A class keeps the name under which it was learnt, as a method may have stored anything by that name. Only
what it is shown as changes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

import torch

from ced.config.entries import Entries
from ced.data.conventions import Conventions
from ced.data.sentence import means_no_event
from ced.deployment.stored_model import new_folder, open_model
from ced.errors import UserError, suggestion
from ced.files import Json
from ced.methods.learner import Learner
from ced.methods.retain.removal import remove_class
from ced.training.model_folder import save_model

_CHANGEABLE = ("encoder.name",)


def edit_types(
    model: Path,
    overrides: Entries,
    rename: Mapping[str, str],
    merge: Mapping[str, str],
    remove: list[str],
    out: Path | None,
) -> Json:
    if bool(rename or merge or remove) != (out is not None):
        raise UserError(
            "a model is never changed in place. Give --out together with --rename, --merge or --remove."
        )
    stored = open_model(model, overrides, _CHANGEABLE)
    learner, _ = stored.load(torch.device("cpu"), predicts=False)
    if out is not None:
        labels = learner.conventions.labels_by_type(learner.types)
        with_insides = learner.conventions.labels_by_type(learner.types, with_insides=True)
        shown = _new_names(list(labels), rename, merge, remove)
        _show_as(
            learner, {learner.types[label - 1]: shown[name] for name in labels for label in labels[name]}
        )
        for label in (label for name in remove for label in with_insides[name]):
            remove_class(learner, label)
        with new_folder(out, stored.folder) as draft:
            save_model(draft, learner, stored.settings, stored.encoder)
    return {"folder": str(out or stored.folder), "types": _describe(learner)}


def class_names(types: Iterable[str], classes: list[str], conventions: Conventions) -> dict[str, str]:
    """Map each type to its class. A new type gets a numbered class if an earlier class has its name."""
    labels, types = conventions.labels_by_type(classes), list(types)
    names, taken = {}, {*classes, *types}
    for name in types:
        if name in labels:
            names[name] = classes[labels[name][0] - 1]
        elif name in classes:
            names[name] = next(other for n in count(2) if (other := f"{name} ({n})") not in taken)
        else:
            names[name] = name
    return names


def _new_names(
    types: list[str], rename: Mapping[str, str], merge: Mapping[str, str], remove: list[str]
) -> dict[str, str | None]:
    changed = [*rename, *merge, *remove]
    for name in changed:
        if name not in types:
            raise UserError(f"the model has no type {name!r:.80}.{suggestion(str(name), types)}")
        if changed.count(name) > 1:
            raise UserError(f"{name!r:.80} is to be changed in two ways. Choose one.")
    shown: dict[str, str | None] = {name: name for name in types if name not in changed}
    for name, new in rename.items():
        if not (isinstance(new, str) and new.strip() and new.isprintable()) or means_no_event(new.strip()):
            raise UserError(f"{new!r:.80} cannot be a type's name. Choose another for {name!r:.80}.")
        if new.strip() in shown.values():
            raise UserError(f"there is a type {new!r:.80} already. To make the two one, use --merge.")
        shown[name] = new.strip()
    staying = {name: name for name in shown.values()} | shown
    for name, target in merge.items():
        if target not in staying:
            raise UserError(
                f"{name!r:.80} cannot be merged into {target!r:.80}, which is no type of the new model."
                + suggestion(str(target), list(shown))
            )
        shown[name] = target if target in shown.values() else staying[target]
    if not shown:
        raise UserError("a model needs at least one type. Remove fewer.")
    return shown | dict.fromkeys(remove)


def _show_as(learner: Learner, names: dict[str, str | None]) -> None:
    conventions = learner.conventions
    shown_as = {name: shown for name, shown in (conventions.shown_as | names).items() if shown != name}
    learner.conventions = replace(conventions, shown_as=shown_as)


def _describe(learner: Learner) -> dict[str, Json]:
    counts, classes = learner.mentions | learner.conventions.mentions, learner.types
    task_of = {name: number for number, task in enumerate(learner.tasks, start=1) for name in task}
    described = {}
    for name, labels in learner.conventions.labels_by_type(classes).items():
        own = [classes[label - 1] for label in labels]
        mentions = sum(counts[c] for c in own) if all(c in counts for c in own) else None
        described[name] = {"mentions": mentions, "task": task_of[own[0]], "learnt_as": own}
    return described
