"""The points on a message's way at which it can be watched.

`Router.tracer` is None unless somebody watches, so each point costs one test of that attribute.
"""

from typing import NamedTuple, Protocol

from broker.access import Caller
from broker.errors import BrokerError
from broker.messages import Address, Envelope, Item
from broker.routing.destination import Destination, Target
from broker.store import Entry


class GroupName(NamedTuple):
    """A group, with the owner by which a reader's right to know of it is decided."""

    name: str
    owner: str


class Tracer(Protocol):
    """A `place` is a queue, a topic or a group. An `index` is a priority or a partition in it.

    A `reason` is a short code, such as the one under which a discarded message is counted.
    """

    def offered(self, client: Caller, address: Address, count: int) -> None:
        """A client asks to publish so many messages. Only the test kit refuses, by raising."""

    def published(self, client: Caller, envelope: Envelope) -> None:
        """A client's message has come in, and is about to be routed."""

    def concluded(self, client: Caller, envelope: Envelope, outcome: int) -> None:
        """That message has been routed, with these `ROUTED`, `STORED` and `REFUSED` bits."""

    def produced(
        self, client: Caller, topic: Destination, index: int, entry: Entry, repeated: bool
    ) -> None:
        """A Kafka batch has been stored, or repeats one. Only a transaction's has a producer."""

    def transaction_ended(
        self, topic: Destination, index: int, producer: int, committed: bool
    ) -> None: ...

    def failed(self, client: Caller, message: Envelope | Address, error: BrokerError) -> None:
        """A client's message has been refused as a whole, perhaps before it was read."""

    def refused(self, place: Destination, envelope: Envelope, reason: str) -> None:
        """One of a message's destinations has refused it."""

    def unrouted(self, client: Caller | None, envelope: Envelope, reason: str) -> None:
        """A message has reached no queue, session or topic. No `client` means the broker."""

    def retained_expired(self, envelope: Envelope) -> None:
        """A retained message has been cleared for its age. Its data may not have been read."""

    def routed(self, place: Destination, envelope: Envelope, index: int, offset: int) -> None:
        """The offset is negative if another shard is going to choose it."""

    def delayed(self, place: Destination, envelope: Envelope) -> None:
        """A message is held back for its `x-delay`."""

    def released(self, place: Destination, envelope: Envelope) -> None:
        """A delayed message has been read back, to go on its way."""

    def reread(self, topic: Destination, index: int, items: list[Item]) -> None:
        """A topic's records have been read back, to be published on the mesh."""

    def delivered(self, client: Caller, place: Destination, item: Item) -> None: ...

    def fetched(
        self, client: Caller, topic: Destination, index: int, entry: Entry, start: int
    ) -> None:
        """A Kafka consumer has fetched an entry, of which it asked for the records from `start`."""

    def acked(self, place: Destination, item: Item) -> None: ...

    def committed(
        self,
        client: Caller,
        group: GroupName,
        topic: Destination,
        index: int,
        start: int,
        stop: int,
    ) -> None:
        """A Kafka group has moved its offset from `start` to `stop`."""

    def retried(self, place: Destination, item: Item, nacked: bool, delay_ms: int) -> None: ...

    def dead(
        self, place: Destination, item: Item, reason: str, letter: Envelope, targets: list[Target]
    ) -> None:
        """A message has died, and is about to go on to some targets as a dead letter."""

    def discarded(self, place: Destination, item: Item, reason: str, fate: str) -> None:
        """A message is gone. If it died, `fate` says why it did not become a dead letter."""

    def missed(self, count: int) -> None:
        """Another node could not pass on the events of so many records."""

    def emptied(self, place: Destination, reason: str, count: int) -> None:
        """So many messages have been discarded at once, without being read."""
