"""The calls that shards make to each other, and their answers.

A call or its answer may be lost, late or overtaken. So every call but `Append` and `Activity` is
safe to repeat, and none relies on the order of the link. Changing a field raises `LINK_VERSION`.
"""

from typing import Final

import msgspec

from broker.access import Sharers
from broker.errors import BrokerError
from broker.store import Entry, Placement

LINK_VERSION: Final = 1

Row = tuple[int, int, int, int, int, int, int, bytes]  # the fields of an `Entry`
Opening = tuple[int, int]  # a shard's epoch, and the number of that loading on its node


def row_of(it: Entry) -> Row:
    return it.base, it.count, it.encoding, it.flags, it.arrival, it.produced, it.producer, it.data


class Marks(msgspec.Struct, array_like=True, frozen=True):
    """What is durable in a partition. The home shard also stores the latest that it has heard."""

    epoch: int = 0
    start: int = 0
    end: int = 0
    stable: int = 0  # the last stable offset
    size: int = 0
    holder: int = -1  # the producer whose open transaction begins at `stable`
    marked: int = 0  # there is no transaction marker from this offset on
    captured: int = 0  # every message from this offset on came from the mesh
    clean: int = 0  # it has been compacted up to here
    clean_records: int | None = None  # and so many records were left below that
    placement: Placement | None = None


class Body(msgspec.Struct, array_like=True, tag=True):
    """The base of calls and answers. The name of its class is part of the format."""


class Deliver(Body):
    """Apply these entries of the home shard's outbox, but for those applied already."""

    rows: list[Row]


class Delivered(Body):
    position: int  # the outbox has durably taken effect up to here


class Poll(Body):
    """Report the partitions that have changed since an earlier report, or `wait` until one does."""

    opening: Opening
    version: int
    wait: bool


class Report(Body):
    opening: Opening
    version: int
    marks: dict[int, Marks]  # by log id


class Read(Body):
    """Read stable entries. Those of aborted transactions, and markers, come without their data."""

    log: int
    offset: int
    max_bytes: int


class Entries(Body):
    rows: list[Row]


class Find(Body):
    log: int
    seek: str  # the name of a `Seek`
    value: int
    start: int


class Append(Body):
    """Append packed messages. Each row has the id of its partition's log for its producer."""

    rows: list[Row]


class Offsets(Body):
    """What `Find` has found, or where each row of an `Append` went."""

    offsets: list[int]


class Verify(Body):
    """Ask the transaction coordinator whether a producer may write to a partition."""

    user: str
    client: str
    peer: tuple[str, int]
    transactional_id: str | None
    origin: tuple[int, int, int, bool]
    log: int
    implicit: bool


class Verified(Body):
    position: int  # the end of the asking shard's outbox at that moment


class TracedBatch(msgspec.Struct, array_like=True):
    """A batch that a Kafka client has produced or fetched at an outpost."""

    user: str
    client: str
    peer: tuple[str, int]
    log: int
    row: Row
    repeated: bool
    fetched_from: int | None  # None if it was produced


class Activity(Body):
    """What a node's Kafka clients have done in the namespace since its last such call."""

    node: int
    connections: dict[str, int]  # by user
    traffic: tuple[int, int, int, int]  # messages and bytes published, and then delivered
    use: list[tuple[Sharers, float]]  # of each quota on bytes that its clients have
    batches: list[TracedBatch] = msgspec.field(default_factory=list)  # during a trace
    missed: int = 0  # records for which `batches` had no room


class QuotaState(Body):
    """How the namespace stands against its quotas."""

    refusal: str
    wait_ms: int
    connections: int  # at the other nodes
    owed_ms: list[int]  # the wait for each of `Activity.use`
    traced: bool = False


class ListConnections(Body):
    """Ask an outpost for its connections."""


class ListedConnection(msgspec.Struct, array_like=True):
    id: int
    user: str  # its key
    name: str
    peer: tuple[str, int]
    connected_at: int
    published: int
    delivered: int


class Connections(Body):
    listed: list[ListedConnection]


class CloseConnections(Body):
    """Close those of an outpost's connections that have these ids. The answer lists none."""

    ids: list[int]


class Refusal(Body):
    """A `BrokerError`, by the name of its class."""

    error: str
    text: str
    kind: str
    name: str

    @classmethod
    def of(cls, error: BrokerError) -> "Refusal":
        return cls(type(error).__name__, str(error), error.kind, error.name)

    def raised(self) -> BrokerError:
        classes: list[type[BrokerError]] = [BrokerError]
        for each in classes:
            classes += each.__subclasses__()
        plain = (each for each in classes if each.__init__ is BrokerError.__init__)
        found = next((each for each in plain if each.__name__ == self.error), BrokerError)
        return found(self.text, self.kind, self.name)


class Failure(Body):
    """The shard did not answer. Unless the call was `sent`, it has had no effect."""

    why: str
    sent: bool = False


Call = (
    Deliver | Poll | Read | Find | Append | Verify | Activity | ListConnections | CloseConnections
)
Answer = (
    Delivered | Report | Entries | Offsets | Verified | QuotaState | Connections | Refusal | Failure
)


class Request(msgspec.Struct, array_like=True):
    """A call to a shard, which no opening of it from before `epoch` may answer."""

    shard: str
    epoch: int
    call: Call
