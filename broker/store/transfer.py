"""Copies a shard from one store to another, and checks the copy, with no loop running."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from hashlib import blake2b
from queue import SimpleQueue
from typing import Final, TypeVar

import msgspec

from broker.store.changes import Append, Change, DeleteLog, Drop, Entry, Erase, Put, Trim
from broker.store.interface import Pairs, ShardStore, StoreError
from broker.store.tier import END_OF_KEYS

T = TypeVar("T")

PAGE_BYTES: Final = 4 * 1024 * 1024
PAGE_KEYS: Final = 1000
COMMIT_CHANGES: Final = 2000


class Transfer:
    """Give `post` to both stores. `progress` hears of the bytes of entries as they are read."""

    def __init__(self) -> None:
        self._actions: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.post = self._actions.put
        self.progress: Callable[[int], None] = lambda _: None

    def commit(self, shard: ShardStore, changes: list[Change]) -> None:
        ask: Callable[[Callable[[StoreError | None], None]], None] = partial(shard.commit, changes)
        self._call(ask)

    def copy(self, source: ShardStore, target: ShardStore) -> None:
        """Replace all that the target holds. Raises `StoreError` unless it reads back the same."""
        self.commit(target, [Erase(b"", END_OF_KEYS), *map(DeleteLog, target.logs())])
        copied = blake2b()
        for page in _gathered(self._pages(source)):
            copied.update(_encoded(page))
            self.commit(target, page)
        found = blake2b()
        for page in self._pages(target):
            found.update(_encoded(page))
        if found.digest() != copied.digest() or target.logs() != source.logs():
            raise StoreError("the copy does not read back as it was written")

    def _pages(self, shard: ShardStore) -> Iterator[list[Change]]:
        """The commits that would make this shard from nothing."""
        for log, span in sorted(shard.logs().items()):
            end = 0
            while entries := self.read(shard, log, end):
                end = entries[-1].end
                self.progress(sum(len(entry.data) for entry in entries))
                yield [Append(log, entry) for entry in entries]
            edges: list[Change] = []
            if max(end, span.start) < span.end:  # its last entries were dropped, but still count
                edges = [Append(log, Entry(span.end - 1, 1, 0, 0, 0, 0, -1, b""))]
                edges.append(Drop(log, span.end - 1, span.end))
            yield [*edges, Trim(log, span.start)]
        start = b""
        while pairs := self._scan(shard, start):
            start = pairs[-1][0] + b"\0"
            yield [Put(key, value) for key, value in pairs]

    def read(self, shard: ShardStore, log: int, offset: int) -> list[Entry]:
        return self._call(lambda done: shard.read(log, offset, PAGE_BYTES, done))

    def _scan(self, shard: ShardStore, start: bytes) -> Pairs:
        return self._call(lambda done: shard.scan(start, END_OF_KEYS, PAGE_KEYS, done))

    def _call(self, ask: Callable[[Callable[[T | StoreError], None]], None]) -> T:
        answers: list[T | StoreError] = []
        ask(answers.append)
        while not answers:
            self._actions.get()()
        answer = answers[0]
        if isinstance(answer, StoreError):
            raise answer
        return answer


def _gathered(pages: Iterable[list[Change]]) -> Iterator[list[Change]]:
    """Join small pages. Equal data is made one object again, so that it is stored once."""
    changes: list[Change] = []
    earlier: dict[bytes, bytes] = {}
    latest: dict[bytes, bytes] = {}
    size = 0
    for page in pages:
        for change in page:
            if isinstance(change, Append):
                entry = change.entry
                size += 0 if entry.data in latest else len(entry.data)
                entry.data = latest.setdefault(entry.data, earlier.get(entry.data, entry.data))
            elif isinstance(change, Put):
                size += len(change.value or b"")
        changes += page
        if size >= PAGE_BYTES or len(changes) >= COMMIT_CHANGES:
            yield changes
            changes, earlier, latest, size = [], latest, {}, 0
    yield changes


def _encoded(page: list[Change]) -> bytes:
    """The same however the changes are split into pages."""
    encoder = msgspec.msgpack.Encoder(enc_hook=_fields)
    return b"".join(map(encoder.encode, page))


def _fields(thing: object) -> list[object]:
    """Found with `dir`, since a compiled class has no `__slots__`."""
    return [getattr(thing, name) for name in dir(thing) if not name.startswith("_")]
