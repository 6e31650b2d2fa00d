"""One page that holds its own styles, images and script, and may load nothing else."""

import base64
import hashlib
from collections.abc import Sequence

import jinja2

from ced.console import printable, stacked
from ced.reports.document import Figure, Number, Quote, ReportSection
from ced.reports.figures.canvas import image


def render(sections: Sequence[ReportSection]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ced.reports", "formats"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(stacked=stacked, data_uri=_data_uri)
    environment.tests.update(
        figure=lambda part: isinstance(part, Figure),
        measured=lambda cell: isinstance(cell, Number),
        quote=lambda cell: isinstance(cell, Quote),
    )
    # The page's policy lets only the script with this hash run.
    script = environment.get_template("sort.js.jinja").render()
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template("page.html.jinja").render(sections=sections, script_hash=script_hash)


def _data_uri(figure: Figure) -> str:
    """Embed the SVG as an image, which keeps its ids and styles apart from the page's."""
    return "data:image/svg+xml;base64," + base64.b64encode(image(figure, "svg")).decode()
