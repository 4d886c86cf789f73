"""Dead-lettering: a dead message goes to a dead-letter exchange or queue, or is discarded."""

from collections.abc import Callable
from typing import Final, Protocol, cast

from msgspec.structs import replace

from broker.delivery.policy import Policy
from broker.messages import PLAIN, Address, Death, DeliveryProperties, Item, SubscriptionOptions
from broker.routing import QUEUE, Destination, Router, Target

# Why a message dies, in RabbitMQ's words.
REJECTED: Final = "rejected"
EXPIRED: Final = "expired"
OVERFLOWED: Final = "maxlen"
EXHAUSTED: Final = "delivery_limit"


class Origin(Protocol):
    """The queue or group that a message dies in."""

    name: str
    owner: str  # the user whose permissions apply to its dead letters
    policy_owner: str | None
    policy: Policy

    def place_of(self, item: Item) -> tuple[str, int, int] | None: ...


class DeadLetterRouter:
    def __init__(self, router: Router, dead_message_queue: Callable[[str], Destination]) -> None:
        self.router = router
        self._dead_message_queue = dead_message_queue

    def send(self, origin: Origin, item: Item, reason: str, deliveries: int = 0) -> None:
        """Pass a message on in the commit that settles it. A full target takes it all the same."""
        shard, policy, tracer = self.router.shard, origin.policy, self.router.tracer
        props, address = item.envelope.props, item.address()
        wanted = props.dmq_eligible or not policy.respect_dmq_eligible
        if policy.dead_letter_exchange is None and not (policy.dead_message_queue and wanted):
            shard.discards[reason] += 1
            if tracer is not None:
                fate = "not_eligible" if policy.dead_message_queue else "no_dead_letters"
                tracer.discarded(cast(Destination, origin), item, reason, fate)
            return

        now = shard.clock.now()
        keys = (address.key, *props.copies)
        place = origin.place_of(item)
        death = Death(
            origin.name, reason, 1, now, address.exchange, keys, props.ttl_ms, place, deliveries
        )
        props = _after_death(props, death)
        targets: list[Target]
        if policy.dead_letter_exchange is None:
            envelope = item.envelope.resent(now, address, props)
            # A record that a topic captured keeps the key and the `x-subject` that its readers saw.
            shown = SubscriptionOptions(captured=True) if item.options.captured else PLAIN
            targets = [(self._dead_message_queue(policy.dead_message_queue or ""), shown)]
        else:
            key = policy.dead_letter_key
            if key is not None:
                props = replace(props, copies=(), blind_copies=())
            address = Address(policy.dead_letter_exchange, address.key if key is None else key)
            envelope = item.envelope.resent(now, address, props)
            owner = origin.owner if origin.policy_owner is None else origin.policy_owner
            targets = self.router.targets_of(envelope, owner)

        cycle = _cycle_queues(props.deaths)
        onward = [each for each in targets if each[0].kind != QUEUE or each[0].name not in cycle]
        if not onward:
            fate = "dead_letter_cycle" if targets else "dead_letter_unroutable"
            shard.discards[fate] += 1
            if tracer is not None:
                tracer.discarded(cast(Destination, origin), item, reason, fate)
            return
        shard.dead_lettered[reason] += 1
        if tracer is not None:
            tracer.dead(cast(Destination, origin), item, reason, envelope, onward)
        self.router.copy(envelope, onward)


def _after_death(props: DeliveryProperties, death: Death) -> DeliveryProperties:
    others: list[Death] = []
    for earlier in props.deaths:
        if (earlier.queue, earlier.reason) == (death.queue, death.reason):
            count = earlier.count + 1
            death = replace(earlier, count=count, place=death.place, deliveries=death.deliveries)
        else:
            others.append(earlier)
    first = props.first_death or death
    return replace(props, ttl_ms=None, deaths=(death, *others), first_death=first, redriven=False)


def _cycle_queues(deaths: tuple[Death, ...]) -> set[str]:
    """The queues it has died in since a consumer last failed it. To return there is a cycle."""
    queues: set[str] = set()
    for death in deaths:
        if death.reason in (REJECTED, EXHAUSTED):
            break
        if death.place is None:
            queues.add(death.queue)
    return queues
