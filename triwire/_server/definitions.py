"""The `definitions` setting: RabbitMQ definitions files that are imported at each start."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final

from broker.access import User
from broker.errors import BrokerError, Invalid
from broker.messages import HTTP
from broker.node import DEFAULT_NAMESPACE, Client, Namespace, Node
from protocols.http.definitions.contents import ContentImporter
from protocols.http.definitions.document import Definitions
from protocols.http.definitions.files import read_definitions
from protocols.http.definitions.importer import Importer
from protocols.http.definitions.report import Report
from protocols.http.waiting import Ask
from triwire._server.keys import SetupError

log = logging.getLogger("triwire.config")

# A small file is imported before any client is served. A large one must let the lease be renewed.
SLICE_MS: Final = 100


class StartingNode:
    """A node that serves nobody yet, as the `Target` of an import."""

    def __init__(self, node: Node, user: User) -> None:
        self.node = node
        self.user = user
        self.namespace = DEFAULT_NAMESPACE

    def enter(self, namespace: str) -> Client:
        return self.node.enter(self.user, namespace).caller(HTTP, self.user)

    async def pace(self) -> None:
        """In a cluster, the node must go on renewing its lease."""
        await asyncio.sleep(0)

    async def succeed(self, ask: Ask[BrokerError | None]) -> None:
        outcome: asyncio.Future[BrokerError | None] = asyncio.Future()
        ask(outcome.set_result)
        if error := await asyncio.shield(outcome):
            raise error


class DefinitionsFiles:
    def __init__(self, path: Path, by: User) -> None:
        """Read a file, or every `.json` file of a directory in order of name."""
        paths = sorted(path.glob("*.json")) if path.is_dir() else [path]
        self._files = {each: _read(each) for each in paths}
        self._by = by

    async def import_into(self, node: Node) -> None:
        """In a cluster, the contents of a namespace are left to the node that serves it."""

        def served(vhost: str | None) -> bool:
            name = DEFAULT_NAMESPACE if vhost is None else vhost
            return name in node.namespaces or name not in node.known

        for path, file in self._files.items():
            target = StartingNode(node, self._by)
            importer = Importer(target, file, replace_users=True, without_admin=True)
            _log(path, await importer.run(served))

    def import_contents(self, namespace: Namespace, then: Callable[[], None] | None = None) -> None:
        """Import the contents of a namespace that this node has begun to serve."""
        clock, steps = namespace.shard.clock, self._steps(namespace)

        def carry_on() -> None:
            if namespace.node.namespaces.get(namespace.name) is not namespace:
                return  # whichever node serves it next starts again
            until = clock.now() + SLICE_MS
            if any(clock.now() >= until for _ in steps):
                clock.soon(carry_on)
            elif then is not None:
                then()

        carry_on()

    def _steps(self, namespace: Namespace) -> Iterator[None]:
        def wanted(vhost: str | None) -> bool:
            return (vhost or DEFAULT_NAMESPACE) == namespace.name

        for path, file in self._files.items():
            report = Report({}, [])
            yield from ContentImporter(file, report, self._by, lambda _: namespace).steps(wanted)
            _log(path, report)


def _read(path: Path) -> Definitions:
    try:
        return read_definitions(path.read_bytes())[1]
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except Invalid as error:
        raise SetupError(f"{path} is not a definitions file: {error}") from None


def _log(path: Path, report: Report) -> None:
    for each in report.skipped:
        place = "" if each.vhost is None else f" in {each.vhost!r}"
        log.warning("%s: %s %r%s: %r", path, each.section, each.name, place, each.reason)
    for note in report.notes:
        log.info("%s: %s", path, note)
    if counts := ", ".join(f"{count} {section}" for section, count in report.imported.items()):
        log.info("%s: imported %s", path, counts)
