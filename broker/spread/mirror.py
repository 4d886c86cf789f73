"""A spread partition as the home shard sees it: a `Partition` whose log is read over the link.

Its offsets are stored at home before any reader sees them. So they never go back, even when the
home shard is loaded while the partition's own is not being served.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from broker.messages import Envelope, SubscriptionOptions
from broker.shard import INDEX_BITS, Journal, Log, keys
from broker.spread.calls import Marks
from broker.spread.commands import Mark
from broker.spread.outbox import BEHIND_BYTES, FULL_BYTES
from broker.spread.pace import Pace
from broker.store import Span
from broker.topics import Partition, Topic

if TYPE_CHECKING:
    from broker.spread.remote_shard import RemoteShard

MARKS_KIND: Final = "marks"
# A publisher that adds to an outbox which is behind is not read for this long.
HOLD_BACK_MS: Final = 100


class Mirror:
    def __init__(self, remote: RemoteShard, topic: Topic, index: int, marks: Marks) -> None:
        self.marks = marks  # the latest heard, which may not be durable yet
        self._remote = remote
        self._outbox = remote.outbox
        self._shard = topic.shard
        self._id = topic.id << INDEX_BITS | index
        log = Log(self._id, remote.journal, Span(marks.start, marks.end, marks.size), None)
        log.stored = False  # so that deleting it writes nothing
        self.partition = Partition(topic, index, log)
        self.partition.remote = self
        self._show(marks)

    @property
    def landed(self) -> int:
        return self._outbox.landed

    @property
    def full(self) -> bool:
        return self._outbox.size >= FULL_BYTES

    @property
    def followed(self) -> bool:
        """Whether anything at home waits for the partition's records."""
        return bool(self.partition.topic.readers) or not self.partition.feed.idle

    def add(self, envelope: Envelope, options: SubscriptionOptions) -> None:
        self._outbox.add(self._id, envelope, options)
        if self._outbox.size >= BEHIND_BYTES:
            self._shard.hold_back_ms = HOLD_BACK_MS

    def end_transaction(self, producer: int, epoch: int, committed: bool) -> int:
        return self._outbox.command(Mark(self._id, producer, epoch, committed))

    def erase(self) -> None:
        del self._remote.mirrors[self._id]
        self._shard.journal.delete(keys.key(MARKS_KIND, self._id))

    def update(self, marks: Marks) -> None:
        """Take a report. As for a local append, the feed decides now, and readers see it later."""
        if marks == self.marks:
            return
        partition = self.partition
        if marks.captured > partition.log.end:
            partition.feed.expect(marks.stable < marks.end)
        self.marks, partition.log.end = marks, marks.end
        if self.followed:
            self.store()
        else:
            self._remote.unstored.add(self)

    def store(self) -> None:
        """Commit the latest marks, and then show them."""
        marks, journal = self.marks, self._shard.journal
        if not self.partition.log.deleted:
            journal.put(keys.key(MARKS_KIND, self._id), keys.pack(marks))
            journal.when_durable(lambda: self._reveal(marks))

    def _reveal(self, marks: Marks) -> None:
        if not self.partition.log.deleted:
            self._show(marks)
            self.partition.advanced()

    def _show(self, marks: Marks) -> None:
        partition = self.partition
        partition.log.start, partition.log.high_watermark = marks.start, marks.end
        partition.isolation.mirror(marks.stable, marks.holder, marks.marked)
        if marks.clean:
            cleaned = {"clean": marks.clean, "clean_records": marks.clean_records}
            partition.compacted = replace(partition.compacted, **cleaned)


class UnstoredMarks:
    """Lets the mirrors that nothing follows share a commit, whichever shards they have heard from.

    With a commit for each report, the home shard's node had twice the work of any other of eight.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._pace = Pace(journal.clock)
        self._mirrors: dict[Mirror, None] = {}
        self._due = False

    def add(self, mirror: Mirror) -> None:
        self._mirrors[mirror] = None
        if not self._due:
            self._due = True
            self._journal.clock.after(self._pace.take_turn(), self._fall_due)

    def store(self) -> None:
        mirrors, self._mirrors = self._mirrors, {}
        for mirror in mirrors:
            mirror.store()

    def _fall_due(self) -> None:
        self._due = False
        if not self._journal.closed:
            self.store()
