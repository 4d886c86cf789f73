"""Carries the broker's time across a restart, in a record in the catalogue."""

from contextlib import closing
from typing import Final

from broker.node import Node
from broker.settings import MINUTE
from broker.shard import keys
from broker.store import CATALOGUE, Store
from triwire._server.timekeeper import ClockRecord, Timekeeper

KEY: Final = keys.key("clock")
# A machine that loses power and starts with its clock behind goes on from a time this stale.
SAVE_MS: Final = 5 * MINUTE


def load_record(store: Store) -> ClockRecord | None:
    with closing(store.open(CATALOGUE)) as catalogue:
        found = catalogue.load(KEY, KEY + b"\0")
    return keys.unpack(found[0][1], ClockRecord) if found else None


class ClockSaver:
    """Saves a lone node's time. In a cluster, one node's wrong clock must not reach the others."""

    def __init__(self, node: Node, timekeeper: Timekeeper) -> None:
        self._node = node
        self._timekeeper = timekeeper
        timekeeper.on_step = lambda: node.clock.soon(self.save)
        self._save_regularly()

    def save(self) -> None:
        node = self._node
        if not (node.closing or node.catalogue.closed or node.disk_low):
            node.clock.now()
            node.catalogue.put(KEY, keys.pack(self._timekeeper.record()))

    def _save_regularly(self) -> None:
        self.save()
        self._node.clock.after(SAVE_MS, self._save_regularly)
