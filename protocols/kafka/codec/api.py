"""Declares an API by its key, tables and versions, and encodes and decodes a table's values."""

import struct
import sys
from typing import Final, Generic, TypeVar, cast

from broker.shard import Sliced
from protocols.kafka.codec.primitives import MAX_ELEMENTS, Budget, MalformedError
from protocols.kafka.codec.readers import reader
from protocols.kafka.codec.table import LAST_VERSION, Struct, version_range
from protocols.kafka.codec.writers import writer

S = TypeVar("S", bound=Struct)
Request = TypeVar("Request", bound=Struct)
Response = TypeVar("Response", bound=Struct)

_MISREADS: Final = (IndexError, struct.error)


class Api(Generic[Request, Response]):
    def __init__(
        self,
        key: int,
        request: type[Request],
        response: type[Response],
        *,
        versions: str,
        flexible: int = LAST_VERSION,
    ) -> None:
        """`flexible` is the first version with compact lengths and tagged fields."""
        self.key = key
        self.name = request.__name__.removesuffix("Request")
        self.request = request
        self.response = response
        self.versions = version_range(versions)
        self.flexible = flexible


def decode(
    table: type[S],
    data: bytes,
    version: int,
    flexible: bool = False,
    at: int = 0,
    stop: int = -1,
    most: int = MAX_ELEMENTS,
) -> S:
    """Read a value that ends by `stop`. Bytes after it are ignored, as in Apache Kafka."""
    try:
        value, end = reader(table, version, flexible)(data, at, Budget(most))
        if end > stop >= 0:
            raise IndexError
    except _MISREADS:
        raise _cut_short(table, version) from None
    return cast("S", value)


def decode_in_slices(
    table: type[S], data: bytes, version: int, flexible: bool, at: int, stop: int
) -> Sliced[S]:
    try:
        value, end = yield from reader(table, version, flexible, True)(data, at, Budget())
        if end > stop:
            raise IndexError
    except _MISREADS:
        raise _cut_short(table, version) from None
    return cast("S", value)


def encode(value: Struct, version: int, flexible: bool = False) -> bytes:
    pieces: list[bytes] = []
    writer(type(value), version, flexible)(value, pieces.append, Budget(sys.maxsize))
    return b"".join(pieces)


def _cut_short(table: type[Struct], version: int) -> MalformedError:
    return MalformedError(f"{table.__name__} v{version} is cut short")
