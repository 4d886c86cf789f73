"""What the home shard has to tell one partition shard: a log, written in the commit that causes it.

Only durable entries are sent, again and again until the shard says that they have taken effect.
Then they are trimmed, so the log's start is how far the shard is known to have come.
"""

from collections.abc import Iterator
from typing import Final

from broker.messages import Envelope, Item, SubscriptionOptions
from broker.settings import MB
from broker.shard import Action, Journal, Shard, keys
from broker.spread.calls import Answer, Deliver, Delivered, row_of
from broker.spread.commands import COMMAND, Command
from broker.spread.network import Peer
from broker.store import BULK_BYTES, Entry

OWNER: Final = 0  # of the outboxes' logs; no queue or topic has this id
# With this much waiting, those who add to it are slowed down. With `FULL_BYTES` they are refused.
BEHIND_BYTES: Final = 32 * MB
FULL_BYTES: Final = 256 * MB


def packed(journal: Journal, messages: dict[int, list[Item]]) -> Iterator[Entry]:
    """Entries for the messages of several logs. Each has its log's id in place of a producer."""
    for log, items in messages.items():
        for entry in journal.packer.pack(items):
            entry.producer = log
            yield entry


class Outbox:
    def __init__(self, shard: Shard, number: int, peer: Peer) -> None:
        self._journal = shard.journal
        self._log = shard.open_log(OWNER, number, True)
        self._log.on_high_watermark = self._send
        self._peer = peer
        self._open: dict[int, list[Item]] = {}  # by the log that they are for
        self._sending = False
        self._waiters: dict[Action, int] = {}
        self._journal.soon(self._send)

    @property
    def end(self) -> int:
        """The position after all that has been added."""
        self._pack_open()
        return self._log.end

    @property
    def landed(self) -> int:
        """Everything before this position has durably taken effect."""
        return self._log.start

    @property
    def size(self) -> int:
        return self._log.size

    def add(self, log: int, envelope: Envelope, options: SubscriptionOptions) -> None:
        journal = self._journal
        if not self._open:
            journal.before_commit(self._pack_open)
            journal.hurry()
        items = self._open.setdefault(log, [])
        items.append(Item(len(items), envelope, options))
        journal.size += journal.packer.weight(envelope)

    def command(self, command: Command) -> int:
        """Add a command, and return the position after it."""
        now = self._journal.clock.now()
        self._log.append(Entry(self.end, 1, COMMAND, 0, now, -1, -1, keys.pack(command)))
        return self._log.end

    def when_landed(self, position: int, action: Action) -> None:
        """Run an action once the shard has come to a position, at once if it has already."""
        if position <= self.landed:
            action()
        else:
            self._waiters[action] = position

    def forget(self, action: Action) -> None:
        self._waiters.pop(action, None)

    def _pack_open(self) -> None:
        messages, self._open = self._open, {}
        size = self._journal.size  # they have been counted
        for entry in packed(self._journal, messages):
            entry.base = self._log.end
            self._log.append(entry)
        self._journal.size = size

    def _send(self) -> None:
        if not self._sending and self._log.start < self._log.high_watermark:
            self._sending = True
            self._log.fetch(self._log.start, BULK_BYTES, self._fetched)

    def _fetched(self, entries: list[Entry], _: int) -> None:
        self._peer.insist(Deliver([row_of(entry) for entry in entries]), self._delivered)

    def _delivered(self, answer: Answer) -> None:
        assert isinstance(answer, Delivered)
        self._sending = False
        self._log.trim(min(answer.position, self._log.high_watermark))
        self._send()
        for action in [each for each, at in self._waiters.items() if at <= self.landed]:
            if self._waiters.pop(action, None) is not None:
                action()
