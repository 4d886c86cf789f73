"""What clients have published, in order. It is kept as it arrived, and decoded when it is read."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from broker.memory import OVERHEAD_BYTES
from broker.messages import Address, Envelope
from broker.tracing import PUBLISHED, Event

MOST_BYTES: Final = 64 * 1024 * 1024


class Publication(NamedTuple):
    """One message, or one batch of a Kafka producer's."""

    namespace: str
    protocol: str
    address: Address
    event: Event

    @property
    def messages(self) -> int:
        records = self.event.records
        return 1 if records is None else records.stop - records.start

    @property
    def size(self) -> int:
        return len(self.event.data) + OVERHEAD_BYTES

    def envelopes(self) -> Iterator[Envelope]:
        for one in self.event.each():
            if one.kind == PUBLISHED and one.envelope is not None:
                yield one.envelope


class PublishedLog:
    """Past `most_bytes` it forgets the oldest messages, and counts them."""

    def __init__(self, most_bytes: int) -> None:
        self.publications: deque[Publication] = deque()
        self.forgotten = 0
        self.listeners: dict[Callable[[Publication], None], None] = {}
        self._most_bytes = most_bytes
        self._bytes = 0
        # By namespace, topic id, partition and producer: the batches of open transactions.
        self._uncommitted: dict[tuple[str, int, int, int], list[Publication]] = {}

    def add(self, publication: Publication) -> None:
        self.publications.append(publication)
        self._bytes += publication.size
        while self._bytes > self._most_bytes and len(self.publications) > 1:
            oldest = self.publications.popleft()
            self._bytes -= oldest.size
            self.forgotten += oldest.messages
        for listener in self.listeners:
            listener(publication)

    def hold(self, transaction: tuple[str, int, int, int], publication: Publication) -> None:
        """Keep a batch aside until its transaction has ended."""
        self._uncommitted.setdefault(transaction, []).append(publication)

    def end(self, transaction: tuple[str, int, int, int], committed: bool) -> None:
        for publication in self._uncommitted.pop(transaction, ()):
            if committed:
                self.add(publication)
