"""Write the table of keys in settings.md from the settings' own descriptions. `make docs` runs this."""

import json
import re
from pathlib import Path

from ced.config.schema import DESCRIPTIONS, Settings
from ced.console import show_value

PAGE = Path(__file__).with_name("settings.md")
_HEAD = "| Key | Default | Takes |\n|---|---|---|\n"


def with_current_table(page: str) -> str:
    defaults = Settings().flat()
    rows = "".join(f"| `{key}` | `{_typed(defaults[key])}` | {_prose(key)} |\n" for key in DESCRIPTIONS)
    before, after = page.split(_HEAD)
    return before + _HEAD + rows + after[after.index("\n\n") + 1 :]


def _typed(value: object) -> str:
    return json.dumps(value) if value is None or isinstance(value, list) else show_value(value)


def _prose(key: str) -> str:
    return re.sub(r"([\\|])", r"\\\1", DESCRIPTIONS[key])


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text("utf-8")), "utf-8")
