"""The types that settings are declared with."""

from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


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
