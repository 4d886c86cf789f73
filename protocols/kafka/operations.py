"""A user's rights, as the bit sets of "authorized operations" that Kafka's admin calls report."""

from enum import IntFlag
from typing import Final

from broker.access import Right
from broker.node import Client


class May(IntFlag):
    READ = 1 << 3
    WRITE = 1 << 4
    CREATE = 1 << 5
    DELETE = 1 << 6
    ALTER = 1 << 7
    DESCRIBE = 1 << 8
    CLUSTER_ACTION = 1 << 9
    DESCRIBE_CONFIGS = 1 << 10
    ALTER_CONFIGS = 1 << 11
    IDEMPOTENT_WRITE = 1 << 12


_DESCRIBE: Final = May.DESCRIBE | May.DESCRIBE_CONFIGS
_CHANGE: Final = May.CREATE | May.ALTER | May.ALTER_CONFIGS
_ON_A_TOPIC: Final = {
    Right.READ: _DESCRIBE | May.READ,
    Right.WRITE: _DESCRIBE | May.WRITE,
    Right.MANAGE: _DESCRIBE | _CHANGE | May.DELETE,
}


def on_topic(client: Client, name: str) -> int:
    allowed = May(0)
    for right, operations in _ON_A_TOPIC.items():
        if client.may(right, name):
            allowed |= operations
    return allowed


def on_cluster(client: Client) -> int:
    anyone = _DESCRIBE | May.IDEMPOTENT_WRITE
    return anyone | _CHANGE | May.CLUSTER_ACTION if client.user.admin else anyone
