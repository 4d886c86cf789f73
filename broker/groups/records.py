"""What is stored about a group, and under which keys.

A group's keys start with `group/` and its name. A value is one MessagePack map whose `type` names
a record below; a changed layout takes a new `type`.
"""

from collections.abc import Iterator
from typing import Final

import msgspec
from msgspec import Struct

from broker.shard import Journal, keys

TopicIdPartition = tuple[bytes, int]  # by id, so that a re-created topic is another topic
TopicPartition = tuple[str, int]  # a topic's name and a partition

NO_PRODUCER: Final = -1

_KIND: Final = "group"


class GroupMember(Struct, kw_only=True):
    """What every kind of group knows about a member."""

    id: str
    client_id: str = ""
    host: str = ""
    instance_id: str | None = None  # set for a static member, which outlives its process


class ClassicMember(GroupMember, kw_only=True):
    session_timeout: int
    rebalance_timeout: int
    protocols: dict[str, bytes]  # by preference; the bytes mean something only to the leader
    topics: frozenset[str] | None  # None when the protocol does not tell
    assignment: bytes = b""


class ModernMember(GroupMember, kw_only=True, tag="subscriber/1"):
    """A member of a consumer or share group, to which the broker assigns partitions."""

    rack: str | None = None
    epoch: int = 0
    previous_epoch: int = 0
    rebalance_timeout: int = 0
    # The session timeout of a member that uses the classic protocol; 0 for any other.
    classic_timeout: int = msgspec.field(default=0, name="guest_timeout")
    assignor: str | None = None
    names: frozenset[str] = frozenset()
    regex: str = ""
    topics: frozenset[str] = frozenset()  # the names, and what the regex last matched
    target: frozenset[TopicIdPartition] = frozenset()
    assigned: frozenset[TopicIdPartition] = frozenset()
    revoking: frozenset[TopicIdPartition] = frozenset()


class GroupHeader(Struct, tag="head/1"):
    name: str
    owner: str  # its first user, or empty until it has one


class Generation(Struct, tag="classic/1"):
    """A classic group as its last finished rebalance left it."""

    number: int
    at: int
    protocol_type: str
    protocol: str | None
    leader: str
    members: list[ClassicMember]


class Epoch(Struct, tag="epoch/1"):
    """A consumer or share group. Each member has a record of its own."""

    kind: str
    number: int
    at: int


class Commit(Struct, frozen=True, tag="commit/1"):
    """A committed offset, or one that waits for its producer's transaction."""

    topic: str
    partition: int
    offset: int
    leader_epoch: int = -1
    metadata: str = ""
    at: int = 0
    producer: int = NO_PRODUCER
    rank: int = 0  # orders the transactions that wait on one partition

    @property
    def topic_partition(self) -> TopicPartition:
        return self.topic, self.partition


Record = GroupHeader | Generation | Epoch | ModernMember | Commit


class GroupStore:
    """Writes one group's records into the open commit."""

    def __init__(self, journal: Journal, group: str) -> None:
        self._journal = journal
        self._group = group

    def save(self, record: Record) -> None:
        self._journal.put(self._key(record), keys.pack(record))

    def delete(self, record: Record) -> None:
        self._journal.delete(self._key(record))

    def erase(self) -> None:
        self._journal.erase(keys.under(_KIND, self._group))

    def _key(self, record: Record) -> bytes:
        """A record's key, which sorts a group's header before its state and its members."""
        parts: tuple[keys.Part, ...]
        match record:
            case GroupHeader():
                parts = ("a",)
            case Generation() | Epoch():
                parts = ("e",)
            case ModernMember():
                parts = ("m", record.id)
            case Commit(producer=producer) if producer != NO_PRODUCER:
                parts = ("p", record.topic, record.partition, producer)
            case Commit():
                parts = ("o", record.topic, record.partition)
        return keys.key(_KIND, self._group, *parts)


def load_records(journal: Journal) -> Iterator[Record]:
    """Every stored record, each after the header of its group."""
    decoder: msgspec.msgpack.Decoder[Record] = msgspec.msgpack.Decoder(Record)
    prefix = None
    for key, value in journal.load(keys.under(_KIND)):
        record = decoder.decode(value)
        if isinstance(record, GroupHeader):
            prefix = keys.key(_KIND, record.name)
        if prefix and key.startswith(prefix):
            yield record
        else:  # its header was lost in a repair
            journal.delete(key)
