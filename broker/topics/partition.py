"""One partition of a topic: a log, and those who wait for it to grow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.envelope import Envelope, Item
from broker.message import Terms
from broker.routing.feed import Feed
from broker.store.changes import Entry

if TYPE_CHECKING:
    from broker.topics.topic import Topic


class Partition:
    def __init__(self, topic: Topic, index: int) -> None:
        self.topic = topic
        self.index = index
        self.log = topic.space.open_log(topic.id, index, True)
        self.log.on_visible = self.advanced
        self.feed = Feed(self)

    @property
    def stable(self) -> int:
        """The offset below which every record is durable and no transaction is open."""
        return self.log.visible

    def visible(self, entry: Entry) -> bool:
        """Whether an entry below `stable` holds records for readers of what is committed."""
        return True

    def add(self, envelope: Envelope, terms: Terms) -> int:
        """Append one message, and return its offset."""
        if not terms.routed:
            self.feed.expect(False)
        offset = self.log.end
        self.log.add(Item(offset, envelope, terms))
        return offset

    def advanced(self) -> None:
        """`stable` may have risen."""
        self.feed.advance()
        for reader in self.topic.readers:
            reader.advanced(self.index)

    def erase(self) -> None:
        self.feed.erase()
        self.log.delete()
