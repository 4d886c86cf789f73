"""What may end after a long life is freed at once, as the collector seldom looks at the old."""

import gc
import struct
from collections import Counter
from contextlib import contextmanager

import pytest

from broker.errors import BrokerError
from compat.kafka.wire import sized
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.frames import content_frames, method_frame
from protocols.kafka.codec import encode
from protocols.kafka.schemas.fetch import FETCH, FetchPartition, FetchRequest, FetchTopic
from tests.fuzz.stage import AMQP_OPENING, Stage
from tests.mqtt.wire import Will


@contextmanager
def no_cycles_left(stage):
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield
        stage.clock.advance(60_000)
        gc.collect()
        kinds = Counter(map(type, gc.garbage))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    ours = [kind for kind in kinds if kind.__module__.startswith(("broker.", "protocols."))]
    assert not ours


def test_a_cycle_in_the_brokers_objects_is_noticed():
    with pytest.raises(AssertionError, match="BrokerError"), no_cycles_left(Stage()):
        error = BrokerError("in a cycle")
        error.itself = error
        del error


def hang_up(pipe):
    pipe.shutdown(None)
    pipe.protocol = None  # as a real transport does


@pytest.mark.parametrize("mode", [m.ConfirmSelect(), m.TxSelect()])
def test_an_amqp_connection_with_its_channels_and_queues_leaves_no_cycles(mode):
    stage = Stage()
    limits = {"x-max-priority": 2, "x-message-ttl": 10**6, "x-expires": 10**6}
    publication = method_frame(1, m.BasicPublish(routing_key="own")) + content_frames(
        1, b"\0\0", b"body", 4096
    )

    with no_cycles_left(stage):
        pipe = stage.pipe("amqp")
        for frame in [
            *AMQP_OPENING,
            method_frame(1, m.QueueDeclare(queue="own", exclusive=True, arguments=limits)),
            method_frame(1, m.BasicConsume(queue="own")),
            publication * 2,
            method_frame(1, mode),
            publication,
            method_frame(2, m.ChannelOpen()),
            method_frame(2, m.BasicConsume(queue="q")),
            method_frame(2, m.ChannelClose()),
        ]:
            pipe.sendall(frame)
        assert stage.namespace.queues.by_name["own"].unacked >= 2
        hang_up(pipe)
        del pipe


def test_an_mqtt_connection_and_its_session_leave_no_cycles():
    stage = Stage()

    with no_cycles_left(stage):
        device = stage.persistent("device", session_expiry=5, keep_alive=600, will=Will("gone"))
        device.subscribe("jobs/#")
        device.subscribe("$share/all/jobs/#")
        device.publish("jobs/1", b"body")
        assert stage.namespace.sessions.by_name["device"].queue.unacked
        hang_up(device.socket)
        del device


@pytest.mark.parametrize("answered", [True, False])
def test_a_kafka_fetch_that_had_to_wait_leaves_no_cycles(answered):
    stage = Stage()
    end = stage.captured.partitions[0].log.end
    wanted = FetchPartition(partition=0, fetch_offset=end, partition_max_bytes=1000)
    topics = [FetchTopic(topic="t", partitions=[wanted])]
    request = encode(FetchRequest(max_wait_ms=500, min_bytes=1, topics=topics), 4, False)

    with no_cycles_left(stage):
        pipe = stage.pipe("kafka")
        pipe.sendall(sized(struct.pack(">hhih", FETCH.key, 4, 1, -1) + request))
        stage.clock.advance(500 if answered else 499)
        assert bool(pipe.unread) == answered
        hang_up(pipe)
        del pipe


def test_a_deleted_queue_leaves_no_cycles_whatever_it_held():
    stage = Stage()

    with no_cycles_left(stage):
        stage.queue("doomed", redelivery_delay_ms=10**6)
        stage.publish("retried", "returned", "fresh", key="doomed")
        stage.publish("delayed", key="doomed", headers={"x-delay": "1000000"})
        reader = stage.consume("doomed", prefetch=2)
        reader.consumer.cancel()
        reader[0].retry()
        reader[1].retry(0)
        reader.clear()
        stage.namespace.queues.delete(stage.client, "doomed")
