"""Counts the messages that a change to a queue's policy would drop, without making it."""

from functools import partial
from typing import Final, NamedTuple

from broker.delivery import DROP_HEAD, Policy, Stage
from broker.queues.browse import Browse, PeekedMessage
from broker.queues.queue import Queue
from broker.shard import Future, pause

PAGE_MESSAGES: Final = 1000
MOST_PAGES: Final = 200
_TOP_PRIORITY: Final = 255


class Losses(NamedTuple):
    messages: int
    exact: bool  # or else counting stopped early, and there may be more
    dead_lettered: bool = False  # they would go to a dead message queue or an exchange


async def losses_under(queue: Queue, policy: Policy) -> Losses:
    messages, exact = await _count(queue, policy)
    kept = bool(policy.dead_message_queue) and not policy.respect_dmq_eligible
    return Losses(messages, exact, kept or policy.dead_letter_exchange is not None)


async def _count(queue: Queue, policy: Policy) -> tuple[int, bool]:
    """Walk from each priority's head, as a pass would, up to the first new message that stays."""
    walk, old = _Walk(queue, policy), queue.policy
    by_age = (policy.ttl_ms, policy.max_redeliveries) != (old.ttl_ms, old.max_redeliveries)
    if not by_age and not walk.over_bytes():
        return walk.surplus(), True
    priority, offset = _TOP_PRIORITY, 0
    for _ in range(MOST_PAGES):
        page = await _page(queue, priority, offset)
        if not page:
            return walk.dropped, True
        for seen in page:
            priority, offset = seen.priority, seen.item.offset + 1
            if not walk.passes(seen):
                priority, offset = priority - 1, 0
                break
    return walk.dropped + walk.surplus(), False


async def _page(queue: Queue, priority: int, offset: int) -> list[PeekedMessage]:
    await pause(queue.shard.journal)
    found: list[PeekedMessage] = await Future(
        lambda done: Browse(
            None, queue, PAGE_MESSAGES, lambda page: queue.shard.journal.soon(partial(done, page))
        ).start(priority, offset)
    )
    return found


class _Walk:
    def __init__(self, queue: Queue, policy: Policy) -> None:
        self.dropped = 0
        self._policy = policy
        self._now = queue.shard.clock.now()
        self._ready, self._bytes = queue.available, queue.ready_bytes

    def surplus(self) -> int:
        """How many more messages must go for the count alone."""
        most = self._policy.max_messages if self._policy.overflow == DROP_HEAD else None
        return 0 if most is None else max(0, self._ready - most)

    def over_bytes(self) -> bool:
        most = self._policy.max_bytes if self._policy.overflow == DROP_HEAD else None
        return most is not None and self._bytes > most

    def passes(self, seen: PeekedMessage) -> bool:
        """Count a message if it would die. False once none behind it, at its priority, would."""
        ready = seen.stage is Stage.READY
        if not ready and seen.stage is not Stage.WAITING:
            return True
        ttl, tries = self._policy.ttl_ms, self._policy.max_redeliveries
        expired = ttl is not None and seen.item.envelope.arrival + ttl <= self._now
        exhausted = tries is not None and seen.delivery_count > tries
        if not (expired or exhausted or (ready and (self.surplus() or self.over_bytes()))):
            return seen.delivery_count > 0
        self.dropped += 1
        if ready:
            self._ready -= 1
            self._bytes -= seen.item.envelope.size
        return True
