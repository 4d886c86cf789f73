"""`triwire publish`, `tail` and `route`."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from typing import Final

import click

from broker.messages import pattern_slip
from triwire.commands.changes import warn
from triwire.commands.display import Display, body_of, printable, progress, table
from triwire.commands.field_options import pair
from triwire.commands.remote import Remote, over_rest

# Well within the default limit on one request.
BATCH_BYTES: Final = 256 * 1024
BATCH_MESSAGES: Final = 1000


@click.command()
@over_rest
@click.argument("subject")
@click.argument("body", required=False)
@click.option("--queue", "to", flag_value="queues", help="SUBJECT is the name of a queue.")
@click.option("--topic", "to", flag_value="topics", help="SUBJECT is the name of a topic.")
@click.option("--file", type=click.File("rb"), default="-", help="Read the body from here.")
@click.option("--lines", is_flag=True, help="Send each line of the input as a message.")
@click.option("--key", help="The message's key.")
@click.option("-H", "--header", "headers", multiple=True, type=pair, metavar="KEY=VALUE")
@click.option("--content-type")
@click.option("--retain", is_flag=True, help="Keep it for later MQTT subscribers.")
def publish(
    remote: Remote,
    display: Display,
    subject: str,
    body: str | None,
    to: str | None,
    file: BufferedIOBase,
    lines: bool,
    headers: list[tuple[str, str]],
    retain: bool,
    **more: str | None,
) -> None:
    """Publish BODY, or else standard input, on the mesh or to a queue or topic."""
    if retain and to:
        raise click.UsageError("--retain is for the mesh, not for --queue or --topic")
    shared: dict[str, object] = {**more, "headers": dict(headers)}
    shared |= {} if to else {"subject": subject, "retain": retain}
    arrivals: Iterable[list[bytes]]
    if body is not None:
        arrivals = [[body.encode(errors="surrogateescape")]]
    else:
        arrivals = _lines(file) if lines else [[file.read()]]
    overhead = len(json.dumps(shared))
    totals = {"published": 0, "routed": 0}
    with progress("published", None if lines else 1) as advance:
        for batch in (each for bodies in arrivals for each in _batches(bodies, overhead)):
            messages = [{**shared, "body_base64": b64encode(each).decode()} for each in batch]
            path = [to, subject, "messages"] if to else ["publish"]
            answer = remote.call("POST", path, {"messages": messages})
            totals["published"] += len(batch)
            totals["routed"] += answer.get("routed", len(batch))
            advance(len(batch))
    lost = totals["published"] - totals["routed"]
    note = f"; {lost:,} matched no destination" if lost else ""
    display.result(totals, f"published {totals['published']:,}{note}")


@click.command()
@over_rest
@click.argument("patterns", nargs=-1, required=True)
@click.option("-n", "--count", type=click.IntRange(1), help="Stop after so many messages.")
def tail(remote: Remote, display: Display, patterns: tuple[str, ...], count: int | None) -> None:
    """Watch the messages that match PATTERNS, such as 'sales/>', without consuming them."""
    warn(map(pattern_slip, patterns))
    lines, seen = remote.stream(["tail"], pattern=patterns, limit=count), 0
    next(lines, None)
    click.echo(f"watching {printable(' '.join(patterns))}", err=True)
    for line in filter(None, lines):
        if "skipped" in line:
            click.echo(f"fell behind, and skipped {line['skipped']:,}", err=True)
            continue
        seen += 1
        text = f"{line['subject'] or line['routing_key']}  {body_of(line)}"
        click.echo(json.dumps(line) if display.as_json else printable(text))
    if seen != count:
        raise click.ClickException("the broker ended the stream")


@click.command()
@over_rest
@click.argument("subject")
@click.option("--protocol", type=click.Choice(["kafka", "amqp", "mqtt", "http"]), help="Sent by.")
def route(remote: Remote, display: Display, subject: str, protocol: str | None) -> None:
    """Show where a message on SUBJECT would go, and by which pattern."""
    answer = remote.call("GET", ["route"], subject=subject, protocol=protocol)
    found, hidden = answer["destinations"], answer["hidden"]
    excluded = table(answer["excluded"], "kind name pattern reason")
    outcomes = "outcome reason" if any(each["reason"] for each in found) else ""
    warn(answer["notes"])
    display.result(
        found,
        table(found, f"kind name protocol exchange pattern {outcomes}"),
        f"it would reach {hidden:,} destination(s) that you may not see" if hidden else "",
        "" if found or hidden else "it would reach nothing",
        excluded and f"These match, and would not get it:\n{excluded}",
    )


def _lines(file: BufferedIOBase) -> Iterator[list[bytes]]:
    """The lines that each read completes, so that a slow pipe's are sent as they come."""
    rest = b""
    while data := file.read1(BATCH_BYTES):
        *whole, rest = (rest + data).split(b"\n")
        yield [line.rstrip(b"\r") for line in whole]
    if rest:
        yield [rest.rstrip(b"\r")]


def _batches(bodies: Iterable[bytes], overhead: int) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for body in bodies:
        size += len(body) + overhead
        if batch and (size > BATCH_BYTES or len(batch) == BATCH_MESSAGES):
            yield batch
            batch, size = [], len(body) + overhead
        batch.append(body)
    if batch:
        yield batch
