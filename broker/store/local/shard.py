"""One shard of the local store, as the core's thread sees it."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from broker.store.changes import Change, Entry, EntryView
from broker.store.interface import Pairs, Seek, Span, StoreError
from broker.store.local.encoding import encode
from broker.store.local.index import Index
from broker.store.local.reader import Read, Reader
from broker.store.local.writer import Waiting, Writer

T = TypeVar("T")


class LocalShard:
    def __init__(self, name: str, index: Index, writer: Writer, reader: Reader) -> None:
        self._name = name
        self._index = index
        self._writer = writer
        self._reader = reader
        self._closed = False
        with index:
            self._state = index.shard(name)

    @property
    def epoch(self) -> int:
        return 0

    def logs(self) -> dict[int, Span]:
        with self._index:
            return {
                key: Span(log.start, log.end, log.size) for key, log in self._state.logs.items()
            }

    def load(self, start: bytes, stop: bytes) -> Pairs:
        return self._reader.keys(self._name, start, stop, sys.maxsize)

    def size(self, log: int) -> int:
        return self._state.sizes.get(log, 0)

    def commit(self, changes: list[Change], done: Callable[[StoreError | None], None]) -> None:
        # Encoded here because checksumming over 16 KB gives up the GIL, and the commit thread
        # could wait 5 ms to get it back.
        commit, pieces = encode(self._name, changes)
        self._writer.commit(Waiting(changes, commit, pieces, partial(self._answer, done)))

    def read(
        self,
        log: int,
        offset: int,
        max_bytes: int,
        done: Callable[[list[Entry] | StoreError], None],
    ) -> None:
        self._reader.read(Read(self._name, log, offset, max_bytes, partial(self._answer, done)))

    def view(
        self,
        log: int,
        offset: int,
        stop: int,
        max_bytes: int,
        enough: int,
        done: Callable[[list[EntryView] | StoreError], None],
    ) -> None:
        answer = partial(self._answer, done)
        self._reader.view(Read(self._name, log, offset, max_bytes, answer, stop, enough))

    def find(
        self, log: int, seek: Seek, value: int, start: int, done: Callable[[int | StoreError], None]
    ) -> None:
        self._ask(lambda: self._reader.find(self._name, log, seek, value, start), done)

    def scan(
        self, start: bytes, stop: bytes, limit: int, done: Callable[[Pairs | StoreError], None]
    ) -> None:
        self._ask(lambda: self._reader.keys(self._name, start, stop, limit), done)

    def close(self) -> None:
        self._closed = True

    def _ask(self, work: Callable[[], T], done: Callable[[T | StoreError], None]) -> None:
        self._reader.submit(work, lambda result: self._answer(done, result))

    def _answer(self, done: Callable[[T], None], result: T) -> None:
        if not self._closed:
            done(result)
