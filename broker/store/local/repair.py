"""Salvages a damaged data directory: what can be read goes into a new store, which is swapped in.

The damaged files are moved aside, never changed or deleted.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Final

from broker.settings import MB
from broker.store.changes import Append, Change, Put
from broker.store.interface import ShardStore, StoreError
from broker.store.local import directory as layout
from broker.store.local.checker import Checker, Describe, Findings, by_number, stopped
from broker.store.local.host import Host, Job, Mode
from broker.store.local.store import LocalStore

# The new store is built under this name, and renamed to `layout.REPAIRED` once it is whole.
BUILDING: Final = "repairing"
# What was found. It ends up with the damaged files, even if the repair is interrupted.
REPORT: Final = "report.txt"
COMMIT_BYTES: Final = 4 * MB
CHANGE_BYTES: Final = 200  # what a change takes beyond its data, roughly


def repair_directory(
    directory: Path, describe: Describe = by_number
) -> tuple[Findings, Path | None]:
    """What was found, and where the damaged files now are, if any were."""
    with stopped(directory, "repair") as host:
        set_aside = _swap(directory, host) if (directory / layout.REPAIRED).exists() else None
        with ExitStack() as held:
            findings = Checker(directory, held).complete(describe)
        if not findings.damage:
            return findings, set_aside
        with ExitStack() as held:
            _rebuild(Checker(directory, held), directory / BUILDING)
        _write_report(host, findings)
        _hand_to_owner(directory / BUILDING, directory)
        host.rename(BUILDING, layout.REPAIRED)
        host.sync_directory(layout.ROOT)
        return findings, _swap(directory, host)


def _rebuild(checker: Checker, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    posted: SimpleQueue[Job] = SimpleQueue()

    def commit(shard: ShardStore, changes: list[Change]) -> None:
        errors: list[StoreError | None] = []
        shard.commit(changes, errors.append)
        posted.get()()
        if errors[0]:
            raise errors[0]

    try:
        with closing(LocalStore(target, posted.put)) as store:
            for name in checker.shards():
                shard = store.open(name)
                for changes in _commits(checker.contents(name)):
                    commit(shard, changes)
    except StoreError:
        shutil.rmtree(target, ignore_errors=True)
        raise


def _write_report(host: Host, findings: Findings) -> None:
    with closing(host.open(f"{BUILDING}/{REPORT}", Mode.SYNCHRONOUS)) as file:
        file.write(0, "".join(f"{line}\n" for line in findings.lines()).encode(errors="replace"))
    host.sync_directory(BUILDING)


def _hand_to_owner(built: Path, directory: Path) -> None:
    """Give the new files to the directory's owner, who could not open them after sudo."""
    if os.geteuid() == 0:
        owner = directory.stat()
        for path in built.rglob("*"):
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _commits(changes: Iterator[Change]) -> Iterator[list[Change]]:
    commit: list[Change] = []
    size = 0
    for change in changes:
        commit.append(change)
        size += CHANGE_BYTES
        if isinstance(change, Append):
            size += len(change.entry.data)
        elif isinstance(change, Put):
            size += len(change.value or b"")
        if size >= COMMIT_BYTES:
            yield commit
            commit, size = [], 0
    yield commit


def _swap(directory: Path, host: Host) -> Path:
    """Swap the repaired files in. It is safe to repeat, and no broker starts until it is done."""
    set_aside = next(name for n in count(1) if not (directory / (name := f"damaged-{n}")).exists())
    host.make_directory(set_aside)
    for name in (layout.INDEX_FILE, layout.SEGMENTS, layout.FORMAT_FILE):
        if (directory / layout.REPAIRED / name).exists():
            for old in sorted(directory.glob(f"{name}*")):
                host.rename(old.name, f"{set_aside}/{old.name}")
            host.sync_directory(set_aside)
            host.rename(f"{layout.REPAIRED}/{name}", name)
            host.sync_directory(layout.ROOT)
    if (directory / layout.REPAIRED / REPORT).exists():
        host.rename(f"{layout.REPAIRED}/{REPORT}", f"{set_aside}/{REPORT}")
    shutil.rmtree(directory / layout.REPAIRED)
    host.sync_directory(layout.ROOT)
    return directory / set_aside
