"""What is stored of how far a partition has been published on the mesh."""

import msgspec


class StoredFeed(msgspec.Struct, array_like=True):
    offset: int
    behind: dict[int, int]  # by the id of a full queue: its own offset
    # Each is an offset and an id: records below the one have reached destinations up to the other.
    served: list[tuple[int, int]] = msgspec.field(default_factory=list)
