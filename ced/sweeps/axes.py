"""An axis of a sweep is a list of values or a range of numbers. A coordinate is a place on one."""

import math
import random
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from ced.config.entries import Entry
from ced.errors import UserError

RANGE_KINDS = ("uniform", "loguniform", "int")
_DIGITS = 3


@dataclass(frozen=True)
class Choices:
    """A coordinate is an index into the values."""

    values: list[Entry]
    origin: str

    @property
    def size(self) -> float:
        return len(self.values)

    def entry(self, coordinate: float) -> Entry:
        return self.values[int(coordinate)]

    def quantile(self, share: float) -> float:
        """The coordinate that lies this share of the way along the axis, for a share in [0, 1)."""
        return math.floor(share * len(self.values))

    def draw(self, rng: random.Random) -> float:
        return rng.randrange(len(self.values))

    def landmarks(self) -> list[float]:
        """The coordinates to check before a sweep starts."""
        return list(range(len(self.values)))


@dataclass(frozen=True)
class Range:
    """A coordinate is the value itself. Both ends are included."""

    kind: str
    low: float
    high: float
    written: Entry

    @staticmethod
    def read(key: str, kind: str, entry: Entry) -> "Range":
        ends = [number_in(end) for end in entry.content] if isinstance(entry.content, list) else []
        low, high = ends if len(ends) == 2 else (None, None)
        if low is None or high is None or low >= high:
            fault = "A range is two numbers, the lower first"
        elif kind == "loguniform" and low <= 0:
            fault = "A loguniform range must lie above 0"
        elif kind == "int" and not (low.is_integer() and high.is_integer()):
            fault = "An int range needs whole numbers"
        else:
            return Range(kind, int(low), int(high), entry) if kind == "int" else Range(kind, low, high, entry)
        raise UserError(f"{entry.origin}: {key} cannot range over '{entry}'. {fault}.")

    @property
    def origin(self) -> str:
        return self.written.origin

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.kind == "int" else math.inf

    def entry(self, coordinate: float) -> Entry:
        return replace(self.written, content=repr(coordinate))

    def quantile(self, share: float) -> float:
        if self.kind == "int":
            return int(self.low) + math.floor(share * self.size)
        if self.kind == "uniform":
            return self.rounded(self.low + (self.high - self.low) * share)
        low, high = math.log(self.low), math.log(self.high)
        return self.rounded(math.exp(low + (high - low) * share))

    def draw(self, rng: random.Random) -> float:
        if self.kind == "int":
            return rng.randint(int(self.low), int(self.high))
        return self.quantile(rng.random())

    def landmarks(self) -> list[float]:
        return [self.low, self.high]

    def rounded(self, value: float) -> float:
        """Round to about three digits, so that the value in a trial's name can be typed again."""
        if self.kind == "int":
            return int(value)
        scale = min(self.high - self.low, value if self.kind == "loguniform" else math.inf)
        value = round(value, _DIGITS - 1 - math.floor(math.log10(scale)))
        return min(max(value, self.low), self.high) + 0.0  # Never -0.0.

    def locate(self, value: Any) -> float | None:
        """The coordinate of a value that a run stored, or None if that is not in the range."""
        match value:
            case int(number) | float(number) | [int(number)] if self.low <= number <= self.high:
                return number if self.kind != "int" else int(number) if number == int(number) else None
        return None


Axis = Choices | Range


def number_in(entry: Entry) -> float | None:
    with suppress(ValueError, ArithmeticError):
        above, _, below = str(entry).partition("/")
        if math.isfinite(number := float(above) / float(below or 1)):
            return float(Fraction(str(entry).replace(" ", ""))) if below else number
    return None
