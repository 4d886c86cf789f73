"""One group's committed offsets, and those that wait for a transaction to end."""

from collections.abc import Callable

from msgspec.structs import replace

from broker.groups.records import NO_PRODUCER, Commit, GroupStore, TopicPartition


class Offsets:
    """Of two commits to a partition, the one sent later wins, whichever takes effect first."""

    def __init__(self, store: GroupStore) -> None:
        self.committed: dict[TopicPartition, Commit] = {}
        self._pending: dict[TopicPartition, list[Commit]] = {}  # in the order sent
        self._group_store = store

    def __bool__(self) -> bool:
        return bool(self.committed or self._pending)

    def restore(self, commit: Commit) -> None:
        if commit.producer == NO_PRODUCER:
            self.committed[commit.topic_partition] = commit
        else:
            waiting = self._pending.setdefault(commit.topic_partition, [])
            waiting.append(commit)
            waiting.sort(key=lambda each: each.rank)

    def unstable(self, key: TopicPartition) -> bool:
        """Whether an open transaction may yet change this partition's offset."""
        return key in self._pending

    def holds(self, topic: str, partitions: int) -> bool:
        """Whether the group has an offset in a topic. Searches the smaller of the two."""
        if len(self.committed) + len(self._pending) < partitions:
            return topic in self.topics()
        keys = ((topic, index) for index in range(partitions))
        return any(key in self.committed or key in self._pending for key in keys)

    def topics(self) -> set[str]:
        return {topic for topic, _ in (*self.committed, *self._pending)}

    def commit(self, commit: Commit) -> None:
        """Set an offset, or if it has a producer, hold it until that one's transaction ends."""
        key = commit.topic_partition
        if commit.producer == NO_PRODUCER:
            self._drop_pending(key, lambda _: True)
        else:
            self._drop_pending(key, lambda each: each.producer == commit.producer)
            if key in self._pending:
                commit = replace(commit, rank=self._pending[key][-1].rank + 1)
        self.restore(commit)
        self._group_store.save(commit)

    def end_transaction(self, producer: int, committed: bool) -> None:
        mine = [c for waiting in self._pending.values() for c in waiting if c.producer == producer]
        for commit in mine:
            self._settle(commit, committed)

    def delete(self, key: TopicPartition) -> None:
        self._drop_pending(key, lambda _: True)
        if key in self.committed:
            self._group_store.delete(self.committed.pop(key))

    def delete_topic(self, topic: str) -> None:
        for key in [each for each in (*self.committed, *self._pending) if each[0] == topic]:
            self.delete(key)

    def _settle(self, pending: Commit, committed: bool) -> None:
        key = pending.topic_partition
        if not committed:
            self._drop_pending(key, lambda each: each is pending)
            return
        self._drop_pending(key, lambda each: each.rank <= pending.rank)
        commit = self.committed[key] = replace(pending, producer=NO_PRODUCER, rank=0)
        self._group_store.save(commit)

    def _drop_pending(self, key: TopicPartition, dropped: Callable[[Commit], bool]) -> None:
        for commit in self._pending.pop(key, ()):
            if dropped(commit):
                self._group_store.delete(commit)
            else:
                self._pending.setdefault(key, []).append(commit)
