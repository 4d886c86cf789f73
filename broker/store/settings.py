"""The settings of the local store."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final

from broker.settings import KB, MB, SECOND, Unit, setting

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

    def fitted(self, capacity: int) -> StoreSettings:
        """The settings as they apply on a disk of so many bytes."""
        min_free = self.min_free_disk
        if min_free == StoreSettings.min_free_disk:
            min_free = min(min_free, capacity // 4)
        segment = min(self.segment_size, min(capacity, self.max_disk or capacity) // 16)
        return replace(self, min_free_disk=min_free, segment_size=max(segment, LEAST_SEGMENT))
