"""Field tables, with the type codes that deployed clients use rather than the printed ones.

A *field* is a type code and its value, still encoded. The broker edits a table as fields, so what
it does not touch keeps its exact type and bytes; it decodes only the values it has to understand.
"""

from __future__ import annotations

import struct
from decimal import Decimal
from typing import Final

from protocols.amqp.codec.reader import MalformedError, Reader, long_string, short_string

Table = dict[str, object]
Fields = dict[bytes, bytes]

# No table nested deeper gets in, whatever the settings say, so recursion here is bounded.
DEEPEST: Final = 100

BOOLEAN: Final = 0x74  # t
DECIMAL: Final = 0x44  # D
TIMESTAMP: Final = 0x54  # T
VOID: Final = 0x56  # V
TEXT: Final = 0x53  # S
BYTES: Final = 0x78  # x
ARRAY: Final = 0x41  # A
TABLE: Final = 0x46  # F

_NUMBERS: Final = {
    ord(code): struct.Struct(f">{layout}")
    for code, layout in zip("bBsUuIilLfd", "bBhhHiIqqfd", strict=True)
}
_FIXED_SIZES: Final = {code: layout.size for code, layout in _NUMBERS.items()} | {
    BOOLEAN: 1,
    DECIMAL: 5,
    TIMESTAMP: 8,
    VOID: 0,
}
_DECIMAL: Final = struct.Struct(">Bi")


class NestingError(MalformedError):
    """Tables and arrays inside one another, deeper than is allowed."""


class Timestamp:
    """Unix seconds. Not a `datetime`, which cannot hold every value that clients send."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Timestamp) and other.seconds == self.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"Timestamp({self.seconds})"


def skip_field(reader: Reader, depth: int) -> None:
    """Step over a field, checking all of it. It may hold `depth` levels of tables and arrays."""
    code = reader.octet()
    if code in (TEXT, BYTES):
        reader.skip(reader.long())
    elif code in (TABLE, ARRAY):
        if depth == 0:
            raise NestingError("tables and arrays are nested too deeply")
        start = reader.skip(reader.long())
        outer_stop = reader.stop
        reader.at, reader.stop = start, reader.at
        while reader.at < reader.stop:
            if code == TABLE:
                reader.skip(reader.octet())
            skip_field(reader, depth - 1)
        reader.stop = outer_stop
    elif code in _FIXED_SIZES:
        reader.skip(_FIXED_SIZES[code])
    else:
        raise MalformedError(f"{chr(code)!r} is not a field type")


def split_table(entries: bytes, depth: int = DEEPEST) -> Fields:
    """The fields of a table that has no leading length. Of two with one name, the first counts."""
    reader = Reader(entries)
    fields: Fields = {}
    while reader.at < reader.stop:
        name = reader.short_string()
        start = reader.at
        skip_field(reader, depth - 1)
        fields.setdefault(name, entries[start : reader.at])
    return fields


def join_table(fields: Fields) -> bytes:
    return b"".join([short_string(name) + field for name, field in fields.items()])


def decode_table(entries: bytes, depth: int = DEEPEST) -> Table:
    return {
        name.decode("utf-8", "replace"): decode_field(field)
        for name, field in split_table(entries, depth).items()
    }


def encode_table(table: Table) -> bytes:
    return join_table({name.encode(): encode_field(value) for name, value in table.items()})


def decode_field(field: bytes) -> object:
    """The value of a checked field. A long string that is not UTF-8 stays bytes."""
    code = field[0]
    if code == TEXT:
        return _text_or_bytes(field[5:])
    if code in _NUMBERS:
        return _NUMBERS[code].unpack_from(field, 1)[0]
    if code == BOOLEAN:
        return field[1] != 0
    if code == TABLE:
        return decode_table(field[5:])
    if code == ARRAY:
        return [decode_field(item) for item in _items(field)]
    if code == TIMESTAMP:
        return Timestamp(int.from_bytes(field[1:], "big"))
    if code == DECIMAL:
        scale, digits = _DECIMAL.unpack_from(field, 1)
        return Decimal(digits).scaleb(-scale)
    return field[5:] if code == BYTES else None


def encode_field(value: object) -> bytes:
    """A field of the broker's own. Integers are always 64-bit: clients disagree on short ones."""
    if value is None:
        return b"V"
    if isinstance(value, bool):
        return b"t\x01" if value else b"t\x00"
    if isinstance(value, int):
        return b"l" + value.to_bytes(8, "big", signed=True)
    if isinstance(value, float):
        return b"d" + struct.pack(">d", value)
    if isinstance(value, str):
        return text_field(value.encode())
    if isinstance(value, bytes):
        return b"x" + long_string(value)
    if isinstance(value, Timestamp):
        return b"T" + value.seconds.to_bytes(8, "big")
    if isinstance(value, dict):
        return b"F" + long_string(encode_table(value))
    if isinstance(value, list):
        return b"A" + long_string(b"".join([encode_field(item) for item in value]))
    raise TypeError(f"the broker writes no field of type {type(value).__name__}")


def text_field(raw: bytes) -> bytes:
    return b"S" + long_string(raw)


def _items(array: bytes) -> list[bytes]:
    reader = Reader(array, 5)
    items = []
    while reader.at < reader.stop:
        start = reader.at
        skip_field(reader, DEEPEST)
        items.append(array[start : reader.at])
    return items


def _text_or_bytes(raw: bytes) -> object:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw
