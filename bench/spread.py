"""Measures how spread topics divide the work, and what diskless ones save: `-m bench.spread`."""

import argparse
import io
import os
import random
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import pika

from bench.depth.topics import BulkTopic
from bench.depth.trial import require_count
from bench.gauges import cpu_seconds
from bench.rest import rest
from bench.tables import MB, table
from compat.cluster.nodes import LONG_LEASE, Nodes
from compat.cluster.postgres import Postgres, query
from compat.cluster.wire import Wire as SlowWire
from compat.kafka.admin import metadata_of
from compat.kafka.wire import Wire
from compat.peers import seaweedfs
from compat.peers.process import HOST
from compat.toolchains import CACHE
from tests.kafka.batches import batch

PARTITIONS, SHARDS = 24, 8
GB = 1024 * MB
BATCH_BYTES = 100 * 1024
# What one run writes, by the size of a record.
RUN_BYTES = {100: 250 * MB, 1024: 500 * MB}
RUNS = 3  # of which the median counts
WARM_UP_BYTES = 40 * MB  # for each node, which loads its Kafka handlers and fills its cache
# With this many connections, enough is in flight to fill the uploads of a node's shards.
PRODUCERS = 4
DELAY_SECONDS, SLOWER = 0.1, "Uploads 100 ms slower"
# While latency is measured, each client sends this often on average, however fast it is answered.
PRODUCE_SECONDS, CONFIRM_SECONDS = 0.3, 0.02
WAL = "SELECT pg_wal_lsn_diff(pg_current_wal_insert_lsn(), '0/0')::bigint"


class Carried(NamedTuple):
    """What it took one node to store records as fast as they came."""

    rate: float  # MB/s, as is the next
    replay: float
    cpu: float  # seconds a GB
    wal: float  # as a percentage of the records
    puts: float  # a GB

    def __str__(self) -> str:
        costs = f"{self.cpu:.1f} s of CPU and {self.puts:.0f} PUTs a GB"
        return f"{self.rate:.0f} MB/s, {costs}, replayed at {self.replay:.0f} MB/s"


class Trickled(NamedTuple):
    """Small diskless produces, with a queue's confirms beside them."""

    produce_p99: float  # ms
    confirm: float  # the median, in ms
    puts: float  # a second


class Leader(BulkTopic):
    """A connection to the node that leads some partitions of a topic which exists."""

    def __init__(self, node, name: str, topic_id: bytes, partitions: list[int]) -> None:
        self.name, self.id, self.partitions = name, topic_id, partitions
        self.wire = Wire(node.kafka)

    def write_each(self, data: bytes, rounds: int) -> None:
        self.write(dict.fromkeys(self.partitions, data) for _ in range(rounds))

    def read_all(self) -> int:
        places, records = dict.fromkeys(self.partitions, 0), 0
        while places:
            records += self._read(places)
        return records


class Bench(ExitStack):
    def __init__(self, python: str | None, scale: float) -> None:
        super().__init__()
        self.python, self.scale = python, scale
        self.rows: list[list[str]] = []
        CACHE.mkdir(exist_ok=True)
        self.postgres = self.enter_context(Postgres())

    def report(self, what: str, figure: float, target: str, met: bool, detail: str = "") -> None:
        self.rows.append([what, f"{figure:,.2f}", target, detail, "" if met else "missed"])
        print(" ", *self.rows[-1], file=sys.stderr)

    @contextmanager
    def cluster(self, count: int, *flags: str, env: dict[str, str] | None = None):
        database = self.postgres.new_database()
        with (
            tempfile.TemporaryDirectory(dir=CACHE) as scratch,
            redirect_stdout(io.StringIO()),  # where the nodes leave their logs
            Nodes(Path(scratch), self.postgres.url_of(database), self.python, env) as nodes,
        ):
            flags = (LONG_LEASE, f"--partition-shards={SHARDS}", *flags)
            nodes.evened_out(SHARDS, [nodes.add(*flags) for _ in range(count)])
            yield nodes
        query(self.postgres.url, f"DROP DATABASE {database} WITH (FORCE)")

    def divide(self, counts: list[int]) -> None:
        """Each record is produced and fetched once. The costs are the busiest node's."""
        lone = {}
        for count in 1, *counts:
            with self.cluster(count) as nodes:
                self._cost(nodes, "warm-up", 1024, count * WARM_UP_BYTES)
                costs = {
                    size: median(self._cost(nodes, f"{size}-{n}", size, total) for n in range(RUNS))
                    for size, total in RUN_BYTES.items()
                }
            lone = lone or costs
            for size, cost in costs.items() if count > 1 else ():
                ratio, detail = cost * count / lone[size], f"{cost:.2f} and {lone[size]:.2f} µs"
                what = f"{count} nodes, {size:,} B: the busiest's CPU, to 1/{count} of a lone one's"
                self.report(what, ratio, "1.4", ratio <= 1.4, detail)

    def in_folder(self) -> None:
        """A folder takes no CPU of its own, as an object store on other machines takes none."""
        with (
            tempfile.TemporaryDirectory(dir=CACHE) as folder,
            self.cluster(1, f"--object-store={Path(folder).as_uri()}") as nodes,
        ):
            self._compare(nodes, "Diskless in a folder")

    def on_seaweedfs(self) -> None:
        scratch = Path(self.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
        server = self.enter_context(seaweedfs.start(scratch))
        with self.cluster(1, f"--object-store={server.url}/fast", env=server.env) as nodes:
            before = self._trickle(nodes)  # first, as a new SeaweedFS takes time to make volumes
            fast = self._compare(nodes, "Diskless on SeaweedFS")
        with closing(SlowWire(server.port, round_trip_seconds=DELAY_SECONDS)) as wire:
            env = seaweedfs.variables(f"http://{HOST}:{wire.port}")
            with self.cluster(1, f"--object-store={server.url}/slow", env=env) as nodes:
                after = self._trickle(nodes)
                slow = self._carry(nodes, "diskless", diskless_enable="true")
        self.report(f"{SLOWER}: MB/s, to before", slow.rate / fast.rate, "", True, str(slow))
        p99, detail = after.produce_p99, f"{before.produce_p99:.0f} ms without"
        detail += f"; {after.puts:.0f} and {before.puts:.0f} PUTs a second"
        self.report(f"{SLOWER}: produce p99, ms", p99, "under 600", p99 < 600, detail)
        ratio = after.confirm / before.confirm
        detail = f"{after.confirm:.2f} and {before.confirm:.2f} ms"
        self.report(f"{SLOWER}: a queue's confirm, to before", ratio, "1.1", ratio <= 1.1, detail)

    def _compare(self, nodes: Nodes, what: str) -> Carried:
        direct = self._carry(nodes, "diskless", diskless_enable="true")
        stored = self._carry(nodes, "stored", remote_storage_enable="false")
        wal, detail = direct.wal, f"{stored.wal:.0f}% through PostgreSQL"
        self.report(f"{what}: WAL, % of the records", wal, "under 2", wal < 2, detail)
        ratio, detail = direct.rate / stored.rate, f"{direct}; through PostgreSQL {stored}"
        self.report(f"{what}: MB/s, to PostgreSQL", ratio, "2", ratio >= 2, detail)
        return direct

    def _leaders(self, nodes: Nodes, name: str, copies: int = 1, **configs: str) -> list[Leader]:
        home, led = nodes.owner(), defaultdict(list)
        config = {key.replace("_", "."): value for key, value in configs.items()}
        shown = rest(home, f"PUT /v1/topics/{name}", partitions=PARTITIONS, config=config)
        with Wire(home.kafka) as wire:
            topic = metadata_of(wire, name).topic_id
        for each in shown["offsets"]:
            led[nodes.by_name[each["node"]]].append(each["partition"])
        return [Leader(node, name, topic, led[node]) for node in led for _ in range(copies)]

    def _cost(self, nodes: Nodes, name: str, size: int, total: int) -> float:
        leaders, count = self._leaders(nodes, name), BATCH_BYTES // size
        data, rounds = _random_batch(count, size), self._rounds(total)
        self._settle()
        before = {node: cpu_seconds(node.pid) for node in nodes.by_name.values()}
        _together(leaders, lambda each: each.write_each(data, rounds))
        records = sum(_together(leaders, Leader.read_all))
        require_count("records", records, PARTITIONS * rounds * count)
        return max(cpu_seconds(node.pid) - began for node, began in before.items()) * 1e6 / records

    def _carry(self, nodes: Nodes, name: str, **configs: str) -> Carried:
        leaders, node = self._leaders(nodes, name, PRODUCERS, **configs), nodes.owner()
        data = _random_batch(BATCH_BYTES // 1024, 1024)
        rounds = self._rounds(2 * RUN_BYTES[1024] // PRODUCERS)
        size = len(data) * PARTITIONS * rounds * PRODUCERS
        puts = _puts(node)
        self._settle()
        wal, cpu, began = query(nodes.url, WAL)[0][0], cpu_seconds(node.pid), time.monotonic()
        _together(leaders, lambda each: each.write_each(data, rounds))
        seconds, cpu = time.monotonic() - began, cpu_seconds(node.pid) - cpu
        wal, puts = query(nodes.url, WAL)[0][0] - wal, _puts(node) - puts
        records = PARTITIONS * rounds * PRODUCERS * (BATCH_BYTES // 1024)
        began = time.monotonic()
        require_count("records", leaders[0].read_all(), records)
        rates, gigabytes = (size / MB / seconds, size / MB / (time.monotonic() - began)), size / GB
        return Carried(*rates, cpu / gigabytes, 100 * wal / size, puts / gigabytes)

    def _trickle(self, nodes: Nodes) -> Trickled:
        leaders = self._leaders(nodes, "timed", PRODUCERS, diskless_enable="true")
        data, seconds, node = _random_batch(10, 1024), max(3, 20 * self.scale), nodes.owner()
        puts, until = _puts(node), time.monotonic() + seconds

        def timed(step) -> list[float]:
            waits = []
            while (began := time.monotonic()) < until:
                step()
                waits.append((time.monotonic() - began) * 1000)
                pace = CONFIRM_SECONDS if step is confirm else PRODUCE_SECONDS
                time.sleep(max(0, began + pace * random.uniform(0.5, 1.5) - time.monotonic()))
            return waits

        with pika.BlockingConnection(pika.URLParameters(node.amqp_url)) as connection:
            channel, durable = connection.channel(), pika.BasicProperties(delivery_mode=2)
            channel.queue_declare("timed", durable=True)
            channel.confirm_delivery()

            def confirm() -> None:
                channel.basic_publish("", "timed", b"message", durable)

            steps = [confirm, *(lambda each=each: each.write_each(data, 1) for each in leaders)]
            confirms, *produces = _together(steps, timed)
        waits = [wait for each in produces for wait in each]
        p99 = quantiles(waits, n=100, method="inclusive")[-1]
        return Trickled(p99, median(confirms), (_puts(node) - puts) / seconds)

    def _settle(self) -> None:
        """Finish the writing that earlier runs have left, which would slow the next one."""
        query(self.postgres.url, "CHECKPOINT")
        os.sync()

    def _rounds(self, size: int) -> int:
        return max(1, round(self.scale * size / BATCH_BYTES / PARTITIONS))


def _random_batch(count: int, size: int) -> bytes:
    """Random, so that PostgreSQL cannot compress it."""
    return batch(*(os.urandom(size) for _ in range(count)))


def _puts(node) -> int:
    return rest(node, "GET /v1/overview")["node"]["object_store"]["requests"]["put"]


def _together(items: list, work) -> list:
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


def main() -> int:
    parser = argparse.ArgumentParser("bench.spread", description=__doc__)
    add = parser.add_argument
    add("--compiled", help="the Python that has Triwire's wheel; by default the checkout runs")
    add("--scale", type=float, default=1, help="multiplies what is written (1)")
    add("--nodes", type=int, nargs="*", default=[2, 4, 8], help="one run for each (2 4 8)")
    add("--skip-seaweedfs", action="store_true", help="leave out what needs SeaweedFS")
    options = parser.parse_args()
    with Bench(options.compiled, options.scale) as bench:
        if options.nodes:
            bench.divide(options.nodes)
        bench.in_folder()
        if not options.skip_seaweedfs:
            bench.on_seaweedfs()
    print(table(["Measure", "Figure", "Target", "From", "Missed"], bench.rows))
    return int(any(row[-1] for row in bench.rows))


if __name__ == "__main__":
    sys.exit(main())
