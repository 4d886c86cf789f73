"""Turns the changes of a commit into the steps and the data that the commit log records."""

from collections import Counter

from fastcrc.crc32 import iscsi as crc32c

from broker.store.changes import Append, Change, DeleteLog, Drop, Erase, Put, Replace, Trim
from broker.store.local.rows import HEAD, share_of
from broker.store.local.steps import (
    AppendStep,
    Commit,
    DeleteLogStep,
    DropStep,
    EntryStep,
    EraseStep,
    PutStep,
    ReplaceStep,
    Step,
    TrimStep,
)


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
    references = Counter((step.at, step.share) for step in steps)
    for step in steps:
        step.share = share_of(step.share, references[step.at, step.share])
