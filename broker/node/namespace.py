"""A namespace: the queues, topics, exchanges, groups and sessions that live on one shard."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from broker.access import Caller, User
from broker.delivery import Receivers
from broker.errors import BrokerError
from broker.feed import Feeds
from broker.groups import GroupCoordinator
from broker.messages import HTTP, KAFKA
from broker.node.client import Client
from broker.node.history import History
from broker.policies import Policies
from broker.publishing import Ingress
from broker.queues import Queue, Queues, Redrive, Redriven
from broker.retained import Retained
from broker.routing import Exchanges, Router
from broker.sessions import Sessions
from broker.shard import (
    RUNNING_KEY,
    SCRATCH_KIND,
    SHARD_COUNT_KEY,
    Shard,
    keys,
    partition_shard_name,
)
from broker.shared_groups import SharedGroups
from broker.topics import Partition, Topics
from broker.transactions import TransactionCoordinator

if TYPE_CHECKING:
    from broker.node.node import Node
    from broker.spread import Home, Spread


class Namespace:
    """Builds each part from those below it. No part knows the namespace."""

    def __init__(self, node: Node, shard: Shard, shard_name: str) -> None:
        self.node = node
        self.name = shard.name
        self.shard = shard
        self.shard_name = shard_name  # in the store
        self.clients: dict[int, Client] = {}
        self.forwarded: set[int] = set()  # the ids of those that are `Caller.forwarded`
        self.spread: Spread | None = None  # once it has partition shards
        self.home: Home | None = None  # the same, unless this is an outpost
        self.outpost = False  # it holds Kafka clients at a node that does not serve the home shard
        self.told_connections = 0  # those at other nodes, as an outpost has last heard
        self.router = Router(shard, partial(node.users.owner_in, shard.name))
        self.exchanges = Exchanges(self.router)
        self.retained = Retained(self.router)
        self.ingress: Ingress = Ingress(self.router, self.retained)
        self.topics = Topics(self.router, self.exchanges)
        self.receivers = Receivers(shard)
        self.queues = Queues(self.router, self.exchanges, self.topics)
        self.queues.default_type = node.known[self.name].default_queue_type
        self.streams = self.queues.streams
        self.policies = Policies(self.router, self.exchanges, self.topics, self.queues)
        self.sessions = Sessions(self.ingress, self.queues)
        self.shared_groups = SharedGroups(self.topics, self.queues)
        self.groups = GroupCoordinator(self.topics, self.shared_groups)
        self.transactions = TransactionCoordinator(self.topics, self.groups)
        self._feeds = Feeds(self.topics, self.router)
        self.topics.on_change.append(self._recheck_subjects)
        self.topics.on_delete.append(self._recheck_subjects)
        self.history = History(shard)

    def load(self) -> Iterator[None]:
        """Yields between short steps. Its clock must run nothing until all of them are done."""
        self.shard.begin_loading()
        self.shard.journal.erase(keys.under(SCRATCH_KIND))
        yield from self.policies.load()
        yield from self.queues.load()
        self.retained.load()
        yield from self.sessions.load()
        self.streams.load()
        self._load_spread()
        yield from self.topics.load()
        yield from self.policies.load_streams()
        self._feeds.load(self.queues.by_id)
        self.transactions.load()
        yield from self.exchanges.load(self.queues.by_name, self.topics.by_name)
        self.shared_groups.load()
        yield
        self.groups.load()
        self.shard.end_loading()
        self._recheck_subjects()
        self.history.start(self.caller(HTTP, self.node.users.anonymous).backlogs)

    def widen(self, partition_shards: int) -> Home:
        """Spread new topics over at least so many partition shards."""
        if self.home is None:
            self.spread, self.home = self.node.spread().home_for(self)
        self.home.widen(partition_shards)
        return self.home

    def connections(self) -> int:
        """Its connections, at all nodes."""
        home = self.home
        elsewhere = self.told_connections if home is None else home.outposts.connections().total()
        return len(self.clients) - len(self.forwarded) + elsewhere

    def place_of(self, partition: Partition) -> tuple[int | None, str | None]:
        """Its partition shard if it has one, and in a cluster the name of its leader."""
        shards, home = partition.topic.shards, self.shard_name
        number = shards[partition.index] if shards else None
        name = home if number is None else partition_shard_name(home, number)
        return number, self.node.place_of(name)[0]

    def caller(self, protocol: str, user: User, host: str = "") -> Client:
        """A client with no connection, such as a REST request."""
        client = Client(self, protocol, user)
        client.peer = (host, 0)
        return client

    def kafka_caller(self, key: str) -> Client:
        """A client that stands for a Kafka connection at another node, by its user's key."""
        users = self.node.users
        return self.caller(KAFKA, users.by_key(key) if key else users.anonymous)

    def redrive(
        self,
        client: Caller,
        queue: Queue,
        to: Queue | None,
        limit: int | None,
        done: Callable[[Redriven], None],
    ) -> None:
        """Move dead-lettered messages back to the queues and shared groups that they came from."""
        Redrive(client, self.queues, self.shared_groups.redrive, queue, to, limit, done).start()

    def stored_bytes(self) -> int:
        queues = self.queues.by_id.values()
        return (
            sum(partition.log.size for topic in self.topics for partition in topic.partitions)
            + sum(cursor.log.size for queue in queues for cursor in queue.cursors)
            + sum(queue.delays.size for queue in queues if queue.delays is not None)
            + self.sessions.retained_count.stored_bytes()
            + sum(each.outbox.size for each in (self.home.remotes if self.home else ()))
        )

    def set_refusal(self, reason: str) -> None:
        if reason != self.shard.refusal:
            self.shard.refusal = reason
            for client in list(self.clients.values()):
                if client.on_refusal is not None:
                    client.on_refusal()

    def close(self, why: BrokerError, done: Callable[[], None]) -> None:
        """Disconnect every client, and stop once the resulting changes are durable."""

        def finish() -> None:
            self.abandon(why)
            done()

        self._drop_clients(why)
        self.shard.journal.delete(RUNNING_KEY)
        self.shard.journal.when_durable(finish)

    def abandon(self, why: BrokerError) -> None:
        """Stop at once, writing nothing more."""
        self.shard.journal.close()
        self._drop_clients(why)
        self.history.close()
        if self.home is not None:
            self.home.close()
        self.receivers.close()
        self.retained.close()
        self.sessions.close()
        self.groups.close()
        self.shared_groups.close()
        self.exchanges.close()
        self.transactions.close()
        self.topics.close()
        self.queues.close()

    def _recheck_subjects(self, topic: object = None) -> None:
        """An ACL on a topic covers the subjects that it publishes on, which its configs decide."""
        if self.node.users.acls.of(self.name):
            self.node.users.changed()

    def _load_spread(self) -> None:
        """The shard's own count may be ahead of this node's copy of the catalogue."""
        stored, known = self.shard.journal.get(SHARD_COUNT_KEY), self.node.known.get(self.name)
        count = 0 if stored is None else keys.unpack(stored, int)
        if count := max(count, 0 if known is None else known.shard_count):
            self.widen(count).load()

    def _drop_clients(self, why: BrokerError) -> None:
        self.shard.closing = True
        for client in list(self.clients.values()):
            if client.drop is not None:
                client.drop(why)
            client.close()
