"""The settings of the local store."""

from __future__ import annotations

from dataclasses import dataclass

from broker.setting import KB, MB, SECOND, Unit, setting


@dataclass(frozen=True)
class StoreSettings:
    min_free_disk: int = setting(
        256 * MB,
        "The disk counts as full while less than this is free. "
        "The rest is kept for acknowledgements and cleaning.",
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
        "At most a sixteenth of `max_disk` is used.",
        unit=Unit.BYTES,
        least=64 * KB,
        most=1024 * MB,
    )
    checkpoint_interval: int = setting(
        30 * SECOND,
        "The longest that the index on disk lags the commit log. Durability does not depend on it.",
        unit=Unit.MILLISECONDS,
        least=SECOND,
    )
