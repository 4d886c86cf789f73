"""The index's unit of storage: bytes that never change, saved at the next checkpoint."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Final, NamedTuple

import msgspec
from fastcrc.crc32 import iscsi as crc32c

from broker.settings import KB
from broker.store.local.damage import DamageError
from broker.store.local.host import Database

# What is fetched at once takes about eight times its size in memory on its way out of SQLite.
FETCH_BYTES: Final = 512 * KB


class Block(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The checksum lives in the reference, so a block that is lost or swapped is noticed too."""

    number: int
    length: int
    checksum: int


class Batch(NamedTuple):
    """What a checkpoint has to do to the database."""

    added: dict[int, bytes]
    retired: list[int]


class Blocks:
    """Shared by all of the store's threads."""

    def __init__(self, database: Database, path: str, next_number: int, cache_bytes: int) -> None:
        self.next_number = next_number
        self.churn = 0  # bytes of saved blocks retired since the last batch
        self._database = database
        self._path = path
        self._lock = threading.Lock()
        self._batched = next_number  # blocks from here on have been in no batch
        self._unsaved: dict[int, bytes] = {}
        self._retired: list[int] = []
        self._cache: dict[int, bytes] = {}  # the least recently used first
        self._room = cache_bytes

    def add(self, data: bytes) -> Block:
        with self._lock:
            number = self.next_number
            self.next_number += 1
            self._unsaved[number] = data
        return Block(number, len(data), crc32c(data))

    def retire(self, block: Block) -> None:
        """Say that the index in memory no longer refers to a block."""
        with self._lock:
            self._unsaved.pop(block.number, None)
            self._room += len(self._cache.pop(block.number, b""))
            if block.number < self._batched:
                self._retired.append(block.number)
                self.churn += block.length

    def load(self, blocks: Sequence[Block]) -> list[bytes]:
        found = self._gather(blocks)
        for block in blocks:
            if block.number not in found:
                raise DamageError(self._path, f"block {block.number} is damaged or missing")
        return [found[block.number] for block in blocks]

    def prefetch(self, blocks: Sequence[Block]) -> None:
        """Fill the cache without holding the index's lock. The blocks may have been retired."""
        with suppress(DamageError):
            self._gather(blocks)

    def batch(self) -> Batch:
        with self._lock:
            self._batched = self.next_number
            self.churn = 0
            return Batch(dict(self._unsaved), list(self._retired))

    def save(self, batch: Batch, roots: dict[int, bytes]) -> None:
        """After a failure, the next batch includes this one."""
        self._database.save(batch.added | roots, batch.retired)
        with self._lock:
            for number in batch.added:
                self._unsaved.pop(number, None)
            del self._retired[: len(batch.retired)]

    def _gather(self, blocks: Sequence[Block]) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        with self._lock:
            for block in blocks:
                if block.number in self._unsaved:
                    found[block.number] = self._unsaved[block.number]
                elif block.number in self._cache:
                    found[block.number] = self._cache[block.number] = self._cache.pop(block.number)
        for missing in _chunks([block for block in blocks if block.number not in found]):
            found |= self._fetch(missing)
        return found

    def _fetch(self, missing: dict[int, Block]) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        try:
            fetched = self._database.fetch(list(missing))
        except OSError as error:
            raise DamageError(self._path, f"block {min(missing)} is unreadable ({error})") from None
        for number, data in fetched.items():
            if Block(number, len(data), crc32c(data)) == missing.get(number):
                found[number] = data
                self._remember(number, data)
        return found

    def _remember(self, number: int, data: bytes) -> None:
        with self._lock:
            self._room += len(self._cache.pop(number, b"")) - len(data)
            self._cache[number] = data
            while self._room < 0:
                self._room += len(self._cache.pop(next(iter(self._cache))))


def _chunks(blocks: Iterable[Block]) -> Iterator[dict[int, Block]]:
    chunk: dict[int, Block] = {}
    size = 0
    for block in blocks:
        chunk[block.number] = block
        size += block.length
        if size >= FETCH_BYTES:
            yield chunk
            chunk, size = {}, 0
    if chunk:
        yield chunk
