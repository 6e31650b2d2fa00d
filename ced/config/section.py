"""What settings are declared with. A section is a frozen dataclass, and only validating it loads pydantic."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, dataclass_transform

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Section:
    """A group of settings. Its constructor checks nothing, so values from a user go through `validate`."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def validate(cls, values: Any) -> Self:
        """Convert and check nested values. A wrong one raises pydantic's `ValidationError`."""
        return adapter(cls).validate_python(values)  # type: ignore[arg-type]


def setting(default: Any, *, description: str, **limits: Any) -> Any:
    """Declare a section's field. `limits` are those of `pydantic.Field`, such as `ge=0`."""
    return field(default=default, metadata={"description": description, **limits})


class Check:
    """Marks a type with a function that reads its value first, or with limits as in `setting`."""

    # Pydantic iterates over such a mark for its own marks: see `annotated_types.GroupedMetadata`.
    __is_annotated_types_grouped_metadata__ = True

    def __init__(self, read: Callable[[Any], Any] | None = None, **limits: Any):
        self._read, self._limits = read, limits

    def __iter__(self) -> Iterator[object]:
        import pydantic

        yield from pydantic.Field(**self._limits).metadata
        if self._read:
            yield pydantic.BeforeValidator(self._read)


@cache
def adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def read_fraction(value: Any) -> Any:
    if isinstance(value, str) and "/" in value:
        with suppress(ValueError, ArithmeticError):
            return float(Fraction(value.replace(" ", "")))
    return value


Number = Annotated[float, Check(read_fraction)]
Count = Annotated[int, Check(ge=1)]
Name = Annotated[str, Check(min_length=1)]


def declared(section: Any, prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    """Each setting of a section's class, by its dotted key."""
    for own in fields(section):
        if isinstance(own.default, Section):
            yield from declared(type(own.default), f"{own.name}.")
        elif "description" in own.metadata:
            yield prefix + own.name, own


def describe(section: type[Section]) -> dict[str, str]:
    return {key: own.metadata["description"] for key, own in declared(section)}
