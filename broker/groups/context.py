"""The parts of a namespace that every Kafka group needs."""

from typing import NamedTuple

from broker.groups.configs import GroupConfigs
from broker.shard import Shard
from broker.shared_groups import SharedGroups
from broker.topics import Topics


class GroupContext(NamedTuple):
    shard: Shard
    topics: Topics
    shared_groups: SharedGroups
    configs: GroupConfigs
