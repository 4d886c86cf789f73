"""`triwire export` and `triwire import`.

Both go a namespace at a time, since in a cluster each may be on a different node.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO, Final, TextIO

import click

from broker.errors import Invalid
from protocols.http.definitions.document import Definitions
from protocols.http.validation import read_body
from triwire.commands.display import Display, cell_text, progress, table
from triwire.commands.remote import Remote, over_rest

Sections = dict[str, list[Any]]

STEP: Final = 500
# What lives in a namespace, each after what it needs.
_CONTENTS: Final = ("exchanges", "topics", "queues", "groups", "bindings")


@click.command()
@over_rest
@click.argument("file", type=click.File("w", "utf-8", lazy=True, atomic=True), default="-")
def export(remote: Remote, display: Display, file: TextIO) -> None:
    """Write the definitions, without messages or secrets, to FILE or standard output."""
    names = [remote.namespace or ""]
    if not remote.namespace:
        names = [each["name"] for each in remote.listing(["namespaces"])]
    whole: Sections = defaultdict(list)
    with progress("namespaces", len(names)) as advance:
        for name in names:
            for section, records in remote.call("GET", ["definitions"], vhost=name).items():
                whole[section] = records if section == "users" else whole[section] + records
            advance(1)
    file.write(json.dumps(whole, indent=2) + "\n")


@click.command("import")
@over_rest
@click.argument("file", type=click.File("rb"))
def import_(remote: Remote, display: Display, file: BinaryIO) -> None:
    """Import RabbitMQ's definitions.json or an export, and list what is left out."""
    sections = _read(file)
    steps = list(_steps(sections))
    imported: Counter[str] = Counter()
    skipped: dict[str, Any] = {}
    with progress("records", sum(count for _, _, count in steps)) as advance:
        for vhost, part, count in steps:
            report = remote.call("POST", ["definitions"], part, namespace=vhost or remote.namespace)
            imported.update({k: n for k, n in report["imported"].items() if k != "policies"})
            skipped.update({json.dumps(each): each for each in report["skipped"]})
            advance(count)
    omissions = list(skipped.values())
    display.result(
        {"imported": imported, "skipped": omissions},
        f"imported {cell_text('', dict(+imported))}" if +imported else "imported nothing",
        table(omissions, "section vhost name reason"),
    )


def _read(file: BinaryIO) -> Sections:
    """Read and check the whole file first, so that a faulty one changes nothing."""
    data = file.read()
    try:
        read_body(data, Definitions)
        document = json.loads(data)
    except (Invalid, ValueError) as error:
        raise click.ClickException(f"that is not a definitions file: {error}") from None
    sections = {name: document[name] for name in Definitions.__struct_fields__ if name in document}
    if not sections:
        raise click.ClickException("that has none of the sections of a definitions file")
    return sections


def _steps(sections: Sections) -> Iterator[tuple[str | None, Sections, int]]:
    """Split an import into requests, and yield each one's namespace, body and record count."""
    vhosts, policies = sections.get("vhosts", []), sections.get("policies", [])
    yield None, {"vhosts": vhosts, "policies": policies}, len(vhosts)
    for section in _CONTENTS:
        by_vhost: dict[str | None, list[Any]] = defaultdict(list)
        for record in sections.get(section, []):
            by_vhost[record.get("vhost")].append(record)
        for vhost, records in by_vhost.items():
            for start in range(0, len(records), STEP):
                batch = records[start : start + STEP]
                yield vhost, {section: batch, "policies": policies}, len(batch)
    done = ("vhosts", "policies", *_CONTENTS)
    rest = {name: records for name, records in sections.items() if name not in done}
    yield None, rest, sum(map(len, rest.values()))
