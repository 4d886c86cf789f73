"""The server-side assignors, which divide partitions among the members of a consumer group."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final, NamedTuple

from broker.groups.records import TopicIdPartition


class MemberSubscription(NamedTuple):
    """The ids of the topics that a member reads, and the partitions that it was last given."""

    topics: frozenset[bytes]
    previous: frozenset[TopicIdPartition]


# An assignor takes the subscriptions and each topic's partition count, and gives the targets.
Targets = list[set[TopicIdPartition]]
Assignor = Callable[[Sequence[MemberSubscription], Mapping[bytes, int]], Targets]


def by_range(subscriptions: Sequence[MemberSubscription], sizes: Mapping[bytes, int]) -> Targets:
    """Assign ranges, so that topics of equal size have the same partitions on the same member."""
    targets: Targets = [set() for _ in subscriptions]
    for members, topics in _group_topics(subscriptions):
        for topic in topics:
            each, extra = divmod(sizes[topic], len(members))
            start = 0
            for rank, member in enumerate(members):
                stop = start + each + (rank < extra)
                targets[member].update((topic, index) for index in range(start, stop))
                start = stop
    return targets


def uniformly(subscriptions: Sequence[MemberSubscription], sizes: Mapping[bytes, int]) -> Targets:
    """Even out the members' loads across all topics, moving as few partitions as that takes."""
    owners = {key: member for member, it in enumerate(subscriptions) for key in it.previous}
    loads = [0] * len(subscriptions)
    pools = [_Pool(members, topics, sizes) for members, topics in _group_topics(subscriptions)]
    pools.sort(key=lambda pool: len(pool.held))  # the pools with the fewest members go first
    for pool in pools:
        pool.keep(owners, loads)
    for pool in pools:
        pool.deal(loads)
    while sum(pool.level(loads) for pool in pools):
        pass
    targets: Targets = [set() for _ in subscriptions]
    for pool in pools:
        for member, partitions in pool.held.items():
            targets[member].update(partitions)
    return targets


ASSIGNORS: Final[Mapping[str, Assignor]] = {"uniform": uniformly, "range": by_range}
DEFAULT_ASSIGNOR: Final = "uniform"


def _group_topics(
    subscriptions: Sequence[MemberSubscription],
) -> Iterable[tuple[tuple[int, ...], list[bytes]]]:
    """Pair each set of members with the topics to which just those members subscribe."""
    members: dict[bytes, list[int]] = {}
    for member, subscription in enumerate(subscriptions):
        for topic in subscription.topics:
            members.setdefault(topic, []).append(member)
    topics: dict[tuple[int, ...], list[bytes]] = {}
    for topic in sorted(members):
        topics.setdefault(tuple(members[topic]), []).append(topic)
    return topics.items()


class _Pool:
    """The partitions of all the topics that have the same subscribed members."""

    def __init__(
        self, members: tuple[int, ...], topics: list[bytes], sizes: Mapping[bytes, int]
    ) -> None:
        self.free = [(topic, index) for topic in topics for index in range(sizes[topic])]
        self.held: dict[int, list[TopicIdPartition]] = {member: [] for member in members}

    def keep(self, owners: Mapping[TopicIdPartition, int], loads: list[int]) -> None:
        """Leave partitions with the members that have them."""
        partitions, self.free = self.free, []
        for partition in partitions:
            owner = owners.get(partition, -1)
            if owner in self.held:
                self.held[owner].append(partition)
                loads[owner] += 1
            else:
                self.free.append(partition)

    def deal(self, loads: list[int]) -> None:
        """Give each free partition to the member with the fewest partitions."""
        lightest = sorted((loads[member], member) for member in self.held)
        for partition in self.free:
            member = lightest[0][1]
            self.held[member].append(partition)
            loads[member] += 1
            heapq.heapreplace(lightest, (loads[member], member))

    def level(self, loads: list[int]) -> int:
        """Move partitions to less loaded members while that helps, and return how many moved."""
        moves = 0
        while True:
            light = min(self.held, key=loads.__getitem__)
            heavy = max((it for it, held in self.held.items() if held), key=loads.__getitem__)
            if loads[heavy] - loads[light] < 2:
                return moves
            self.held[light].append(self.held[heavy].pop())
            loads[heavy] -= 1
            loads[light] += 1
            moves += 1
