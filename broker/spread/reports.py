"""Tells the home shard, when it polls, which of a shard's partitions have changed."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Final

from broker.settings import SECOND
from broker.spread.calls import Marks, Opening, Poll, Report
from broker.spread.network import Reply
from broker.store import Placement
from broker.time import Timer
from broker.topics import Partition, Topic, Topics

# A poll is answered after this long in any case. Sizes, which change unannounced when a log is
# compacted or uploaded, are compared as often.
WAIT_MS: Final = 2 * SECOND


class Reports:
    def __init__(self, topics: Topics, opening: Opening, captured: Callable[[Partition], int]):
        self._journal = topics.shard.journal
        self._opening = opening
        self._captured = captured
        self._version = 0
        self._changed: dict[Partition, int] = {}  # the version of each one's last change, in order
        self._sizes: dict[Partition, Placement] = {}  # as last reported
        self._compare_at = 0
        self._waiting: list[tuple[Poll, Reply]] = []
        self._due = False
        self._timer = Timer(self._journal.clock, self._answer_waiting)
        topics.on_partition.append(self._add)
        topics.on_delete.append(self._forget)

    def close(self) -> None:
        self._timer.close()

    def answer(self, poll: Poll, reply: Reply) -> None:
        self._compare_sizes()
        if poll.wait and (poll.opening, poll.version) == (self._opening, self._version):
            self._waiting.append((poll, reply))
            self._timer.by(self._journal.clock.now() + WAIT_MS)
        else:
            self._report(poll, reply)

    def _add(self, partition: Partition) -> None:
        partition.watch(partial(self._note, partition))
        self._note(partition)

    def _forget(self, topic: Topic) -> None:
        for partition in topic.partitions:
            self._changed.pop(partition, None)
            self._sizes.pop(partition, None)

    def _note(self, partition: Partition) -> None:
        if partition.log.deleted:
            return
        self._version += 1
        self._changed.pop(partition, None)
        self._changed[partition] = self._version
        if self._waiting and not self._due:
            self._due = True
            self._journal.soon(self._answer_waiting)

    def _compare_sizes(self) -> None:
        if (now := self._journal.clock.now()) >= self._compare_at:
            self._compare_at = now + WAIT_MS
            for partition, placement in self._sizes.items():
                if partition.log.placement != placement:
                    self._note(partition)

    def _answer_waiting(self) -> None:
        waiting, self._waiting, self._due = self._waiting, [], False
        self._timer.cancel()
        for poll, reply in waiting:
            self._report(poll, reply)

    def _report(self, poll: Poll, reply: Reply) -> None:
        since = poll.version if poll.opening == self._opening else 0
        newer = list(takewhile(lambda it: it[1] > since, reversed(self._changed.items())))
        # In the order of their changes, which is then the order in which they reach the mesh.
        marks = {partition.log.id: self._marks(partition) for partition, _ in reversed(newer)}
        # A log's start moves before that is durable.
        self._journal.when_durable(partial(reply, Report(self._opening, self._version, marks)))

    def _marks(self, partition: Partition) -> Marks:
        log, oldest = partition.log, partition.isolation.oldest_open()
        self._sizes[partition] = log.placement
        return Marks(
            partition.epoch,
            log.start,
            log.high_watermark,
            partition.last_stable_offset,
            log.size,
            -1 if oldest is None else oldest[0],
            partition.isolation.marked,
            self._captured(partition),
            partition.compacted.clean,
            partition.compacted.clean_records,
            log.placement,
        )
