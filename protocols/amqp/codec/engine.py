"""Reads and writes any method, from the field types that its class in `methods` declares."""

from functools import cache
from typing import Annotated, Any, ClassVar, Final, get_type_hints

import msgspec

from protocols.amqp.codec.binary_keys import encode_key
from protocols.amqp.codec.errors import UnknownMethodError
from protocols.amqp.codec.reader import Reader, long_string, short_string
from protocols.amqp.codec.tables import DEEPEST, Table, decode_table, encode_table

# The other field types: `bool` is a bit, `str` a short string, `bytes` a long one, and `Table`.
Octet = Annotated[int, 1]
Short = Annotated[int, 2]
Long = Annotated[int, 4]
LongLong = Annotated[int, 8]

_WIDTHS: Final[dict[object, int]] = {Octet: 1, Short: 2, Long: 4, LongLong: 8}


class Method(msgspec.Struct):
    """A method's fields, in wire order."""

    ID: ClassVar[tuple[int, int]]  # the class number and the method number

    @classmethod
    def spelled(cls) -> str:
        """The name in the specification: `queue.declare_ok` for `QueueDeclareOk`."""
        words = "".join(f"_{c.lower()}" if c.isupper() else c for c in cls.__name__)
        return words[1:].replace("_", ".", 1)


@cache
def _by_id() -> dict[tuple[int, int], type[Method]]:
    return {kind.ID: kind for kind in Method.__subclasses__()}


@cache
def _layout(kind: type[Method]) -> tuple[object, ...]:
    hints = get_type_hints(kind, include_extras=True)
    return tuple(hints[name] for name in kind.__struct_fields__)


def decode_method(payload: bytes, depth: int = DEEPEST) -> Method:
    """The method in a frame's payload. Its tables may be nested `depth` deep."""
    reader = Reader(payload)
    method_id = (reader.short(), reader.short())
    kind = _by_id().get(method_id)
    if kind is None:
        raise UnknownMethodError("there is no method {}.{}".format(*method_id))
    values: list[object] = []
    bits = run = 0
    for field in _layout(kind):
        if field is bool:
            bits = bits >> 1 if run else reader.octet()
            values.append(bool(bits & 1))
            run += 1
        else:
            values.append(_read(reader, field, depth))
            run = 0
    reader.finish()
    return kind(*values)


def encode_method(method: Method) -> bytes:
    out = bytearray(b"".join(number.to_bytes(2, "big") for number in method.ID))
    run = 0
    for field, value in zip(_layout(type(method)), msgspec.structs.astuple(method), strict=True):
        if field is bool:
            if run == 0:
                out.append(0)
            out[-1] |= value << run
            run += 1
        else:
            out += _write(field, value)
            run = 0
    return bytes(out)


def _read(reader: Reader, field: object, depth: int) -> object:
    if field is str:
        return reader.short_text()
    if field is bytes:
        return reader.long_string()
    if field == Table:
        return decode_table(reader.long_string(), depth)
    return int.from_bytes(reader.take(_WIDTHS[field]), "big")


def _write(field: object, value: Any) -> bytes:
    if field is str:
        return short_string(encode_key(value))
    if field is bytes:
        return long_string(value)
    if field == Table:
        return long_string(encode_table(value))
    return int(value).to_bytes(_WIDTHS[field], "big")
