"""Writes the reference tables of docs/settings.md from the declarations. `make format` runs it."""

from compat.toolchains import CHECKOUT
from triwire._server.keys import keys_of
from triwire._server.settings import SECTIONS, ListenerSettings
from triwire._server.values import format_value

PAGE = CHECKOUT / "docs" / "settings.md"
MARK = "<!-- `make format` writes the rest of this page from the declarations. -->\n"


def _row(key):
    default = format_value(key.default, key.unit)
    choices = f" One of {', '.join(f'`{c}`' for c in key.choices)}." if key.choices else ""
    return f"| `{key.name}` | {f'`{default}`' if default else ''} | {key.meaning}{choices} |\n"


def current_page():
    parts = [PAGE.read_text().partition(MARK)[0], MARK]
    for heading, section in (SECTIONS | {"Keys of a listener": ListenerSettings}).items():
        parts.append(f"\n### {heading}\n\n| Key | Default | Meaning |\n| --- | --- | --- |\n")
        parts.extend(map(_row, keys_of(section).values()))
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(current_page())
