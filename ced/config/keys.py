"""The types that settings are declared with, and their dotted keys such as `sam.rho`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo


def read_fraction(value: Any) -> Any:
    if isinstance(value, str) and "/" in value:
        with suppress(ValueError, ArithmeticError):
            return float(Fraction(value.replace(" ", "")))
    return value


Number = Annotated[float, BeforeValidator(read_fraction)]
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested


def fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Each setting by its dotted key."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from fields(type(field.default), f"{name}.")
        elif field.description:
            yield prefix + name, field


def describe(model: type[BaseModel]) -> dict[str, str]:
    return {key: str(field.description) for key, field in fields(model)}
