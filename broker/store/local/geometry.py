"""The sizes that the local store works in. None of them is part of the format."""

from dataclasses import dataclass

from broker.settings import KB, MB


@dataclass(frozen=True)
class Geometry:
    """Tests shrink these, so that a few commits reach what otherwise takes gigabytes."""

    segment: int = 64 * MB
    # Zeros written ahead of small frames, so that their syncs need not update the file's size.
    padding: int = 512 * KB
    # Entries to an index page: memory holds one object a page.
    page_rows: int = 512
    # A page of keys is split at this size, and rewritten once it has so many changes waiting.
    page_bytes: int = 32 * KB
    page_changes: int = 512
    # Bytes of steps after which a checkpoint is due. It bounds replay time and waiting changes.
    replay: int = 2 * MB
    # Bytes of steps after which commits wait for that checkpoint to begin.
    backlog: int = 4 * MB
    # Bytes of index pages that one round of merging or cleaning rewrites.
    round_bytes: int = 4 * MB
    # Bytes of index pages kept in memory after use: room for one such round and for readers.
    cache: int = 8 * MB
