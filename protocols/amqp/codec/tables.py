"""Field tables, with the type codes that deployed clients use rather than the printed ones.

A *field* is a type code and its value, still encoded. The broker edits a table as fields, so what
it does not touch keeps its exact type and bytes; it decodes only the values it has to understand.
"""

import struct
from decimal import Decimal
from typing import Final

from protocols.amqp.codec.binary_keys import encode_key
from protocols.amqp.codec.errors import MalformedError, NestingError
from protocols.amqp.codec.reader import Reader, long_string, short_string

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


def split_table(entries: bytes, depth: int = DEEPEST) -> Fields:
    """The fields of a table that has no leading length. Of two with one name, the first counts."""
    reader = Reader(entries)
    fields: Fields = {}
    while reader.at < reader.stop:
        name = reader.short_string()
        start = reader.at
        _skip_field(reader, depth - 1)
        fields.setdefault(name, entries[start : reader.at])
    return fields


def join_table(fields: Fields) -> bytes:
    return b"".join([short_string(name) + field for name, field in fields.items()])


def decode_table(entries: bytes, depth: int = DEEPEST) -> Table:
    return _read_entries(Reader(entries), depth - 1)


def encode_table(table: Table) -> bytes:
    return join_table({name.encode(): encode_field(value) for name, value in table.items()})


def decode_field(field: bytes) -> object:
    """A long string that is not UTF-8 stays bytes."""
    return _read_field(Reader(field), DEEPEST)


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
        return text_field(encode_key(value))  # x-death names routing keys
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


def _skip_field(reader: Reader, depth: int) -> None:
    """Step over a field, checking all of it. It may hold `depth` levels of tables and arrays."""
    code = reader.octet()
    if code in (TEXT, BYTES):
        reader.skip(reader.long())
    elif code in (TABLE, ARRAY):
        inner = _enter(reader, depth)
        while inner.at < inner.stop:
            if code == TABLE:
                inner.skip(inner.octet())
            _skip_field(inner, depth - 1)
    else:
        reader.skip(_fixed_size(code))


def _read_field(reader: Reader, depth: int) -> object:
    code = reader.octet()
    if code == TEXT:
        return _text_or_bytes(reader.long_string())
    if code == BYTES:
        return reader.long_string()
    if code == TABLE:
        return _read_entries(_enter(reader, depth), depth - 1)
    if code == ARRAY:
        inner = _enter(reader, depth)
        items = []
        while inner.at < inner.stop:
            items.append(_read_field(inner, depth - 1))
        return items
    raw = reader.take(_fixed_size(code))
    if code == BOOLEAN:
        return raw[0] != 0
    if code == TIMESTAMP:
        return Timestamp(int.from_bytes(raw, "big"))
    if code == DECIMAL:
        scale, digits = _DECIMAL.unpack(raw)
        return Decimal(digits).scaleb(-scale)
    return None if code == VOID else _NUMBERS[code].unpack(raw)[0]


def _read_entries(reader: Reader, depth: int) -> Table:
    table: Table = {}
    while reader.at < reader.stop:
        name = reader.short_string().decode("utf-8", "replace")
        table.setdefault(name, _read_field(reader, depth))
    return table


def _enter(reader: Reader, depth: int) -> Reader:
    """Step over a table or an array, and give a reader of what is in it."""
    if depth == 0:
        raise NestingError("tables and arrays are nested too deeply")
    inner = Reader(reader.data, reader.skip(reader.long()))
    inner.stop = reader.at
    return inner


def _fixed_size(code: int) -> int:
    size = _FIXED_SIZES.get(code)
    if size is None:
        raise MalformedError(f"{chr(code)!r} is not a field type")
    return size


def _text_or_bytes(raw: bytes) -> object:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw
