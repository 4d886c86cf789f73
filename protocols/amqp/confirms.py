"""Publisher confirms: one `multiple` ack for each read's publishes, once they are on disk."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.routing import REFUSED, STORED
from protocols.amqp.codec.frames import ACK, NACK, confirm_frame
from protocols.replies import Replies

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel


class Confirms:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._replies = Replies(channel.shard.journal)
        self._published = 0
        self._answered = 0  # the answers up to this tag are sent, or wait in `_replies`
        self._sent = 0
        self._stored = False  # whether any later publish waits for the open commit

    @property
    def unconfirmed(self) -> int:
        return self._published - self._sent

    def add(self, outcome: int) -> None:
        """Number a publish, given the router's outcome bits."""
        refused = outcome & REFUSED != 0
        if refused:
            self.flush()
        elif self._published == self._answered:
            self._channel.handler.unconfirmed.append(self)
        self._published += 1
        if outcome & STORED:
            self._stored = True
        if refused:
            self._answer(NACK)

    def flush(self) -> None:
        if self._published != self._answered:
            self._answer(ACK)

    def close(self) -> None:
        """Send what needs no commit. The rest is never confirmed."""
        self.flush()
        self._replies.clear()

    def _answer(self, method_id: int) -> None:
        channel = self._channel
        multiple = self._published - self._answered > 1
        frame = confirm_frame(channel.number, method_id, self._published, multiple)
        mark = channel.shard.journal.mark() if self._stored else 0
        self._answered, self._stored = self._published, False
        tag = self._published
        self._replies.at(mark, lambda: self._send(frame, tag))

    def _send(self, frame: bytes, tag: int) -> None:
        self._sent = tag
        self._channel.connection.send(frame)
