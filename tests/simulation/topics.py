"""Scenarios on topics: idempotent producers, offsets, retention, compaction and transactions."""

import math
from dataclasses import dataclass, field
from enum import Enum
from functools import partial

from broker.groups.membership import MemberIdentity
from broker.groups.records import Commit
from broker.messages import PLAIN, codecs
from broker.messages.envelope import Item
from broker.shard.packing import pack_rows
from broker.topics.producers import Origin
from broker.transactions.transaction import State
from tests.simulation.scenario import Scenario
from tests.simulation.session import number_of


def produce(session, partition, numbers, origin=None, key=None):
    """Append one batch, and return its first offset."""
    address = partition.topic.address
    envelopes = [session.envelope(session.message(number, key), address) for number in numbers]
    data = pack_rows([Item(at, each, PLAIN) for at, each in enumerate(envelopes)], 0)
    now = session.clock.now()
    client, count = session.client, len(numbers)
    return client.ingress.produce(client, partition, codecs.PACKED, data, count, now, origin).offset


def committed_offset(session, group, topic):
    found = session.namespace.groups.get(session.client, group)
    commit = found and found.offsets.committed.get((topic, 0))
    return commit.offset if commit else None


class History:
    """The message at each offset of a partition, as producers were told or readers saw."""

    def __init__(self):
        self.known = {}

    def told(self, offset, numbers):
        for at, number in enumerate(numbers, offset):
            assert self.known.setdefault(at, number) == number, f"offset {at} was used twice"

    def read(self, items):
        found = {item.offset: number_of(item) for item in items}
        assert list(found.values()) == sorted(set(found.values())), f"repeats or disorder: {found}"
        for offset, number in found.items():
            self.told(offset, [number])
        return found

    def check(self, session, partition):
        """Read the partition, which must hold all that is known now from its start on."""
        owed = set(self.known)

        def compare(items):
            lost = {at for at in owed - self.read(items).keys() if at >= partition.log.start}
            assert not lost, f"{partition.topic.name} lost offsets {sorted(lost)}"

        assert partition.log.end > max(owed, default=-1), "the log's end went back"
        session.records(partition, compare)


class HeartbeatResult(Scenario):
    """An idempotent producer that repeats what went unanswered, and a group's commits.

    The records also reach a shared group, a queue, and a queue so small that it falls behind.
    """

    queues = ("roomy", "cramped")
    shared = ("orders",)

    def __init__(self):
        super().__init__()
        self._histories = [History(), History()]
        self._unanswered = [{}, {}]  # by partition: each batch's numbers by its sequence
        self._sequences = [0, 0]
        self._commits = [None]  # from the last confirmed

    def declare(self):
        self.make_topic("orders", 2)
        self.make_queue("roomy", ["orders"])
        self.make_queue("cramped", ["orders"], max_messages=2, overflow="reject-publish")
        self._producer = self.session.namespace.transactions.new_producer().producer

    def begin(self):
        super().begin()
        self._deaf = self.session.random.random() < 0.2  # It stores, and its replies are lost.
        for partition, history in zip(self.partitions("orders"), self._histories, strict=True):
            assert partition.log.start == 0
            history.check(self.session, partition)
            for sequence in list(self._unanswered[partition.index]):
                self._send(partition, sequence)
        found = committed_offset(self.session, "readers", "orders")
        assert found in self._commits, f"the group is at {found}, not one of {self._commits}"
        self._commits = [found]

    def act(self):
        session = self.session
        partition = session.random.choice(self.partitions("orders"))
        index = partition.index
        if session.random.random() < 0.2:
            self._commits.append(next(session.numbers))
            commit = Commit("orders", 0, self._commits[-1])
            session.namespace.groups.commit(session.client, "readers", MemberIdentity(), [commit])
            session.confirm(lambda: self._commits.pop(0))
        elif len(self._unanswered[index]) < 5:
            numbers = [next(session.numbers) for _ in range(session.random.randint(1, 3))]
            for number in numbers:
                for mailbox in self.mail.values():
                    mailbox.send(number, index)
            self._unanswered[index][self._sequences[index]] = numbers
            self._send(partition, self._sequences[index])
            self._sequences[index] += len(numbers)
        super().act()

    def _send(self, partition, sequence):
        numbers = self._unanswered[partition.index][sequence]
        offset = produce(self.session, partition, numbers, Origin(self._producer, 0, sequence))

        def answered():
            assert offset == sequence, "the only producer's records must follow each other"
            self._histories[partition.index].told(offset, numbers)
            if not self._deaf:
                del self._unanswered[partition.index][sequence]

        self.session.confirm(answered)
        for number in numbers:
            self.promise(number, *self.mail)


class Retention(Scenario):
    """Old records go by age and by size. Young ones stay, and no offset is used again."""

    AGE = 4000
    SIZE = 1500

    def __init__(self):
        super().__init__()
        self._histories = {"by-age": History(), "by-size": History()}
        self._arrivals = {}
        self._sizes = {}
        self._starts = dict.fromkeys(self._histories, 0)

    def declare(self):
        self.make_topic("by-age", 1, {"retention.ms": str(self.AGE)})
        self.make_topic("by-size", 1, {"retention.bytes": str(self.SIZE)})

    def begin(self):
        for name, history in self._histories.items():
            [partition] = self.partitions(name)
            history.check(self.session, partition)
            assert partition.log.start >= self._starts[name], f"deleted records of {name} are back"
        start, now = self.partitions("by-age")[0].log.start, self.session.clock.now()
        for offset, number in self._histories["by-age"].known.items():
            assert offset >= start or self._arrivals[number] + self.AGE <= now, "expired early"
        log = self.partitions("by-size")[0].log
        if last_gone := self._histories["by-size"].known.get(log.start - 1):
            assert log.size + self._sizes[last_gone] > self.SIZE, "a record that fitted is gone"

    def act(self):
        name, history = self.session.random.choice(list(self._histories.items()))
        number = next(self.session.numbers)
        self._arrivals[number] = self.session.clock.now()
        traffic = self.session.namespace.shard.traffic[self.session.client.protocol]
        before = traffic.published_bytes
        offset = produce(self.session, self.partitions(name)[0], [number])
        self._sizes[number] = traffic.published_bytes - before
        self.session.confirm(partial(history.told, offset, [number]))
        self.session.confirm(
            partial(self._starts.update, {name: self.partitions(name)[0].log.start})
        )


class Compaction(Scenario):
    """Each key's last record stays, at its offset."""

    def __init__(self):
        super().__init__()
        self._history = History()
        self._latest = {}  # by key: the last number confirmed
        self._sent = {}  # and the last sent

    def declare(self):
        config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
        self.make_topic("table", 1, config)

    def begin(self):
        owed = dict(self._latest)

        def compare(items):
            self._history.read(items)
            found = {item.message().key: number_of(item) for item in items}
            # A later record of the key may have come, and been kept, during the read.
            lost = [key for key in owed if found.get(key, 0) < owed[key] == self._sent[key]]
            assert not lost, f"compaction lost the last records of {lost}"

        self.session.records(self.partitions("table")[0], compare)

    def act(self):
        session, key = self.session, b"%d" % self.session.random.randrange(4)
        numbers = [next(session.numbers) for _ in range(session.random.randint(1, 2))]
        self._sent[key] = numbers[-1]
        offset = produce(session, self.partitions("table")[0], numbers, key=key)
        session.confirm(partial(self._history.told, offset, numbers))
        session.confirm(lambda: self._latest.update({key: numbers[-1]}))


class Outcome(Enum):
    NONE = "open or aborted: none of it may be seen"
    EITHER = "its commit went unanswered"
    ALL = "committed"


@dataclass
class Transaction:
    producer: str
    numbers: list = field(default_factory=list)
    outcome: Outcome = Outcome.NONE
    answered: int = 0  # of its writes
    identity: tuple = ()
    renews: bool = False  # whether its end raises the producer's epoch
    abandoned: bool = False


class Transactions(Scenario):
    """Two producers' transactions over two partitions and an offset are all or nothing."""

    queues = ("decided",)
    shared = ("ledger",)
    PRODUCERS = ("one", "two")

    def __init__(self):
        super().__init__()
        self._transactions = []
        self._latest = {}  # by producer, in this session

    def declare(self):
        self.make_topic("ledger", 2)
        self.make_queue("decided", ["ledger"])

    def begin(self):
        super().begin()
        self._coordinator = self.session.namespace.transactions
        self._identities = {}
        while self._latest:
            self._carry_on(self._latest.popitem()[1])
        self._identities = {
            name: self._coordinator.init_producer_id(self.session.client, name, 600_000, None)
            for name in self.PRODUCERS
        }
        self._open, self._sequences, self._audited = {}, {}, False
        first, second = self.partitions("ledger")
        records = self.session.records
        self.session.confirm(
            lambda: records(first, lambda a: records(second, lambda b: self._audit(a + b)))
        )

    def _carry_on(self, transaction):
        """Its producer has outlived the broker, and may commit, or repeat an unanswered commit."""
        stored = transaction.answered == len(transaction.numbers)
        if transaction.outcome is Outcome.ALL:
            state = self._coordinator.get(self.session.client, transaction.producer).state
            assert state is State.COMMITTED, f"a committed transaction is {state}"
        elif stored and not transaction.abandoned and self.session.random.random() < 0.5:
            self._end(transaction, True)

    def _audit(self, items):
        seen = [number_of(item) for item in items]
        offsets = dict.fromkeys(self.PRODUCERS)
        for each in self._transactions:
            if each.outcome is Outcome.EITHER:
                self._decide(each, Outcome.ALL if each.numbers[0] in seen else Outcome.NONE)
            if each.outcome is Outcome.ALL:
                offsets[each.producer] = each.numbers[0]
        owed = [
            n for each in self._transactions if each.outcome is Outcome.ALL for n in each.numbers
        ]
        assert sorted(seen) == sorted(owed), "a transaction is lost, partial, or wrongly committed"
        for name, offset in offsets.items():
            assert committed_offset(self.session, name, "ledger") == offset
        self._audited = True

    def act(self):
        if self._audited:
            name = self.session.random.choice(self.PRODUCERS)
            if name not in self._open:
                self._start(name)
            elif self.session.random.random() < 0.5:
                self._write(self._open[name])
            else:
                self._end(self._open.pop(name), self.session.random.random() < 0.7)
        super().act()

    def _start(self, name):
        session, (producer, epoch) = self.session, self._identities[name]
        transaction = self._open[name] = Transaction(name, identity=self._identities[name])
        transaction.renews = session.random.random() < 0.5
        self._latest[name] = transaction
        self._transactions.append(transaction)
        self._write(transaction)
        self._coordinator.check_offsets(session.client, name, producer, epoch, name, True)
        commit = Commit("ledger", 0, transaction.numbers[0], producer=producer)
        assert session.namespace.groups.commit(
            session.client, name, MemberIdentity(), [commit]
        ) == [None]

    def _write(self, transaction):
        session, name = self.session, transaction.producer
        partition, number = session.random.choice(self.partitions("ledger")), next(session.numbers)
        place = (self._identities[name], partition.index)
        self._sequences[place] = self._sequences.get(place, -1) + 1
        origin = Origin(*self._identities[name], self._sequences[place], True)
        transaction.numbers.append(number)
        for mailbox in self.mail.values():
            mailbox.send(number, partition.index, due=math.inf)
        self._coordinator.check_write(session.client, name, origin, partition, True)
        produce(session, partition, [number], origin)
        session.confirm(partial(setattr, transaction, "answered", len(transaction.numbers)))

    def _end(self, transaction, commit):
        session, name = self.session, transaction.producer
        if commit:
            self._decide(transaction, Outcome.EITHER)
            session.tally["transactions"] += 1
        transaction.abandoned = not commit
        self._identities[name] = self._coordinator.end(
            session.client, name, transaction.identity, commit, transaction.renews
        )
        if commit:
            session.confirm(partial(self._decide, transaction, Outcome.ALL))

    def _decide(self, transaction, outcome):
        transaction.outcome = outcome
        for mailbox in self.mail.values():
            for number in transaction.numbers:
                letter = mailbox.letters[number]
                assert outcome is not Outcome.NONE or not letter.delivered, (
                    "delivered, then aborted"
                )
                letter.due = math.inf if outcome is Outcome.NONE else 0
                if outcome is Outcome.ALL:
                    mailbox.promise(number)
