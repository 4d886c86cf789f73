"""The home shard's part in spread topics: it places partitions, and tells their shards of changes.

It also answers the partition shards for the transaction coordinator.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Final

from msgspec.structs import replace

from broker.errors import BrokerError, Unavailable, missing
from broker.messages import PLAIN, Envelope, Item
from broker.routing import TOPIC
from broker.settings import SECOND
from broker.shard import SHARD_COUNT_KEY, Action, Journal, keys, partition_shard_name
from broker.spread.calls import Activity, Call, Marks, Refusal, Verified, Verify, row_of
from broker.spread.commands import Define, Delete
from broker.spread.mirror import MARKS_KIND, Mirror, UnstoredMarks
from broker.spread.network import Network, Peer, Reply
from broker.spread.outbox import packed
from broker.spread.outposts import Outposts
from broker.spread.remote_shard import RemoteShard
from broker.spread.waiting import when_all
from broker.topics import Origin, Partition, Topic, Topics
from broker.transactions import TransactionCoordinator

# The answer to a change waits so long for the shards to have it, which covers a failover.
LANDING_MS: Final = 15 * SECOND
# A view of a topic waits so long for its shards, and then shows what was last heard.
REFRESH_MS: Final = SECOND

Done = Callable[[BrokerError | None], None]


class Home:
    def __init__(
        self,
        name: str,
        network: Network,
        topics: Topics,
        transactions: TransactionCoordinator,
        outposts: Outposts,
    ) -> None:
        self.outposts = outposts
        self.remotes: list[RemoteShard] = []
        self.definitions = 0  # how many have been sent since it was loaded
        self._name = name
        self._network = network
        self._shard = topics.shard
        self._topics = topics
        self._transactions = transactions
        self._stored: dict[int, Marks] = {}  # while loading
        self._unstored = UnstoredMarks(self.journal)
        topics.placer = self
        topics.on_change.append(self._define)
        topics.on_impose.append(self._define)
        topics.on_delete.append(self._delete)

    @property
    def journal(self) -> Journal:
        return self._shard.journal

    def load(self) -> None:
        """Read what was last heard of the partitions, ahead of the topics."""
        for key, value in self.journal.load(keys.under(MARKS_KIND)):
            self._stored[keys.number_at(key)] = keys.unpack(value, Marks)

    def close(self) -> None:
        for remote in self.remotes:
            remote.journal.close()

    def widen(self, count: int) -> None:
        """Have at least so many partition shards."""
        if count > len(self.remotes):
            self.journal.put(SHARD_COUNT_KEY, keys.pack(count))
        for number in range(len(self.remotes), count):
            peer = Peer(self._network, partition_shard_name(self._name, number), self.journal)
            self.remotes.append(RemoteShard(self._shard, number, peer, self._unstored))

    def place(self, placed: Sequence[int], count: int) -> list[int]:
        """Add to a topic's shards until it has `count`: evenly, and first on the emptiest."""
        held = [placed.count(each.number) for each in self.remotes]
        ranked = sorted(self.remotes, key=lambda each: len(each.mirrors))
        numbers, shards = [each.number for each in ranked], list(placed)
        while len(shards) < count:
            shards.append(min(numbers, key=held.__getitem__))
            held[shards[-1]] += 1
        return shards

    def mirror(self, topic: Topic, index: int) -> Partition:
        remote = self.remotes[topic.shards[index]]
        mirror = Mirror(remote, topic, index, self._stored.pop(topic.log_id(index), Marks()))
        remote.mirrors[mirror.partition.log.id] = mirror
        remote.peer.heard_epoch = max(remote.peer.heard_epoch, mirror.marks.epoch)
        return mirror.partition

    def when_defined(self, done: Done) -> None:
        """Wait until every shard has the topics as they now are, or fail."""
        self._when_landed([(each, each.defined) for each in self.remotes], done)

    def when_marked(self, markers: dict[Partition, int], done: Done) -> None:
        """Wait until a transaction's markers, at these positions of the outboxes, have landed."""
        self._when_landed([(self._remote_of(each), at) for each, at in markers.items()], done)

    def refresh(self, topic: Topic | None, done: Callable[[bool], None]) -> None:
        """Bring the mirrors of one topic, or of all, up to date. `done` gets False if late."""

        def catch_up(remote: RemoteShard, position: int, caught_up: Action) -> None:
            remote.outbox.when_landed(position, ask := partial(remote.refresh, caught_up))
            undo.append(partial(remote.outbox.forget, ask))

        undo: list[Action] = []
        remotes = self.remotes if topic is None else [self.remotes[n] for n in set(topic.shards)]
        waits = [
            partial(catch_up, each, each.outbox.end)
            for each in remotes
            if each.mirrors and each.peer.assignment.owner is not None
        ]
        when_all(self._shard.clock, waits, REFRESH_MS, undo, done)

    def append(
        self,
        messages: Sequence[tuple[Partition, Envelope]],
        done: Callable[[list[int] | BrokerError], None],
    ) -> None:
        """Forward messages to their partitions, and give their offsets once all are durable."""
        items: dict[RemoteShard, dict[int, list[Item]]] = {}
        for partition, envelope in messages:
            held = items.setdefault(self._remote_of(partition), {}).setdefault(partition.log.id, [])
            held.append(Item(len(held), envelope, PLAIN))
        outcomes: list[BrokerError | None] = []
        offsets: dict[int, list[int]] = {}  # by log

        def appended(runs: list[tuple[int, int]], bases: list[int] | BrokerError) -> None:
            outcomes.append(bases if isinstance(bases, BrokerError) else None)
            if not isinstance(bases, BrokerError):
                for (log, count), base in zip(runs, bases, strict=True):
                    offsets.setdefault(log, []).extend(range(base, base + count))
            if len(outcomes) == len(items):
                taken = {log: iter(each) for log, each in offsets.items()}
                error = next(filter(None, outcomes), None)
                done(error or [next(taken[partition.log.id]) for partition, _ in messages])

        for remote, by_log in items.items():
            entries = list(packed(self.journal, by_log))
            runs = [(entry.producer, entry.count) for entry in entries]
            remote.append([row_of(entry) for entry in entries], partial(appended, runs))

    def answer(self, call: Call, reply: Reply) -> None:
        if isinstance(call, Activity):
            reply(self.outposts.heard(call))
            return
        assert isinstance(call, Verify)
        try:
            self.journal.when_durable(partial(reply, self._verify(call)))
        except BrokerError as error:
            self.journal.when_durable(partial(reply, Refusal.of(error)))

    def _verify(self, call: Verify) -> Verified:
        partition = self._topics.by_log.get(call.log)
        if partition is None:
            raise missing(TOPIC, f"of log {call.log}")
        client, origin = self.outposts.caller(call.user), Origin(*call.origin)
        client.name, client.peer = call.client, call.peer
        name = call.transactional_id
        self._transactions.check_write(client, name, origin, partition, call.implicit)
        return Verified(self._remote_of(partition).outbox.end)

    def _remote_of(self, partition: Partition) -> RemoteShard:
        return self.remotes[partition.topic.shards[partition.index]]

    def _holders(self, topic: Topic) -> Iterator[RemoteShard]:
        self.definitions += bool(topic.shards)
        return (self.remotes[number] for number in sorted(set(topic.shards)))

    def _define(self, topic: Topic) -> None:
        config = {**topic.config.overrides, **topic.config.imposed}
        for remote in self._holders(topic):
            remote.defined = remote.outbox.command(Define(replace(topic.record(), config=config)))

    def _delete(self, topic: Topic) -> None:
        for remote in self._holders(topic):
            remote.defined = remote.outbox.command(Delete(topic.uuid))

    def _when_landed(self, positions: Iterable[tuple[RemoteShard, int]], done: Done) -> None:
        def wait(remote: RemoteShard, position: int, landed: Action) -> None:
            remote.outbox.when_landed(position, landed)
            undo.append(partial(remote.outbox.forget, landed))

        def ended(in_time: bool) -> None:
            text = "the change is stored, but not every partition shard has it"
            done(None if in_time else Unavailable(f"{text} after {LANDING_MS // SECOND} s"))

        undo: list[Action] = []
        waits = [partial(wait, each, at) for each, at in positions if at > each.outbox.landed]
        when_all(self._shard.clock, waits, LANDING_MS, undo, ended)
