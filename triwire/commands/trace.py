"""`triwire trace`."""

import json
from datetime import datetime
from typing import Any, Final

import click

from triwire.commands.display import Display, printable
from triwire.commands.remote import Remote, over_rest

ID_DIGITS: Final = 8  # enough to tell apart the messages on a screen


@click.command()
@over_rest
@click.argument("patterns", nargs=-1)
@click.option("--pattern", multiple=True, help="As PATTERNS.")
@click.option("--queue", multiple=True, help="Only messages that come to this queue.")
@click.option("--topic", multiple=True, help="Only messages that come to this topic.")
@click.option("--exchange", multiple=True, help="Only messages published to this exchange.")
@click.option("-H", "--header", multiple=True, metavar="NAME[=VALUE]", help="Only with this one.")
@click.option("-n", "--count", type=click.IntRange(1), help="Stop after so many events.")
def trace(
    remote: Remote,
    display: Display,
    patterns: tuple[str, ...],
    count: int | None,
    **filters: tuple[str, ...],
) -> None:
    """Follow messages as they pass, and say where each goes and why.

    PATTERNS, such as 'sales/>', match subjects, and routing keys with their dots as slashes.
    """
    filters["pattern"] += patterns
    lines, seen = remote.stream(["trace"], limit=count, **filters), 0
    next(lines, None)
    click.echo("tracing", err=True)
    for line in filter(None, lines):
        if "skipped" in line:
            click.echo(f"fell behind, and skipped {line['skipped']:,} events", err=True)
        else:
            seen += 1
            click.echo(json.dumps(line) if display.as_json else printable(_in_words(line)))
    if seen != count:
        raise click.ClickException("the broker ended the stream")


def _in_words(line: dict[str, Any]) -> str:
    time = datetime.fromtimestamp(line["time"] / 1000).time().isoformat("milliseconds")
    who = " ".join(line[field] for field in ("protocol", "user", "client") if field in line)
    what = f"{time}  {line['message'][:ID_DIGITS]}  {line['event']:9}  {line.get('subject') or '-'}"
    return f"{what}  {line['why']}" + (f" ({who})" if who else "")
