"""Measures what an object store costs, on SeaweedFS."""

import mmap
import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from fastcrc.crc32 import iscsi as crc32c
from obstore.store import S3Store

from bench.contestants import scratch
from bench.depth.topics import BulkTopic
from bench.depth.trial import require_count
from bench.gauges import cpu_seconds
from bench.load import PATIENCE, LoadError
from bench.producers import RECORD_BYTES, generator, librdkafka
from bench.rest import rest
from bench.tables import MB, figure, judged, table
from compat.kafka.logs.topic import Topic, data_of
from compat.kafka.wire import Wire
from compat.launched import Launched
from compat.peers import seaweedfs
from protocols.kafka.schemas.fetch import FETCH
from tests.kafka.batches import batch

GB = 1024 * MB
LIVE_PAUSE_SECONDS = 0.005
PARTITIONS = (4, 100)
IDLE_PARTITIONS = 1000
# The object store and the replaying client would be on other machines, so they get what is left.
NICENESS = 19
FLUSH_SECONDS = 10  # a sixtieth of the default, so that a short run sees several
POLL_SECONDS = 0.5
IDLE_POLLS = 4
OBJECT_BYTES = 16 * MB
STEADY = 50 * MB // RECORD_BYTES  # records a second; SeaweedFS takes two or three times that here
# Each writes so many GB.
PRODUCERS = {
    "librdkafka, 50 MB/s": (partial(librdkafka, rate=STEADY), 0.5),
    "librdkafka with keys, 50 MB/s": (partial(librdkafka, rate=STEADY, keyed=True), 0.5),
    "librdkafka, flat out": (partial(librdkafka, rate=0), 1),
    "generator, 50 MB/s": (partial(generator, rate=STEADY), 0.5),
    "generator, flat out": (generator, 1),
}


class Bench(ExitStack):
    def __init__(self, python: str, runs: int, scale: float) -> None:
        super().__init__()
        self.python = python
        self.runs = runs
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

    def producing(self, partitions: int, name: str) -> None:
        """Compare a producer's cost with and without an object store, in runs that alternate."""
        produce, size = PRODUCERS[name]
        pairs = [
            [self._cpu(prefix, partitions, produce, size) / size for prefix in ("cost", None)]
            for _ in range(self.runs)
        ]
        ratios = sorted(tiered / local for tiered, local in pairs)
        tiered, local = (median(each) / self.scale for each in zip(*pairs, strict=True))
        of = f"{tiered:.2f} and {local:.2f} s a GB; from {ratios[0]:.2f} to {ratios[-1]:.2f}"
        self.report(partitions, f"Produce CPU ÷ local: {name}", median(ratios), 1.5, of)

    def stream(self, partitions: int) -> None:
        """Write 1 GB, and replay it from the object store."""
        prefix, report = f"stream-{partitions}", partial(self.report, partitions)
        with self.broker(prefix) as broker:
            topic = BulkTopic(broker.kafka, "stream", partitions, {"local_retention_ms": 0})
            records = self._records(1)
            generator(topic, partitions, records)
            _await_move(broker)
            size = _status(broker)["remote_bytes"]
            report("PUTs a GB", _status(broker)["requests"]["put"] * GB / size, 200)
            broker.restart()
            os.sync()  # the object store's writing back would delay the broker's own syncs
            topic.reconnect()
            plain, began = self._download(prefix), time.monotonic()
            require_count("records", topic.count(partitions), records)
            rate = size / (time.monotonic() - began)
            report("GETs a GB", _status(broker)["requests"]["get"] * GB / size, 300)
            rates = f"{rate / MB:.0f} and {plain / MB:.0f} MB/s"
            report("Replay's rate ÷ download's", rate / plain, 0.5, rates)
            during, alone, rate = self._live(broker, topic, partitions)
            waits = f"{during * 1000:.1f} and {alone * 1000:.1f} ms, at {rate / MB:.0f} MB/s"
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

    def floor(self) -> None:
        """The least that moving can cost: one direct read, checksum and PUT for each object."""
        path, client, costs = scratch(self) / "segment", self._client(), []
        count = max(1, round(self.scale * GB / OBJECT_BYTES))
        with path.open("wb") as file:
            file.writelines([os.urandom(OBJECT_BYTES)] * count)
        buffer = memoryview(mmap.mmap(-1, OBJECT_BYTES))
        for _ in range(self.runs):
            os.sync()
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
                before = time.process_time()
                while file.readinto(buffer):
                    crc32c(buffer)
                    client.put(f"floor/{file.tell()}", [buffer], use_multipart=False)
                costs.append((time.process_time() - before) * GB / file.tell())
        of = f"From {min(costs):.2f} to {max(costs):.2f}"
        self.rows.append(["", "The floor of moving, CPU s a GB", figure(median(costs)), "", of])

    def _records(self, gigabytes: float) -> int:
        return max(1, round(self.scale * gigabytes * GB / MB)) * MB // RECORD_BYTES

    def _cpu(self, prefix: str | None, partitions: int, produce: Callable, size: float) -> float:
        """The broker's processor time. It includes moving every record, and removing its copy."""
        os.sync()  # or this run would pay for what the object store has left unwritten
        with self.broker(prefix) as broker:
            topic = BulkTopic(broker.kafka, "cost", partitions, {"local_retention_ms": 0})
            _status(broker)  # the first request loads the HTTP server, which is no part of this
            before = cpu_seconds(broker.pid)
            produce(topic, partitions, self._records(size))
            polls = _await_move(broker) if prefix else 0
            cpu = cpu_seconds(broker.pid) - before
            cpu -= polls * _cpu_of_a_poll(broker) if polls else 0
        shutil.rmtree(broker.data_dir)
        return cpu

    def _client(self) -> S3Store:
        keys = {"access_key_id": seaweedfs.KEY, "secret_access_key": seaweedfs.SECRET}
        config = {**keys, "aws_endpoint_url_s3": self.server.endpoint, "region": seaweedfs.REGION}
        config["unsigned_payload"] = True
        return S3Store(seaweedfs.BUCKET, config=config, client_options={"allow_http": True})

    def _download(self, prefix: str) -> float:
        """The bytes a second at which the same objects are fetched, one after another."""
        client = self._client()
        names = [each["path"] for each in client.list(prefix).collect()]
        began = time.monotonic()
        return sum(len(client.get(name).bytes()) for name in names) / (time.monotonic() - began)

    def _live(self, broker: Launched, topic: BulkTopic, partitions: int) -> tuple[float, ...]:
        """A live consumer's p99 during a replay and without one, and the replay's rate."""
        live, seconds = Topic(broker.kafka, "live", 1, {}), max(2, 5 * self.scale)
        *others, last = sorted(os.sched_getaffinity(0))
        during, alone, before = [], [], _status(broker)["downloaded_bytes"]
        with _confined(self.server.pid, [last]), _confined(os.getpid(), others or [last]):
            for _ in range(self.runs):
                alone += _live_waits(live, seconds)
                topic.reconnect()
                replay = multiprocessing.get_context("fork").Process(
                    target=_replay, args=(topic, partitions, last)
                )
                replay.start()
                try:
                    during += _live_waits(live, seconds)
                    require_count("replays that still run", replay.is_alive(), 1)
                finally:
                    replay.kill()
                    replay.join()
                time.sleep(POLL_SECONDS)  # for the reads ahead to end
        rate = (_status(broker)["downloaded_bytes"] - before) / (self.runs * seconds)
        return _p99(during), _p99(alone), rate


def _status(broker: Launched):
    return rest(broker, "GET /v1/overview")["node"]["object_store"]


def _await_move(broker: Launched) -> int:
    """Wait until no record is local, and say how many polls that took."""
    polls, deadline = 0, time.monotonic() + 5 * PATIENCE
    while (status := _status(broker))["local_bytes"]:
        if time.monotonic() > deadline:
            raise LoadError(f"the records were not moved: {status}")
        time.sleep(POLL_SECONDS)
        polls += 1
    return polls


def _cpu_of_a_poll(broker: Launched) -> float:
    """What an idle broker spends from one poll to the next, which is no cost of any record."""
    costs = []
    for _ in range(IDLE_POLLS):
        before = cpu_seconds(broker.pid)
        time.sleep(POLL_SECONDS)
        _status(broker)
        costs.append(cpu_seconds(broker.pid) - before)
    return min(costs)


@contextmanager
def _confined(pid: int, cores: list[int]):
    """Keep a process's threads to some cores for a while."""

    def confine(to) -> None:
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), to)

    before = os.sched_getaffinity(pid)
    confine(cores)
    try:
        yield
    finally:
        confine(before)


def _replay(topic: BulkTopic, partitions: int, core: int) -> None:
    os.nice(NICENESS)
    os.sched_setaffinity(0, [core])
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        topic.count(partitions)


def _live_waits(topic: Topic, seconds: float) -> list[float]:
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
    return waits


def _p99(waits: list[float]) -> float:
    return quantiles(waits, n=100, method="inclusive")[-1]


def objects(compiled: str, runs: int, scale: float) -> str:
    with Bench(compiled, runs, scale) as bench:
        for partitions in PARTITIONS:
            bench.stream(partitions)
            for name in PRODUCERS:
                bench.producing(partitions, name)
        bench.idle()
        bench.floor()
    return table(["Partitions", "Measure", "Figure", "Target", "From"], bench.rows)
