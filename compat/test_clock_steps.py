"""A real broker whose clock libfaketime steps, on a directory and on PostgreSQL."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pika
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from compat.cluster.conftest import database, postgres  # noqa: F401
from compat.cluster.postgres import query
from compat.toolchains import CHECKOUT
from compat.waiting import eventually
from tests.http.rest import Rest, bodies
from tests.mqtt import wire as mqtt

pytestmark = pytest.mark.extended

MONTH_MS = 30 * 24 * 3600 * 1000
MINUTE_MS = 60_000
RECORDS = [f"record {number}" for number in range(100)]


class FakedClock:
    """Seen only by the processes that are started with `variables`."""

    def __init__(self, directory, every_clock):
        [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self._file = directory / "faketime"
        self.variables = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": str(int(not every_clock)),
        }
        self.set("+0")

    def set(self, offset):
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{offset}\n")
        draft.replace(self._file)


@pytest.fixture(params=["directory", "directory, every clock", "postgres"])
def start(request, launch, tmp_path):
    """Starts a broker with the clock so far off, which is then its `clock`."""
    clock = FakedClock(tmp_path, every_clock="every" in request.param)
    flags = []
    if "postgres" in request.param:
        url = request.getfixturevalue("postgres").url_of(request.getfixturevalue("database"))
        flags = [f"--store={url}", "--node-name=one"]

    def started(offset="+0"):
        clock.set(offset)
        broker = launch(*flags, env=clock.variables)
        broker.clock, broker.rest = clock, Rest(broker.http_url)
        return broker

    return started


def step(broker, offset, logged):
    seen = len(broker.log())
    broker.clock.set(offset)
    assert eventually(lambda: logged in broker.log()[seen:])


def fill(broker, name):
    """Make things of each kind that expire, within hours or days."""
    rest = broker.rest
    rest.send(rest.put(f"/v1/topics/{name}", partitions=1), *RECORDS)
    rest.send(rest.put(f"/v1/queues/{name}-ttl", ttl_ms=60 * MINUTE_MS), "kept")
    rest.send(rest.put(f"/v1/queues/{name}-later"), "later", headers={"x-delay": "3600000"})
    with mqtt.Clients(broker, 5) as devices:
        device = devices.persistent(name)
        device.publish(f"{name}/state", b"on", retain=True, message_expiry=3600)
        device.leave()


def check_kept(broker, name):
    rest = broker.rest
    assert bodies(rest.get(f"/v1/topics/{name}/messages", limit=100)["messages"]) == RECORDS
    assert bodies(rest.get(f"/v1/queues/{name}-ttl/messages")["messages"]) == ["kept"]
    assert rest.get(f"/v1/queues/{name}-later")["delayed"] == 1
    with mqtt.Clients(broker, 5) as devices:
        device = devices.persistent(name)
        assert device.connack.session_present
        device.subscribe(f"{name}/state", 0)
        assert device.receive().payload == b"on"
        device.leave()


def send_delayed(broker, text):
    """A message that is due in two seconds. Returns what waits for it."""
    queue, sent_at = broker.rest.put(f"/v1/queues/{text}"), time.monotonic()
    broker.rest.send(queue, text, headers={"x-delay": "2000"})

    def arrives():
        assert bodies(broker.rest.wait(queue)) == [text]
        assert time.monotonic() - sent_at > 1.9

    return arrives


def dated(ms, offset=0):
    return abs(ms - offset - time.time() * 1000) < 5 * MINUTE_MS


@pytest.mark.parametrize(
    ("start", "offset", "way"),
    [
        ("directory", "+30d", "forward"),
        ("directory, every clock", "+30d", "forward"),
        ("directory, every clock", "-30d", "back"),
        ("postgres", "+30d", "forward"),
        ("postgres, every clock", "+30d", "forward"),
        ("postgres, every clock", "-30d", "back"),
    ],
    indirect=["start"],
)
def test_a_brief_leap_is_logged_and_harms_nothing(start, offset, way):
    broker = start()
    fill(broker, "before")
    parameters = pika.URLParameters(f"{broker.amqp_url}?heartbeat=600")

    with mqtt.Clients(broker, 5) as devices, pika.BlockingConnection(parameters) as connection:
        device, across = devices(keep_alive=600), send_delayed(broker, "across")
        step(broker, offset, f"stepped {way} by 30 days")
        fill(broker, "during")
        during = send_delayed(broker, "during")
        across()
        step(broker, "+0", "the system clock has been")
        during()
        device.ping()
        assert connection.channel().is_open

    after = send_delayed(broker, "after")
    broker.kill()
    broker.restart()
    after()
    check_kept(broker, "before")
    check_kept(broker, "during")
    assert dated(broker.rest.get("/v1/overview")["time"])


@pytest.mark.parametrize("start", ["postgres, every clock"], indirect=True)
def test_a_lease_is_still_renewed_after_every_clock_has_gone_back(start, postgres, database):  # noqa: F811
    def renewed_at():
        return query(postgres.url_of(database), "SELECT renewed_at FROM triwire.nodes")

    broker = start()
    step(broker, "-30d", "stepped back")

    for _ in range(3):
        last = renewed_at()
        assert eventually(lambda last=last: renewed_at() != last)


def test_the_pause_that_gathers_small_reads_works_under_a_faked_clock(tmp_path):
    program = "from protocols.coalescing import Coalescer; Coalescer(None, 500).sleep(0.0005)"
    env = os.environ | FakedClock(tmp_path, every_clock=False).variables
    command = [sys.executable, "-c", program]
    ended = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, timeout=60)

    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_restart_during_a_leap_harms_nothing(start):
    broker = start()
    fill(broker, "before")
    broker.kill()

    broker.clock.set("+30d")
    broker.restart()
    send_delayed(broker, "meanwhile")()  # time enough for retention to have run
    fill(broker, "during")
    step(broker, "+0", "the system clock has been")

    send_delayed(broker, "after")()
    check_kept(broker, "before")
    check_kept(broker, "during")


@pytest.mark.parametrize("start", ["directory"], indirect=True)
def test_a_clock_that_was_wrong_from_the_start_is_followed_once_corrected(start):
    broker = start("-10y")
    fill(broker, "before")

    broker.clock.set("+0")
    assert eventually(lambda: dated(broker.rest.get("/v1/overview")["time"]))
    send_delayed(broker, "meanwhile")()
    broker.restart()

    assert dated(broker.rest.get("/v1/overview")["time"])
    send_delayed(broker, "after")()
    check_kept(broker, "before")


@pytest.mark.parametrize("start", ["directory"], indirect=True)
def test_retention_catches_up_with_a_lasting_step_and_delays_do_not(start):
    broker = start()
    fill(broker, "before")
    rest, topic = broker.rest, "/v1/topics/before"

    broker.clock.set("+30d")
    rest.send(topic, "new")

    assert eventually(lambda: bodies(rest.get(f"{topic}/messages")["messages"]) == ["new"], 90)
    assert rest.get("/v1/queues/before-later")["delayed"] == 1


@pytest.mark.parametrize("start", ["directory"], indirect=True)
def test_after_a_lasting_step_every_protocol_shows_and_seeks_by_the_new_dates(start):
    broker = start()
    rest, place = broker.rest, TopicPartition("t", 0)
    topic = rest.put("/v1/topics/t", partitions=1)
    rest.send(topic, "old")

    step(broker, "+30d", "stepped forward")
    producer = KafkaProducer(bootstrap_servers=broker.kafka)
    producer.send("other", b"", timestamp_ms=int(time.time() * 1000) + MONTH_MS).get(30)
    producer.close()
    assert eventually(lambda: "dates now follow" in broker.log())
    rest.send(topic, "new")
    broker.restart()

    old, new = rest.get(f"{topic}/messages")["messages"]
    assert dated(old["arrived_at"])
    assert dated(new["arrived_at"], MONTH_MS)
    consumer = KafkaConsumer(bootstrap_servers=broker.kafka, auto_offset_reset="earliest")
    consumer.assign([place])
    assert [next(consumer).timestamp for _ in range(2)] == [old["arrived_at"], new["arrived_at"]]
    assert consumer.offsets_for_times({place: old["arrived_at"] + MONTH_MS // 2})[place].offset == 1
    consumer.close()
