"""What a queue is declared with. It is stored under these names."""

from typing import Any, Self

import msgspec

from broker.arguments import (
    CLASSIC,
    POLICY_FIELDS,
    QUEUE_TYPE,
    ArgumentReader,
    queue_arguments,
    read_policy,
    recorded,
)
from broker.delivery import Policy


class QueueDefinition(msgspec.Struct, frozen=True, omit_defaults=True):
    policy: Policy = Policy()
    durable: bool = True
    auto_delete: bool = False  # deleted when its last consumer leaves
    type: str = CLASSIC  # or quorum
    arguments: bytes = b""  # the record of those that it was declared with, if it was
    other_arguments: bytes = b""  # the record of those that have no effect
    default_type: str = CLASSIC  # its namespace's, when it was made

    @classmethod
    def read(cls, arguments: ArgumentReader, durable: bool, auto_delete: bool) -> Self:
        """The definition that a table of arguments declares."""
        policy = read_policy(arguments)
        kind = str(arguments.accepted[QUEUE_TYPE])
        return cls(
            policy, durable, auto_delete, kind, arguments.record(), arguments.record_others()
        )

    def named_fields(self) -> set[str]:
        """The fields of `policy` that an argument was given for."""
        return {POLICY_FIELDS[name] for name in recorded(self.arguments) if name in POLICY_FIELDS}

    def declared_arguments(self) -> dict[str, Any]:
        """The arguments as they were given, or, if REST set the settings, those that equal them."""
        given = recorded(self.arguments)
        reader = ArgumentReader(dict(given))
        reader.max_ttl_ms = reader.max_text_bytes = 2**63 - 1  # an import takes more than AMQP
        if not given or read_policy(reader) != self.policy:
            given = queue_arguments(self.type, self.policy)
        return recorded(b"", self.other_arguments) | given


class StoredQueue(msgspec.Struct, frozen=True):
    id: int
    name: str
    owner: str = msgspec.field(name="author")
    definition: QueueDefinition
