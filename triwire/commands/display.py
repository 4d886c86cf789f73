"""What the commands print: tables for people, or JSON for scripts."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Final

import click

Row = Mapping[str, Any]
LAST_DATE_MS: Final = 253_402_300_799_000  # a producer's timestamp may be past the year 9999


class Display:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json

    def result(self, value: object, *paragraphs: str) -> None:
        """Print `value` as JSON if that was asked for, or else the non-empty paragraphs."""
        if self.as_json:
            click.echo(json.dumps(value, indent=2))
        else:
            click.echo("\n\n".join(filter(None, paragraphs)))

    def record(self, row: Row, *omitted: str) -> None:
        self.result(row, fields(row, *omitted))

    def listing(self, rows: Sequence[Row], columns: str, nothing: str) -> None:
        self.result(rows, table(rows, columns) or nothing)

    def messages(self, messages: Sequence[Row], columns: str) -> None:
        rows = [
            {**each, "key": _key(each), "body": body_of(each), "died": _death(each)}
            for each in messages
        ]
        self.result(messages, table(rows, columns) or "no messages")


def table(rows: Sequence[Row], columns: str) -> str:
    """Format the fields that `columns` names, with spaces between, as an aligned table."""
    if not rows:
        return ""
    laid_out = []
    for name in columns.split():
        cells = [name.replace("_", " ").upper(), *(cell_text(name, r.get(name)) for r in rows)]
        numeric = not _is_time(name) and any(type(r.get(name)) in (int, float) for r in rows)
        width = max(map(len, cells))
        laid_out.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*laid_out, strict=True))


def fields(row: Row, *omitted: str) -> str:
    """Format a row with one field on each line, the name first."""
    names = sorted((name for name in row if name not in omitted), key=lambda name: name != "name")
    width = max(map(len, names))
    return "\n".join(f"{name.ljust(width)}  {cell_text(name, row[name])}" for name in names)


def cell_text(name: str, value: object) -> str:
    if value is None or value in ([], {}, ""):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and _is_time(name) and 0 <= value <= LAST_DATE_MS:
        return f"{datetime.fromtimestamp(value / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
    if isinstance(value, int | float):
        return _size(value) if name.endswith("bytes") else f"{value:,}".removesuffix(".0")
    if isinstance(value, list):
        between = "; " if isinstance(value[0], dict) else ", "
        return between.join(cell_text(name, each) for each in value)
    if isinstance(value, dict):
        return ", ".join(f"{printable(key)}={cell_text(key, each)}" for key, each in value.items())
    return printable(str(value))


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot drive the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def body_of(message: Row) -> str:
    if message.get("tombstone"):
        return "(tombstone)"
    return str(message["body"]) if "body" in message else f"base64:{message['body_base64']}"


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Counts on standard error: in place on a terminal, otherwise a line for each step."""
    done, on_terminal = 0, sys.stderr.isatty()

    def advance(more: int) -> None:
        nonlocal done
        done += more
        line = f"{label}: {done:,}" + (f" of {total:,}" if total is not None else "")
        if on_terminal:
            click.echo(f"\r{line}", nl=False, err=True)
        elif total is None or done < total:
            click.echo(line, err=True)

    try:
        yield advance
    finally:
        if on_terminal and done:
            click.echo(err=True)


def _is_time(name: str) -> bool:
    return name.endswith("_at") or name == "timestamp"


def _size(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1024:
            return f"{count:.1f}".removesuffix(".0") + f" {unit}"
        count /= 1024
    return f"{count:,.1f} TB"


def _key(message: Row) -> str | None:
    return f"base64:{message['key_base64']}" if "key_base64" in message else message.get("key")


def _death(message: Row) -> str | None:
    deaths = message["deaths"] if message.get("dead", True) else ()
    return f"{deaths[0]['reason']} in {deaths[0]['queue']}" if deaths else None
