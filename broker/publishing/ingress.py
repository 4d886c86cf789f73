"""Admits and publishes clients' messages. An adapter only chooses how its client waits.

Before reading a message, an adapter asks `check`. It hands the message over with one call, and
acknowledges it once the open commit is durable. After a batch, `charge` and `congested` say
whether to stop reading for a while.
"""

from collections.abc import Iterable
from typing import Final

from broker.access import Caller
from broker.errors import BrokerError, InjectedRefusal, Unavailable
from broker.messages import PLAIN, RETAINED, Address, Envelope
from broker.retained import Retained
from broker.routing import REFUSED, ROUTED, TOPIC, Destination, Route, Router, Tracer
from broker.shard import Rate
from broker.store import Entry
from broker.topics import Origin, Partition, Written

# The bits of a verdict, which say why a publisher cannot go on. 0 lets it.
NO_STORAGE: Final = 1  # the disk or the namespace's quota is full
NO_MEMORY: Final = 2  # wait for `MemoryBudget.when_unblocked`
OVER_QUOTA: Final = 4  # its user's, which its `Allowance` says how long to wait for
# One more bit of an outcome, beside the router's: the test kit has refused the whole message.
INJECTED: Final = 8


class Ingress:
    def __init__(self, router: Router, retained: Retained) -> None:
        self.router = router
        self.retained = retained
        self._shard = router.shard
        self._rate = Rate(1, router.shard.clock)  # of messages; the limit is set at each charge

    @property
    def congested(self) -> bool:
        """Whether publishers are outrunning the disk, and should wait for the open commit."""
        return self._shard.journal.congested

    def check(self, reserved: bool) -> int:
        """The verdict on a new message. One that has `reserved` its memory never waits for more."""
        verdict = NO_STORAGE if self._shard.refusal else 0
        return verdict | NO_MEMORY if self._shard.memory.blocked and not reserved else verdict

    def reason(self, verdict: int) -> str:
        return self._shard.refusal if verdict & NO_STORAGE else self._shard.memory.alarm

    def charge(self, messages: int) -> int:
        """The ms for which a publisher should wait, for the rate quota or for an outbox."""
        wait_ms = self.charge_rate(messages)
        return max(wait_ms, self._held_back()) if messages and self._shard.hold_back_ms else wait_ms

    def charge_rate(self, messages: int) -> int:
        """Count messages against the rate quota; return the ms to wait. One second's are free."""
        rate = self._shard.quotas.limits.max_publish_rate
        if rate is None:
            return 0
        self._rate.per_second = rate
        return self._rate.charge(messages)

    def owe(self, wait_ms: int) -> None:
        """The namespace as a whole is this far over its rate, with what other nodes have taken."""
        self._rate.owe(wait_ms)

    def _held_back(self) -> int:
        wait_ms, self._shard.hold_back_ms = self._shard.hold_back_ms, 0
        return wait_ms

    def vet(self, client: Caller, addresses: Iterable[Address]) -> None:
        """Let the test kit refuse a request of many messages before any of them is published."""
        tracer = self.router.tracer
        if tracer is not None:
            for address in addresses:
                tracer.offered(client, address, 1)

    def publish(self, route: Route, envelope: Envelope) -> int:
        """As `Router.publish`, which checks rights, and retain the message if it asks for that."""
        tracer = self.router.tracer
        if tracer is not None:
            return self._traced(tracer, route.client, envelope, route, None)
        outcome = self.router.publish(route, envelope)
        return outcome | self.retained.keep(envelope) if envelope.flags & RETAINED else outcome

    def reply(self, client: Caller, queue: Destination | None, envelope: Envelope) -> int:
        """Publish a direct reply to its queue, if that still exists. Returns the router's bits."""
        tracer = self.router.tracer
        if tracer is not None:
            return self._traced(tracer, client, envelope, None, queue)
        return self._reply(client, queue, envelope)

    def _reply(self, client: Caller, queue: Destination | None, envelope: Envelope) -> int:
        client.count_publish(1, envelope.size)
        return 0 if queue is None else queue.offer(envelope, PLAIN, False)

    def append(self, client: Caller, partition: Partition, envelope: Envelope) -> int:
        """Append one message that its topic has checked, and return its offset."""
        client.count_publish(1, envelope.size)
        tracer = self.router.tracer
        if tracer is None:
            return partition.add(envelope, PLAIN)
        tracer.published(client, envelope)
        offset = partition.add(envelope, PLAIN)
        tracer.concluded(client, envelope, ROUTED)
        return offset

    def forwarded(
        self, client: Caller, partition: Partition, envelope: Envelope, offset: int
    ) -> None:
        """Note that a partition on another shard has stored a client's message."""
        tracer = self.router.tracer
        if tracer is not None:
            tracer.published(client, envelope)
            tracer.routed(partition.topic, envelope, partition.index, offset)
            tracer.concluded(client, envelope, ROUTED)

    def produce(
        self,
        client: Caller,
        partition: Partition,
        encoding: int,
        data: bytes,
        count: int,
        time: int,
        origin: Origin | None,
    ) -> Written:
        """As `Partition.produce`. A retry of a stored batch succeeds even when storage is full."""
        refusal = self._shard.refusal
        if refusal and (origin is None or partition.producers.repeated(origin, count) is None):
            raise Unavailable(refusal, TOPIC, partition.topic.name)
        tracer = self.router.tracer
        if tracer is None:
            return partition.produce(client, encoding, data, count, time, origin)
        tracer.offered(client, partition.topic.address, count)
        end = partition.log.end
        written = partition.produce(client, encoding, data, count, time, origin)
        producer = origin.producer if origin is not None and origin.transactional else -1
        now = self._shard.clock.now()
        entry = Entry(written.offset, count, encoding, 0, now, time, producer, data)
        tracer.produced(client, partition.topic, partition.index, entry, partition.log.end == end)
        return written

    def _traced(
        self,
        tracer: Tracer,
        client: Caller,
        envelope: Envelope,
        route: Route | None,
        queue: Destination | None,
    ) -> int:
        """Publish a message by its route, or a direct reply to its queue, under a trace."""
        tracer.published(client, envelope)
        try:
            tracer.offered(client, envelope.address, 1)
            if route is None:
                outcome = self._reply(client, queue, envelope)
            else:
                outcome = self.router.publish(route, envelope)
        except BrokerError as error:
            tracer.failed(client, envelope, error)
            if isinstance(error, InjectedRefusal):
                return ROUTED | REFUSED | INJECTED
            raise
        kept = self.retained.keep(envelope) if envelope.flags & RETAINED else 0
        if kept & REFUSED:
            tracer.failed(client, envelope, Unavailable(self._shard.refusal))
        elif not outcome:
            tracer.unrouted(client, envelope, "retained" if kept and envelope.size else "no_route")
        tracer.concluded(client, envelope, outcome | kept)
        return outcome | kept
