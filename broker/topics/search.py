"""Searches a topic's committed messages by key, header or text, a chunk at a time."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from broker.messages import Item, Message
from broker.topics.browse import committed_chunk, offset_at
from broker.topics.chunked_reader import ChunkedReader
from broker.topics.partition import Partition


class Criteria(NamedTuple):
    """What a message must have. None and empty text match any message."""

    key: bytes | None = None
    header: str = ""
    header_value: bytes | None = None
    text: str = ""  # casefolded; it may be in the body, the key or a header's value

    def matches(self, message: Message) -> bool:
        if self.key is not None and message.key != self.key:
            return False
        if self.header and not any(
            name == self.header and self.header_value in (None, value)
            for name, value in message.headers
        ):
            return False
        parts = (message.body, message.key, *(value for _, value in message.headers))
        return not self.text or any(
            self.text in part.decode(errors="replace").casefold() for part in parts if part
        )


class _Stretch:
    """The offsets of one partition that are still to be searched."""

    def __init__(self, partition: Partition, start: int, stop: int) -> None:
        self.partition = partition
        self.start = start
        self.stop = stop
        self.chunks = ChunkedReader(partition)


class TopicSearch:
    """Covers what the partitions held at `begin`. `searched` of `total` offsets are done."""

    def __init__(self, criteria: Criteria) -> None:
        self.searched = self.total = 0
        self._criteria = criteria
        self._stretches: deque[_Stretch] = deque()

    @property
    def done(self) -> bool:
        return not self._stretches

    async def begin(self, partitions: Sequence[Partition], since: int | None) -> None:
        """Start each partition at its first record, or at its first with a timestamp `since`."""
        for partition in partitions:
            start = partition.log.start if since is None else await offset_at(partition, since)
            stop = partition.last_stable_offset
            if start < stop:
                self._stretches.append(_Stretch(partition, start, stop))
                self.total += stop - start

    async def step(self) -> tuple[int, list[Item]]:
        """Search the next chunk, and return its partition's index and its matches."""
        stretch = self._stretches[0]
        items, onward = await committed_chunk(
            stretch.partition, stretch.chunks, stretch.start, stretch.stop
        )
        self.searched += onward - stretch.start
        stretch.start = onward
        if onward >= stretch.stop:
            self._stretches.popleft()
        matches = self._criteria.matches
        return stretch.partition.index, [item for item in items if matches(item.message())]
