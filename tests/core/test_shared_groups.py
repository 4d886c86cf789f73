import pytest

from broker.delivery import AckType
from broker.delivery.policy import Policy
from broker.errors import Conflict, Invalid
from broker.messages.message import DeliveryProperties
from broker.shared_groups.group import GroupDefinition, edge


def group(world, name="g", **fields):
    topic = world.namespace.topics.find("t")
    made = world.namespace.shared_groups.create(
        world.client, topic, name, GroupDefinition(**fields)
    )
    world.clock.run()
    return made


def receive(world, consumer="c", count=10, name="g"):
    """Bodies, with their receipts."""
    reader, answers = world.namespace.shared_groups.named(name)[0].reader(consumer), []
    world.namespace.receivers.receive(world.client, reader, consumer, count, 0, answers.append)
    world.clock.run()
    return {delivery.message().body.decode(): receipt for receipt, delivery in answers[0]}


def settle(world, *receipts, outcome=AckType.ACK):
    return world.namespace.receivers.settle(world.client, lambda _: True, list(receipts), outcome)


def test_groups_start_where_told_and_progress_apart(world):
    world.topic()
    world.broadcast("t", "old")
    early, late = group(world, "early"), group(world, "late", start="latest")
    world.broadcast("t", "new")
    assert (early.backlog, late.backlog) == (2, 1)
    assert (world.drain(early.reader()), world.drain(late.reader())) == (["old", "new"], ["new"])
    assert early.backlog == 0


def test_progress_survives_a_restart(world):
    world.topic()
    group(world)
    world.broadcast("t", *"abcd")
    settle(world, receive(world, count=3)["b"])
    world.restart()
    assert list(receive(world)) == ["a", "c", "d"]


def test_one_receive_is_of_one_partition(world):
    world.topic(partitions=3)
    group(world)
    for number in range(12):
        world.broadcast("t", str(number), record_key=b"%d" % number)
    answers = [receive(world, count=100) for _ in range(3)]
    assert all(answers) and sum(map(len, answers)) == 12


def test_an_unanswered_lease_comes_again_after_thirty_seconds(world):
    world.topic()
    group(world)
    world.broadcast("t", "a")
    first = receive(world)["a"]
    world.clock.advance(29_999)
    assert receive(world, "other") == {}
    world.clock.advance(1)
    second = receive(world, "other")["a"]
    assert settle(world, first, second) == [first]


def test_tags_filter_deliveries_and_the_backlog(world):
    world.topic()
    filtered = group(world, tags="paid || shipped")
    for tags in "new", "paid", "x, shipped":
        world.broadcast("t", tags, headers={"x-tags": tags})
    assert filtered.backlog == 2
    assert list(receive(world)) == ["paid", "x, shipped"]


def test_a_delayed_record_holds_up_nothing_and_comes_once_after_a_restart(world):
    world.topic()
    group(world)
    world.broadcast("t", "later", headers={"x-delay": "1000"})
    world.broadcast("t", "now")
    settle(world, *receive(world).values())
    world.restart()
    assert (receive(world), world.namespace.shared_groups.named("g")[0].backlog) == ({}, 1)
    world.clock.advance(1000)
    assert list(receive(world)) == ["later"]


def test_global_fifo_leases_to_one_consumer_and_refuses_a_skipping_ack(world):
    world.topic(config={"fifo": "global"})
    group(world)
    world.broadcast("t", *"abc")
    held = receive(world, count=2)
    assert receive(world, "other") == {}
    with pytest.raises(Conflict, match="offset 0"):
        settle(world, held["b"])
    assert settle(world, *held.values()) == []
    assert list(receive(world, "other")) == ["c"]
    with pytest.raises(Invalid, match="global FIFO"):
        group(world, "all", mode="broadcasting")


def test_each_listener_gets_everything_from_its_first_receive_and_no_retry(world):
    world.topic()
    assert group(world, mode="broadcasting").backlog is None
    world.broadcast("t", "before")
    assert receive(world, "one") == receive(world, "two") == {}
    world.broadcast("t", "after")
    settle(world, receive(world, "one")["after"], outcome=AckType.RETRY)
    world.restart()
    assert (list(receive(world, "one")), list(receive(world, "two"))) == ([], ["after"])


def test_a_listener_is_forgotten_after_the_retention_time(world):
    world.topic(config={"retention.ms": "60000"})
    broadcasting = group(world, mode="broadcasting")
    receive(world)
    world.clock.advance(60_000)
    assert broadcasting.readers == {}


def test_a_reset_replays_and_makes_leases_stale(world):
    topic = world.topic()
    replayed = group(world)
    world.broadcast("t", *"abc")
    held = receive(world)
    settle(world, held["a"])
    replayed.reset(edge(topic, latest=False))
    assert settle(world, held["b"]) == [held["b"]]
    assert (replayed.backlog, list(receive(world))) == (3, ["a", "b", "c"])


def test_a_group_steps_over_what_retention_has_taken(world):
    topic = world.topic()
    trailing = group(world)
    world.broadcast("t", *"abcd")
    settle(world, receive(world, count=1)["a"], outcome=AckType.RETRY)
    topic.partitions[0].log.trim(3)
    assert (list(receive(world)), trailing.backlog) == (["d"], 1)


def test_a_dead_record_is_redriven_to_its_group_alone(world):
    world.topic()
    group(world, policy=Policy(dead_message_queue="dead", respect_dmq_eligible=False))
    group(world, "other")
    world.broadcast("t", "a")
    settle(world, receive(world)["a"], outcome=AckType.REJECT)
    world.namespace.redrive(
        world.client, world.namespace.queues.by_name["dead"], None, None, lambda _: None
    )
    world.clock.run()
    world.restart()
    assert (list(receive(world)), list(receive(world, name="other"))) == (["a"], ["a"])
    assert world.drain("dead") == []


def test_a_message_in_a_topic_outlives_its_own_expiration(world):
    topic = world.topic()
    group(world)
    world.broadcast("t", "1", "2", props=DeliveryProperties(ttl_ms=10))
    world.clock.advance(1000)

    assert list(receive(world)) == ["1", "2"]
    assert world.consume(
        world.namespace.shared_groups.open_stream(world.client, topic, {0: 0})
    ).bodies == ["1", "2"]


def test_the_backlog_falls_with_retention_though_nobody_receives(world):
    topic = world.topic()
    world.broadcast("t", "1", "2", "3")
    idle = group(world)
    world.clock.run()

    topic.partitions[0].trim(2)
    world.clock.run()

    assert idle.backlog == 1


def test_a_captured_record_keeps_its_key_and_subject_in_the_dead_message_queue(world):
    world.topic()
    group(world, policy=Policy(dead_message_queue="dead", respect_dmq_eligible=False))
    world.broadcast("t", "1")

    settle(world, *receive(world).values(), outcome=AckType.REJECT)

    message = world.consume("dead")[0].message()
    assert (message.key, message.header("x-subject")) == (b"t", b"t")
