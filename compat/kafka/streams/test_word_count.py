"""Kafka Streams with exactly_once_v2 counts every word once, whatever is killed on the way."""

import random
import subprocess
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from compat import toolchains
from compat.peers.kafka import QUICK_JVM, QUIET
from compat.waiting import eventually

pytestmark = [pytest.mark.extended, pytest.mark.timeout(900)]

PARTITIONS = 3
WORDS = [f"word{number}" for number in range(50)]
DEADLINE = 120


class Output:
    """Every count that a reader at one isolation level has seen, by word and in order."""

    def __init__(self, address, topic, isolation):
        settings = {"isolation.level": isolation, "enable.auto.commit": False, "log_level": 0}
        self.consumer = Consumer({"bootstrap.servers": address, "group.id": topic, **settings})
        self.consumer.assign(
            [TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(PARTITIONS)]
        )
        self.counts = defaultdict(list)

    def total(self):
        for record in self.consumer.consume(10_000, timeout=0.01):
            if not record.error():
                self.counts[record.key().decode()].append(int(record.value()))
        return sum(map(len, self.counts.values()))


class WordCount:
    """The application, its input and its output."""

    def __init__(self, address, name, directory):
        admin = AdminClient({"bootstrap.servers": address})
        topics = [NewTopic(f"{name}-{end}", PARTITIONS, 1) for end in ("lines", "counts")]
        for created in admin.create_topics(topics).values():
            created.result(DEADLINE)
        classes = toolchains.maven(Path(__file__).with_name("word_count"))
        java = ["java", *QUICK_JVM, QUIET, f"-Djava.io.tmpdir={directory}", "-cp", classes]
        self.command = [*java, "WordCount", address, name, str(directory)]
        self.lines = f"{name}-lines"
        self.producer = Producer(
            {"bootstrap.servers": address, "enable.idempotence": True, "log_level": 0}
        )
        self.committed = Output(address, f"{name}-counts", "read_committed")
        self.written = Output(address, f"{name}-counts", "read_uncommitted")
        self.sent = Counter()
        self.random = random.Random(1)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def feed_until_busy(self):
        """Send lines until more counts have been committed, and others are written but not."""
        target = self.committed.total() + 2000

        def busy():
            assert self.process.poll() is None, "the application has given up"
            self.written.total()
            if self.sent.total() < self.committed.total() + 10_000:
                for _ in range(20):
                    words = self.random.choices(WORDS, k=5)
                    self.sent.update(words)
                    self.producer.produce(self.lines, " ".join(words), key=words[0])
            return target <= self.committed.total() < self.written.total()

        eventually(busy, DEADLINE)

    def assert_exact(self):
        assert self.producer.flush(DEADLINE) == 0
        eventually(lambda: self.committed.total() >= self.sent.total(), DEADLINE)
        steps = {word: list(range(1, count + 1)) for word, count in self.sent.items()}
        assert self.committed.counts == steps

    def close(self):
        self.kill()
        self.committed.consumer.close()
        self.written.consumer.close()


@pytest.mark.own
def test_counts_are_exact_across_a_sigkill_of_the_application_and_of_the_broker(
    launch, name, tmp_path
):
    broker = launch()
    with closing(WordCount(broker.kafka, name, tmp_path)) as application:
        application.feed_until_busy()
        application.kill()
        application.start()
        application.feed_until_busy()
        broker.kill()
        broker.restart()
        application.feed_until_busy()

        application.assert_exact()
