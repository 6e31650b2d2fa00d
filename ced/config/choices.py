"""The values of the keys that choose a part of a method. `methods/registry.py` has the class for each."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from ced.config.needs import (
    EXEMPLARS,
    FIXED_FEATURES,
    LATER_TASKS,
    OLD_EXEMPLARS,
    OLD_ROWS,
    PROMPTS,
    SPAN_STEPS,
    Need,
)
from ced.config.section import setting


class Choice(NamedTuple):
    # A few words for the table of settings.
    summary: str = ""
    # Choosing it is refused if one of its `needs` is not met, and ignored unless all of `acts_if` are.
    needs: tuple[Need, ...] = ()
    acts_if: tuple[Need, ...] = ()


class ChoiceTable(dict[str, Choice]):
    """The values of one key, as a mark on its type. The first is the default."""

    def __get_pydantic_core_schema__(self, _: Any, handler: Any) -> Any:
        return handler.generate_schema(Literal[*self])

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def field(self) -> Any:
        *others, last = (f"{name} ({c.summary})" if c.summary else name for name, c in self.items())
        return setting(next(iter(self)), description=f"{', '.join(others)} or {last}")


_HAS_ROWS = (LATER_TASKS, Need(lambda s: s.memory.size > 0 or not s.prompts.enabled, "memory.size is 0"))
_EMP = replace(PROMPTS, fix="Without prompts, its counterpart is loss.distillation=features.")
DISTILLATIONS = ChoiceTable(
    none=Choice(acts_if=_HAS_ROWS),
    plain=Choice("", (SPAN_STEPS,), _HAS_ROWS),
    transfer=Choice("KT's", (SPAN_STEPS,), _HAS_ROWS),
    features=Choice("KCN's", (SPAN_STEPS,), _HAS_ROWS),
    exemplars=Choice("EMP's", (_EMP,), _HAS_ROWS),
    background=Choice("retain's", acts_if=(LATER_TASKS,)),
)

_SELECTION = Choice(acts_if=(EXEMPLARS,))
SELECTIONS = ChoiceTable(
    herding=_SELECTION, influence=_SELECTION, random=_SELECTION, own=_SELECTION._replace(summary="a method's")
)

_A_POOL = Need(
    lambda s: not s.replays_by_frequency,
    "memory.draw=frequency samples every old type afresh in each step, which only mixtures do cheaply",
    "a fixed pool of samples",
    "Set generator.kind=gmm, or memory.draw to a number.",
    ("memory.draw",),
)
GENERATORS = ChoiceTable(
    none=Choice(),
    gmm=Choice("a Gaussian mixture per type", (FIXED_FEATURES, OLD_ROWS)),
    vae=Choice("an autoencoder per type", (FIXED_FEATURES, _A_POOL, OLD_ROWS)),
    cvae=Choice("an autoencoder per task", (FIXED_FEATURES, _A_POOL, OLD_ROWS)),
    own=Choice("a method's", (FIXED_FEATURES, _A_POOL, OLD_ROWS)),
)

_TWO_EXEMPLARS = Need(
    lambda s: s.memory.size != 1 or s.learns_one_task,
    "memory.size is 1",
    "an exemplar of each type to hold out of training",
    "Set memory.size to 2 or more.",
    ("memory.size",),
)
REBALANCERS = ChoiceTable(
    none=Choice(acts_if=(LATER_TASKS,)),
    class_means=Choice("iCaRL's", (EXEMPLARS,)),
    finetune=Choice("EEIL's", (OLD_EXEMPLARS,), (LATER_TASKS,)),
    bias=Choice("BiC's", (OLD_EXEMPLARS, _TWO_EXEMPLARS), (LATER_TASKS,)),
)

# A method with code may bring objectives of its own, in the first task too.
_SEVERAL_OBJECTIVES = (
    Need(lambda s: s.has_code or not s.learns_one_task, "there is one task"),
    Need(lambda s: s.has_code or s.replays or s.loss.distils_separately, "there is one objective"),
)
_FROM_GRADIENTS = Choice("", (SPAN_STEPS,), _SEVERAL_OBJECTIVES)
COMBINERS = ChoiceTable(
    fixed=Choice("the method's own weights", acts_if=_SEVERAL_OBJECTIVES),
    **dict.fromkeys(("nash", "pcgrad", "imtl", "mgda", "cagrad"), _FROM_GRADIENTS),
    own=_FROM_GRADIENTS._replace(summary="a method's"),
)
