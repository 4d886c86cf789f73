"""The key that names a binding in a path: its routing key, and a hash of its arguments.

Terraform keeps these keys in its state, so they must be the ones that RabbitMQ gave out. The hash
is Erlang's `phash2` of the arguments as RabbitMQ holds them: a list of `{Name, Type, Value}`.
"""

import struct
from base64 import urlsafe_b64encode
from typing import Any, Final
from urllib.parse import quote_plus, unquote_plus

_MASK: Final = 2**32 - 1
_GOLDEN: Final = 0x9E3779B9
# The multiple of `_GOLDEN` that seeds the hash of each kind of term.
_SMALL, _NIL, _ATOM, _TUPLE, _NEGATIVE, _POSITIVE, _FLOAT, _BINARY = 1, 2, 3, 9, 10, 11, 12, 13
_SHIFTS: Final = ((13, 8, 13), (12, 16, 5), (3, 10, 15))


def properties_key(routing_key: str, arguments: dict[str, Any]) -> str:
    if not arguments:
        return _quoted(routing_key) or "~"
    digest = _hash(_table(arguments), 0).to_bytes(4, "big")
    return f"{_quoted(routing_key)}~{urlsafe_b64encode(digest).decode().rstrip('=')}"


def respelled(given: str) -> str:
    """A key as `properties_key` spells it. Clients differ in how often they escape one."""
    key, _, digest = given.partition("~")
    key = _quoted(unquote_plus(key))
    return f"{key}~{digest}" if digest else key or "~"


def _quoted(routing_key: str) -> str:
    return quote_plus(routing_key, errors="replace").replace("~", "%7E")


def _table(table: dict[str, Any]) -> list[Any]:
    fields = sorted((name.encode(), value) for name, value in table.items())
    return [(name, *_typed(value)) for name, value in fields]


def _typed(value: Any) -> tuple[str, Any]:
    """A field's type and value as Erlang terms, in which `str` stands for an atom."""
    match value:
        case bool():
            return "bool", str(value).lower()
        case int():
            return "long", value
        case float():
            return "double", value
        case str():
            return "longstr", value.encode()
        case list():
            return "array", [_typed(each) for each in value]
        case dict():
            return "table", _table(value)
    return "void", "undefined"


def _hash(term: Any, state: int) -> int:
    match term:
        case tuple():
            state = _add(state, _TUPLE, len(term))
            for each in term:
                state = _hash(each, state)
            return state
        case list():
            for each in term:
                state = _hash(each, state)
            return _add(state, _NIL, 2)
        case bytes():
            state = (state + _BINARY * _GOLDEN) & _MASK
            return _bytes_hash(term, state) if term else state
        case str():
            return _add(state, _ATOM, _atom_hash(term))
        case float():
            return _add(state, _FLOAT, *struct.unpack(">II", struct.pack(">d", term + 0.0)))
    if -(2**27) <= term < 2**27:
        return _add(_add(state, _SMALL, -term) if term < 0 else state, _SMALL, term)
    return _add(state, _NEGATIVE if term < 0 else _POSITIVE, abs(term), abs(term) >> 32)


def _add(state: int, kind: int, first: int, second: int = 0) -> int:
    return _mix(kind * _GOLDEN + first, kind * _GOLDEN + second, state)[2]


def _atom_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        high = value & 0xF0000000
        value ^= high ^ (high >> 24)
    return value


def _bytes_hash(data: bytes, state: int) -> int:
    """Bob Jenkins's lookup2."""
    a, b, c = _GOLDEN, _GOLDEN, state
    whole = len(data) - len(data) % 12
    for x, y, z in struct.iter_unpack("<III", data[:whole]):
        a, b, c = _mix(a + x, b + y, c + z)
    x, y, z = struct.unpack("<III", data[whole:].ljust(12, b"\0"))
    return _mix(a + x, b + y, c + len(data) + (z << 8))[2]


def _mix(a: int, b: int, c: int) -> tuple[int, int, int]:
    for first, second, third in _SHIFTS:
        a = ((a - b - c) ^ ((c & _MASK) >> first)) & _MASK
        b = ((b - c - a) ^ (a << second)) & _MASK
        c = ((c - a - b) ^ (b >> third)) & _MASK
    return a, b, c
