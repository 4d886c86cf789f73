"""A broker on an object store, as its clients and its operator see it."""

import os
import shutil
import signal
import subprocess
import sys

import pika
import pytest

from compat.objects.cold import (
    VALUES,
    cold_topic,
    consumed,
    consumer_of,
    flags,
    moved,
    refusal,
    triwire,
    view,
)
from compat.peers.process import HOST, free_ports
from compat.peers.seaweedfs import variables
from compat.waiting import eventually
from protocols.kafka.codes import Code
from tests.http.rest import Rest, bodies

EARLIEST_LOCAL, LATEST_TIERED = -4, -5


def alarms(broker):
    return [each["detail"] for each in Rest(broker.http_url).get("/v1/alarms")["alarms"]]


def streamed(broker):
    with pika.BlockingConnection(pika.URLParameters(broker.amqp_url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=100)
        messages = channel.consume(
            "t", arguments={"x-stream-offset": "first"}, inactivity_timeout=60
        )
        return [next(messages)[2] for _ in VALUES]


def test_cold_records_are_read_by_every_protocol_after_a_kill_and_then_deleted(launch, objects):
    broker = launch(*flags(objects), "--object-store-delete-after-ms=0", env=objects.env)
    topic, rest = cold_topic(broker), Rest(broker.http_url)
    moved(broker)
    broker.kill()
    broker.restart()
    with pika.BlockingConnection(pika.URLParameters(broker.amqp_url)) as connection:
        connection.channel().queue_declare("t", durable=True, arguments={"x-queue-type": "stream"})

    assert consumed(consumer_of(broker)) == streamed(broker) == VALUES
    assert bodies(rest.get("/v1/topics/t/messages", offset=38)["messages"]) == [
        "record 038",
        "record 039",
    ]
    topic.reconnect()
    assert [topic.offset(time).offset for time in (1025, EARLIEST_LOCAL, LATEST_TIERED)] == [
        25,
        40,
        39,
    ]
    size = view(broker)["bytes"]
    assert f'triwire_topic_remote_bytes{{namespace="/",topic="t"}} {size}\n' in str(
        rest.get("/metrics")
    )
    shown = triwire("topic", "show", "t", f"--url={broker.http_url}")[1]
    assert all(word in shown.lower() for word in ("remote", "backlog", "requests")), shown

    assert topic.delete_records(20).low_watermark == 20
    eventually(lambda: view(broker)["remote_bytes"] == size // 2)
    assert consumed(consumer_of(broker, 20), 20) == VALUES[20:]
    eventually(lambda: rest.get("/v1/overview")["node"]["object_store"]["requests"]["delete"])
    assert alarms(broker) == []


def through_an_outage(broker, go_away, come_back):
    topic = cold_topic(broker)
    moved(broker)
    go_away()
    try:
        topic.append(b"recent")
        consumer = consumer_of(broker)
        eventually(lambda: topic.fetch(0, max_wait_ms=100).error_code == Code.KAFKA_STORAGE_ERROR)
        assert topic.values(40) == [b"recent"]
        assert topic.offset(1025).error_code == Code.KAFKA_STORAGE_ERROR
        Rest(broker.http_url).refused(503, "GET", "/v1/topics/t/messages")
        assert "object store" in eventually(lambda: alarms(broker))[0]
    finally:
        come_back()
    assert consumed(consumer, 41) == [*VALUES, b"recent"]
    moved(broker)
    eventually(lambda: not alarms(broker))


def test_a_folder_that_is_away_stops_only_cold_reads(launch, folder):
    away = folder.path.with_name("away")
    broker = launch(*flags(folder))
    through_an_outage(broker, lambda: folder.path.rename(away), lambda: away.rename(folder.path))


@pytest.mark.extended
def test_a_server_that_hangs_stops_only_cold_reads(launch, s3):
    def send(number):
        return lambda: os.kill(s3.pid, number)

    through_an_outage(launch(*flags(s3), env=s3.env), send(signal.SIGSTOP), send(signal.SIGCONT))


@pytest.mark.extended
def test_a_wrong_key_bucket_or_endpoint_stops_start_up_with_one_line(s3, tmp_path):
    def refused(url=s3.url, **env):
        return refusal(f"--data-dir={tmp_path}", f"--object-store={url}", env=s3.env | env)

    assert "403 Forbidden (SignatureDoesNotMatch)" in refused(AWS_SECRET_ACCESS_KEY="wrong")
    assert "s3://Not_A_Bucket" in refused("s3://Not_A_Bucket")
    assert "Connection refused" in refused(**variables(f"http://{HOST}:{free_ports(1)[0]}"))
    assert "http(s) URL" in refused(**variables(f"{HOST}:{s3.port}"))


def test_a_directory_with_remote_records_needs_its_own_object_store(launch, folder, tmp_path):
    broker = launch(*flags(folder), "--log-level=error")
    cold_topic(broker)
    moved(broker)
    broker.stop()
    data, other = f"--data-dir={broker.data_dir}", tmp_path / "other"
    other.mkdir()

    assert "set object_store" in refusal(data)
    assert f"moved to {folder.url}" in refusal(data, f"--object-store={other.as_uri()}")

    shutil.copytree(folder.path, other, dirs_exist_ok=True)
    broker.restart(f"--object-store={other.as_uri()}")
    assert consumed(consumer_of(broker)) == VALUES


@pytest.mark.parametrize("local", [False, pytest.param(True, marks=pytest.mark.extended)])
def test_check_names_bad_objects_and_repair_keeps_what_is_left(launch, folder, local, tmp_path):
    broker = launch(*flags(folder))
    cold_topic(broker, **({"local_retention_ms": -1} if local else {}))
    local or moved(broker)
    data, backup = f"--data-dir={broker.data_dir}", tmp_path / "backup"
    assert "objects in file://" in triwire("backup", data, backup)[1]
    broker.stop()
    first, second = folder.files()
    first.unlink()
    second.write_bytes(second.read_bytes()[:-1] + b"?")

    status, output = triwire("check", f"--data-dir={backup}")
    assert status == 1 and f"{first} is missing" in output and f"{second} is damaged" in output
    assert ("topic 't', partition 0: offsets 0 to 19" in output) is not local
    assert "is repaired" in triwire("repair", data)[1]
    assert triwire("check", data)[0] == 0

    broker.restart()
    Rest(broker.http_url).put("/v1/topics/t", config={"local.retention.ms": "0"})
    moved(broker)
    kept = VALUES if local else VALUES[20:]
    assert consumed(consumer_of(broker, 40 - len(kept)), len(kept)) == kept


def test_nothing_of_it_is_loaded_without_an_object_store():
    modules = "import sys, triwire.commands.serve, triwire._server.lifecycle; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", modules], text=True).split()

    assert [each for each in loaded if each.startswith(("obstore", "broker.store.objects"))] == []
