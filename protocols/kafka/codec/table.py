"""How a message is declared, and what a declaration means at one version.

    class Topic(Struct):
        name: Annotated[str | None, Nullable("10+")]     # in every version; may be null from 10
        topic_id: Annotated[Uuid, "10+"] = NO_UUID       # only from version 10
        partitions: list[Int32]
        leader: Annotated[Leader | None, "12+", Tag(0)] = None

Fields are in wire order. One that a version lacks is not written, and reads as its default or,
if it has none, as its type's zero. A tagged field is written only if it differs from that value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from types import NoneType
from typing import Annotated, Any, Final, dataclass_transform, get_args, get_origin

import msgspec

LAST_VERSION: Final = 0x7FFF
NO_UUID: Final = bytes(16)


class Kind(Enum):
    """A wire type. Those of a fixed width have their `struct` format as their value."""

    BOOL = "?"
    INT8 = "b"
    INT16 = "h"
    UINT16 = "H"
    INT32 = "i"
    INT64 = "q"
    FLOAT64 = "d"
    UUID = "16s"
    STRING = "string"
    BYTES = "bytes"
    CHUNKS = "chunks"
    ARRAY = "array"
    STRUCT = "struct"

    @property
    def fixed(self) -> bool:
        return self not in (Kind.STRING, Kind.BYTES, Kind.CHUNKS, Kind.ARRAY, Kind.STRUCT)


Int8 = Annotated[int, Kind.INT8]
Int16 = Annotated[int, Kind.INT16]
Uint16 = Annotated[int, Kind.UINT16]
Int32 = Annotated[int, Kind.INT32]
Int64 = Annotated[int, Kind.INT64]
Uuid = Annotated[bytes, Kind.UUID]
# Bytes given in pieces, which saves joining them.
Chunks = Annotated[Sequence[bytes | memoryview], Kind.CHUNKS]

_PLAIN: Final = {bool: Kind.BOOL, float: Kind.FLOAT64, str: Kind.STRING, bytes: Kind.BYTES}
_ZEROS: Final = {Kind.BOOL: False, Kind.UUID: NO_UUID, Kind.STRING: "", Kind.BYTES: b""}


@dataclass(frozen=True)
class Tag:
    """The field travels in the tagged section of flexible versions, under this number."""

    number: int


@dataclass(frozen=True)
class Nullable:
    """Only these versions can carry null. The others write None as an empty value."""

    versions: str


class _KeywordOnly(msgspec.StructMeta):
    """Wire order puts required fields after optional ones, which only keywords allow.

    A message is a tree, so the collector need not look through its thousands of parts.
    """

    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /
    ) -> _KeywordOnly:
        return super().__new__(mcs, name, bases, namespace, kw_only=True, gc=False)


@dataclass_transform(kw_only_default=True)
class Struct(msgspec.Struct, metaclass=_KeywordOnly):
    """The base of every request, response and part of one."""


@dataclass(frozen=True)
class Shape:
    """A wire type at one version."""

    kind: Kind
    nullable: bool = False  # this version can carry null
    optional: bool = False  # the Python value may be None
    item: Shape | None = None  # of an array
    struct: type[Struct] = Struct  # of a nested struct


@dataclass(frozen=True)
class Field:
    """A field at one version."""

    name: str
    shape: Shape
    present: bool
    tag: int | None
    default: object
    required: bool  # the constructor has no default for it


def version_range(text: str) -> range:
    """The versions meant by "3", "0-7" or "4+"."""
    if text.endswith("+"):
        return range(int(text[:-1]), LAST_VERSION + 1)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def fields_at(struct: type[Struct], version: int) -> list[Field]:
    """Every field of a table, those that the version lacks included."""
    return [_field(declared, version) for declared in msgspec.structs.fields(struct)]


def _field(declared: msgspec.structs.FieldInfo, version: int) -> Field:
    marks = _split(declared.type)[1]
    shape = _shape(declared.type, version)
    has_value = declared.default is not msgspec.NODEFAULT
    return Field(
        name=declared.name,
        shape=shape,
        present=all(version in version_range(mark) for mark in marks if isinstance(mark, str)),
        tag=next((mark.number for mark in marks if isinstance(mark, Tag)), None),
        default=declared.default if has_value else _zero(shape),
        required=declared.required,
    )


def _split(annotation: Any) -> tuple[Any, tuple[object, ...]]:
    if get_origin(annotation) is Annotated:
        return annotation.__origin__, annotation.__metadata__
    return annotation, ()


def _shape(annotation: Any, version: int) -> Shape:
    python_type, marks = _split(annotation)
    arguments = get_args(python_type)
    if NoneType in arguments:
        inner = _shape(next(each for each in arguments if each is not NoneType), version)
        limits = [version_range(mark.versions) for mark in marks if isinstance(mark, Nullable)]
        nullable = all(version in limit for limit in limits)
        return Shape(inner.kind, nullable, True, inner.item, inner.struct)
    for mark in marks:
        if isinstance(mark, Kind):
            return Shape(mark)
    if get_origin(python_type) in (list, Sequence):
        return Shape(Kind.ARRAY, item=_shape(arguments[0], version))
    if python_type in _PLAIN:
        return Shape(_PLAIN[python_type])
    if issubclass(python_type, Struct):
        return Shape(Kind.STRUCT, struct=python_type)
    raise TypeError(f"{python_type!r} has no wire type; an integer needs a width, such as Int32")


def _zero(shape: Shape) -> object:
    if shape.optional or shape.kind is Kind.STRUCT:
        return None
    if shape.kind in (Kind.ARRAY, Kind.CHUNKS):
        return []
    return _ZEROS.get(shape.kind, 0)
