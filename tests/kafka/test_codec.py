"""The codec engine, on tables of its own."""

from __future__ import annotations

import random
from typing import Annotated

import pytest

from protocols.kafka.codec import (
    NO_UUID,
    Chunks,
    Int16,
    Int32,
    MalformedError,
    Nullable,
    Struct,
    Tag,
    Uuid,
    decode,
    encode,
)
from protocols.kafka.codec.primitives import MAX_ELEMENTS


class Leaf(Struct):
    number: Int16 = -1


class Tree(Struct):
    name: Annotated[str | None, Nullable("1+")]
    epoch: Annotated[Int32, "1+"] = -1
    id: Annotated[Uuid, "1+"]
    leaves: list[Leaf] | None
    top: Annotated[Leaf | None, "2+"] = None
    note: Annotated[str, "2+", Tag(3)] = ""


class Text(Struct):
    text: str


class Empty(Struct):
    pass


class Lists(Struct):
    first: list[Empty]
    second: list[Empty]


class Pieces(Struct):
    data: Chunks


TREE = Tree(name="é", epoch=7, id=bytes(range(16)), leaves=[Leaf(number=1)], top=Leaf(), note="n")


def test_a_classic_version_has_fixed_lengths_and_only_its_own_fields():
    assert encode(TREE, 0) == b"\x00\x02\xc3\xa9" + b"\x00\x00\x00\x01" + b"\x00\x01"


def test_a_flexible_version_has_compact_lengths_and_tagged_sections():
    fields = [b"\x03\xc3\xa9", b"\0\0\0\x07", TREE.id, b"\x02\0\x01\0", b"\x01\xff\xff\0"]

    assert encode(TREE, 2, True) == b"".join(fields) + b"\x01\x03\x02\x02n"


def test_what_is_written_reads_back():
    assert decode(Tree, encode(TREE, 2, True), 2, True) == TREE


def test_a_field_that_the_version_lacks_reads_as_its_default_or_zero():
    tree = decode(Tree, encode(TREE, 0), 0)

    assert (tree.epoch, tree.id, tree.top, tree.note) == (-1, NO_UUID, None, "")


def test_none_is_null_only_where_the_version_allows():
    nameless = Tree(name=None, id=NO_UUID, leaves=None)

    assert decode(Tree, encode(nameless, 0), 0).name == ""
    assert decode(Tree, encode(nameless, 1), 1) == nameless


def test_unknown_tags_are_skipped():
    assert decode(Text, b"\x02a" + b"\x02\x05\x01x\x09\x00", 0, True) == Text(text="a")


def test_chunks_are_written_as_one_run_of_bytes():
    assert encode(Pieces(data=[b"a" * 100, b"b" * 100]), 0, True)[:3] == b"\xc9\x01a"


@pytest.mark.parametrize(
    ("data", "flexible", "complaint"),
    [
        (b"\xff\xff", False, "Text.text is null"),
        (b"\xff\xf0", False, "length -16"),
        (b"\x00\x05abc", False, "length 5 with 3 bytes left"),
        (b"\x40\x00" + b"\xff" * 0x4000, False, "32767 bytes once made UTF-8"),
        (b"\x00", False, "cut short"),
        (b"\xff" * 6, True, "varint"),
        (b"\x81\x80\x02" + b"a" * 0x8000 + b"\0", True, "over the limit of 32767"),
        (b"\x01\x01\x00\x7f", True, "tagged field 0 has length 127"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_length_is_refused_with_its_cause(data, flexible, complaint):
    with pytest.raises(MalformedError, match=complaint):
        decode(Text, data, 0, flexible)


def test_an_array_longer_than_its_bytes_is_refused_before_it_is_made():
    with pytest.raises(MalformedError, match="length 2147483647"):
        decode(Tree, b"\x00\x00\x7f\xff\xff\xff", 0)


def test_the_elements_of_all_arrays_count_towards_one_limit():
    data = encode(Lists(first=[Empty()], second=[Empty()] * MAX_ELEMENTS), 0, True)

    with pytest.raises(MalformedError, match=f"past {MAX_ELEMENTS} elements"):
        decode(Lists, data, 0, True)


@pytest.mark.parametrize(("version", "flexible"), [(1, False), (2, True)])
def test_damaged_bytes_are_read_or_refused_and_nothing_else(version, flexible):
    whole, chance, refused = encode(TREE, version, flexible), random.Random(1), 0

    for _ in range(3000):
        damaged = bytearray(whole[: chance.randint(1, len(whole) + 20)])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            decode(Tree, bytes(damaged), version, flexible)
        except MalformedError:
            refused += 1

    assert 0 < refused < 3000
