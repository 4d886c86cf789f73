"""A topic ten times the size of the broker's disk, on SeaweedFS."""

import random
import sys
from collections import deque
from contextlib import suppress

from bench.contestants import scratch
from bench.depth.topics import BATCH_HEAD, IN_FLIGHT, BulkTopic
from bench.depth.trial import Trial, require_count
from bench.gauges import disk_bytes
from bench.load import LoadError
from bench.rest import rest
from bench.tables import MB
from compat.launched import Launched
from compat.peers import seaweedfs
from protocols.kafka.codes import Code
from protocols.kafka.schemas.produce import PRODUCE, PartitionData
from tests.kafka.batches import batch

PARTITIONS = 100
RECORDS = 128  # of 1 KB, in a batch
BATCHES_A_REQUEST = 8
KILLS = 4
MOST_RESIDENT_BYTES = 300 * MB
CHECKED_FROM = 17  # a batch's checksum, and all that it covers


def random_batches(count: int, records: int) -> list[bytes]:
    chance = random.Random(0)
    return [batch(*(chance.randbytes(1024) for _ in range(records))) for _ in range(count)]


class CheckedTopic(BulkTopic):
    """Remembers which batch was acknowledged at each offset, and finds it there when it reads."""

    def __init__(self, address: str) -> None:
        super().__init__(address, "endless", PARTITIONS, {})
        self.batches = random_batches(17, RECORDS)
        self.acknowledged: dict[tuple[int, int], int] = {}
        self.refused = 0
        self._sent: deque[dict[int, int]] = deque()
        self._turn = 0
        self._ends = [0] * PARTITIONS

    def fill(self, batches: int) -> None:
        """Write until so many have been acknowledged in all, and leave some more under way."""
        while len(self.acknowledged) < batches:
            turns = range(self._turn, self._turn + BATCHES_A_REQUEST)
            self._turn = turns.stop
            self._sent.append({turn % PARTITIONS: turn % len(self.batches) for turn in turns})
            request = self.produce_request(b"")
            request.topic_data[0].partition_data = [
                PartitionData(index=index, records=self.batches[which])
                for index, which in self._sent[-1].items()
            ]
            self.wire.send(PRODUCE, request)
            if len(self._sent) == IN_FLIGHT:
                self._note(self._sent.popleft())

    def reconnect(self) -> None:
        self._sent.clear()
        with suppress(OSError):
            super().reconnect()

    def _note(self, sent: dict[int, int]) -> None:
        for part in self.wire.receive().responses[0].partition_responses:
            if part.error_code == Code.KAFKA_STORAGE_ERROR:
                self.refused += 1
            elif part.error_code or (part.index, part.base_offset) in self.acknowledged:
                raise LoadError(f"a partition was refused, or used an offset again: {part}")
            else:
                self.acknowledged[part.index, part.base_offset] = sent[part.index]

    def saw(self, partition: int, data: bytes, at: int) -> None:
        base, length, _, count = BATCH_HEAD.unpack_from(data, at)
        which = self.acknowledged.pop((partition, base), None)
        expected = self.batches if which is None else [self.batches[which]]
        found = data[at + CHECKED_FROM : at + 12 + length]
        if base != self._ends[partition] or all(found != each[CHECKED_FROM:] for each in expected):
            raise LoadError(f"partition {partition} has the wrong batch at offset {base}")
        self._ends[partition] += count


def object_store(trial: Trial) -> None:
    """10 GB into 100 partitions with `max_disk` 1 GB, through SIGKILLs, and all of it read back."""
    server = trial.enter_context(seaweedfs.start(scratch(trial)))
    max_disk = max(trial.scaled(1024 * MB), 128 * MB)
    flags = ["--log-level=error", f"--object-store={server.url}/depth", f"--max-disk={max_disk}"]
    trial.broker.stop()
    trial.broker = trial.enter_context(
        Launched(scratch(trial), flags, env=server.env, python=trial.python)
    )
    trial.most_bytes, trial.longest_pause = MOST_RESIDENT_BYTES, 2 * trial.longest_pause
    topic = CheckedTopic(trial.broker.kafka)
    share = trial.scaled(10 * 1024 * MB // (RECORDS * 1024)) // KILLS
    for part in range(1, KILLS + 1):
        with trial.step(f"write, part {part}", share * RECORDS) as step:
            topic.fill(part * share)
        step.expect(disk_bytes(trial.broker.data_dir) <= max_disk, "disk")
        step.expect(not topic.refused, f"{topic.refused} batches refused")
        topic.refused = 0
        trial.restart(kill=True)
        topic.reconnect()
    with trial.step("read it all", KILLS * share * RECORDS):
        topic.count(PARTITIONS)
    require_count("acknowledged batches that were not read", len(topic.acknowledged), 0)
    status = rest(trial.broker, "GET /v1/overview")["node"]["object_store"]
    remote, gets = status["remote_bytes"] // MB, status["requests"]["get"]
    print(f"  {remote:,} MB in objects, read with {gets:,} GETs", file=sys.stderr)
