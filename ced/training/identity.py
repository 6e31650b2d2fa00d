"""What makes two runs the same run.

A run is given its identity once, when it begins. Stored runs are then recognised by their stored settings,
read by today's rules, so that a change to those rules never orphans one.
"""

from collections.abc import Collection

from pydantic import ValidationError

from ced.config.relevance import ignored_keys, is_bookkeeping
from ced.config.schema import Settings
from ced.config.stored import IMPLIED, read_settings
from ced.files import Json, digest

# The identity holds what these keys come to, so that a corpus or an encoder's folder may move.
_REPLACED_BY_CONTENT = ("data.", "tasks.groups", "tasks.order", "tasks.joint", "encoder.name")
# These act only once there are old types.
AFTER_TRAINING_TASK_1 = ("separation.margin", "separation.weight", "generator.ratio", "generator.components")
# These change no tensor's shape in a step, nor which of the task's rows it sees.
STACKABLE = (*AFTER_TRAINING_TASK_1, "sam.rho", "loss.nu")


def fingerprint(settings: Settings, content: Json) -> str:
    """A hash of all that the user can change the result with. `content` is as in run.json."""
    values, ignored = settings.flat(), ignored_keys(settings)
    # Without the values that older configs imply, so that a new setting changes no run's identity.
    decisive = {
        key: value
        for key, value in values.items()
        if value != IMPLIED.get(key)
        and not (key in ignored or is_bookkeeping(key) or key.startswith(_REPLACED_BY_CONTENT))
    }
    if "method_hash" in content:
        decisive["method"] = content["method_hash"]
    documents = [content["documents_hash"]] if "documents_hash" in content else []
    return digest([decisive, content["task_types"], content["data_hash"], *documents])


def fingerprint_without(keys: Collection[str], settings: Settings, content: Json) -> str:
    """Equal for runs that differ only in these keys, even if one of them makes another key idle."""
    return fingerprint(settings.replace({key: IMPLIED[key] for key in keys}), content)


def stored_fingerprint(run: Json) -> str | None:
    """The fingerprint of a run.json by today's rules, or None if this release cannot read its settings."""
    try:
        return fingerprint(read_settings(run["config"]), run)
    except (KeyError, ValidationError):
        return None
