"""Clients that speak versions which Apache Kafka 4 has dropped, and older librdkafka releases."""

import itertools
import os
import subprocess
import sys

import kafka
import pytest

from compat.kafka.admin import create_topic
from compat.kafka.clients import echo, programs

pytestmark = pytest.mark.own


@pytest.mark.parametrize(
    "release", [(0, 9), (0, 10, 0), (0, 10, 2), (0, 11), (1, 0), (2, 0)], ids=str
)
def test_a_client_set_to_an_old_release_produces_and_resumes_in_a_group(server, name, release):
    options = {"bootstrap_servers": server.kafka, "api_version": release}
    create_topic(server.kafka, name, partitions=1)

    def round_of(*values):
        with kafka.KafkaProducer(compression_type="gzip", **options) as producer:
            for sent in [producer.send(name, value) for value in values]:
                sent.get(60)
        reading = {"group_id": name, "auto_offset_reset": "earliest", "consumer_timeout_ms": 60_000}
        with kafka.KafkaConsumer(name, **reading, **options) as consumer:
            return [(it.offset, it.value) for it in itertools.islice(consumer, len(values))]

    assert round_of(b"a", b"b") == [(0, b"a"), (1, b"b")]
    assert round_of(b"c") == [(2, b"c")]


@pytest.mark.extended
@pytest.mark.parametrize("release", ["2.4.0", "2.5.3", "2.6.1"])  # 2.7.0 holds 2.6.1 too
def test_librdkafka_keeps_its_place_across_a_crash_of_the_broker(launch, tmp_path, release):
    install = ["install", "--quiet", "--only-binary", ":all:", "--target", tmp_path]
    programs.run(sys.executable, "-m", "pip", *install, f"confluent-kafka=={release}")
    broker = launch()
    create_topic(broker.kafka, "kept", partitions=1)

    with subprocess.Popen(
        [sys.executable, echo.__file__, broker.kafka, "kept"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as client:

        def through(word):
            print(word, file=client.stdin, flush=True)
            return client.stdout.readline().strip()

        assert client.stdout.readline().startswith(release[:3])
        before = [through("one"), through("two")]
        broker.kill()
        broker.restart()
        after = [through("three"), through("four")]

    assert before + after == ["0 one", "1 two", "2 three", "3 four"]
