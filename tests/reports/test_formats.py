"""Users' text stays text in every format."""

import base64
import csv
import hashlib
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import ced
from benchmarks.synthetic_runs import manifest, write_run
from tests.reports.reader import sentence

NAMES = ["<script>x</script>", "_a_b_", "100%|c", "[red]d", "=1+1", r"$\oops{$&#~^", "*e*`f`--:smile:"]
ESCAPE = "\x1b[2J"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The names are types and words. The first also names the corpus, and the last two are options."""
    folder = tmp_path_factory.mktemp("hostile")
    for number, option in enumerate(NAMES[-3:-1]):
        values = {"method": "_m.py", "options.x": option, "data.path": "/<script>"}
        run = manifest(values, (tuple(NAMES[:4]), tuple(NAMES[4:]))) | {"method_hash": "m"}
        sentences = [
            sentence(n, f"{name} {name} {ESCAPE}", (1, name, NAMES[n - number]))
            for n, name in enumerate(NAMES)
        ]
        write_run(folder / str(number), run, 50 - number, 40, sentences)
    return folder


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_and_its_figures_hold_names_as_text_and_need_no_other_file(hostile):
    page = Page(text := ced.report(hostile, format="html"))
    (script,) = re.findall("<script>(.*?)</script>", text, re.DOTALL)
    assert (
        f"script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'\"" in text
    )
    assert set(NAMES) <= set(page.texts)
    images = [address for address in page.addresses if not address.startswith("#")]
    assert len(images) == 6
    labels = set()
    for address in images:
        svg = ElementTree.fromstring(base64.b64decode(address.removeprefix("data:image/svg+xml;base64,")))
        labels |= {label.removesuffix(" (old)").removesuffix(" (new)") for label in svg.itertext()}
    assert {*NAMES, f"_m.py options.x={NAMES[5]}"} <= labels


@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs chromium")
def test_a_browser_sorts_by_the_clicked_column_and_shows_dev_f1_on_the_first_screen(add, runs, tmp_path):
    for nu, dev in ((20 / 21, 50), (0.5, 9), (0.99, 40)):
        add({"loss.nu": nu}, dev, [40])
    # A second page frames the report and clicks in it, so the report's own policy stays in force.
    ced.report(runs, out=tmp_path / "report.html", only="ranking")
    (tmp_path / "clicks.html").write_text(
        """<iframe src="report.html" width="1400" height="800" onload="
        const page = this.contentDocument, headings = [...page.querySelectorAll('th')];
        const ranks = () => [...page.querySelectorAll('td:first-child')].map(td => td.textContent).join('');
        const box = headings[1].getBoundingClientRect(), seen = [box.right < 1400 && box.bottom < 800];
        for (const column of [-1, -1, 1, 1]) { headings.at(column).click(); seen.push(ranks()); }
        document.body.textContent = seen.join(' ');"></iframe>"""
    )
    options = [
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command = ["chromium", *options, f"--user-data-dir={tmp_path}", "--dump-dom", tmp_path / "clicks.html"]
    assert (
        "true 213 312 123 321" in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    )


def test_markdown_renders_to_the_names_themselves(hostile):
    page = Page(MarkdownIt("js-default", {"html": True}).render(ced.report(hostile, format="markdown")))
    assert page.tags == {"h2", "h3", "p", "table", "thead", "tbody", "tr", "th", "td", "strong"}
    assert set(NAMES) <= set(page.texts)


def test_the_terminal_gets_no_markup_and_no_control_character(hostile):
    text = ced.report(hostile)
    assert all(f"{name} [{name}] \\x1b[2J" in text for name in NAMES)
    assert "\x1b" not in text


def test_csv_holds_no_formula_and_leaves_numbers_as_numbers(hostile):
    cells = {
        cell
        for name in ("scores", "disagreements")
        for row in csv.reader(io.StringIO(ced.report(hostile, format="csv", only=[name])))
        for cell in row
    }
    assert {"'=1+1", "-1.00", *NAMES[:4]} <= cells
    assert not [cell for cell in cells if cell.startswith("=")]


def test_latex_escapes_each_special_character(hostile):
    text = ced.report(hostile, format="latex")
    assert r"\textless{}script\textgreater{}" in text
    assert r"\_a\_b\_ & " in text
    assert r"100\%\textbar{}c & " in text
    assert "\n{[}red{]}d & " in text
    assert r"\$\textbackslash{}oops\{\$\&\#\textasciitilde{}\textasciicircum{}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex")
def test_latex_compiles_and_long_tables_fit_their_pages(hostile, add, runs, tmp_path):
    for size in range(1, 72):
        add({"memory.size": size}, size, [40])
    ced.report(hostile, runs, out=tmp_path / "tables.tex")
    document = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", document]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert compiled.returncode == 0, compiled.stdout
    assert not re.search("Float too large|Overfull", compiled.stdout)


def test_a_given_name_and_caption_stay_text(add, runs):
    add("kt", 50, [40])
    names = {r"=<b>$\x ρ": "kt"}
    latex = ced.report(runs, format="latex", only="scores", names=names, caption="50% & more")
    assert "\n" + r"=\textless{}b\textgreater{}\$\textbackslash{}x \ensuremath{\rho} & " in latex
    assert r"\caption{50\% \& more}" in latex
    assert ",'=<b>" in ced.report(runs, format="csv", names=names)
    page = Page(ced.report(runs, format="html", only=["scores", "f1-by-task"], names=names))
    assert (*names,) == tuple(text for text in page.texts if "ρ" in text and len(text) < 20)
