"""Holds the extents that readers need, and fetches them in turn as there is room.

A thousand partitions may be replayed at once, each from an extent of megabytes. An extent that is
being read is therefore kept, and other readers wait, or each would be fetched many times over.
Small extents of one object that readers need, or are about to, are fetched by one GET.
"""

import logging
from collections import deque
from functools import partial
from typing import Final, NamedTuple, Protocol

from broker.settings import KB, MB, MINUTE, SECOND
from broker.store.objects.bucket import Bucket, BucketError, Missing
from broker.store.objects.layout import Contents, Extent
from broker.store.objects.requests import GET, Action, Requests
from broker.store.tier import RemoteError
from broker.time import Clock, Timer

logger = logging.getLogger("triwire.objects")

# An extent is kept for so long after each use. librdkafka rests for 1 s when its queue is full.
KEEP_MS: Final = 2 * SECOND
# While others wait, it is kept no longer than this in all.
LONGEST_KEEP_MS: Final = 10 * SECOND
# Once its last entry has been read, it is kept in case the reader could not take that: briefly
# if it was within the size that the reader asked for.
FINISHED_MS: Final = 10
OVERSIZE_MS: Final = 250
IDLE_MS: Final = 30 * SECOND  # after which it goes although nothing needs the room
# A request that has waited so long is repeated by its reader, or it is dropped.
STALE_MS: Final = SECOND
# A failure is given to all who ask for so long, before the object is tried again.
FAILED_MS: Final = SECOND
DAMAGED_MS: Final = 5 * SECOND
DAMAGE_ALARM_MS: Final = 5 * MINUTE
REVIEW_MS: Final = 100
GATHER_MS: Final = 2  # for the other partitions of the same fetch to ask for their extents
LEAST_COST: Final = 8 * KB
# An extent of this size gets a GET of its own, which spares a copy: under 300 GETs a GB.
LARGE_BYTES: Final = 3584 * KB
# Smaller ones share a GET of up to this size, which is held besides the copies made from it.
SHARED_GET_BYTES: Final = 8 * MB


class Owner(Protocol):
    """The log that an extent is part of."""

    def needs(self, extent: Extent) -> bool: ...


class Fetched(NamedTuple):
    size: int
    contents: list[Contents | None]  # None for an extent that fails its checksum


class Block:
    """An extent that is wanted, being fetched or held. It serves the offsets from `low`."""

    def __init__(self, owner: Owner, extent: Extent, low: int, cost: int) -> None:
        self.owner = owner
        self.extent = extent
        self.low = low
        self.cost = cost
        self.contents: Contents | None = None
        self.error: RemoteError | None = None
        self.waiters: dict[Action, None] = {}
        self.queued = self.started = self.passed_over = False
        self.followed = False  # the extents after it have been asked for
        self.asked_at = self.first_used = self.kept_until = 0
        self.expires = 0  # once it has been fetched, or has failed


class Cache:
    """Holds whole extents, or with `with_data` false just their rows."""

    def __init__(self, requests: Requests, clock: Clock, limit: int, with_data: bool) -> None:
        self.damage: tuple[int, str] = (0, "")  # until when to raise the alarm, and its text
        self._requests = requests
        self._clock = clock
        self._limit = limit
        self._with_data = with_data
        self._by_owner: dict[Owner, list[Block]] = {}
        self._held: dict[Block, None] = {}  # those that count towards the limit
        self._size = 0
        self._queue: deque[Block] = deque()
        self._expected: dict[str, dict[Block, None]] = {}  # by object: wanted soon, not started
        self._timer = Timer(clock, self._review)
        self._gathering = Timer(clock, self._admit)

    def find(self, owner: Owner, offset: int) -> Block | None:
        for block in self._by_owner.get(owner, ()):
            if block.low <= offset < block.extent.end:
                return block
        return None

    def block(self, owner: Owner, extent: Extent, low: int) -> Block:
        """The block for an extent that is the first to end after `low`."""
        block = self.find(owner, extent.base)
        if block is None:
            cost = max(LEAST_COST, extent.length if self._with_data else extent.rows_length)
            block = Block(owner, extent, extent.base, cost)
            block.expires = self._clock.now() + IDLE_MS
            self._by_owner.setdefault(owner, []).append(block)
            self._timer.by(block.expires)
        block.low = min(block.low, low)
        return block

    def want(self, block: Block, wake: Action, streaming: bool) -> None:
        """Fetch a block in its turn. Those who only look at it once go first."""
        block.waiters[wake] = None
        block.asked_at = self._clock.now()
        if streaming:
            block.kept_until = block.asked_at + KEEP_MS
        if not block.queued and not block.started:
            block.queued = True
            if streaming:
                self._expect(block)
            if streaming and not block.passed_over:
                self._queue.append(block)
            else:
                self._queue.appendleft(block)
            small = block.cost < LARGE_BYTES
            if streaming and small and len(self._group(block)) <= block.extent.neighbours:
                self._gathering.by(block.asked_at + GATHER_MS)
            else:
                self._admit()
        self._timer.by(block.asked_at + REVIEW_MS)

    def read_ahead(self, owner: Owner, extent: Extent, low: int) -> bool:
        """Note that an extent will be wanted, and say whether it is coming.

        It is fetched now if that takes nothing from any reader, and no neighbour is likely to
        join it. Otherwise it comes with the first of them that a reader needs.
        """
        block = self.block(owner, extent, low)
        if block.started:
            return True
        self._expect(block)
        if self._queue or not self._requests.has_room(GET):
            return False
        group = self._group(block)
        complete = len(group) >= min(extent.neighbours + 1, len(self._by_owner))
        worthwhile = block.cost >= LARGE_BYTES or _cost(group) > SHARED_GET_BYTES - LARGE_BYTES
        if not (complete or worthwhile) or not self._make_room(group, 1):
            return False
        self._start(group)
        return True

    def use(self, block: Block, keep_ms: int) -> None:
        now = self._clock.now()
        block.first_used = block.first_used or now
        block.kept_until = min(now + keep_ms, block.first_used + LONGEST_KEEP_MS)
        block.expires = now + IDLE_MS

    def finished(self, block: Block, fitted: bool) -> None:
        """A block's last entry has been read, so its room can soon go to one that waits."""
        self.use(block, FINISHED_MS if fitted else OVERSIZE_MS)
        if self._queue:
            self._gathering.by(block.kept_until + 1)

    def passed(self, owner: Owner, offset: int) -> None:
        """A reader has reached this offset, so it has no more use for the block that ends there."""
        block = self.find(owner, offset - 1)
        if block and block.contents and block.extent.end == offset and block.kept_until:
            block.kept_until = 0
            self._admit()

    def close(self) -> None:
        self._timer.close()
        self._gathering.close()

    def _expect(self, block: Block) -> None:
        self._expected.setdefault(block.extent.name, {})[block] = None

    def _unexpect(self, block: Block) -> None:
        blocks = self._expected.get(block.extent.name, {})
        blocks.pop(block, None)
        if not blocks:
            self._expected.pop(block.extent.name, None)

    def _group(self, block: Block) -> list[Block]:
        """The blocks that one GET should fetch with this one, in their object's order."""
        if block.cost >= LARGE_BYTES:
            return [block]
        expected = {block, *self._expected.get(block.extent.name, ())}
        group: list[Block] = []
        start = reach = 0
        for each in sorted(expected, key=lambda each: each.extent.position):
            if each.cost < LARGE_BYTES:
                position, length = each.extent.position, each.extent.length
                too_far = position - reach >= LARGE_BYTES
                if not group or too_far or position + length - start > SHARED_GET_BYTES:
                    if block in group:
                        break
                    group, start = [], position
                group.append(each)
                reach = position + length
        cost = _cost(group)
        return group if reach - start <= 2 * cost and 2 * cost <= self._limit else [block]

    def _admit(self) -> None:
        while self._queue and self._requests.has_room(GET):
            block, now = self._queue[0], self._clock.now()
            if block.queued and now - block.asked_at > STALE_MS:
                block.queued, block.passed_over = False, True
                block.error, block.expires = None, now + IDLE_MS
                self._wake(block)
            elif block.queued:
                group = self._group(block)
                if not self._make_room(group, now + 1):
                    return
                self._start(group)
            self._queue.popleft()

    def _make_room(self, group: list[Block], kept_before: int) -> bool:
        """Evict, if that frees enough. An extent that is over the limit is held alone."""
        excess = self._size - max(0, self._limit - _cost(group))
        if excess <= 0:
            return True
        idle = [each for each in self._held if each.contents and each.kept_until < kept_before]
        if _cost(idle) < excess:
            return False
        for block in sorted(idle, key=lambda each: (each.kept_until, each.expires)):
            if excess > 0:
                excess -= block.cost
                self._remove(block)
        return True

    def _start(self, group: list[Block]) -> None:
        for block in group:
            if block in self._expected.get(block.extent.name, ()):
                block.kept_until = self._clock.now() + KEEP_MS
            self._unexpect(block)
            block.started, block.queued, block.error = True, False, None
            self._held[block] = None
            self._size += block.cost
        fetch = partial(_fetch, [block.extent for block in group], self._with_data)
        self._requests.submit(GET, fetch, partial(self._fetched, group))

    def _fetched(self, group: list[Block], result: Fetched | BucketError) -> None:
        now = self._clock.now()
        if not isinstance(result, BucketError):
            self._requests.downloaded_bytes += result.size
        for at, block in enumerate(group):
            found = result if isinstance(result, BucketError) else result.contents[at]
            if isinstance(found, Contents):
                block.contents, block.error, block.expires = found, None, now + IDLE_MS
                block.kept_until = now + KEEP_MS if block.kept_until else 0
            else:
                self._size -= block.cost
                del self._held[block]
                self._fail(block, found)
            self._timer.by(block.expires)
        # Those who waited read now, before anything can take the room.
        for block in group:
            waiters, block.waiters = block.waiters, {}
            for wake in waiters:
                wake()
        self._admit()

    def _fail(self, block: Block, cause: BucketError | None) -> None:
        now, extent = self._clock.now(), block.extent
        name = f"{self._requests.bucket.url}/{extent.name}"
        if (cause is None or isinstance(cause, Missing)) and block.owner.needs(extent):
            state = "damaged" if cause is None else "missing"
            text = f"the object {name} is {state} (offsets {extent.base} to {extent.end - 1})"
            if self.damage[1] != text or self.damage[0] < now:
                logger.error("%s; restore it, or delete those records", text)
            self.damage, block.expires = (now + DAMAGE_ALARM_MS, text), now + DAMAGED_MS
        else:
            text, block.expires = f"cannot read the object {name} for now: {cause}", now + FAILED_MS
        block.error = RemoteError(text, extent.base)

    def _review(self) -> None:
        """Drop what has expired, tell readers if the object store hangs, and admit more."""
        now, waiting = self._clock.now(), bool(self._queue)
        hung = self._requests.trouble(GET) if self._requests.slow(GET) else ""
        for block in [each for blocks in self._by_owner.values() for each in blocks]:
            if block.queued or (block in self._held and block.contents is None):
                waiting = True
                if hung and block.error is None:
                    block.error = RemoteError(hung, block.extent.base)
                    self._wake(block)
                elif not hung:
                    block.error = None
            elif block.expires <= now:
                self._remove(block)
            else:
                self._timer.by(max(block.expires, now + REVIEW_MS))
        self._admit()
        if waiting:
            self._timer.by(now + REVIEW_MS)

    def _remove(self, block: Block) -> None:
        if block in self._held:
            self._size -= block.cost
            del self._held[block]
        block.contents = None
        self._unexpect(block)
        blocks = self._by_owner[block.owner]
        blocks.remove(block)
        if not blocks:
            del self._by_owner[block.owner]
        self._wake(block)

    def _wake(self, block: Block) -> None:
        waiters, block.waiters = block.waiters, {}
        for wake in waiters:
            self._clock.soon(wake)


def _cost(blocks: list[Block]) -> int:
    return sum([each.cost for each in blocks])


def _fetch(extents: list[Extent], with_data: bool, bucket: Bucket) -> Fetched:
    start, last = extents[0].position, extents[-1]
    length = last.position - start + (last.length if with_data else last.rows_length)
    fetched = bucket.get(last.name, start, length)
    found: list[Contents | None] = []
    for extent in extents:
        part = fetched[extent.position - start :][: extent.length]
        # Neighbours are copied apart, so that evicting one frees its memory.
        contents = Contents(extent, part if len(extents) == 1 else memoryview(bytes(part)))
        found.append(contents if contents.intact(extent, with_data) else None)
    return Fetched(len(fetched), found)
