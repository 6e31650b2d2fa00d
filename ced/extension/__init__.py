"""What a method is written against, be it built in or a user's own. This is public, and imports no torch."""

from ced.extension.method import Method, objective
from ced.extension.parts import Combiner, Generator, Selection
from ced.extension.views import Rows, Span, Task

__all__ = ["Combiner", "Generator", "Method", "Rows", "Selection", "Span", "Task", "objective"]
