"""What a method is written against, be it built in or a user's own. This is public, and imports no torch."""

from ced.methods.custom.method import Combiner, Generator, Method, Selection, objective
from ced.methods.custom.views import Rows, Span, Task

__all__ = ["Combiner", "Generator", "Method", "Rows", "Selection", "Span", "Task", "objective"]
