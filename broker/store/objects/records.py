"""The keys in which a shard records its use of the object store."""

from typing import Final, TypeVar

import msgspec

from broker.store.changes import Put
from broker.store.tier import TIER_KEYS

T = TypeVar("T")

BINDING_KEY: Final = TIER_KEYS + b"binding"
CLAIM_KEY: Final = TIER_KEYS + b"claim"
GARBAGE: Final = TIER_KEYS + b"garbage/"
LOGS: Final = TIER_KEYS + b"log/"
OBJECTS: Final = TIER_KEYS + b"object/"
NUMBER_BYTES: Final = 8


class Binding(msgspec.Struct, frozen=True):
    """In the catalogue: the object store that was last used."""

    format: int
    id: str  # the first part of every object's name
    url: str
    address: str


class Claim(msgspec.Struct, frozen=True):
    """Which of a shard's objects this copy of the shard may delete. See `Ownership`."""

    place: str
    lineage: str  # the third part of the names of new objects
    owned: tuple[str, ...] = ()  # earlier lineages that it may delete from
    inherited: tuple[str, ...] = ()  # those that another copy may be using
    tokens: tuple[str, ...] = ()  # the latest that it has written to the lineage's marker


class LogRecord(msgspec.Struct, frozen=True, gc=False):
    """How far a log has moved. `total`, `freed` and `trimmed` count bytes ever uploaded."""

    start: int = 0
    released: int = 0  # entries below this offset have been removed from the base store
    uploaded: int = 0  # entries below this offset are in objects
    total: int = 0  # below `uploaded`
    freed: int = 0  # below `released`
    trimmed: int = 0  # below `start`, or fewer until it is settled
    settled: bool = True  # no pointer lies wholly below `start`, and `trimmed` is exact
    deleted: bool = False

    @property
    def remote_only(self) -> int:
        return max(0, self.freed - self.trimmed) if self.start < self.released else 0


class ObjectRecord(msgspec.Struct, frozen=True):
    pointers: int
    doubtful: bool  # an attempt to upload it failed, and may yet take effect


def under(prefix: bytes) -> tuple[bytes, bytes]:
    return prefix, prefix + b"\xff"


def log_key(log: int) -> bytes:
    return LOGS + log.to_bytes(NUMBER_BYTES, "big")


def object_key(name: str) -> bytes:
    return OBJECTS + name.encode()


def garbage_of(lineage: str) -> bytes:
    return GARBAGE + lineage.encode() + b"/"


def garbage(name: str, since: int, doubtful: bool) -> Put:
    """Queue an object for deletion, once it has been unused for the grace period."""
    prefix = garbage_of(name.split("/")[-2])
    return put(prefix + max(0, since).to_bytes(NUMBER_BYTES, "big") + name.encode(), doubtful)


def read_garbage(key: bytes) -> tuple[int, str]:
    """The time since which an object has been unused, and its name."""
    rest = key[len(GARBAGE) :].partition(b"/")[2]
    return int.from_bytes(rest[:NUMBER_BYTES], "big"), rest[NUMBER_BYTES:].decode()


def put(key: bytes, record: object) -> Put:
    return Put(key, msgspec.msgpack.encode(record))


def decode(value: bytes, shape: type[T]) -> T:
    return msgspec.msgpack.decode(value, type=shape)
