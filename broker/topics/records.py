"""What is stored of a topic."""

import msgspec


class StoredTopic(msgspec.Struct, frozen=True, omit_defaults=True):
    id: int
    uuid: bytes
    name: str
    owner: str = msgspec.field(name="author")
    partitions: int
    config: dict[str, str]
    shards: list[int] = []  # if it is spread, the partition shard of each partition
