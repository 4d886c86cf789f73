"""Policies: which one applies, which value wins, and how they reach what exists."""

from itertools import pairwise

import pytest

from broker.arguments import ArgumentReader, read_stream
from broker.errors import Invalid, LimitReached
from broker.policies import PolicyDefinition, matching
from broker.queues import QueueDefinition
from broker.routing import ExchangeDefinition
from broker.shard import Limits
from broker.time import TURN_RECORDS

QUORUM = {"x-queue-type": "quorum"}


def put(world, definition, pattern="", name="p", **more):
    world.namespace.policies.put(world.client, PolicyDefinition(name, pattern, definition, **more))
    world.clock.run()


def declare(world, name="q", arguments=None):
    definition = QueueDefinition.read(ArgumentReader(dict(arguments or {})), True, False)
    return world.namespace.queues.create(world.client, name, definition)


def stream(world, name="s", arguments=None):
    reader = ArgumentReader(arguments or {})
    return world.namespace.streams.declare(world.client, name, read_stream(reader), reader.record())


def governing(world, name):
    return world.namespace.policies.applied(world.namespace.queues.by_name[name]).policy


@pytest.mark.parametrize(
    ("arguments", "definition", "field", "value"),
    [
        ({"x-max-length": 1000}, {"max-length": 3}, "max_messages", 3),
        ({"x-max-length": 2}, {"max-length": 3}, "max_messages", 2),
        ({"x-message-ttl": 0}, {"message-ttl": 3}, "ttl_ms", 0),
        ({"x-expires": 900}, {"expires": 800}, "expires_ms", 800),
        ({"x-dead-letter-exchange": ""}, {"dead-letter-exchange": "x"}, "dead_letter_exchange", ""),
        ({"x-dead-letter-exchange": "x"}, {"dead-letter-routing-key": "k"}, "dead_letter_key", "k"),
        ({}, {"dead-letter-routing-key": "k"}, "dead_letter_key", None),
        ({"x-overflow": "drop-head"}, {"overflow": "reject-publish"}, "overflow", "drop-head"),
        (
            QUORUM | {"x-overflow": "reject-publish"},
            {"overflow": "drop-head"},
            "overflow",
            "drop-head",
        ),
        (QUORUM, {"overflow": "reject-publish-dlx"}, "overflow", "drop-head"),
        (QUORUM, {"delivery-limit": 50}, "max_redeliveries", 50),
        (QUORUM, {"delivery-limit": -1}, "max_redeliveries", None),
        (QUORUM | {"x-delivery-limit": 20}, {"delivery-limit": 50}, "max_redeliveries", 20),
        (QUORUM | {"x-delivery-limit": 5}, {"delivery-limit": -1}, "max_redeliveries", 5),
        (QUORUM | {"x-delivery-limit": -1}, {"delivery-limit": 5}, "max_redeliveries", 5),
        ({}, {"delivery-limit": 2, "max-length": 3}, "max_messages", None),
        (QUORUM, {"ha-mode": "all", "max-length": 3}, "max_messages", None),
        ({}, {"ha-mode": "all", "max-length": 3}, "max_messages", 3),
        ({}, {"max-redeliveries": 2}, "max_redeliveries", 2),
        ({}, {"redelivery_delay_ms": 7}, "redelivery_delay_ms", 7),
        ({"x-redelivery-delay": 0}, {"redelivery-delay": 7}, "redelivery_delay_ms", 0),
        ({"x-dead-letter-exchange": "x"}, {"dead-message-queue": "d"}, "dead_message_queue", None),
        (
            {"x-dead-message-queue": "d"},
            {"dead-letter-exchange": "x"},
            "dead_letter_exchange",
            None,
        ),
    ],
)
def test_the_value_in_force(world, arguments, definition, field, value):
    before = declare(world, "before", arguments)
    put(world, definition)
    after = declare(world, "after", arguments)
    assert (getattr(before.policy, field), getattr(after.policy, field)) == (value, value)
    world.namespace.policies.delete(world.client, "p")
    world.clock.run()
    assert before.policy == after.policy == after.definition.policy


def test_only_the_highest_policy_that_can_apply_does(world):
    put(world, {"max-length": 1, "message-ttl": 5}, "", "low")
    put(world, {"max-length": 2}, "^orders?\\.", "middle", priority=1)
    put(world, {"delivery-limit": 3}, "eu$", "high", priority=2)
    put(world, {"max-length": 4}, "", "exchanges", priority=9, apply_to="exchanges")
    classic = declare(world, "order.eu")
    declare(world, "orders.eu", QUORUM)
    declare(world, "reorders.us")
    names = [governing(world, name) for name in ("order.eu", "orders.eu", "reorders.us")]
    assert names == ["middle", "high", "low"]
    assert (classic.policy.max_messages, classic.policy.ttl_ms) == (2, None)


def test_an_operator_policy_caps_what_a_policy_gives(world):
    put(world, {"max-length": 9, "message-ttl": 5, "overflow": "drop-head"})
    put(world, {"max-length": 3, "message-ttl": 8, "overflow": "reject-publish"}, operator=True)
    applied = world.namespace.policies.applied(declare(world))
    assert (applied.policy, applied.operator_policy) == ("p", "p")
    assert applied.definition == {"max-length": 3, "message-ttl": 5, "overflow": "reject-publish"}


def test_new_limits_reach_the_messages_that_wait(world):
    world.queue()
    world.queue("dead")
    world.publish(*"abcde")
    dead_letters = {"dead-letter-exchange": "", "dead-letter-routing-key": "dead"}
    put(world, {"max-length": 2} | dead_letters, "^q$")
    assert world.drain("dead") == list("abc")
    put(world, {"message-ttl": 1000} | dead_letters, "^q$")
    world.clock.advance(1001)
    assert world.drain("dead") == list("de")


def test_a_queue_outlives_an_expiry_that_is_taken_back(world):
    world.queue("kept")
    world.queue("gone")
    put(world, {"expires": 1000})
    put(world, {"expires": 1000}, "gone")
    world.clock.advance(2000)
    assert list(world.namespace.queues.by_name) == ["kept"]


def test_a_dead_message_queue_is_made_and_is_not_its_own(world):
    world.queue()
    put(world, {"dead-message-queue": "dead", "max-redeliveries": 0})
    world.publish("a")
    world.consume()[0].retry()
    world.clock.run()
    assert world.drain("dead") == ["a"]
    assert world.namespace.queues.by_name["dead"].policy.dead_message_queue is None


@pytest.mark.parametrize("source", ["front", "amq.topic"])
def test_an_exchange_gains_and_loses_an_alternate(world, source):
    exchanges = world.namespace.exchanges
    exchanges.create(world.client, "front", ExchangeDefinition("direct"))
    exchanges.bind(world.client, "amq.fanout", world.queue(), "")
    world.publish("a", exchange=source)
    put(world, {"alternate-exchange": "amq.fanout"})
    world.restart()
    world.publish("b", exchange=source)
    world.namespace.policies.delete(world.client, "p")
    world.clock.run()
    world.publish("c", exchange=source)
    assert world.drain() == ["b"]


def test_a_stream_s_policy_wins_while_it_lasts_and_spares_a_topic_that_came_first(world):
    stream(world, arguments={"x-max-age": "1s"})
    world.topic("older")
    stream(world, "older")
    put(world, {"max-age": "1h", "max-length-bytes": 5000})
    world.restart()
    topics = world.namespace.topics.by_name
    assert (topics["s"].config.retention_ms, topics["s"].config.retention_bytes) == (
        3_600_000,
        5000,
    )
    assert topics["older"].config.retention_bytes == -1
    world.namespace.policies.delete(world.client, "p")
    world.clock.run()
    assert (topics["s"].config.retention_ms, topics["s"].config.retention_bytes) == (1000, -1)
    assert stream(world, "unlimited").config.retention_ms == -1


def test_many_queues_are_reached_over_several_turns_and_wholly_after_a_crash(world):
    count = 3 * TURN_RECORDS
    for index in range(count):
        declare(world, f"q{index}")
    world.clock.run()
    policies, policy = world.namespace.policies, PolicyDefinition("p", "^q", {"max-length": 1})
    seen, ended = [], []

    def watch():
        seen.append(policies.matches(policy))
        if not ended:
            world.clock.soon(watch)

    policies.put(world.client, policy)
    policies.when_applied(lambda: ended.append(policies.matches(policy)))
    watch()
    world.clock.run()
    assert ended == [count]
    assert max(later - sooner for sooner, later in pairwise(seen)) <= TURN_RECORDS
    world.crash()
    assert {queue.policy.max_messages for queue in world.namespace.queues.by_name.values()} == {1}
    world.namespace.queues.delete(world.client, "q0")
    assert world.namespace.policies.matches(policy) == count - 1


@pytest.mark.parametrize(
    ("definition", "more", "complaint"),
    [
        ({}, {}, "at least one key"),
        ({"max-lenght": 1}, {}, "not a recognised policy key"),
        ({"max-length": "1"}, {}, "an integer"),
        ({"max-length": True}, {}, "an integer"),
        ({"expires": 0}, {}, "from 1"),
        ({"max-age": "soon"}, {}, "Y, M, D"),
        ({"redelivery-backoff": 0.5}, {}, "from 1 to 1000"),
        ({"dead-message-queue": "d", "dead-letter-exchange": "x"}, {}, "left out"),
        ({"dead-letter-exchange": "x"}, {"operator": True}, "operator policy key"),
        ({"max-length": 1}, {"pattern": "("}, "regular expression"),
        ({"max-length": 1}, {"apply_to": "topics"}, "classic_queues"),
    ],
)
def test_a_wrong_policy_is_refused_and_the_old_one_stays(world, definition, more, complaint):
    put(world, {"max-length": 7})
    with pytest.raises(Invalid, match=complaint):
        put(world, definition, **more)
    assert declare(world).policy.max_messages == 7


def test_a_policy_for_each_queue_has_no_limit_but_patterns_that_start_alike_do(world, monkeypatch):
    monkeypatch.setattr(matching, "MAX_SAME_START", 50)
    for index in range(50):
        put(world, {"max-length": index}, f"^q{index}$", f"own{index}", priority=1)
        put(world, {"max-length": 1}, f".*x{index}", f"loose{index}")
    put(world, {"max-length": 2}, "^another$", "another")
    put(world, {"max-length": 3}, r"other\.s?", "unanchored")
    with pytest.raises(LimitReached):
        put(world, {"max-length": 1}, ".*y", "one too many")
    assert declare(world, "q41").policy.max_messages == 41
    limits = {"another": 2, "an.another": None, "another.": 3, "other": None, "ax7": 1}
    assert {name: declare(world, name).policy.max_messages for name in limits} == limits


def test_a_new_default_type_does_not_change_what_an_untyped_declaration_means(world):
    declare(world, "old")
    world.node.put_namespace(world.client.user, "/", Limits(), default_queue_type="quorum")
    declare(world, "asked to be classic", {"x-queue-type": "classic"})
    world.restart()
    type_for = world.namespace.queues.type_for
    names = ("old", "new", "asked to be classic")
    assert [type_for(name, True, False, False) for name in names] == ["classic", "quorum", "quorum"]
    assert type_for("new", True, True, False) == type_for("new", False, False, False) == "classic"
