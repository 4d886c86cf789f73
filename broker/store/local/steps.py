"""A commit as the commit log records it: the data of its entries, and steps that refer to that."""

from __future__ import annotations

from collections import Counter

import msgspec
from fastcrc.crc32 import iscsi as crc32c

from broker.store.changes import Append, Change, DeleteLog, Drop, Erase, Put, Replace, Trim
from broker.store.local.rows import HEAD, share_of


class Tagged(msgspec.Struct, array_like=True, gc=False):
    """Stored as an array: the tag, then the fields."""


class EntryStep(Tagged):
    log: int
    head: bytes
    at: int  # where the entry's data starts within the commit's
    share: int


class AppendStep(EntryStep, tag=1):
    pass


class ReplaceStep(EntryStep, tag=2):
    pass


class DropStep(Tagged, tag=3):
    log: int
    start: int
    stop: int


class TrimStep(Tagged, tag=4):
    log: int
    start: int


class DeleteLogStep(Tagged, tag=5):
    log: int


class PutStep(Tagged, tag=6):
    key: bytes
    value: bytes | None


class EraseStep(Tagged, tag=7):
    start: bytes
    stop: bytes


Step = AppendStep | ReplaceStep | DropStep | TrimStep | DeleteLogStep | PutStep | EraseStep


class Commit(msgspec.Struct, array_like=True, gc=False):
    shard: str
    length: int  # of its data
    steps: list[Step]


def encode(shard: str, changes: list[Change]) -> tuple[Commit, list[bytes]]:
    """A commit and the pieces of its data, in which each distinct object comes once."""
    steps: list[Step] = []
    pieces: list[bytes] = []
    placed: dict[int, tuple[int, int]] = {}
    length = 0
    shared = False
    for change in changes:
        if isinstance(change, Put):
            steps.append(PutStep(change.key, change.value))
        elif isinstance(change, (Append, Replace)):
            entry = change.entry
            data = entry.data
            place = placed.get(id(data))
            if place is None:
                place = placed[id(data)] = length, crc32c(data)
                pieces.append(data)
                length += len(data)
            else:
                shared = True
            head = HEAD.pack(
                entry.base,
                entry.count,
                entry.encoding,
                entry.flags,
                entry.arrival,
                entry.produced,
                entry.producer,
                len(data),
                place[1],
            )
            kind = AppendStep if isinstance(change, Append) else ReplaceStep
            steps.append(kind(change.log, head, place[0], len(data) or 1))
        else:
            steps.append(_removal(change))
    if shared:
        _divide_shares([step for step in steps if isinstance(step, EntryStep)])
    return Commit(shard, length, steps), pieces


def _removal(change: Change) -> Step:
    if isinstance(change, Trim):
        return TrimStep(change.log, change.start)
    if isinstance(change, Drop):
        return DropStep(change.log, change.start, change.stop)
    if isinstance(change, Erase):
        return EraseStep(change.start, change.stop)
    assert isinstance(change, DeleteLog)
    return DeleteLogStep(change.log)


def _divide_shares(steps: list[AppendStep | ReplaceStep]) -> None:
    holders = Counter((step.at, step.share) for step in steps)
    for step in steps:
        step.share = share_of(step.share, holders[step.at, step.share])
