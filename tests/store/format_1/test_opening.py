"""A directory of format 1 that holds every kind of state, as a killed broker left it.

Every later version has to pass these tests on the same archive.
"""

import tarfile

import pytest
from confluent_kafka import Consumer, TopicPartition
from paho.mqtt.client import MQTTv311

from broker.store.local.checker import check_directory
from compat.launched import Launched
from compat.waiting import eventually
from tests.store.driver import EVERY_KEY
from tests.store.format_1.clients import FLAGS, amqp, kafka, mqtt, rest
from tests.store.format_1.make import ARCHIVE

KINDS = """
    aborted binding closed cluster compacted cursor delay exchange feed format group group-config
    ids listener namespace producer queue retained retained-large running seed session
    session-receipt session-subscription share shared-group stream topic transaction user will
"""


def extract(directory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory, filter="data")


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-1")
    extract(directory)
    with Launched(directory, FLAGS) as server:
        yield server


def received(server, path, user="admin", **request):
    answer = rest(server, "POST", f"{path}/receive", {"max": 99, "wait_ms": 20_000} | request, user)
    return [message["body"] for message in answer["messages"]]


def test_it_is_whole_and_holds_every_kind_of_key_and_segment(local, data):
    extract(data.parent)

    assert check_directory(data).damage == []
    assert {path.suffix for path in data.glob("segments/*")} == {".log", ".cold"}
    subject = local()
    pairs = [
        pair for name in ("catalogue", "default") for pair in subject.open(name).scan(*EVERY_KEY)
    ]
    assert {key.partition(b"/")[0].decode() for key, _ in pairs} == set(KINDS.split())


def test_a_user_logs_in_to_her_namespace(opened):
    assert received(opened, "queues/jobs", "alice") == ["job"]


def test_queues_keep_priorities_progress_delays_and_dead_letters(opened):
    channel = amqp(opened)

    work = [channel.basic_get("work", auto_ack=True) for _ in range(4)]
    _, dead, body = channel.basic_get("dead")

    assert [body for _, _, body in work] == [b"urgent", b"held", b"fresh", None]
    assert work[0][1].headers == {"typed": 7}
    assert rest(opened, "GET", "queues/work")["delayed"] == 1
    assert (body, dead.headers["x-death"][0]["reason"]) == (b"rejected", "rejected")
    assert [channel.basic_get("cold")[2] for _ in range(8)] == [b"%d" % n for n in range(8)]
    channel.connection.close()


def test_kafka_reads_what_was_committed_and_compacted(opened):
    consumer = Consumer(kafka(opened, group_id="readers", enable_auto_commit=False))
    rest(opened, "POST", "topics/orders/messages", {"messages": [{"body": "later"}]})
    consumer.assign([TopicPartition(topic, 0, 0) for topic in ("orders", "table")])

    records = [(each.topic(), each.offset(), each.value()) for each in consumer.consume(4, 60)]

    assert [value for topic, _, value in records if topic == "orders"] == [
        b"plain",
        b"committed",
        b"later",
    ]
    assert ("table", 1, b"new") in records
    assert consumer.committed([TopicPartition("orders", 0)], 30)[0].offset == 1
    consumer.close()


def test_shared_groups_and_a_queue_that_fell_behind_go_on_from_their_places(opened):
    assert received(opened, "topics/orders/groups/shared")[0] == "committed"
    assert received(opened, "topics/orders/groups/radio", consumer="one")[0] == "plain"
    assert received(opened, "queues/cramped") == ["plain"]
    eventually(lambda: rest(opened, "GET", "queues/cramped")["ready"] == 1)


@pytest.mark.parametrize("client_id", ["sleeper", "sharer"])
def test_an_mqtt_session_gets_what_waited_for_it(opened, client_id):
    client = mqtt(client_id, MQTTv311, clean_session=False)
    client.connect(opened.mqtt_host, opened.mqtt_port)

    assert {client.receive().payload for _ in range(3)} == {b"five", b"three", b"once"}
    client.close()


def test_retained_messages_stay_and_the_will_is_published(opened):
    client = mqtt().connect(opened.mqtt_host, opened.mqtt_port)
    client.subscribe("retained/#")
    client.subscribe("wills/#")

    assert {client.receive().payload for _ in range(3)} == {b"small", b"large" * 1000, b"gone"}
    client.close()
