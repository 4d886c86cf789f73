"""Every table, at every version served, against the message definitions in Kafka's client jar."""

import json
import re
import zipfile
from functools import cache
from pathlib import Path

import pytest

from compat.peers import kafka
from protocols.kafka.codec.table import Kind, fields_at, version_range
from protocols.kafka.registry import handlers

pytestmark = pytest.mark.extended

# Kafka 4 dropped these fields from its definitions along with the only versions that had them.
RETIRED = {
    "DescribeConfigsResponse": {"is_default"},
    "ListOffsetsRequest": {"max_num_offsets"},
    "ListOffsetsResponse": {"old_style_offsets"},
    "OffsetCommitRequest": {"commit_timestamp"},
}
TYPES = {Kind.CHUNKS: "bytes", "records": "bytes"}


@cache
def definition(name):
    (jar,) = Path(kafka.install().split(":")[-1]).parent.glob("kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as archive:
        text = archive.read(f"common/message/{name}.json").decode()
    return json.loads(re.sub(r"^\s*//.*$", "", text, flags=re.MULTILINE))


def within(versions, version):
    return versions != "none" and version in version_range(versions)


def our_layout(table, version, retired):
    """A table as {name: (type, nullable, tag)}, where a struct's type is its own layout."""

    def type_of(shape):
        if shape.kind is Kind.ARRAY:
            return [type_of(shape.item)]
        if shape.kind is Kind.STRUCT:
            return our_layout(shape.struct, version, retired)
        return TYPES.get(shape.kind, shape.kind.name.lower())

    return {
        field.name.replace("_", ""): (type_of(field.shape), field.shape.nullable, field.tag)
        for field in fields_at(table, version)
        if field.present and field.name not in retired
    }


def their_layout(fields, version, common):
    def type_of(field, name):
        if name.startswith("[]"):
            return [type_of(field, name[2:])]
        if name[0].isupper():
            return their_layout(field.get("fields") or common[name], version, common)
        return TYPES.get(name, name)

    return {
        field["name"].lower(): (
            type_of(field, field["type"]),
            within(field.get("nullableVersions", "none"), version),
            int(field["tag"]) if within(field.get("taggedVersions", "none"), version) else None,
        )
        for field in fields
        if within(field["versions"], version)
    }


def assert_same(ours, theirs, path):
    if isinstance(ours, list) and isinstance(theirs, list):
        assert_same(ours[0], theirs[0], path)
    elif isinstance(ours, dict) and isinstance(theirs, dict):
        # A tagged field may be left out of a table; any other must be there, in its place.
        ours_inline, theirs_inline = (
            [name for name, (_, _, tag) in layout.items() if tag is None]
            for layout in (ours, theirs)
        )
        assert ours_inline == theirs_inline, path
        for name, (our_type, *our_marks) in ours.items():
            their_type, *their_marks = theirs[name]
            assert our_marks == their_marks, f"{path}.{name}: nullable, tag"
            assert_same(our_type, their_type, f"{path}.{name}")
    else:
        assert ours == theirs, path


@pytest.mark.parametrize("side", ["Request", "Response"])
@pytest.mark.parametrize("api", [it.api for it in handlers().values()], ids=lambda api: api.name)
def test_table_matches_kafkas_definition(api, side):
    name = api.name + side
    theirs = definition(name)
    common = {each["name"]: each["fields"] for each in theirs.get("commonStructs", [])}

    assert api.key == theirs["apiKey"]
    assert within(theirs["validVersions"], api.versions[-1])
    for version in api.versions:
        assert (version >= api.flexible) == within(theirs["flexibleVersions"], version)
        assert_same(
            our_layout(getattr(api, side.lower()), version, RETIRED.get(name, ())),
            their_layout(theirs["fields"], version, common),
            f"{name} v{version}",
        )
