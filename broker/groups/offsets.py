"""One group's committed offsets, and those that wait for a transaction to end."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from broker.groups.records import NO_PRODUCER, Commit, GroupStore, TopicPartition


class Offsets:
    """Of two commits to a partition the one sent later stands, whichever takes effect first."""

    def __init__(self, store: GroupStore) -> None:
        self.committed: dict[TopicPartition, Commit] = {}
        self._pending: dict[TopicPartition, list[Commit]] = {}  # in the order sent
        self._group_store = store

    def __bool__(self) -> bool:
        return bool(self.committed or self._pending)

    def restore(self, commit: Commit) -> None:
        if commit.producer == NO_PRODUCER:
            self.committed[commit.place] = commit
        else:
            waiting = self._pending.setdefault(commit.place, [])
            waiting.append(commit)
            waiting.sort(key=lambda each: each.rank)

    def unstable(self, place: TopicPartition) -> bool:
        """Whether an open transaction may yet change this partition's offset."""
        return place in self._pending

    def places(self) -> list[TopicPartition]:
        return sorted(self.committed.keys() | self._pending.keys())

    def holds(self, topic: str, partitions: int) -> bool:
        """Whether it has an offset in a topic. It looks through whichever of the two is smaller."""
        if len(self.committed) + len(self._pending) < partitions:
            return topic in self.topics()
        places = ((topic, index) for index in range(partitions))
        return any(place in self.committed or place in self._pending for place in places)

    def topics(self) -> set[str]:
        return {topic for topic, _ in (*self.committed, *self._pending)}

    def commit(self, commit: Commit) -> None:
        """Set an offset, or if it has a producer, hold it until that one's transaction ends."""
        if commit.producer == NO_PRODUCER:
            self._drop_pending(commit.place, lambda _: True)
        else:
            self._drop_pending(commit.place, lambda each: each.producer == commit.producer)
            if commit.place in self._pending:
                commit = replace(commit, rank=self._pending[commit.place][-1].rank + 1)
        self.restore(commit)
        self._group_store.save(commit)

    def end_transaction(self, producer: int, committed: bool) -> None:
        mine = [c for waiting in self._pending.values() for c in waiting if c.producer == producer]
        for commit in mine:
            self._settle(commit, committed)

    def delete(self, place: TopicPartition) -> None:
        self._drop_pending(place, lambda _: True)
        if place in self.committed:
            self._group_store.delete(self.committed.pop(place))

    def delete_topic(self, topic: str) -> None:
        for place in [each for each in (*self.committed, *self._pending) if each[0] == topic]:
            self.delete(place)

    def _settle(self, pending: Commit, committed: bool) -> None:
        if not committed:
            self._drop_pending(pending.place, lambda each: each is pending)
            return
        self._drop_pending(pending.place, lambda each: each.rank <= pending.rank)
        commit = self.committed[pending.place] = replace(pending, producer=NO_PRODUCER, rank=0)
        self._group_store.save(commit)

    def _drop_pending(self, place: TopicPartition, doomed: Callable[[Commit], bool]) -> None:
        for commit in self._pending.pop(place, ()):
            if doomed(commit):
                self._group_store.delete(commit)
            else:
                self._pending.setdefault(place, []).append(commit)
