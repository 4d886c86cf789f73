"""Asks the transaction coordinator before a producer's first write of a transaction to a partition.

A write that came after its transaction's marker would open one that nothing ever ends. So an
answer counts only if no marker for that producer has come since the question was asked, and only
if it is from a home shard that has written all the outbox which this shard had seen by then.
"""

from collections.abc import Callable
from typing import Final

from broker.access import Caller
from broker.errors import Unavailable
from broker.settings import SECOND
from broker.shard import Future, Journal
from broker.spread.calls import Answer, Refusal, Verified, Verify
from broker.spread.network import Peer
from broker.topics import Origin, Partition, Topic
from broker.transactions import ConcurrentTransactions, is_transactional

# A write waits this long for the coordinator. Then its producer is told to try again.
VERIFY_MS: Final = 5 * SECOND
AGAIN_MS: Final = 20

Key = tuple[Partition, int]  # and a producer id


class Verification:
    def __init__(self, home: Peer, journal: Journal, position: Callable[[], int]) -> None:
        self._home = home
        self._clock = journal.clock
        self._position = position  # of the inbox
        # Who may write until the next marker: a producer epoch, a transactional id and a user.
        self._verified: dict[Key, tuple[int, str | None, str]] = {}
        self._asking: dict[object, Key] = {}  # the questions that no marker has overtaken

    def needed(
        self, client: Caller, name: str | None, origin: Origin, partition: Partition
    ) -> bool:
        if not origin.transactional:
            return is_transactional(origin.producer)
        known = self._verified.get((partition, origin.producer))
        return known != (origin.epoch, name, client.user.key)

    async def verify(
        self, client: Caller, name: str | None, origin: Origin, partition: Partition, implicit: bool
    ) -> None:
        """As `TransactionCoordinator.check_write`. Append the batch before awaiting anything."""
        user, deadline = client.user.key, self._clock.now() + VERIFY_MS
        call = Verify(user, client.name, client.peer, name, origin, partition.log.id, implicit)
        while not await self._ask(call, (partition, origin.producer)):
            if self._clock.now() >= deadline:
                raise Unavailable("the transaction coordinator cannot verify the write at present")
            await Future[None](lambda done: self._clock.after(AGAIN_MS, lambda: done(None)))
        if origin.transactional and not partition.log.deleted:
            self._verified[partition, origin.producer] = origin.epoch, name, user

    def ended(self, partition: Partition, producer: int) -> None:
        key = partition, producer
        self._verified.pop(key, None)
        self._asking = {question: each for question, each in self._asking.items() if each != key}

    def forget(self, topic: Topic) -> None:
        self._verified = {
            key: it for key, it in self._verified.items() if key[0].topic is not topic
        }

    async def _ask(self, call: Verify, key: Key) -> bool:
        question, seen = object(), self._position()
        self._asking[question] = key
        answer = await Future[Answer](lambda done: self._home.ask(call, done))
        overtaken = self._asking.pop(question, None) is None
        if isinstance(answer, Refusal):
            error = answer.raised()
            if not isinstance(error, ConcurrentTransactions):
                raise error
        return isinstance(answer, Verified) and answer.position >= seen and not overtaken
