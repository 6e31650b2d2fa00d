"""What every component declares, and the registries that settings choose components from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from pydantic import Field
from pydantic_core import core_schema

from ced.config.fields import Section
from ced.config.needs import Need

if TYPE_CHECKING:
    from torch import Tensor

    from ced.methods.custom.runner import MethodRunner

# The registries' name for the part that a user's method brings.
OWN = "own"


class Component:
    """Each task gets a new instance."""

    # A few words for the table of settings.
    summary: ClassVar[str] = ""
    # Choosing it is refused if one of its `needs` is not met, and ignored unless all of `acts_if` are.
    needs: ClassVar[tuple[Need, ...]] = ()
    acts_if: ClassVar[tuple[Need, ...]] = ()
    # The name under which a model stores its `state`.
    stored_as: ClassVar[str] = ""

    class Options(Section):
        """The settings that it reads. They join the section of the key that chooses it."""

    def __init__(
        self, options: Any = None, state: dict[str, Tensor] | None = None, method: MethodRunner | None = None
    ):
        self.options: Any = self.Options() if options is None else options
        self.state = {} if state is None else state
        self._method = method

    @property
    def method(self) -> MethodRunner:
        assert self._method, "only a method with code has parts of its own"
        return self._method


C = TypeVar("C", bound=Component)


class Registry(Mapping[str, type[C]]):
    """The components that one key chooses among. The first is its default."""

    def __init__(self, key: str, **paths: str):
        self.key = key
        self._classes = {name: resolve_name(f"ced.{path}") for name, path in paths.items()}

    def __getitem__(self, name: str) -> type[C]:
        return self._classes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __len__(self) -> int:
        return len(self._classes)

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.literal_schema(list(self))

    def field(self) -> Any:
        *others, last = (f"{name} ({c.summary})" if c.summary else name for name, c in self.items())
        return Field(next(iter(self)), description=f"{', '.join(others)} or {last}")

    def section(self, settings: Section) -> Section:
        return getattr(settings, self.key.partition(".")[0])

    def name(self, settings: Section) -> str:
        return getattr(self.section(settings), self.key.partition(".")[2])

    def chosen(self, settings: Section) -> type[C]:
        return self[self.name(settings)]

    def build(
        self, settings: Section, states: dict[str, dict[str, Tensor]], method: MethodRunner | None = None
    ) -> C:
        """The chosen component. It sees only its own settings, and changes its part of `states` in place."""
        kind, section = self.chosen(settings), self.section(settings)
        options = kind.Options(**{name: getattr(section, name) for name in kind.Options.model_fields})
        return kind(options, states.setdefault(kind.stored_as, {}) if kind.stored_as else {}, method)
