"""Retained messages in the store: paging, pacing, size and restarts."""

import random

import pytest

from broker.messages.patterns import mesh_pattern
from broker.retained import messages
from broker.retained.expiry import REST_MS
from tests.mqtt.rig import Rig
from tests.mqtt.wire import SUBACK


def retain_all(rig, topics, payload=b"x"):
    writer = rig()
    writer.send(*[writer.publish_packet(topic, payload, 1, retain=True) for topic in topics])
    return topics


def numbered(count):
    return [f"a/{number:06}" for number in range(count)]


@pytest.mark.parametrize("count", [1000, pytest.param(100_000, marks=pytest.mark.extended)])
def test_a_slow_client_gets_far_more_than_its_backlog_holds(count):
    rig = Rig(mqtt_max_queued_messages=200)
    topics = retain_all(rig, numbered(count))
    reader = rig.subscribed("#", client_id="slow", receive_maximum=5)
    assert rig.namespace.sessions.by_name["slow"].queue.ready <= 200
    assert [reader.receive().topic for _ in topics] == topics
    assert not rig.namespace.shard.discards


def test_suback_comes_before_the_retained_messages():
    rig = Rig()
    retain_all(rig, ["a"])
    reader = rig.persistent("c")
    reader.send(reader.subscribe_packet(("a", 0)))
    assert reader.read().kind == SUBACK
    assert reader.receive().retain


@pytest.mark.parametrize("ending", [lambda rig: None, Rig.restart, Rig.crash])
def test_an_interrupted_replay_goes_on_where_it_stopped(ending):
    rig = Rig()
    topics = retain_all(rig, numbered(700))
    reader = rig.persistent("c", receive_maximum=1)
    reader.subscribe("a/#")
    got = [reader.receive().topic for _ in range(10)]
    reader.vanish()
    ending(rig)
    reader = rig.persistent("c")
    assert got + [reader.receive().topic for _ in range(690)] == topics
    assert reader.drain() == []


def test_unsubscribing_ends_a_replay():
    rig = Rig()
    retain_all(rig, numbered(1000))
    reader = rig.subscribed("a/#", receive_maximum=1)
    reader.unsubscribe("a/#")
    assert 0 < len(reader.drain()) < 1000


@pytest.mark.parametrize("payload", [b"new", b""])
def test_a_message_replaced_during_the_read_is_not_sent_after_its_successor(payload):
    rig = Rig()
    retain_all(rig, ["a"], b"old")
    reader, writer = rig(), rig()
    rig.stepping = True
    reader.send(reader.subscribe_packet(("a", 0)))
    writer.send(writer.publish_packet("a", payload, retain=True))
    rig.stepping = False
    reader.expect(SUBACK)
    assert [got.payload for got in reader.drain()] == [payload]


def test_large_and_small_messages_replace_each_other_and_survive_a_crash():
    rig, large = Rig(), b"L" * 100_000
    retain_all(rig, ["a/1", "a/2", "a/3", "a/4"], large)
    retain_all(rig, ["a/2", "a/5"], b"small")
    retain_all(rig, ["a/4"], b"")
    rig.crash()
    got = [(one.topic, one.payload) for one in rig.subscribed("a/+").drain()]
    assert got == [("a/1", large), ("a/2", b"small"), ("a/3", large), ("a/5", b"small")]
    assert len(rig.stored_keys("retained-large")) == 2


def test_long_subjects_with_one_beginning_stay_apart():
    rig, stem = Rig(), "é" * 2000
    topics = retain_all(rig, [f"{stem}/1", f"{stem}/2"])
    assert sorted(got.topic for got in rig.subscribed(f"{stem}/+").drain()) == topics
    assert [got.topic for got in rig.subscribed(topics[1]).drain()] == topics[1:]
    assert max(map(len, rig.stored_keys("retained"))) < 1200


@pytest.mark.parametrize("others", ["a/log/{}", "a/{}", "a/z{}/state", "a/state/{}"])
def test_what_cannot_match_a_leading_wildcard_is_passed_over_unread(monkeypatch, others):
    rig = Rig()
    retain_all(rig, [*map(others.format, range(1000)), "a/state", "b/state"])
    read, unpack = [], messages.unpack_rows
    monkeypatch.setattr(messages, "unpack_rows", lambda *row: read.append(1) or unpack(*row))
    assert [got.topic for got in rig.subscribed("+/state").drain()] == ["a/state", "b/state"]
    assert len(read) < 300


def test_passing_over_never_misses_a_match(monkeypatch):
    monkeypatch.setattr(messages, "PAGE_KEYS", 1)
    rig, chance = Rig(), random.Random(1)
    words = ["", "a", "a.b", "a b", "a0", "ab", "b", "é", "a" * 600]

    def path(choices):
        return "/".join(chance.choices(choices, k=chance.randint(1, 3)))

    topics = retain_all(rig, {path(words) for _ in range(300)} - {""})
    for _ in range(60):
        text = path([*words, "*", "*", "*", "*", "a*"]) + chance.choice(["", "/>", "/*"]) or "*"
        got = [one.topic for one in rig.subscribed(f"$mesh/{text}", 0).drain()]
        assert sorted(got) == sorted(filter(mesh_pattern(text).matches, topics)), text


def test_an_expired_message_is_not_sent_and_is_cleared():
    rig = Rig()
    rig().publish("a", b"x", retain=True, message_expiry=10)
    rig.clock.advance(7000)
    assert rig.subscribed("a").receive().properties == {"message_expiry": 3}
    rig.clock.advance(3000)
    assert rig.subscribed("a").drain() == []
    assert rig.stored_keys("retained") == []


@pytest.mark.parametrize("ending", [lambda rig: None, Rig.restart, Rig.crash])
def test_expired_messages_are_cleared_though_nobody_reads_them(ending):
    rig = Rig()
    writer = rig()
    for topic in numbered(600):
        writer.publish(topic, b"x", retain=True, message_expiry=10)
    writer.publish("large", b"x" * 2 * messages.INLINE_BYTES, retain=True, message_expiry=10)
    writer.publish("later", b"x", retain=True, message_expiry=3600)
    writer.publish("lasting", b"x", retain=True)
    ending(rig)

    rig.clock.advance(2 * REST_MS)
    assert (len(rig.stored_keys("retained")), rig.stored_keys("retained-large")) == (2, [])
    rig.clock.advance(3_600_000)
    assert len(rig.stored_keys("retained")) == 1
    assert [got.topic for got in rig.subscribed("#").drain()] == ["lasting"]


def test_a_sweep_spares_a_message_that_replaces_one_that_it_has_read(monkeypatch):
    rig = Rig()
    rig().publish("a", b"old", retain=True, message_expiry=10)
    pages, scan = [], rig.namespace.shard.journal.scan
    with monkeypatch.context() as patch:
        patch.setattr(
            rig.namespace.shard.journal,
            "scan",
            lambda start, stop, limit, done: scan(
                start, stop, limit, lambda pairs: pages.append((done, pairs))
            ),
        )
        rig.clock.advance(2 * REST_MS)
    [(done, pairs)] = pages

    rig().publish("a", b"new", retain=True)
    done(pairs)

    assert rig.subscribed("a").receive().payload == b"new"


def test_mesh_patterns_and_exclusions_choose_retained_messages_too():
    rig = Rig()
    retain_all(rig, ["shop", "shop/orders", "shop/origin", "shop/stock"])
    reader = rig()
    reader.send(reader.subscribe_packet(("$mesh/shop/or*", 1), ("$mesh/!shop/origin", 1)))
    reader.expect(SUBACK)
    assert [got.topic for got in reader.drain()] == ["shop/orders"]


def test_the_retained_count_follows_the_number_and_size_of_the_messages():
    rig, counts = Rig(), []
    retained_count = rig.namespace.sessions.retained_count
    retain_all(rig, numbered(600))
    retain_all(rig, ["large"], bytes(1_000_000))
    retained_count.count(counts.append)
    rig.clock.run()
    assert 1_000_000 < retained_count.stored_bytes() < 1_100_000
    retain_all(rig, ["large"], b"")
    retained_count.count(counts.append)
    rig.clock.run()
    assert (counts, retained_count.stored_bytes() < 100_000) == ([601, 600], True)
