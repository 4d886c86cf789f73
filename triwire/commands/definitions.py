"""`triwire export` and `triwire import`.

Both go a namespace at a time, since in a cluster each may be on a different node.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Final, NamedTuple, TextIO

import click
import msgspec

from broker.errors import Invalid
from protocols.http.definitions.document import CONTENT_SECTIONS, Definitions
from protocols.http.definitions.files import read_definitions
from protocols.http.definitions.report import Report
from triwire.commands.display import Display, cell_text, printable, progress, table
from triwire.commands.mosquitto.users import Choices, MosquittoUsers
from triwire.commands.remote import Remote, over_rest

Sections = dict[str, list[Any]]

STEP: Final = 500
# Users go in one request, since the first ends open access. Each plain password may take so long.
HASHING_MS: Final = 200
# The sections that make namespaces, each with the field that names one.
_NAMESPACES: Final = {"vhosts": "name", "parameters": "vhost"}
# Those that every namespace's export has in full.
_SHARED: Final = ("users", "roles", "client_quotas")
_POLICIES: Final = ("policies", "triwire_policies")
_AFTER_QUEUES: Final = ("groups", "bindings", "subscriptions", "acls")
_FILE: Final = click.Path(exists=True, dir_okay=False, path_type=Path)


class Step(NamedTuple):
    """One request of an import."""

    vhost: str | None
    sections: Sections

    @property
    def size(self) -> int:
        return sum(map(len, self.sections.values()))


@click.command()
@over_rest
@click.argument("file", type=click.File("w", "utf-8", lazy=True, atomic=True), default="-")
def export(remote: Remote, display: Display, file: TextIO) -> None:
    """Write the definitions to FILE or standard output.

    It has no messages, and no passwords but the hashes of imported users who have yet to log in.
    """
    names = [remote.namespace or ""]
    if not remote.namespace:
        names = [each["name"] for each in remote.listing(["namespaces"])]
    whole: Sections = defaultdict(list)
    with progress("namespaces", len(names)) as advance:
        for name in names:
            for section, records in remote.call("GET", ["definitions"], vhost=name).items():
                whole[section] = records if section in _SHARED else whole[section] + records
            advance(1)
    file.write(json.dumps(whole, indent=2) + "\n")


@click.command("import")
@over_rest
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show the report, and change nothing.")
@click.option("--strict", is_flag=True, help="Exit with 1 if anything is left out.")
@click.option("--replace-users", is_flag=True, help="Also change users whom no import made.")
@click.option("--listener", metavar="PORT", help="Mosquitto's listener whose files are to be read.")
@click.option("--password-file", type=_FILE, help="In place of the one that mosquitto.conf names.")
@click.option("--acl-file", type=_FILE, help="In place of the one that mosquitto.conf names.")
def import_(remote: Remote, display: Display, file: BinaryIO, strict: bool, **given: Any) -> None:
    """Import RabbitMQ's definitions.json, an export or mosquitto.conf; list what is left out."""
    choices = Choices(*(given.pop(name) for name in Choices._fields))
    path = Path(str(getattr(file, "name", "-")))
    if path.suffix.lower() == ".conf" or any(choices):
        mosquitto = MosquittoUsers(path, choices, remote.namespace or "/")
        sections, report = mosquitto.sections, mosquitto.report
        given["without_admin"] = True  # Mosquitto has none
    else:
        sections, report = _read(file, remote.namespace)
    _send(remote, sections, {name: "true" for name, on in given.items() if on}, report)
    result, imported = msgspec.to_builtins(report), dict(+Counter(report.imported))
    verb = "would import" if given["dry_run"] else "imported"
    display.result(
        result,
        f"{verb} {cell_text('', imported) if imported else 'nothing'}",
        table(result["skipped"], "section vhost name reason"),
        "\n".join(f"note: {printable(note)}" for note in report.notes),
    )
    if strict and report.skipped:
        raise click.ClickException("not all of it can be carried over")


def _read(file: BinaryIO, namespace: str | None) -> tuple[Sections, Report]:
    """Read and check the whole file first, so that a faulty one changes nothing."""
    try:
        document, _ = read_definitions(file.read())
    except Invalid as error:
        raise click.ClickException(f"that is not a definitions file: {error}") from None
    sections, report = Definitions.tidied(document), Report({}, [])
    if not sections:
        raise click.ClickException("that has none of the sections of a definitions file")
    # The export of one vhost has that vhost's own settings at its top.
    if "vhosts" not in sections and isinstance(metadata := document.get("metadata"), dict):
        if namespace:
            sections["vhosts"] = [{"name": namespace, "metadata": metadata}]
        else:
            why = "give --namespace to import a single vhost's default queue type and description"
            report.left_out("vhosts", None, str(document.get("original_vhost_name", "")), why)
    return sections, report


def _send(remote: Remote, sections: Sections, options: dict[str, str], report: Report) -> None:
    dry_run = "dry_run" in options
    steps = list(_steps(sections, whole=dry_run))
    remote.extend_timeout(HASHING_MS * len(sections.get("users", ())))
    with progress("records", sum(step.size for step in steps)) as advance:
        for step in steps:
            namespace = step.vhost or remote.namespace
            again = _namespaces(sections, step.vhost) if dry_run and step is not steps[0] else {}
            body = again | step.sections
            answer = remote.call("POST", ["definitions"], body, namespace=namespace, **options)
            part = msgspec.convert(answer, Report)
            for section, count in part.imported.items():
                if section not in again:
                    report.imported[section] = report.imported.get(section, 0) + count
            report.skipped += [each for each in part.skipped if each.section not in again]
            report.notes += part.notes
            advance(step.size)


def _namespaces(sections: Sections, vhost: str | None) -> Sections:
    """The records that make one namespace, or all. A dry run leaves none for its next request."""
    return {
        name: [each for each in sections.get(name, ()) if vhost in (None, each.get(field, vhost))]
        for name, field in _NAMESPACES.items()
    }


def _steps(sections: Sections, whole: bool) -> Iterator[Step]:
    """Split an import into requests. With `whole`, a namespace's contents stay in one."""
    rest = dict(sections)
    yield Step(None, {name: rest.pop(name) for name in _NAMESPACES if name in rest})
    by_vhost: dict[str | None, Sections] = defaultdict(lambda: defaultdict(list))
    for name in CONTENT_SECTIONS:
        for record in rest.pop(name, ()):
            by_vhost[record.get("vhost")][name].append(record)
    for vhost, contents in by_vhost.items():
        yield from [Step(vhost, contents)] if whole else _batches(vhost, contents)
    yield Step(None, rest)


def _batches(vhost: str | None, contents: Sections) -> Iterator[Step]:
    """Each record comes after what it needs. A stream makes its topic, which is then changed."""
    policies = {name: contents[name] for name in _POLICIES}
    if any(policies.values()):
        yield Step(vhost, policies)
    topics = [each for each in contents["topics"] if not each.get("stream")]
    of_streams = [each for each in contents["topics"] if each.get("stream")]
    ordered = [("exchanges", contents["exchanges"]), ("topics", topics)]
    ordered += [("queues", contents["queues"]), ("topics", of_streams)]
    ordered += [(name, contents[name]) for name in _AFTER_QUEUES]
    for name, records in ordered:
        for start in range(0, len(records), STEP):
            yield Step(vhost, {name: records[start : start + STEP]})
