"""Gets what it can out of a damaged index file or a failing disk, for `check` and `repair`."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Final

from fastcrc.crc32 import iscsi as crc32c

from broker.settings import KB
from broker.store.local import checkpoint as checkpoints
from broker.store.local import recovery
from broker.store.local.blocks import Block
from broker.store.local.checkpoint import Checkpoint
from broker.store.local.damage import DamageError, Report
from broker.store.local.directory import INDEX_FILE, ROOT
from broker.store.local.host import Database, File, Mode
from broker.store.local.sqlite_pages import Pages
from broker.store.local.system import SystemFile, SystemHost

# The least that the kernel reads, and so the least that one bad sector costs.
READ_UNIT: Final = 4 * KB
# Stands for unreadable bytes. Zeros would pass for a write that never finished.
FILLER: Final = b"\xa5"
# A field of SQLite's header that its own check passes over.
WRITE_VERSION_AT: Final = 18
WRITE_VERSION: Final = b"\2"
CRC_POLYNOMIAL: Final = 0x82F63B78
# The largest blocks. Wider damage passes for such a change less than once in a thousand times.
MENDS_A_BIT: Final = 128 * KB
MENDS_A_BYTE: Final = 16 * KB


class TolerantFile(SystemFile):
    """Reports what the disk cannot read, and reads around it."""

    def __init__(self, path: Path, mode: Mode, report: Report) -> None:
        super().__init__(path, mode)
        self._report = report

    def read(self, position: int, length: int) -> bytes:
        with suppress(OSError):
            return super().read(position, length)
        first = position - position % READ_UNIT
        units = b"".join(map(self._unit, range(first, position + length, READ_UNIT)))
        return units[position - first :][:length]

    def _unit(self, position: int) -> bytes:
        try:
            return super().read(position, READ_UNIT)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            what = f"the disk cannot read the {READ_UNIT} bytes at byte {position}"
            self._report(DamageError(str(self.path), what))
            return FILLER * READ_UNIT


class TolerantHost(SystemHost):
    def __init__(self, directory: Path, report: Report) -> None:
        super().__init__(directory)
        self._report = report

    def open(self, name: str, mode: Mode) -> SystemFile:
        return TolerantFile(self._root / name, mode, self._report)


class SalvagedIndex:
    """A `Database` that turns to the file's bare pages for whatever SQLite does not give whole."""

    def __init__(self, host: TolerantHost, held: ExitStack, report: Report) -> None:
        self._host = host
        self._held = held
        self._report = report
        self._path = host.path(INDEX_FILE)
        self._database: Database | None = None
        self.checkpoint: Checkpoint | None = None
        try:
            self._database = held.enter_context(closing(recovery.open_database(host)))
            for flaw in self.flaws():
                report(DamageError(self._path, flaw))
            self.checkpoint = recovery.last_checkpoint(host, self._database, report)
        except DamageError as damage:
            report(damage)
            copies = (checkpoints.decode(self._bare(number)) for number in checkpoints.COPIES)
            self.checkpoint = next(filter(None, copies), None)
        self._blocks = {block.number: block for block in _blocks_of(self.checkpoint)}

    @property
    def complete(self) -> bool:
        """Whether there is a checkpoint, and every block of it can be had."""
        return self.checkpoint is not None and all(map(self._block, self._blocks.values()))

    def fetch(self, numbers: Sequence[int]) -> dict[int, bytes]:
        known = (self._blocks[number] for number in numbers if number in self._blocks)
        return {block.number: data for block in known if (data := self._block(block))}

    def save(self, blocks: dict[int, bytes], deleted: Sequence[int]) -> None:
        raise OSError(errno.EROFS, "an index that is being salvaged is only read")

    def flaws(self) -> list[str]:
        if self._database is None:
            return []
        if self._file.read(WRITE_VERSION_AT, 1) > WRITE_VERSION:
            return [f"byte {WRITE_VERSION_AT} tells SQLite not to write to it"]
        try:
            return self._database.flaws()
        except OSError as error:
            return [str(error)]

    def close(self) -> None:
        """Its files belong to `held`."""

    def _block(self, block: Block) -> bytes | None:
        data = b""
        if self._database:
            with suppress(OSError):
                data = self._database.fetch([block.number]).get(block.number, b"")
        if Block(block.number, len(data), crc32c(data)) == block:
            return data
        if self._database:
            self._report(DamageError(self._path, f"block {block.number} is damaged or missing"))
        return mended(data, block) or mended(self._bare(block.number), block)

    def _bare(self, number: int) -> bytes:
        return (self._pages and self._pages.block(number)) or b""

    @cached_property
    def _pages(self) -> Pages | None:
        size = self._host.listing(ROOT).get(INDEX_FILE)
        return Pages(self._file, size) if size else None

    @cached_property
    def _file(self) -> File:
        return self._held.enter_context(closing(self._host.open(INDEX_FILE, Mode.READ)))


def mended(data: bytes, block: Block) -> bytes | None:
    """The block, if the data is that or only one change would explain its checksum."""
    if len(data) != block.length:
        return None
    difference = crc32c(data) ^ block.checksum
    if not difference:
        return data
    changes = list(_changes(difference, len(data))) if len(data) <= MENDS_A_BIT else []
    bits = [(at, change) for at, change in changes if change.bit_count() == 1]
    likely = bits if bits or len(data) > MENDS_A_BYTE else changes
    if len(likely) != 1:
        return None
    [(at, change)] = likely
    return data[:at] + bytes([data[at] ^ change]) + data[at + 1 :]


def _changes(difference: int, length: int) -> Iterator[tuple[int, int]]:
    """Each place and change of one byte that alters a checksum so: the CRC is run backwards."""
    for at in reversed(range(length)):
        for _ in range(8):
            top = difference >> 31
            difference = (difference ^ CRC_POLYNOMIAL * top) << 1 | top
        if difference <= 0xFF:
            yield at, difference


def _blocks_of(checkpoint: Checkpoint | None) -> list[Block]:
    if checkpoint is None:
        return []
    rows = [page.block for _, _, log in checkpoint.logs() for page in log.pages]
    pages = [page for shard in checkpoint.shards.values() for page in shard.keys]
    return rows + [block for page in pages for block in page.blocks]
