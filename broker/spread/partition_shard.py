"""A partition shard: some partitions of spread topics, with their producers and their cleaning."""

from collections.abc import Iterator
from functools import partial
from typing import Final

from broker.errors import BrokerError, missing
from broker.messages import codecs
from broker.routing import TOPIC, Router
from broker.shard import CONTROL, RUNNING_KEY, TRANSACTIONAL, Action, Journal, pack_rows
from broker.spread.calls import (
    Append,
    Call,
    Deliver,
    Delivered,
    Entries,
    Failure,
    Find,
    Offsets,
    Poll,
    Read,
    Refusal,
    Row,
)
from broker.spread.inbox import Inbox
from broker.spread.network import Peer, Reply
from broker.spread.reports import Reports
from broker.spread.shard_topics import ShardTopics
from broker.spread.verification import Verification
from broker.store import Entry, Seek
from broker.topics import Partition

NO_MESSAGES: Final = pack_rows([], 0)


class PartitionShard:
    def __init__(self, router: Router, number: int, home: Peer, loading: int) -> None:
        """`loading` is higher for each shard that the node loads."""
        self.router = router
        self.shard = router.shard
        self.number = number
        self.topics = ShardTopics(router, number)
        self.verification = Verification(home, self.journal, lambda: self._inbox.position)
        self._inbox: Inbox = Inbox(self.topics, self.verification)
        opening = self.journal.store.epoch, loading
        self._reports = Reports(self.topics, opening, self._inbox.captured_from)

    @property
    def journal(self) -> Journal:
        return self.shard.journal

    def load(self) -> Iterator[None]:
        """As `Namespace.load`."""
        self.shard.begin_loading()
        self._inbox.load()
        yield from self.topics.load()
        self.shard.end_loading()

    def close(self, why: BrokerError, done: Action) -> None:
        """Stop, once what has been appended is durable or has failed."""

        def finish(_: BrokerError | None) -> None:
            self.abandon(why)
            done()

        self.journal.delete(RUNNING_KEY)
        self.journal.when_ended(finish)

    def abandon(self, why: BrokerError) -> None:
        """Stop at once, writing nothing more."""
        self.journal.close()
        self._reports.close()
        self.topics.close()
        for partition in self.topics.by_log.values():
            partition.advanced()  # so that a fetch which waits finds it gone

    def answer(self, call: Call, reply: Reply) -> None:
        if isinstance(call, Deliver):
            self._inbox.apply(call.rows)
            self.journal.when_durable(partial(reply, Delivered(self._inbox.position)))
        elif isinstance(call, Poll):
            self._reports.answer(call, reply)
        elif isinstance(call, Append):
            self._append([Entry(*row) for row in call.rows], reply)
        elif isinstance(call, Read | Find) and call.log in self.topics.by_log:
            self._look(self.topics.by_log[call.log], call, reply)
        else:
            reply(Failure("it does not have the partition"))

    def _append(self, entries: list[Entry], reply: Reply) -> None:
        partitions = self.topics.by_log
        for entry in entries:
            if entry.producer not in partitions:
                reply(Refusal.of(missing(TOPIC, f"of log {entry.producer}")))
                return
        offsets = [self._inbox.append(partitions[each.producer], each) for each in entries]
        self.journal.when_durable(partial(reply, Offsets(offsets)))

    def _look(self, partition: Partition, call: Read | Find, reply: Reply) -> None:
        log, stable = partition.log, partition.last_stable_offset

        def failed(error: BrokerError) -> None:
            reply(Failure(str(error)))

        if isinstance(call, Find):
            log.find(
                Seek[call.seek], call.value, call.start, lambda it: reply(Offsets([it])), failed
            )
        elif call.offset >= stable:
            reply(Failure("the offset is not stable yet"))
        else:
            shown = partial(_stable_rows, partition, call.offset, stable)
            log.fetch(call.offset, call.max_bytes, lambda it, _: reply(Entries(shown(it))), failed)


def _stable_rows(partition: Partition, offset: int, stable: int, entries: list[Entry]) -> list[Row]:
    """The entries as a mirror needs them, which knows of no transaction. There is at least one.

    A log that gives none is taken to have none up to its high watermark, which may be too far.
    """
    rows: list[Row] = []
    for it in entries:
        if it.base >= stable:
            break
        if partition.is_committed(it):
            flags = it.flags & ~TRANSACTIONAL
            times = it.arrival, it.produced
            rows.append((it.base, it.count, it.encoding, flags, *times, it.producer, it.data))
        else:
            rows.append(_gap(it.base, it.end, it.arrival))
    return rows or [_gap(offset, stable, 0)]


def _gap(start: int, stop: int, arrival: int) -> Row:
    return start, stop - start, codecs.PACKED, TRANSACTIONAL | CONTROL, arrival, -1, -1, NO_MESSAGES
