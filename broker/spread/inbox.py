"""Applies the home shard's outbox on a partition shard, each entry once.

The position reached commits with the entries' effects, so one that is sent again is skipped.
"""

from typing import Final

from broker.shard import ROUTED, keys
from broker.spread.calls import Row
from broker.spread.commands import COMMAND, Command, Define, Delete, decode_command
from broker.spread.shard_topics import ShardTopics
from broker.spread.verification import Verification
from broker.store import Entry
from broker.topics import Partition

POSITION_KEY: Final = keys.key("inbox")


class Inbox:
    def __init__(self, topics: ShardTopics, verification: Verification) -> None:
        self.position = 0
        self._topics = topics
        self._verification = verification
        self._journal = topics.shard.journal
        # By log: the start and end of its latest run of messages that came from the mesh.
        self._captured: dict[int, tuple[int, int]] = {}

    def load(self) -> None:
        stored = self._journal.get(POSITION_KEY)
        self.position = 0 if stored is None else keys.unpack(stored, int)

    def apply(self, rows: list[Row]) -> None:
        for row in rows:
            entry = Entry(*row)
            if self._is_new(entry):
                self.position = entry.end
                if entry.encoding == COMMAND:
                    self._obey(decode_command(entry.data))
                elif partition := self._topics.by_log.get(entry.producer):
                    self.append(partition, entry)
        self._journal.put(POSITION_KEY, keys.pack(self.position))

    def append(self, partition: Partition, entry: Entry) -> int:
        """Add packed messages to a partition, and return the first one's offset."""
        log = partition.log
        entry.base, entry.producer = log.end, -1
        if entry.flags & ROUTED:
            start, end = self._captured.get(log.id, (0, -1))
            self._captured[log.id] = start if end == entry.base else entry.base, entry.end
        log.append(entry)
        return entry.base

    def captured_from(self, partition: Partition) -> int:
        """An offset from which all that is durable came from the mesh, and need not go back."""
        start, end = self._captured.get(partition.log.id, (0, -1))
        durable = partition.log.high_watermark
        return start if start <= durable <= end else durable

    def _is_new(self, entry: Entry) -> bool:
        return entry.base >= self.position

    def _obey(self, command: Command) -> None:
        topics = self._topics
        if isinstance(command, Define):
            topics.define(command.topic)
        elif isinstance(command, Delete):
            if topic := topics.by_uuid.get(command.topic):
                for each in topic.partitions:
                    self._captured.pop(each.log.id, None)
                self._verification.forget(topic)
                topics.remove(topic)
        elif partition := topics.by_log.get(command.log):
            self._verification.ended(partition, command.producer)
            partition.end_transaction(command.producer, command.epoch, command.committed)
