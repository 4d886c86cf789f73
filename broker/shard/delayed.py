"""Shows the messages that `x-delay` holds back, without releasing them."""

from typing import Final, NamedTuple

from broker.messages import NO_ADDRESS, Item
from broker.shard import keys
from broker.shard.delays import IN_LOG, Delays
from broker.shard.journal import Journal
from broker.shard.log import PAGE_LIMIT_BYTES, Log
from broker.shard.packing import unpack, unpack_rows
from broker.shard.tasks import Future, committed, page
from broker.store import Pairs

# A key's value can be 16 KB, so this many are a page of about a megabyte at most.
SCAN_KEYS: Final = 64


class DelayedMessage(NamedTuple):
    item: Item
    due: int


async def peek_delayed(
    journal: Journal, delays: Delays, after: bytes, limit: int
) -> tuple[list[DelayedMessage], bytes | None]:
    """Return messages in order of due time, and the `after` of the next page if there is one."""
    await committed(journal)
    (prefix, stop), log = delays.stored_at()
    found: list[DelayedMessage] = []
    room = PAGE_LIMIT_BYTES
    while pairs := await _scan(journal, prefix + after + b"\0", stop):
        for key, value in pairs:
            if len(found) >= limit or room <= 0:
                return found, after
            after = key.removeprefix(prefix)
            if item := await _item(value, log):
                found.append(DelayedMessage(item, keys.number_at(key, 4)))
                room -= item.envelope.size
    return found, None


def _scan(journal: Journal, start: bytes, stop: bytes) -> Future[Pairs]:
    return Future(lambda done: journal.scan(start, stop, SCAN_KEYS, done))


async def _item(value: bytes, log: Log | None) -> Item | None:
    """Decode a key's message. None if it lay in the log, and has been released since the scan."""
    if not value.startswith(IN_LOG):
        return unpack_rows(value, 0)[0]
    offset, _ = keys.unpack(value[1:], tuple[int, int])
    entries = [] if log is None else await page(log, offset, 1)
    return unpack(entries[0], NO_ADDRESS)[0] if entries and entries[0].base == offset else None
