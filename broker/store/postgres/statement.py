"""Folds the ordered changes of a commit into the arguments of bounded calls of `triwire.commit`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from broker.store.changes import Append, Change, DeleteLog, Drop, Entry, Erase, Put, Replace, Trim
from broker.store.interface import Span
from broker.store.postgres.bodies import CHUNK_BYTES, SHARED_BYTES, Bodies, split

# A statement ends with the change that reaches either limit. Publishers are held back at 4 MB, so
# their commits take one.
STATEMENT_CHANGES: Final = 2500
STATEMENT_BYTES: Final = 6 * 1024 * 1024

Rows = Sequence[tuple[object, ...]]


class Arguments(NamedTuple):
    """The arrays that `triwire.commit` takes, in its order."""

    seen: Rows = ()
    chunks: Rows = ()
    uses: Rows = ()
    spans: Rows = ()
    appends: Rows = ()
    replaces: Rows = ()
    trims: Rows = ()
    drops: Rows = ()
    erases: Rows = ()
    puts: Rows = ()


class Commit:
    """One attempt at a commit: the changes yet to be sent, and the bodies that it has used."""

    def __init__(self, changes: list[Change], bodies: Bodies | None) -> None:
        """Without `bodies`, all bytes are stored in their rows."""
        self.changes = changes
        self.position = 0
        self.used: dict[int, tuple[int, bytes]] = {}  # the id and bytes of bodies, by object
        self.freed: set[int] = set()  # the bodies that have lost their last user
        self._bodies = bodies
        self._users = Counter(id(data) for data in map(_data, changes) if len(data) >= SHARED_BYTES)

    @property
    def finished(self) -> bool:
        return self.position == len(self.changes)

    def body_for(self, data: bytes) -> tuple[int | None, bool]:
        """The id of the body that holds these bytes, if one should, and whether it is new."""
        if len(data) < SHARED_BYTES or self._bodies is None:
            return None, False
        if id(data) in self.used:
            return self.used[id(data)][0], False
        known = self._bodies.id_of(data)
        if known is None and self._users[id(data)] < 2 and len(data) <= CHUNK_BYTES:
            return None, False
        body = known or self._bodies.new_id()
        self.used[id(data)] = body, data
        return body, known is None

    def forget(self, bodies: set[int]) -> None:
        """Forget bodies that have lost their last user. A later statement stores them again."""
        self.freed |= bodies
        self.used = {key: each for key, each in self.used.items() if each[0] not in bodies}


class Statement:
    """The next changes of a commit.

    The function applies each kind of change in turn; this makes that equal to their order.
    """

    def __init__(self, commit: Commit, logs: Mapping[int, Span]) -> None:
        self.deleted: set[int] = set()
        self._commit = commit
        self._logs = logs
        self._spans: dict[int, list[int]] = {}  # the start, the end and the bytes added
        self._appends: list[Append] = []
        self._replaces: list[Replace] = []
        self._drops: list[tuple[int, int, int]] = []
        self._erases: list[tuple[bytes, bytes]] = []
        self._puts: dict[bytes, bytes | None] = {}
        self._bytes = 0
        self._weighed: set[int] = set()
        self._chunks: list[tuple[int, int, memoryview]] = []
        self._uses: dict[int, int] = {}
        self._fresh: set[int] = set()
        for change in commit.changes[commit.position : commit.position + STATEMENT_CHANGES]:
            self._add(change)
            commit.position += 1
            if self._bytes >= STATEMENT_BYTES:
                break

    def arguments(self, seen: Mapping[bytes, bytes | None] | None) -> Arguments:
        """Build the arguments, once. `seen` has the catalogue values that may be overwritten."""
        spans = self._spans
        appends = [self._row(each.log, each.entry) for each in self._appends]
        # What lies before a log's start is the trim's to remove.
        replaces = [
            self._row(each.log, each.entry)
            for each in self._replaces
            if each.entry.end > spans[each.log][0]
        ]
        drops = [(log, max(at, spans[log][0]), at, stop) for log, at, stop in self._drops]
        trims = [
            (log, past, start, log in self.deleted)
            for log, (start, _, _) in spans.items()
            if (past := self._logs[log].start if log in self._logs else 0) < start
            or log in self.deleted
        ]
        puts = [
            (key, None, None, None) if value is None else (key, *self._place(value))
            for key, value in self._puts.items()
        ]
        return Arguments(
            () if seen is None else [(key, seen.get(key)) for key in self._puts],
            self._chunks,
            [(body, users, body in self._fresh) for body, users in self._uses.items()],
            [(log, *span) for log, span in spans.items()],
            appends,
            replaces,
            trims,
            drops,
            self._erases,
            puts,
        )

    def _add(self, change: Change) -> None:
        if isinstance(change, Put):
            self._puts[change.key] = change.value
            self._bytes += len(change.key)
            self._weigh(change.value or b"")
        elif isinstance(change, Append):
            span = self._span(change.log)
            span[1] = change.entry.end
            span[2] += len(change.entry.data)
            self._appends.append(change)
            self._weigh(change.entry.data)
        elif isinstance(change, Trim):
            span = self._span(change.log)
            span[:2] = max(span[0], change.start), max(span[1], change.start)
        elif isinstance(change, Drop) and self._exists(change.log):
            end = self._span(change.log)[1]
            self._drops.append((change.log, change.start, min(change.stop, end)))
        elif isinstance(change, Replace) and self._exists(change.log):
            if change.entry.end <= self._span(change.log)[1]:
                self._replaces.append(change)
                self._weigh(change.entry.data)
        elif isinstance(change, DeleteLog) and self._exists(change.log):
            span = self._span(change.log)
            span[0] = span[1]
            self.deleted.add(change.log)
        elif isinstance(change, Erase):
            self._erases.append((change.start, change.stop))
            self._bytes += len(change.start) + len(change.stop)
            for key in [key for key in self._puts if change.start <= key < change.stop]:
                del self._puts[key]

    def _weigh(self, data: bytes) -> None:
        if len(data) < SHARED_BYTES:
            self._bytes += len(data)
        elif id(data) not in self._weighed and id(data) not in self._commit.used:
            self._weighed.add(id(data))
            self._bytes += len(data)

    def _exists(self, log: int) -> bool:
        return log in self._spans or log in self._logs

    def _span(self, log: int) -> list[int]:
        if log not in self._spans:
            start, end, _ = self._logs.get(log, (0, 0, 0))
            self._spans[log] = [start, end, 0]
        return self._spans[log]

    def _row(self, log: int, entry: Entry) -> tuple[object, ...]:
        times = (entry.arrival, entry.produced)
        head = (log, entry.base, entry.end, *times, entry.producer, entry.encoding, entry.flags)
        return (*head, *self._place(entry.data))

    def _place(self, data: bytes) -> tuple[bytes, int | None, int | None]:
        """The columns `inline`, `body` and `body_size` for these bytes."""
        body, fresh = self._commit.body_for(data)
        if body is None:
            return data, None, None
        if fresh:
            self._fresh.add(body)
            self._chunks += split(body, data)
        self._uses[body] = self._uses.get(body, 0) + 1
        return b"", body, len(data)


def _data(change: Change) -> bytes:
    if isinstance(change, Append | Replace):
        return change.entry.data
    return (change.value or b"") if isinstance(change, Put) else b""
