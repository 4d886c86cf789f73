"""Folds the ordered changes of a commit into the arguments of one call of `triwire.commit`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from broker.store.changes import Append, Change, DeleteLog, Drop, Entry, Erase, Put, Replace, Trim
from broker.store.interface import Span

QUERY: Final = "SELECT * FROM triwire.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"


class Statement:
    """The function applies each kind of change in turn; this makes that equal to their order."""

    def __init__(self, changes: list[Change], logs: Mapping[int, Span]) -> None:
        self.deleted: set[int] = set()
        self.puts: dict[bytes, bytes | None] = {}
        self._logs = logs
        self._spans: dict[int, tuple[int, int]] = {}
        self._appends: list[tuple[object, ...]] = []
        self._replaces: list[tuple[object, ...]] = []
        self._cuts: list[tuple[int, int, int, int]] = []
        self._erases: list[tuple[bytes, bytes]] = []
        for change in changes:
            self._add(change)

    def arguments(self) -> tuple[object, ...]:
        spans = [(log, *span) for log, span in self._spans.items()]
        entries = (spans, self._appends, self._replaces, self._cuts, list(self.deleted))
        return (*entries, self._erases, list(self.puts.items()))

    def _add(self, change: Change) -> None:
        if isinstance(change, Put):
            self.puts[change.key] = change.value
        elif isinstance(change, Append):
            self._spans[change.log] = (self._span(change.log)[0], change.entry.end)
            self._appends.append(_row(change.log, change.entry))
        elif isinstance(change, Trim):
            start, end = self._span(change.log)
            self._spans[change.log] = (max(start, change.start), max(end, change.start))
            # Starting past the old start spares the index's dead rows a visit at every commit.
            self._cuts.append((change.log, start, 0, change.start))
        elif isinstance(change, Drop) and self._exists(change.log):
            self._spans[change.log] = _, end = self._span(change.log)
            self._cuts.append((change.log, change.start, change.start, min(change.stop, end)))
        elif isinstance(change, Replace) and self._exists(change.log):
            self._spans[change.log] = _, end = self._span(change.log)
            if change.entry.end <= end:
                self._replaces.append(_row(change.log, change.entry))
        elif isinstance(change, DeleteLog):
            self.deleted.add(change.log)
        elif isinstance(change, Erase):
            self._erases.append((change.start, change.stop))
            for key in [key for key in self.puts if change.start <= key < change.stop]:
                del self.puts[key]

    def _exists(self, log: int) -> bool:
        return log in self._spans or log in self._logs

    def _span(self, log: int) -> tuple[int, int]:
        return self._spans.get(log) or self._logs.get(log, Span(0, 0, 0))[:2]


def _row(log: int, entry: Entry) -> tuple[object, ...]:
    times = (entry.arrival, entry.produced)
    return (
        log,
        entry.base,
        entry.end,
        *times,
        entry.producer,
        entry.encoding,
        entry.flags,
        entry.data,
    )
