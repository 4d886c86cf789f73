"""Admits and publishes clients' messages. An adapter only chooses how its client waits.

Before reading a message, an adapter asks `check`. It hands the message over with one call, and
acknowledges it once the open commit is durable. After a batch, `charge` and `congested` say
whether to stop reading for a while.
"""

from typing import Final

from broker.access import Caller
from broker.errors import Unavailable
from broker.messages import PLAIN, RETAINED, Envelope
from broker.retained import Retained
from broker.routing import TOPIC, Destination, Route, Router
from broker.topics import Origin, Partition, Written

# The bits of a verdict, which say why a publisher cannot go on. 0 lets it.
NO_STORAGE: Final = 1  # the disk or the namespace's quota is full
NO_MEMORY: Final = 2  # wait for `MemoryBudget.when_unblocked`
OVER_QUOTA: Final = 4  # its user's, which its `Allowance` says how long to wait for


class Ingress:
    def __init__(self, router: Router, retained: Retained) -> None:
        self.router = router
        self.retained = retained
        self._shard = router.shard
        self._paid_until = 0.0  # when the messages published so far will have been within the rate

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
        """Count messages against the rate quota; return the ms to wait. One second's are free."""
        rate = self._shard.quotas.limits.max_publish_rate
        if rate is None:
            return self._held_back() if messages and self._shard.hold_back_ms else 0
        now = self._shard.clock.now()
        self._paid_until = max(self._paid_until, now - 1000) + messages * 1000 / rate
        return max(self._held_back() if messages else 0, int(self._paid_until - now))

    def owe(self, wait_ms: int) -> None:
        """The namespace as a whole is this far over its rate, with what other nodes have taken."""
        if wait_ms:
            self._paid_until = max(self._paid_until, float(self._shard.clock.now() + wait_ms))

    def _held_back(self) -> int:
        wait_ms, self._shard.hold_back_ms = self._shard.hold_back_ms, 0
        return wait_ms

    def publish(self, route: Route, envelope: Envelope) -> int:
        """As `Router.publish`, which checks rights, and retain the message if it asks for that."""
        outcome = self.router.publish(route, envelope)
        return outcome | self.retained.keep(envelope) if envelope.flags & RETAINED else outcome

    def reply(self, client: Caller, queue: Destination | None, envelope: Envelope) -> int:
        """Publish a direct reply to its queue, if that still exists. Returns the router's bits."""
        client.count_publish(1, envelope.size)
        return 0 if queue is None else queue.offer(envelope, PLAIN, False)

    def append(self, client: Caller, partition: Partition, envelope: Envelope) -> int:
        """Append one message that its topic has checked, and return its offset."""
        client.count_publish(1, envelope.size)
        return partition.add(envelope, PLAIN)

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
        return partition.produce(client, encoding, data, count, time, origin)
