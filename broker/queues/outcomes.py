"""What a destination would do with a message if it were offered now, and why."""

from typing import Literal, NamedTuple

from broker.delivery import DROP_HEAD, REJECT_PUBLISH_DLX
from broker.errors import Invalid
from broker.messages import Envelope, SubscriptionOptions
from broker.queues.queue import Queue
from broker.routing import Destination
from broker.topics import Topic

# `displaces` keeps it at the cost of the oldest message. `waits` takes it once there is room.
Fate = Literal["kept", "displaces", "waits", "refused", "discarded", "forwarded"]


class Outcome(NamedTuple):
    fate: Fate
    reason: str = ""


def kind_of(target: Destination) -> str:
    """A destination's kind as users know it: MQTT's own queues are sessions."""
    return "session" if isinstance(target, Queue) and target.private else target.kind


def has_room(queue: Queue, size: int) -> bool:
    """Whether a queue would take a message of this size with no other dropped for it."""
    policy = queue.policy
    if policy.overflow != DROP_HEAD:
        return not queue.is_full(size)
    return _limit_passed(queue, size) is None


def outcome_at(target: Destination, envelope: Envelope, options: SubscriptionOptions) -> Outcome:
    if isinstance(target, Queue):
        return _at_queue(target, envelope, options)
    if not isinstance(target, Topic):
        return Outcome("forwarded")
    if target.shard.refusal:
        return Outcome("refused", target.shard.refusal)
    try:
        target.check_message(envelope, options)
    except Invalid as error:
        return Outcome("refused", str(error))
    return Outcome("kept")


def _at_queue(queue: Queue, envelope: Envelope, options: SubscriptionOptions) -> Outcome:
    if queue.live_only and not queue.consumers and not (envelope.qos and options.qos):
        return Outcome("discarded", "its client is away, and messages at QoS 0 are not kept")
    if queue.shard.refusal and queue.durable:
        return Outcome("refused", queue.shard.refusal)
    if has_room(queue, envelope.size):
        return Outcome("kept")
    full, overflow = f"it is full ({_limit_passed(queue, envelope.size)})", queue.policy.overflow
    if overflow == DROP_HEAD:
        return Outcome("displaces", f"{full}, so its oldest message is dropped")
    dead = ", so the message is dead-lettered" if overflow == REJECT_PUBLISH_DLX else ""
    return Outcome("refused", full + dead)


def _limit_passed(queue: Queue, size: int) -> str | None:
    """The limit that one more message would pass, counting all that will become ready."""
    policy, delayed_bytes = queue.policy, 0 if queue.delays is None else queue.delays.size
    if policy.max_messages is not None and queue.unclaimed >= policy.max_messages:
        return f"max_messages is {policy.max_messages}"
    if policy.max_bytes is not None and queue.ready_bytes + delayed_bytes + size > policy.max_bytes:
        return f"max_bytes is {policy.max_bytes}"
    return None
