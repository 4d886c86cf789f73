"""The transaction coordinator: a namespace's transactional ids, and how each transaction ends.

Kafka has two transaction protocols. In the older, a producer adds each partition before it writes
there, and keeps its epoch. In the newer (KIP-890), writing adds the partition, and every end raises
the epoch, so that a delayed request cannot reach into the next transaction. In the older, such a
request is known by the connection that it comes on.
"""

from collections.abc import Sequence
from functools import partial
from typing import Final

from broker.access import Caller, Right
from broker.errors import Invalid, missing
from broker.groups import GroupCoordinator, check_id
from broker.settings import HOUR
from broker.shard import keys
from broker.time import Timer
from broker.topics import InvalidProducerEpoch, InvalidTxnState, Origin, Partition, Topics
from broker.transactions.errors import (
    ConcurrentTransactions,
    InvalidProducerIdMapping,
    InvalidTransactionTimeout,
    ProducerFenced,
)
from broker.transactions.transaction import Hold, Identity, State, Transaction

KEY: Final = "transaction"
KIND: Final = "transactional id"
TRANSACTION_IDLE_MS: Final = 7 * 24 * HOUR
# An epoch has 15 bits, and the one after a producer's last is for its markers.
LAST_EPOCH: Final = 2**15 - 2


class TransactionCoordinator:
    def __init__(self, topics: Topics, groups: GroupCoordinator) -> None:
        self._shard = topics.shard
        self._topics = topics
        self._groups = groups
        self._by_name: dict[str, Transaction] = {}
        self._by_producer: dict[int, Transaction] = {}
        self._timers: dict[Transaction, Timer] = {}
        self._changed: set[str] = set()
        # The connections that have taken part in each open transaction. A restart ends them all.
        self._connections: dict[Transaction, set[int]] = {}
        # The newest connection on which each producer of the older protocol has sent an end.
        self._ended_on: dict[Transaction, int] = {}
        topics.has_transactions = lambda: bool(self._by_name)

    def load(self) -> None:
        for _, value in self._shard.journal.load(keys.under(KEY)):
            self._add(keys.unpack(value, Transaction))

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    def visible(self, client: Caller) -> list[Transaction]:
        return [each for each in self._by_name.values() if _sees(client, each)]

    def check_use(self, client: Caller, name: str) -> None:
        """Refuse a client that may not write with a transactional id."""
        self._find(client, name)

    def get(self, client: Caller, name: str) -> Transaction:
        transaction = self._find(client, name, Right.DESCRIBE)
        if transaction is None:
            raise missing(KIND, name)
        return transaction

    def hold_on(self, client: Caller, partition: Partition) -> Hold | None:
        """The open transaction that holds back a partition's last stable offset, if any."""
        oldest = partition.isolation.oldest_open()
        transaction = None if oldest is None else self._by_producer.get(oldest[0])
        if transaction is None:
            return None
        name = transaction.name if _sees(client, transaction) else None
        stable = partition.last_stable_offset
        waiting = partition.log.high_watermark - stable
        return Hold(name, transaction.changed, _deadline(transaction), stable, waiting)

    def unlanded(self, name: str | None) -> dict[Partition, int]:
        """The spread partitions that an id's markers have yet to reach, with their positions."""
        transaction = self._by_name.get(name or "")
        found: dict[Partition, int] = {}
        for log, position in () if transaction is None else transaction.markers.items():
            partition = self._topics.by_log.get(log)
            if partition and partition.remote and partition.remote.landed < position:
                found[partition] = position
        return found

    def state_name(self, transaction: Transaction) -> str:
        """Kafka's name for its state, which is a prepare state until its markers have landed."""
        name = transaction.state.value
        return name.replace("Complete", "Prepare") if self.unlanded(transaction.name) else name

    def new_producer(self, transactional: bool = False) -> Identity:
        """The ids of transactional producers are odd: see `is_transactional`."""
        return Identity(self._shard.new_id(not transactional), 0)

    def init_producer_id(
        self, client: Caller, name: str, timeout_ms: int, claimed: Identity | None
    ) -> Identity:
        """Give a transactional id to a producer, and abort what it has open.

        A producer with a `claimed` identity gets the id only if no other has had it since.
        """
        transaction = self._find(client, name)
        self._check_timeout(timeout_ms)
        now = self._shard.clock.now()
        if transaction is None:
            self._shard.check_room("transactional ids", len(self._by_name) + 1)
            transaction = Transaction(name, client.user.name, self.new_producer(True), timeout_ms)
            transaction.changed = now
            self._add(transaction)
        elif claimed is None or claimed == transaction.identity:
            if transaction.state is State.ONGOING:
                self._finish(transaction, State.ABORTED, fence=True)
            else:
                self._bump_epoch(transaction)
        elif claimed != transaction.previous or transaction.state is State.ONGOING:
            raise _fenced(transaction, claimed)
        transaction.move(State.EMPTY, now)
        transaction.owner = transaction.owner or client.user.name  # if made while open
        transaction.timeout_ms, transaction.previous = timeout_ms, claimed
        self._save(transaction)
        return transaction.identity

    def add_partitions(
        self, client: Caller, name: str, identity: Identity, partitions: Sequence[Partition]
    ) -> None:
        transaction = self._current(client, name, identity)
        self._check_landed(transaction, partitions)
        self._begin(client, transaction)
        for partition in partitions:
            self._add_partition(client, transaction, partition)

    def add_group(self, client: Caller, name: str, identity: Identity, group: str) -> None:
        transaction = self._current(client, name, identity)
        check_id("group", group)
        self._shard.check_room("groups of one transaction", len(transaction.groups) + 1)
        self._begin(client, transaction)
        transaction.groups.add(group)

    def check_write(
        self, client: Caller, name: str | None, origin: Origin, partition: Partition, implicit: bool
    ) -> None:
        """Admit a batch to a partition. If `implicit`, this adds the partition."""
        if not origin.transactional:
            # Or any writer could raise that producer's epoch here, and lock it out.
            if origin.producer in self._by_producer:
                raise InvalidTxnState(f"producer {origin.producer} writes only in transactions")
            return
        if name is None:
            raise InvalidTxnState("a transactional batch came without a transactional id")
        transaction = self._writer(client, name, Identity(origin.producer, origin.epoch))
        if partition.log.id not in transaction.partitions:
            if not implicit:
                raise InvalidTxnState(f"the partition was not added to transaction {name!r}")
            self._check_landed(transaction, [partition])
            self._add_partition(client, transaction, partition)

    def check_offsets(
        self, client: Caller, name: str, producer: int, epoch: int, group: str, implicit: bool
    ) -> None:
        """Admit a group's offsets to a transaction. If `implicit`, this adds the group."""
        identity = Identity(producer, epoch)
        if group not in self._writer(client, name, identity).groups:
            if not implicit:
                raise InvalidTxnState(f"group {group!r} was not added to transaction {name!r}")
            self.add_group(client, name, identity, group)

    def end(
        self, client: Caller, name: str, identity: Identity, committed: bool, renew: bool
    ) -> Identity:
        """Commit or abort, and return the producer's identity. `renew` bumps its epoch."""
        outcome = State.COMMITTED if committed else State.ABORTED
        transaction = self._find(client, name)
        if transaction is None or not renew or identity != transaction.previous:
            transaction = self._current(client, name, identity)
            if not renew:
                self._check_not_delayed(client, transaction)
            elif not committed and transaction.state is not State.ONGOING:
                self._begin(client, transaction)  # it cannot know whether its writes arrived
            if renew or transaction.state is not outcome:
                self._finish(transaction, outcome, fence=renew)
            else:
                # It looks like a repeat. But if the database has ended this node's lease early, it
                # may end a transaction that was begun elsewhere. Then this commit fails unanswered.
                self._save(transaction)
        elif transaction.state is State.COMMITTED and not committed:
            raise InvalidTxnState(f"transaction {name!r} has been committed")
        elif transaction.state is not outcome:
            raise _fenced(transaction, identity)
        return transaction.identity

    def _find(self, client: Caller, name: str, right: Right = Right.WRITE) -> Transaction | None:
        transaction = self._by_name.get(name)
        if not name:
            raise Invalid(f"a {KIND} cannot be empty", KIND)
        if transaction is None:
            check_id(KIND, name)
        client.check_use(right, KIND, name, "" if transaction is None else transaction.owner)
        return transaction

    def _current(self, client: Caller, name: str, identity: Identity) -> Transaction:
        transaction = self._find(client, name)
        if transaction is None or transaction.identity.producer != identity.producer:
            raise InvalidProducerIdMapping(
                f"transactional id {name!r} does not belong to producer {identity.producer}"
            )
        if transaction.identity != identity:
            raise _fenced(transaction, identity)
        return transaction

    def _writer(self, client: Caller, name: str, identity: Identity) -> Transaction:
        """As `_current`, with the error that clients expect of a write."""
        try:
            return self._current(client, name, identity)
        except ProducerFenced as error:
            raise InvalidProducerEpoch(str(error)) from None

    def _check_not_delayed(self, client: Caller, transaction: Transaction) -> None:
        """Refuse, once, an end that may be a late copy of an earlier transaction's.

        A producer that gets no answer repeats its request on a new connection and goes on there,
        while the first copy may still be on its way. Nobody is left to repeat that one. Such a
        copy comes on a connection that is older than the repeat's, and has had no part in the
        open transaction.
        """
        connections, newest = self._connections.get(transaction), self._ended_on.get(transaction, 0)
        self._ended_on[transaction] = max(newest, client.id)
        if connections and client.id not in connections and client.id < newest:
            connections.add(client.id)
            raise ConcurrentTransactions(
                f"transaction {transaction.name!r} went on over a newer connection; ask again"
            )

    def _check_landed(self, transaction: Transaction, partitions: Sequence[Partition]) -> None:
        """Until a partition has the last marker, it would take a write for part of that one's."""
        if transaction.markers and not self.unlanded(transaction.name).keys().isdisjoint(
            partitions
        ):
            raise ConcurrentTransactions(
                f"the last markers of transaction {transaction.name!r} are on their way; ask again"
            )

    def _check_timeout(self, timeout_ms: int) -> None:
        most = self._shard.settings.max_transaction_ms
        if not 0 < timeout_ms <= most:
            raise InvalidTransactionTimeout(
                f"the timeout of {timeout_ms} ms is outside 1 to {most} (max_transaction_ms)"
            )

    def _add_partition(
        self, client: Caller, transaction: Transaction, partition: Partition
    ) -> None:
        self._begin(client, transaction)
        transaction.partitions[partition.log.id] = partition.topic.name, partition.index

    def _begin(self, client: Caller, transaction: Transaction) -> None:
        self._connections.setdefault(transaction, set()).add(client.id)
        if transaction.state is not State.ONGOING:
            transaction.move(State.ONGOING, self._shard.clock.now())
        self._save(transaction)

    def _finish(self, transaction: Transaction, outcome: State, fence: bool) -> None:
        """The decision, its markers and its offsets all go into the open commit."""
        transaction.move(outcome, self._shard.clock.now())
        self._save(transaction)
        producer, epoch = transaction.identity
        committed = outcome is State.COMMITTED
        marker = producer, epoch + 1 if fence else epoch, committed
        earlier = self.unlanded(transaction.name)
        transaction.markers = {each.log.id: position for each, position in earlier.items()}
        for log in transaction.partitions:
            partition = self._topics.by_log.get(log)
            if partition is not None and partition.remote is not None:
                transaction.markers[log] = partition.remote.end_transaction(*marker)
            elif partition is not None:
                partition.end_transaction(*marker)
            if partition is not None and (tracer := partition.topic.router.tracer) is not None:
                tracer.transaction_ended(partition.topic, partition.index, producer, committed)
        if transaction.groups:
            self._groups.end_transaction(producer, committed)
        transaction.partitions.clear()
        transaction.groups.clear()
        self._connections.pop(transaction, None)
        if fence:
            self._bump_epoch(transaction)

    def _bump_epoch(self, transaction: Transaction) -> None:
        producer, epoch = transaction.previous = transaction.identity
        self._ended_on.pop(transaction, None)  # the epoch tells earlier requests apart
        if epoch < LAST_EPOCH:
            transaction.identity = Identity(producer, epoch + 1)
        else:
            transaction.identity = self.new_producer(True)
            self._by_producer[transaction.identity.producer] = self._by_producer.pop(producer)

    def _add(self, transaction: Transaction) -> None:
        self._by_name[transaction.name] = transaction
        self._by_producer[transaction.identity.producer] = transaction
        timer = self._shard.timer(partial(self._on_deadline, transaction))
        timer.at(_deadline(transaction))
        self._timers[transaction] = timer

    def _on_deadline(self, transaction: Transaction) -> None:
        if self._shard.clock.now() < _deadline(transaction):
            self._timers[transaction].at(_deadline(transaction))
        elif transaction.state is State.ONGOING:
            self._finish(transaction, State.ABORTED, fence=True)
        else:
            del self._by_name[transaction.name], self._timers[transaction]
            del self._by_producer[transaction.identity.producer]
            self._ended_on.pop(transaction, None)
            self._mark_changed(transaction.name)

    def _save(self, transaction: Transaction) -> None:
        self._timers[transaction].by(_deadline(transaction))
        self._mark_changed(transaction.name)

    def _mark_changed(self, name: str) -> None:
        if not self._changed:
            self._shard.journal.before_commit(self._write)
        self._changed.add(name)

    def _write(self) -> None:
        journal = self._shard.journal
        for name in self._changed:
            if name in self._by_name:
                journal.put(keys.key(KEY, name), keys.pack(self._by_name[name]))
            else:
                journal.delete(keys.key(KEY, name))
        self._changed.clear()


def _deadline(transaction: Transaction) -> int:
    """When an open transaction is aborted, or an idle id is forgotten."""
    ongoing = transaction.state is State.ONGOING
    return transaction.changed + (transaction.timeout_ms if ongoing else TRANSACTION_IDLE_MS)


def _fenced(transaction: Transaction, identity: Identity) -> ProducerFenced:
    return ProducerFenced(
        f"transactional id {transaction.name!r} is at epoch {transaction.identity.epoch}, "
        f"not {identity.epoch}"
    )


def _sees(client: Caller, transaction: Transaction) -> bool:
    return client.may_use(Right.DESCRIBE, KIND, transaction.name, transaction.owner)
