"""`$mesh/` patterns, `$queue/` consumers, shares, `$SYS`, and messages from other protocols."""

import json

import pytest

from tests.mqtt.rig import Rig
from tests.mqtt.wire import DISCONNECT, PUBACK

SUBJECTS = ["a", "a/order", "a/orbit", "a/stock", "a/order/1", "a/+", "$a/order"]


@pytest.mark.parametrize(
    ("filters", "matched"),
    [
        (["$mesh/a/>"], ["a/order", "a/orbit", "a/stock", "a/order/1"]),
        (["a/#"], ["a", "a/order", "a/orbit", "a/stock", "a/order/1"]),
        (["$mesh/*/order"], ["a/order"]),
        (["$mesh/a/or*", "a/order"], ["a/order", "a/orbit"]),
        (["$mesh/a/>", "$mesh/!a/or*"], ["a/stock", "a/order/1"]),
        (["$share/g/$mesh/a/st*"], ["a/stock"]),
    ],
    ids=str,
)
def test_patterns_choose_from_the_mesh(filters, matched):
    rig = Rig()
    reader = rig()
    assert [reader.subscribe(text) for text in filters] == [1] * len(filters)
    for subject in SUBJECTS:
        rig.broadcast(subject, "x")
    assert [got.topic for got in reader.drain()] == matched


def test_a_subject_that_is_no_topic_is_skipped_and_counted():
    rig = Rig()
    reader = rig.subscribed("#")
    for subject in ["a/#", "a\0", "", "fit"]:
        rig.broadcast(subject, "x")
    assert [got.topic for got in reader.drain()] == ["fit"]
    assert rig.namespace.shard.discards == {"subject_not_carried": 3}


def test_a_durable_message_from_elsewhere_is_qos_1_and_any_other_qos_0():
    rig = Rig()
    reader = rig.subscribed("a", 2)
    rig.broadcast("a", "durable", headers={"h": "v"}, record_key=b"k")
    rig.broadcast("a", "passing", durable=False)
    assert [(got.qos, got.properties) for got in reader.drain()] == [
        (1, {"user": [("h", "v"), ("x-key", "k")]}),
        (0, {}),
    ]


def test_with_the_mesh_off_only_mqtt_messages_arrive():
    rig = Rig(mesh=False)
    reader = rig.subscribed("a")
    rig.broadcast("a", "foreign")
    rig().publish("a", b"native")
    assert [got.payload for got in reader.drain()] == [b"native"]


def test_a_queue_is_consumed_at_qos_1_at_most_and_puback_settles():
    rig = Rig()
    queue, worker = rig.queue("jobs", ["work/>"]), rig()
    assert worker.subscribe("$queue/jobs", 2) == 1
    rig().publish("work/1", b"job", 2)
    got = worker.peek()
    assert (got.topic, got.qos, queue.unacked) == ("work/1", 1, 1)
    worker.acknowledge(got)
    assert (queue.ready, queue.unacked) == (0, 0)


def test_a_queues_consumers_take_turns():
    rig = Rig(4)
    rig.queue("jobs")
    workers = [rig.subscribed("$queue/jobs") for _ in range(2)]
    rig.publish(*"abcd", key="jobs")
    assert [worker.payloads(2) for worker in workers] == [[b"a", b"c"], [b"b", b"d"]]


def test_an_exclusive_queue_fails_over_in_order_and_limits_its_consumers():
    rig = Rig()
    rig.queue("jobs", access="exclusive", max_consumers=2)
    first, second, third = rig.subscribed("$queue/jobs"), rig.subscribed("$queue/jobs"), rig()
    assert third.subscribe("$queue/jobs") == 0x97
    assert first.subscribe("$queue/jobs") == 1
    rig.publish(*"abc", key="jobs")
    assert first.receive().payload == b"a"
    assert second.drain() == third.drain() == []
    first.vanish()
    assert second.payloads(2) == [b"b", b"c"]


@pytest.mark.parametrize(
    ("reason", "deliveries", "death"), [(0x80, 3, "delivery_limit"), (0x99, 1, "rejected")]
)
def test_a_failed_puback_is_a_retry_and_0x99_a_reject(reason, deliveries, death):
    rig = Rig()
    rig.queue("jobs", ["work"], max_redeliveries=2, dead_message_queue="dead")
    worker, undertaker = rig.subscribed("$queue/jobs"), rig.subscribed("$queue/dead")
    rig().publish("work", b"poison", user=("x-dmq-eligible", "true"))
    for _ in range(deliveries):
        worker.answer(PUBACK, worker.peek().id, reason)
    assert worker.drain() == []
    dead = undertaker.receive()
    assert dead.payload == b"poison"
    assert json.loads(dict(dead.properties["user"])["x-death"])[0]["reason"] == death


def test_an_ack_timeout_delivers_again_within_the_clients_window():
    rig = Rig()
    queue = rig.queue("jobs", ack_timeout_ms=1000)
    worker = rig.subscribed("$queue/jobs", receive_maximum=1)
    rig.publish("a", key="jobs")
    late = worker.peek()
    rig.clock.advance(1000)
    worker.ping()
    assert (worker.early, queue.ready) == ([], 1)
    worker.acknowledge(late)
    assert worker.receive().payload == b"a"


def test_a_delayed_message_arrives_when_due_with_its_delay_negated():
    rig = Rig()
    rig.queue("jobs", ["work"])
    worker = rig.subscribed("$queue/jobs")
    rig().publish("work", b"later", user=("x-delay", "500"))
    assert worker.drain() == []
    rig.clock.advance(500)
    assert worker.receive().properties == {"user": [("x-delay", "-500")]}


def test_a_queue_message_with_no_usable_subject_comes_under_the_filter():
    rig = Rig()
    rig.queue("jobs", [">"])
    worker = rig.subscribed("$queue/jobs")
    rig.broadcast("c#", "kept")
    assert worker.receive().topic == "$queue/jobs"


def test_a_queue_message_too_large_for_its_consumer_is_dead():
    rig = Rig()
    rig.queue("jobs", dead_message_queue="dead", respect_dmq_eligible=False)
    rig.subscribed("$queue/jobs", maximum_packet=100)
    rig.publish("x" * 100, key="jobs")
    assert rig.drain("dead") == ["x" * 100]


def test_a_persistent_session_consumes_a_queue_only_while_connected():
    rig = Rig()
    queue, worker = rig.queue("jobs"), rig.persistent("c")
    worker.subscribe("$queue/jobs")
    worker.leave()
    rig.publish("a", key="jobs")
    assert (queue.ready, queue.consumers) == (1, [])
    rig.restart()
    assert rig.persistent("c").receive().payload == b"a"


def test_a_missing_queue_is_refused_and_a_deleted_one_disconnects():
    rig = Rig()
    worker = rig.persistent("c")
    assert (worker.subscribe("$queue/jobs"), rig(version=4).subscribe("$queue/jobs")) == (
        0x8F,
        0x80,
    )
    rig.queue("jobs")
    worker.subscribe("$queue/jobs")
    rig.namespace.queues.delete(rig.client, "jobs")
    assert [(last.kind, last.reason) for last in worker.until_closed()] == [(DISCONNECT, 0x98)]
    assert rig.persistent("c").unsubscribe("$queue/jobs").reasons == [0x11]


def test_a_publisher_hears_of_a_full_queue_while_the_others_keep_the_message():
    rig = Rig()
    rig.queue("small", ["a"], max_messages=1, overflow="reject-publish")
    reader, writer = rig.subscribed("a"), rig()
    assert [writer.publish("a", b"x").reason for _ in range(2)] == [0, 0x97]
    assert writer.publish("nobody").reason == 0x10
    assert rig(version=4).publish("a", b"x").kind == PUBACK
    assert (len(reader.drain()), rig.namespace.shard.discards["queue_full"]) == (3, 2)


@pytest.mark.parametrize("expiry", [0, 60])
def test_a_busy_member_does_not_hoard_a_shares_qos_2_messages(expiry):
    rig = Rig()
    busy = rig.subscribed("$share/g/a", 2, receive_maximum=2, session_expiry=expiry)
    writer = rig()
    writer.send(*[writer.publish_packet("a", b"%d" % number, 2) for number in range(50)])
    idle = rig.subscribed("$share/g/a", 2, receive_maximum=2, session_expiry=expiry)
    assert idle.payloads(48) == [b"%d" % number for number in range(2, 50)]
    assert busy.payloads(2) == [b"0", b"1"]


def test_the_system_figures_are_there_at_once_and_follow_the_traffic():
    rig = Rig()
    rig.persistent("away", session_expiry=5).leave()
    writer = rig.subscribed("a")
    writer.subscribe("$share/g/b")
    writer.publish("a", b"12345", retain=True)
    monitor = rig.subscribed("$SYS/#")

    def news():
        return {got.topic.removeprefix("$SYS/broker/"): got.payload for got in monitor.drain()}

    assert news().items() >= {
        ("version", b"triwire version 1.2.3"),
        ("clients/connected", b"2"),
        ("clients/disconnected", b"1"),
        ("clients/total", b"3"),
        ("clients/active", b"2"),
        ("clients/expired", b"0"),
        ("shared_subscriptions/count", b"1"),
        ("publish/messages/received", b"1"),
        ("publish/bytes/received", b"5"),
        ("retained messages/count", b"1"),
        ("load/connections/1min", b"0.00"),
    }
    writer.leave()
    rig.clock.advance(10_000)
    changed = news()
    assert (changed["clients/connected"], changed["uptime"]) == (b"1", b"10 seconds")
    assert float(changed["load/messages/received/1min"]) > 0
    assert changed["clients/expired"] == b"1"
    assert "version" not in changed
