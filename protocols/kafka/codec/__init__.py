"""Turns tables of fields and versions into readers and writers. It knows no API and no socket."""

from protocols.kafka.codec.api import Api, decode, decode_in_slices, encode
from protocols.kafka.codec.primitives import ELEMENTS_A_TURN, MalformedError, TooManyElementsError
from protocols.kafka.codec.table import (
    NO_UUID,
    Chunks,
    Int8,
    Int16,
    Int32,
    Int64,
    Nullable,
    Struct,
    Tag,
    Uint16,
    Uuid,
)

__all__ = [
    "ELEMENTS_A_TURN",
    "NO_UUID",
    "Api",
    "Chunks",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "MalformedError",
    "Nullable",
    "Struct",
    "Tag",
    "TooManyElementsError",
    "Uint16",
    "Uuid",
    "decode",
    "decode_in_slices",
    "encode",
]
