"""How the broker divides partitions among the members of a consumer group."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import Final, NamedTuple

from broker.groups.records import TopicIdPartition


class MemberSubscription(NamedTuple):
    """The ids of the topics that a member reads, and the partitions that it was last given."""

    topics: frozenset[bytes]
    previous: frozenset[TopicIdPartition]


# Takes the members' wishes and each topic's partition count; gives each member's partitions.
Assignor = Callable[
    [Sequence[MemberSubscription], Mapping[bytes, int]], list[set[TopicIdPartition]]
]


def by_range(
    wishes: Sequence[MemberSubscription], sizes: Mapping[bytes, int]
) -> list[set[TopicIdPartition]]:
    """Cut each topic into runs, so that equal topics have equal partitions on one member."""
    shares: list[set[TopicIdPartition]] = [set() for _ in wishes]
    for readers, topics in _topics_by_readers(wishes).items():
        for topic in topics:
            each, extra = divmod(sizes[topic], len(readers))
            start = 0
            for rank, reader in enumerate(readers):
                stop = start + each + (rank < extra)
                shares[reader].update((topic, index) for index in range(start, stop))
                start = stop
    return shares


def uniformly(
    wishes: Sequence[MemberSubscription], sizes: Mapping[bytes, int]
) -> list[set[TopicIdPartition]]:
    """Even out the members' loads across all topics, moving as few partitions as that takes."""
    holders = {slot: reader for reader, wish in enumerate(wishes) for slot in wish.previous}
    loads = [0] * len(wishes)
    pools = [
        _Pool(readers, topics, sizes) for readers, topics in _topics_by_readers(wishes).items()
    ]
    pools.sort(key=lambda pool: len(pool.held))  # the least choice goes first
    for pool in pools:
        pool.keep(holders, loads)
    for pool in pools:
        pool.deal(loads)
    while sum(pool.level(loads) for pool in pools):
        pass
    shares: list[set[TopicIdPartition]] = [set() for _ in wishes]
    for pool in pools:
        for reader, slots in pool.held.items():
            shares[reader].update(slots)
    return shares


ASSIGNORS: Final[Mapping[str, Assignor]] = {"uniform": uniformly, "range": by_range}
DEFAULT_ASSIGNOR: Final = "uniform"


def _topics_by_readers(wishes: Sequence[MemberSubscription]) -> dict[tuple[int, ...], list[bytes]]:
    readers: dict[bytes, list[int]] = {}
    for reader, wish in enumerate(wishes):
        for topic in wish.topics:
            readers.setdefault(topic, []).append(reader)
    topics: dict[tuple[int, ...], list[bytes]] = {}
    for topic in sorted(readers):
        topics.setdefault(tuple(readers[topic]), []).append(topic)
    return topics


class _Pool:
    """The partitions that any of the same few members could take."""

    def __init__(
        self, readers: tuple[int, ...], topics: list[bytes], sizes: Mapping[bytes, int]
    ) -> None:
        self.free = [(topic, index) for topic in topics for index in range(sizes[topic])]
        self.held: dict[int, list[TopicIdPartition]] = {reader: [] for reader in readers}

    def keep(self, holders: Mapping[TopicIdPartition, int], loads: list[int]) -> None:
        """Leave partitions with the members that have them."""
        slots, self.free = self.free, []
        for slot in slots:
            holder = holders.get(slot, -1)
            if holder in self.held:
                self.held[holder].append(slot)
                loads[holder] += 1
            else:
                self.free.append(slot)

    def deal(self, loads: list[int]) -> None:
        """Give each free partition to the member with the least."""
        lightest = sorted((loads[reader], reader) for reader in self.held)
        for slot in self.free:
            reader = lightest[0][1]
            self.held[reader].append(slot)
            loads[reader] += 1
            heapq.heapreplace(lightest, (loads[reader], reader))

    def level(self, loads: list[int]) -> int:
        """Move partitions from heavy members to light ones while that helps. Counts the moves."""
        moves = 0
        while True:
            light = min(self.held, key=loads.__getitem__)
            heavy = max((r for r, slots in self.held.items() if slots), key=loads.__getitem__)
            if loads[heavy] - loads[light] < 2:
                return moves
            self.held[light].append(self.held[heavy].pop())
            loads[heavy] -= 1
            loads[light] += 1
            moves += 1
