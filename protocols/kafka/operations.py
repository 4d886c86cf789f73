"""Kafka's operation codes, and a user's rights as the bit sets that its admin calls report."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Final

from broker.access import CLUSTER, Right
from broker.node import Client
from broker.routing import TOPIC


class Operation(IntEnum):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


_ON_BOTH: Final = (
    Right.CREATE,
    Right.ALTER,
    Right.DESCRIBE,
    Right.DESCRIBE_CONFIGS,
    Right.ALTER_CONFIGS,
)
_ON_A_TOPIC: Final = (*_ON_BOTH, Right.READ, Right.WRITE, Right.DELETE)
_ON_THE_CLUSTER: Final = (*_ON_BOTH, Right.CLUSTER_ACTION, Right.IDEMPOTENT_WRITE)


def on_topic(client: Client, name: str) -> int:
    return _bits(right for right in _ON_A_TOPIC if client.may(right, TOPIC, name))


def on_group(client: Client, name: str) -> int:
    return _bits(client.namespace.groups.rights(client, name))


def on_cluster(client: Client) -> int:
    """As in Kafka, a user who may not describe the cluster is told of no operation."""
    if not client.sees(CLUSTER, ""):
        return 0
    return _bits(right for right in _ON_THE_CLUSTER if client.may(right, CLUSTER, ""))


def _bits(rights: Iterable[Right]) -> int:
    return sum(1 << Operation[right.name] for right in rights)
