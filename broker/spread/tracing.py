"""Carries the Kafka batches that pass through an outpost to the home shard, while it is traced."""

from typing import Final

from broker.access import Caller
from broker.routing import Destination, Router, Tracer
from broker.settings import MB
from broker.shard import INDEX_BITS
from broker.spread.calls import TracedBatch, row_of
from broker.store import Entry
from broker.topics import Partition
from broker.tracing import EventTracer

# So much waits for the next call to the home shard. Beyond it, records are only counted.
MOST_BYTES: Final = 4 * MB
BATCH_BYTES: Final = 200  # what a batch costs beyond its data


class OutpostTracer(EventTracer):
    def __init__(self, router: Router) -> None:
        super().__init__(router)
        self._batches: list[TracedBatch] = []
        self._bytes = self._missed = 0

    def switch(self, on: bool) -> None:
        self.router.tracer = self if on else None

    def take(self) -> tuple[list[TracedBatch], int]:
        """The batches since the last call, and the number of records that were missed."""
        taken = self._batches, self._missed
        self._batches, self._bytes, self._missed = [], 0, 0
        return taken

    def produced(
        self, client: Caller, topic: Destination, index: int, entry: Entry, repeated: bool
    ) -> None:
        self._keep(client, topic.id << INDEX_BITS | index, entry, repeated, None)

    def fetched(
        self, client: Caller, topic: Destination, index: int, entry: Entry, start: int
    ) -> None:
        self._keep(client, topic.id << INDEX_BITS | index, entry, False, start)

    def _keep(
        self, client: Caller, log: int, entry: Entry, repeated: bool, start: int | None
    ) -> None:
        if self._bytes >= MOST_BYTES:
            self._missed += entry.count
            return
        self._bytes += len(entry.data) + BATCH_BYTES
        who = client.user.key, client.name, client.peer
        self._batches.append(TracedBatch(*who, log, row_of(entry), repeated, start))


def replay(tracer: Tracer, batch: TracedBatch, client: Caller, partition: Partition) -> None:
    """Report at the home shard what an outpost has seen."""
    client.name, client.peer = batch.client, batch.peer
    topic, index, entry = partition.topic, partition.index, Entry(*batch.row)
    if batch.fetched_from is None:
        tracer.produced(client, topic, index, entry, batch.repeated)
    else:
        tracer.fetched(client, topic, index, entry, batch.fetched_from)
