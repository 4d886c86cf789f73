"""Searching a topic over REST and from the command line."""

import json

import pytest

from tests.http.test_commands import Shell

TOPIC = "/v1/topics/orders"


def search(rest, path=TOPIC, **query):
    """The bodies found, in order of name, and the last line."""
    with rest.open("GET", f"{path}/search", **query) as response:
        assert response.status == 200
        lines = [json.loads(line) for line in response]
    return sorted(line["body"] for line in lines if "searched" not in line), lines[-1]


@pytest.fixture
def orders(alone):
    alone.put(TOPIC, partitions=3)
    alone.send(TOPIC, "Grüße", key="a", headers={"region": "eu=1"})
    alone.send(TOPIC, "second", key="ab", headers={"region": "us", "trace": "GRÜN"})
    alone.send(TOPIC, "third", key_base64="AAAAKg==")
    alone.send(TOPIC, *["filler"] * 30)
    return alone


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"key": "a"}, ["Grüße"]),
        ({"key_hex": "00 00 00 2a"}, ["third"]),
        ({"header": "region"}, ["Grüße", "second"]),
        ({"header": "region=eu=1"}, ["Grüße"]),
        ({"text": "grü"}, ["Grüße", "second"]),
        ({"text": "GRÜSSE"}, ["Grüße"]),
        ({"text": "grü", "key": "ab"}, ["second"]),
        ({"text": ".*"}, []),
    ],
)
def test_a_search_finds_what_meets_all_its_criteria_in_every_partition(orders, query, expected):
    last = {"searched": 33, "total": 33, "found": len(expected), "done": True}
    assert search(orders, **query) == (expected, last)


def test_a_search_keeps_to_its_limit_partition_and_time(orders):
    assert search(orders, text="filler", limit=4)[0] == ["filler"] * 4
    ends = [each["end"] for each in orders.get(TOPIC)["offsets"]]
    assert search(orders, partition=1)[1]["total"] == ends[1]
    assert search(orders, since="2999-01-01")[1]["total"] == 0


def test_a_long_search_goes_through_every_chunk(alone):
    alone.put(TOPIC, partitions=1)
    for start in range(0, 4000, 1000):
        alone.send(TOPIC, *[f"order {number}." for number in range(start, start + 1000)])
    assert search(alone, text="999.")[0] == [f"order {n}." for n in (1999, 2999, 3999, 999)]


@pytest.mark.parametrize(
    ("query", "field"),
    [({"key_hex": "xyz"}, "key_hex"), ({"header": "=1"}, "header"), ({"since": "now"}, "since")],
)
def test_a_wrong_search_is_refused_by_its_field(orders, query, field):
    assert orders.refused(400, "GET", f"{TOPIC}/search", **query)["field"] == field


def test_searching_needs_the_right_to_read(admin, user, name):
    path = admin.put(f"/v1/topics/other-{name}")
    user.refused(403, "GET", f"{path}/search")


def test_the_command_line_searches(orders, name):
    found = Shell(url=orders.url, namespace=name)("topic search orders SECOND")
    assert "second" in found
    assert "filler" not in found
