"""What becomes of a dead message: a dead message queue, a dead-letter exchange, or nothing."""

from __future__ import annotations

from heapq import heappop
from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from broker.delivery.lease import UNREAD, Lease
from broker.envelope import Address, Item
from broker.message import PLAIN, Death, Handling, Terms
from broker.routing.destination import QUEUE

if TYPE_CHECKING:
    from broker.delivery.cursor import Cursor
    from broker.delivery.source import Source
    from broker.routing.destination import Target

# Why a message dies, in RabbitMQ's words.
REJECTED: Final = "rejected"
EXPIRED: Final = "expired"
OVERFLOWED: Final = "maxlen"
EXHAUSTED: Final = "delivery_limit"
# A dying message's note is the negated place of its reason here, from 1. These numbers are stored.
_REASONS: Final = (REJECTED, EXPIRED, OVERFLOWED, EXHAUSTED)


def kill(source: Source, lease: Lease, reason: str) -> None:
    """Settle and bury a message that is neither ready nor held.

    If its body has left memory, or the throttle is shut, it stays unsettled for `bury_dying`.
    """
    policy = source.policy
    kept = policy.dead_letter_exchange is not None or policy.dead_message_queue is not None
    if kept and (lease.envelope is UNREAD or lease.cursor.dying or not source.throttle.open):
        dying = lease.successor()
        dying.note = -1 - _REASONS.index(reason)
        source.put_aside(dying, 0)
    else:
        source.settle(lease)
        bury(source, lease, reason)


def bury_dying(source: Source, cursor: Cursor) -> None:
    """Go on with the messages that `kill` has left. A pass follows if some must still wait."""
    while cursor.dying:
        offset, lease = cursor.dying[0]
        if not source.throttle.open:
            source.wake_throttled()
            return
        if lease.envelope is not UNREAD:
            _bury_first(source, cursor)
            continue
        cursor.read_again(offset)
        if cursor.reading:
            return


def abandon_dying(source: Source, cursor: Cursor) -> None:
    """The cursor is losing its place: bury those that are in memory, and count the others."""
    while cursor.dying:
        if cursor.dying[0][1].envelope is UNREAD:
            lease = heappop(cursor.dying)[1]
            source.settle(lease)
            source.space.discards[_REASONS[-1 - lease.note]] += 1
        else:
            _bury_first(source, cursor)


def _bury_first(source: Source, cursor: Cursor) -> None:
    lease = heappop(cursor.dying)[1]
    source.settle(lease)
    bury(source, lease, _REASONS[-1 - lease.note])


def bury(source: Source, item: Item, reason: str) -> None:
    """Pass a message on in the commit that settles it. A full target takes it all the same."""
    space, policy = source.space, source.policy
    handling, address = item.envelope.handling, item.address()
    wanted = handling.dmq_eligible or not policy.respect_dmq_eligible
    if policy.dead_letter_exchange is None and not (policy.dead_message_queue and wanted):
        space.discards[reason] += 1
        return

    now = space.clock.now()
    keys = (address.key, *handling.copies)
    place = source.place_of(item)
    death = Death(source.name, reason, 1, now, address.exchange, keys, handling.ttl_ms, place)
    handling = _after_death(handling, death)
    targets: list[Target]
    if policy.dead_letter_exchange is None:
        envelope = item.envelope.resent(now, address, handling)
        # A record that a topic captured keeps the key and the `x-subject` that its readers saw.
        shown = Terms(captured=True) if item.terms.captured else PLAIN
        targets = [(space.queues.dead_message_queue(policy.dead_message_queue or ""), shown)]
    else:
        key = policy.dead_letter_key
        if key is not None:
            handling = replace(handling, copies=(), blind_copies=())
        address = Address(policy.dead_letter_exchange, address.key if key is None else key)
        envelope = item.envelope.resent(now, address, handling)
        targets = space.router.targets_of(envelope, source.author)

    circling = _circling(handling.deaths)
    onward = [each for each in targets if each[0].kind != QUEUE or each[0].name not in circling]
    if not onward:
        space.discards["dead_letter_cycle" if targets else "dead_letter_unroutable"] += 1
        return
    space.dead_lettered[reason] += 1
    space.router.copy(envelope, onward)


def _after_death(handling: Handling, death: Death) -> Handling:
    others: list[Death] = []
    for earlier in handling.deaths:
        if (earlier.queue, earlier.reason) == (death.queue, death.reason):
            death = replace(earlier, count=earlier.count + 1, place=death.place)
        else:
            others.append(earlier)
    first = handling.first_death or death
    return replace(handling, ttl_ms=None, deaths=(death, *others), first_death=first)


def _circling(deaths: tuple[Death, ...]) -> set[str]:
    """The queues it has died in since a consumer last had a hand in it."""
    queues: set[str] = set()
    for death in deaths:
        if death.reason in (REJECTED, EXHAUSTED):
            break
        if death.place is None:
            queues.add(death.queue)
    return queues
