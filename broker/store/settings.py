"""The settings of the local store, and of the object store."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final

from broker.settings import HOUR, KB, MB, MINUTE, SECOND, Unit, setting

LEAST_SEGMENT: Final = 64 * KB


@dataclass(frozen=True)
class StoreSettings:
    min_free_disk: int = setting(
        256 * MB,
        "The disk counts as full while less than this is free. "
        "The rest is kept for acknowledgements and cleaning. "
        "On a disk under 1 GB, the default stands for a quarter of it.",
        unit=Unit.BYTES,
    )
    max_disk: int = setting(
        0,
        "The disk also counts as full when the data directory nears this size. 0 is no limit.",
        unit=Unit.BYTES,
    )
    segment_size: int = setting(
        64 * MB,
        "The size of the files in which disk space is taken and given back. "
        "At most a sixteenth of the disk, or of `max_disk`, is used.",
        unit=Unit.BYTES,
        least=LEAST_SEGMENT,
        most=1024 * MB,
    )
    checkpoint_interval: int = setting(
        30 * SECOND,
        "The longest that the index on disk lags the commit log. Durability does not depend on it.",
        unit=Unit.MILLISECONDS,
        least=SECOND,
    )
    direct_io: bool = setting(
        True,
        "Write commits of 64 KB or more past the page cache, which saves most of their CPU. "
        "Readers who are further behind than `cache_bytes` then read them from the disk.",
    )

    def fitted(self, capacity: int) -> StoreSettings:
        """The settings as they apply on a disk of so many bytes."""
        min_free = self.min_free_disk
        if min_free == StoreSettings.min_free_disk:
            min_free = min(min_free, capacity // 4)
        segment = min(self.segment_size, min(capacity, self.max_disk or capacity) // 16)
        return replace(self, min_free_disk=min_free, segment_size=max(segment, LEAST_SEGMENT))


@dataclass(frozen=True)
class ObjectSettings:
    object_store_instance_role: bool = setting(
        False, "Ask the machine's metadata service for the object store's keys, if none are given."
    )
    object_store_flush_ms: int = setting(
        10 * MINUTE,
        "The longest that records wait to fill an object before they are moved.",
        unit=Unit.MILLISECONDS,
    )
    diskless_linger_ms: int = setting(
        250,
        "The longest that a steady trickle of diskless records waits to fill an object. "
        "Less is quicker, and makes more PUTs.",
        unit=Unit.MILLISECONDS,
        most=5 * SECOND,
    )
    object_store_delete_after_ms: int = setting(
        7 * 24 * HOUR,
        "How long an object stays once nothing uses it. A backup is whole for so long.",
        unit=Unit.MILLISECONDS,
    )
    object_store_cache_bytes: int = setting(
        64 * MB,
        "Memory for the records that are being read from the object store.",
        unit=Unit.BYTES,
        least=MB,
    )
    object_store_adopt: bool = setting(
        False,
        "Let a restored or moved store delete the objects that it came with. "
        "Give it once, and only if the original is gone for good.",
    )
