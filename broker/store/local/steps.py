"""A commit as the commit log records it: the data of its entries, and steps that refer to that."""

import msgspec


class Tagged(msgspec.Struct, array_like=True, gc=False):
    """Stored as an array: the tag, then the fields."""


class EntryStep(Tagged):
    log: int
    head: bytes
    at: int  # where the entry's data starts within the commit's
    share: int


class AppendStep(EntryStep, tag=1):
    """Adds an entry to the end of a log."""


class ReplaceStep(EntryStep, tag=2):
    """Swaps the entry that has the same offsets."""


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
