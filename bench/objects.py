"""Measures what an object store costs, on SeaweedFS: `python -m bench.objects`."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

from obstore.store import S3Store

from bench.depth.objects import random_batches
from bench.depth.topics import BulkTopic
from bench.depth.trial import require_count
from bench.gauges import cpu_seconds
from bench.load import PATIENCE, LoadError
from bench.rest import rest
from bench.tables import MB, table
from compat.kafka.logs.topic import Topic, data_of
from compat.kafka.wire import Wire
from compat.launched import Launched
from compat.peers import seaweedfs
from compat.toolchains import CACHE
from protocols.kafka.schemas.fetch import FETCH
from tests.kafka.batches import batch

GB = 1024 * MB
REQUEST_RECORDS = 1024  # of 1 KB, in all of a request's batches
LIVE_PAUSE_SECONDS = 0.005
IDLE_PARTITIONS = 1000
# The object store and the replaying client would be on other machines, so they get what is left.
NICENESS = 19
FLUSH_SECONDS = 10  # a sixtieth of the default, so that a short run sees several


class Bench(ExitStack):
    def __init__(self, python: str | None, scale: float) -> None:
        super().__init__()
        self.python = python
        self.scale = scale
        self.rows: list[list[str]] = []
        CACHE.mkdir(exist_ok=True)
        self.server = self.enter_context(seaweedfs.start(self.scratch(), NICENESS))

    def scratch(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))

    def broker(self, prefix: str | None, *flags: str) -> Launched:
        objects = [f"--object-store={self.server.url}/{prefix}"] if prefix else []
        flags = ("--log-level=error", *objects, *flags)
        return Launched(self.scratch(), flags, env=self.server.env, python=self.python)

    def report(self, what: str, figure: float, target: str, met: bool, detail: str = "") -> None:
        self.rows.append([what, f"{figure:,.2f}", target, detail, "" if met else "missed"])
        print(" ", *self.rows[-1], file=sys.stderr)

    def stream(self, partitions: int) -> None:
        """Write 1 GB with and without an object store, and replay it from there."""
        prefix, named = f"stream-{partitions}", f"{partitions} partitions:"
        with self.broker(None) as broker:
            _, _, local_cpu = self._produce(broker, partitions)
        with self.broker(prefix, f"--object-store-flush-ms={FLUSH_SECONDS}s") as broker:
            topic, records, cpu = self._produce(broker, partitions)
            size = _status(broker)["remote_bytes"]
            puts = _status(broker)["requests"]["put"] * GB / size
            self.report(f"{named} PUTs a GB", puts, "under 200", puts < 200)
            ratio, detail = cpu / local_cpu, f"{cpu:.2f} s and {local_cpu:.2f} s"
            self.report(f"{named} produce CPU, to local", ratio, "1.5", ratio <= 1.5, detail)
            broker.restart()
            topic.reconnect()
            plain, began = self._download(prefix), time.monotonic()
            require_count("records", topic.count(partitions), records)
            rate = size / (time.monotonic() - began)
            gets = _status(broker)["requests"]["get"] * GB / size
            self.report(f"{named} GETs a GB", gets, "under 300", gets < 300)
            detail = f"{rate / MB:.0f} and {plain / MB:.0f} MB/s"
            self.report(
                f"{named} replay, to download", rate / plain, "0.5", 2 * rate >= plain, detail
            )
            self._live(broker, topic, partitions, named)

    def idle(self) -> None:
        seconds = max(1.5, 3.5 * self.scale) * FLUSH_SECONDS
        with self.broker("idle", f"--object-store-flush-ms={FLUSH_SECONDS}s") as broker:
            topic, began = BulkTopic(broker.kafka, "idle", IDLE_PARTITIONS, {}), time.monotonic()
            while time.monotonic() - began < seconds:
                topic.write([dict.fromkeys(range(IDLE_PARTITIONS), batch(b"a reading"))])
                time.sleep(1)
            puts = _status(broker)["requests"]["put"] * 60 / (time.monotonic() - began)
        what = f"{IDLE_PARTITIONS:,} nearly idle partitions: PUTs a minute"
        self.report(what, puts, "under 10", puts < 10, f"flushed every {FLUSH_SECONDS} s")

    def _produce(self, broker: Launched, partitions: int) -> tuple[BulkTopic, int, float]:
        """The processor time includes moving every record, and removing its local copy."""
        topic = BulkTopic(broker.kafka, "stream", partitions, {"local_retention_ms": 0})
        width, requests = min(partitions, 16), round(self.scale * GB / MB)
        (data,) = random_batches(1, REQUEST_RECORDS // width)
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

    def _live(self, broker: Launched, topic: BulkTopic, partitions: int, named: str) -> None:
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
        detail = f"{during * 1000:.1f} and {alone * 1000:.1f} ms"
        self.report(
            f"{named} live p99, replaying to not", during / alone, "2", during <= 2 * alone, detail
        )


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


def main() -> int:
    parser = argparse.ArgumentParser("bench.objects", description=__doc__)
    add = parser.add_argument
    add("--compiled", help="the Python that has Triwire's wheel; by default the checkout runs")
    add("--scale", type=float, default=1, help="multiplies the 1 GB that is written (1)")
    add("--partitions", type=int, nargs="*", default=[4, 100], help="one run for each (4 100)")
    add("--skip-idle", action="store_true", help="leave out the nearly idle partitions")
    options = parser.parse_args()
    with Bench(options.compiled, options.scale) as bench:
        for partitions in options.partitions:
            bench.stream(partitions)
        if not options.skip_idle:
            bench.idle()
    print(table(["Measure", "Figure", "Target", "From", "Missed"], bench.rows))
    return int(any(row[-1] for row in bench.rows))


if __name__ == "__main__":
    sys.exit(main())
