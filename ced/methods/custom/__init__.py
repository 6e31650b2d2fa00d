"""The classes that a method with hooks is written with. `ced` exports them, and they import no torch."""

from ced.methods.custom.method import Combiner, Generator, Method, Selection, objective
from ced.methods.custom.views import Rows, Span, Task

__all__ = ["Combiner", "Generator", "Method", "Rows", "Selection", "Span", "Task", "objective"]
