import re
from graphlib import TopologicalSorter

import grimp

from tests.support import ROOT


def test_no_modules_form_a_cycle():
    graph = grimp.build_graph("ced", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_the_source_files_that_the_manual_names_exist():
    pages = [ROOT / "docs" / name for name in ("architecture.md", "extending.md")]
    named = {path for page in pages for path in re.findall(r"`(\w+/[\w/]+\.(?:py|yaml))`", page.read_text())}
    assert len(named) > 10
    missing = {path for path in named if not ((ROOT / path).exists() or (ROOT / "ced" / path).exists())}
    assert missing == {"ced/methods/calm.py"}  # The reader writes this one.
