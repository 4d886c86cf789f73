"""Says in a sentence where a trace event happened, and why."""

from typing import Final

from broker.delivery import Dispatcher
from broker.messages import DOTTED_MESH, MESH, NO_ADDRESS, Address, Envelope
from broker.queues import Queue
from broker.routing import TOPIC, Destination, Target
from broker.shared_groups import TopicReader
from broker.tracing import events
from broker.tracing.events import Event

SESSION: Final = "session"

# By reason. The place's name stands for the braces.
_CAUSES: Final = {
    "rejected": "was rejected by a consumer of {}",
    "expired": "expired in {}, as its time to live ran out",
    "maxlen": "was dropped from {}, which was full",
    "delivery_limit": "reached the delivery limit of {}",
    "queue_full": "was refused by {}, which is full",
    "storage_full": "was refused by {}",
    "outbox_full": "was refused by {}, as a shard of its partitions is far behind",
    "unfit_for_topic": "was refused by {}, as it is too large or has no key",
    "nacked": "was returned to {} by its consumer",
    "ack_timeout": "was returned to {}, as it was not acknowledged in time",
    "consumer_left": "was returned to {}, as its consumer went away",
    "no_retries": "was returned by a consumer of {}, which does not retry",
    "no_consumer": "was dropped by {}, which keeps no QoS 0 message while it has no consumer",
    "repeated": "was sent again by its producer, and {} has it already",
    "denied": "was dropped from {}, as its user may no longer read the subject",
    "subject_too_long": "was dropped from {}, as its subject is too long for a routing key",
    "key_not_a_subject": "stays in {} and off the mesh, as its key cannot be part of a subject",
    "unfit_for_reader": "was dropped from {}: too large for its client, or not on an MQTT topic",
}
# Why a dead message became no dead letter. The dead-letter exchange stands for the braces.
_FATES: Final = {
    "": "",
    "no_dead_letters": "there is no dead-letter exchange or dead message queue",
    "not_eligible": "the dead message queue takes only messages with x-dmq-eligible",
    "dead_letter_unroutable": "the dead-letter exchange {!r} is missing or has no route for it",
    "dead_letter_cycle": "its dead letter would go round in a cycle",
}
_EMPTIED: Final = {"purged": "purged", "queue_deleted": "deleted", "exchange_deleted": "deleted"}


def kind_of(place: Destination) -> str:
    return SESSION if isinstance(place, Queue) and place.private else place.kind


def duration(ms: int) -> str:
    return f"{ms} ms" if ms < 1000 else f"{ms / 1000:.10g} s"


def fate(origin: Destination, code: str) -> str:
    exchange = origin.policy.dead_letter_exchange if isinstance(origin, Dispatcher) else None
    return _FATES[code].format(exchange)


def way_of_dead_letter(origin: Destination, letter: Envelope, targets: list[Target]) -> str:
    """Names only what the origin's own settings name, since its reader may see no more."""
    if isinstance(origin, Dispatcher) and origin.policy.dead_letter_exchange is None:
        return f"the dead message queue {targets[0][0].name!r}"
    return _target(letter.address)


def why(event: Event) -> str:
    place, detail, address = _place(event), event.detail, event.sent_to or NO_ADDRESS
    if event.count is not None:
        return f"{event.count} message(s) were lost when {place} was {_EMPTIED[event.reason]}"
    if event.kind == events.PUBLISHED:
        return f"it was published to {place or _target(address)}"
    if event.kind == events.ROUTED:
        return f"it is held by {place} for {detail} (x-delay)" if detail else f"it entered {place}"
    if event.kind == events.DISCARDED and event.place is None:
        return f"it expired as the retained message of {_target(address)}"
    if event.kind == events.UNROUTED:
        kept = ", but it is retained" if event.reason == "retained" else ", so it was dropped"
        return _no_route(address) + kept
    if event.kind == events.DELIVERED:
        settled = ", with no acknowledgement expected" if event.reason else ""
        return f"it was delivered from {place}{settled}"
    if event.kind == events.ACKED:
        done = "acknowledged" if event.group is None else f"committed by group {event.group.name!r}"
        return f"it was {done} in {place}"
    if event.kind == events.REFUSED and event.place is None:
        return f"it was refused on its way to {_target(address)}: {detail}"
    return f"it {_CAUSES[event.reason].format(place)}{_sequel(event)}"


def _sequel(event: Event) -> str:
    if event.kind == events.RETRIED:
        return f", and comes again in {event.detail}" if event.detail else ", and comes again"
    if not event.detail:
        return ""
    if event.kind == events.DEAD:
        return f", and was dead-lettered to {event.detail}"
    return f"{'; it was discarded, as' if event.kind == events.DISCARDED else ':'} {event.detail}"


def _place(event: Event) -> str:
    place = event.place
    if place is None:
        return ""
    named = f"{kind_of(place)} {place.name!r}"
    if isinstance(place, TopicReader):
        topic = f"topic {place.topic.name!r}"
        return f"{named} of {topic}" if place.durable else topic
    if place.kind == TOPIC and event.offset is not None and event.kind != events.PUBLISHED:
        return f"{named}, partition {event.index}, at offset {event.offset}"
    return named


def _target(address: Address) -> str:
    if address.exchange == MESH:
        return f"subject {address.key!r}"
    if not address.exchange:
        return f"queue {address.key!r}"
    return f"exchange {address.exchange!r} with routing key {address.key!r}"


def _no_route(address: Address) -> str:
    if address.exchange in (MESH, DOTTED_MESH):
        return f"no subscription or binding matches {_target(address)}"
    if not address.exchange:
        return f"there is no queue {address.key!r}"
    return f"no binding of exchange {address.exchange!r} matches it (routing key {address.key!r})"
