"""What a queue is declared with. It is stored under these names."""

import msgspec

from broker.delivery import Policy


class QueueDefinition(msgspec.Struct, frozen=True, omit_defaults=True):
    policy: Policy = Policy()
    durable: bool = True
    auto_delete: bool = False  # deleted when its last consumer leaves
    type: str = "classic"  # or quorum, as AMQP declared it
    arguments: bytes = b""  # the declaring adapter's own record, opaque here


class StoredQueue(msgspec.Struct, frozen=True):
    id: int
    name: str
    owner: str = msgspec.field(name="author")
    definition: QueueDefinition
