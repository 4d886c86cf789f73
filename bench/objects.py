"""Measures what an object store costs, on SeaweedFS."""

import multiprocessing
import os
import shutil
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from statistics import quantiles

from obstore.store import S3Store

from bench.contestants import scratch
from bench.depth.objects import random_batches
from bench.depth.topics import BulkTopic
from bench.depth.trial import require_count
from bench.gauges import cpu_seconds
from bench.load import PATIENCE, LoadError
from bench.rest import rest
from bench.tables import MB, figure, judged, table
from compat.kafka.logs.topic import Topic, data_of
from compat.kafka.wire import Wire
from compat.launched import Launched
from compat.peers import seaweedfs
from protocols.kafka.schemas.fetch import FETCH
from tests.kafka.batches import batch

GB = 1024 * MB
REQUEST_RECORDS = 1024  # of 1 KB, in all of a request's batches
LIVE_PAUSE_SECONDS = 0.005
PARTITIONS = (4, 100)
IDLE_PARTITIONS = 1000
# The object store and the replaying client would be on other machines, so they get what is left.
NICENESS = 19
FLUSH_SECONDS = 10  # a sixtieth of the default, so that a short run sees several


class Bench(ExitStack):
    def __init__(self, python: str, scale: float) -> None:
        super().__init__()
        self.python = python
        self.scale = scale
        self.rows: list[list[str]] = []
        self.server = self.enter_context(seaweedfs.start(scratch(self), NICENESS))
        with suppress(OSError):  # where sessions are scheduled as groups, `nice` alone does nothing
            Path(f"/proc/{self.server.pid}/autogroup").write_text(str(NICENESS))

    def broker(self, prefix: str | None) -> Launched:
        flags = ["--log-level=error", f"--object-store-flush-ms={FLUSH_SECONDS}s"]
        flags += [f"--object-store={self.server.url}/{prefix}"] if prefix else []
        return Launched(scratch(self), flags, env=self.server.env, python=self.python)

    def report(self, partitions: int, what: str, found: float, target: float, of: str = "") -> None:
        """A target under 1 is the least that will do, and any other the most."""
        met = found >= target if target < 1 else found <= target
        self.rows.append([f"{partitions:,}", what, judged(found, met), figure(target), of])
        print(" ", *self.rows[-1], file=sys.stderr)

    def stream(self, partitions: int) -> None:
        """Write 1 GB with and without an object store, and replay it from there."""
        prefix, report = f"stream-{partitions}", partial(self.report, partitions)
        with self.broker(None) as broker:
            _, _, local_cpu = self._produce(broker, partitions)
        shutil.rmtree(broker.data_dir)
        with self.broker(prefix) as broker:
            topic, records, cpu = self._produce(broker, partitions)
            size = _status(broker)["remote_bytes"]
            report("PUTs a GB", _status(broker)["requests"]["put"] * GB / size, 200)
            report("Produce CPU ÷ local", cpu / local_cpu, 1.5, f"{cpu:.2f} and {local_cpu:.2f} s")
            broker.restart()
            os.sync()  # the object store's writing back would delay the broker's own syncs
            topic.reconnect()
            plain, began = self._download(prefix), time.monotonic()
            require_count("records", topic.count(partitions), records)
            rate = size / (time.monotonic() - began)
            report("GETs a GB", _status(broker)["requests"]["get"] * GB / size, 300)
            rates = f"{rate / MB:.0f} and {plain / MB:.0f} MB/s"
            report("Replay's rate ÷ download's", rate / plain, 0.5, rates)
            during, alone = self._live(broker, topic, partitions)
            waits = f"{during * 1000:.1f} and {alone * 1000:.1f} ms"
            report("Live p99 in a replay ÷ without", during / alone, 2, waits)

    def idle(self) -> None:
        seconds = max(1.5, 3.5 * self.scale) * FLUSH_SECONDS
        with self.broker("idle") as broker:
            topic, began = BulkTopic(broker.kafka, "idle", IDLE_PARTITIONS, {}), time.monotonic()
            while time.monotonic() - began < seconds:
                topic.write([dict.fromkeys(range(IDLE_PARTITIONS), batch(b"a reading"))])
                time.sleep(1)
            puts = _status(broker)["requests"]["put"] * 60 / (time.monotonic() - began)
        self.report(IDLE_PARTITIONS, "PUTs a minute", puts, 10, "A record a second each")

    def _produce(self, broker: Launched, partitions: int) -> tuple[BulkTopic, int, float]:
        """The processor time includes moving every record, and removing its local copy."""
        topic = BulkTopic(broker.kafka, "stream", partitions, {"local_retention_ms": 0})
        width, requests = min(partitions, 16), round(self.scale * GB / MB)
        (data,) = random_batches(1, REQUEST_RECORDS // width)
        _status(broker)  # the first request loads the HTTP server, which is no part of this
        before, deadline = cpu_seconds(broker.pid), time.monotonic() + 5 * PATIENCE
        topic.write(
            {(turn * width + each) % partitions: data for each in range(width)}
            for turn in range(requests)
        )
        while (status := _status(broker)) and status["local_bytes"]:
            time.sleep(0.5)
            if time.monotonic() > deadline:
                raise LoadError(f"the records were not moved: {status}")
        return topic, requests * REQUEST_RECORDS, cpu_seconds(broker.pid) - before

    def _download(self, prefix: str) -> float:
        """The bytes a second at which the same objects are fetched, one after another."""
        keys = {"access_key_id": seaweedfs.KEY, "secret_access_key": seaweedfs.SECRET}
        config = {**keys, "aws_endpoint_url_s3": self.server.endpoint, "region": seaweedfs.REGION}
        client = S3Store(seaweedfs.BUCKET, config=config, client_options={"allow_http": True})
        names = [each["path"] for each in client.list(prefix).collect()]
        began = time.monotonic()
        return sum(len(client.get(name).bytes()) for name in names) / (time.monotonic() - began)

    def _live(self, broker: Launched, topic: BulkTopic, partitions: int) -> tuple[float, float]:
        """A live consumer's p99 during a replay, and without one."""
        live, seconds = Topic(broker.kafka, "live", 1, {}), max(2, 8 * self.scale)
        alone = _live_p99(live, seconds)
        replay = multiprocessing.get_context("fork").Process(
            target=_replay, args=(topic, partitions)
        )
        replay.start()
        try:
            during = _live_p99(live, seconds)
        finally:
            replay.kill()
            replay.join()
        return during, alone


def _status(broker: Launched):
    return rest(broker, "GET /v1/overview")["node"]["object_store"]


def _replay(topic: BulkTopic, partitions: int) -> None:
    os.nice(NICENESS)
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        topic.count(partitions)


def _live_p99(topic: Topic, seconds: float) -> float:
    """From producing a record until a consumer that was waiting for it has it."""
    consumer, waits, offset = Wire(topic.address), [], topic.end
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        consumer.send(FETCH, topic.fetch_request(offset + len(waits), max_wait_ms=30_000))
        time.sleep(LIVE_PAUSE_SECONDS)
        began = time.monotonic()
        topic.append(b"live")
        require_count("answers", bool(data_of(consumer.receive().responses[0].partitions[0])), 1)
        waits.append(time.monotonic() - began)
    consumer.close()
    return quantiles(waits, n=100, method="inclusive")[-1]


def objects(compiled: str, scale: float) -> str:
    with Bench(compiled, scale) as bench:
        for partitions in PARTITIONS:
            bench.stream(partitions)
        bench.idle()
    return table(["Partitions", "Measure", "Figure", "Target", "From"], bench.rows)
