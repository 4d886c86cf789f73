"""The clients of a simulated cluster. Each notes what it has sent, and what it was promised."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import count

from broker.delivery.consumer import Consumer
from broker.errors import BrokerError, Unavailable
from broker.messages import codecs
from broker.messages.envelope import DURABLE, MESH, wrap
from broker.messages.message import Message
from broker.queues.definition import QueueDefinition
from broker.shard.quotas import Limits
from broker.shard.shard import partition_shard_name
from broker.shard.tasks import Future, run
from broker.shared_groups.group import GroupDefinition
from broker.topics.config import TopicConfig
from broker.topics.errors import OutOfOrderSequenceNumber
from broker.topics.producers import Origin
from broker.transactions.errors import ConcurrentTransactions
from protocols.kafka.records import entries
from protocols.kafka.records.builder import BatchBuilder

TOPIC, QUEUE, GROUP = "t", "audit", "workers"
PARTITIONS = 4

entries.register()


async def durable(journal):
    """Wait for the open commit. As for a connection that is dropped, it may never end."""
    await Future(lambda done: journal.when_durable(partial(journal.soon, partial(done, None))))


class Connection:
    """A producer's connection to its coordinator, which it replaces when it gets no answer.

    On the older protocol, only the connection tells a late EndTxn from the next transaction's.
    """

    def __init__(self, clients):
        self._clients = clients
        self._id = 1

    async def send(self, serve):
        id = self._id
        reached = [each.node.namespaces["/"] for each in self._clients.cluster.homes()]

        async def served(client):
            if client.namespace not in reached:
                raise Unavailable("the connection ended with the namespace that it had reached")
            client.id = id
            return serve(client)

        try:
            return await self._clients.at_home(served)
        except Unavailable:
            self._id += 1
            raise


class Clients:
    def __init__(self, cluster):
        self.cluster, self.random = cluster, cluster.random
        self.stopping = False
        self.running = 0
        self.shards = []  # of the topic's partitions
        self.acknowledged = {}  # each value's partition and offset, or None if it was not told
        self.transactions = []  # each one's values, and True, False or None for how it ended
        self.consumed = defaultdict(list)  # the shared group's redelivery flags, by value

    async def set_up(self):
        async def declare(client):
            namespace = client.namespace
            topic = namespace.topics.get(TOPIC)
            if topic is None:
                config = TopicConfig({}, client.shard.settings)
                topic = namespace.topics.create(client, TOPIC, PARTITIONS, config)
                queue = namespace.queues.create(client, QUEUE, QueueDefinition())
                namespace.exchanges.set_subscriptions(client, queue, [TOPIC])
                namespace.shared_groups.create(client, topic, GROUP, GroupDefinition())
            return list(topic.shards)

        self.shards = await self._insist(self.at_home, declare)
        tasks = [self._produce(), self._publish(), self._consume(), self._administer()]
        for task in *tasks, self._transact("old", False), self._transact("new", True):
            self.running += 1
            run(task, self._ended)

    def _ended(self, _):
        self.running -= 1

    async def at_home(self, serve):
        """Run a function at the home shard, and answer once what it has changed is durable."""

        async def served(client):
            if client.namespace.outpost:
                raise Unavailable("the home shard has moved")
            try:
                outcome = await serve(client)
            except BrokerError as error:
                outcome = error
            await durable(client.journal)
            return outcome

        return await self.cluster.request(self.cluster.homes(), served)

    async def _insist(self, send, *request):
        """Repeat a request until it succeeds or is refused for good."""
        while True:
            with suppress(Unavailable, ConcurrentTransactions):
                return await send(*request)

    async def _write(self, index, value, origin, name=None, implicit=False):
        """Produce one record, as the Kafka adapter does, and return its offset."""

        async def serve(client):
            topic = client.namespace.topics.get(TOPIC)
            if topic is None:
                raise Unavailable("the topic has yet to come here")
            shard, partition = client.namespace.spread.led(topic, index)
            if shard.verification.needed(client, name, origin, partition):
                await shard.verification.verify(client, name, origin, partition, implicit)
                client.namespace.spread.led(topic, index)
            builder, now = BatchBuilder(0), self.cluster.clock.now()
            builder.add(0, now, None, value.encode(), [])
            batch = codecs.KAFKA_BATCH, builder.finish(0), 1, now, origin
            try:
                offset = client.ingress.produce(client, partition, *batch).offset
            except OutOfOrderSequenceNumber:
                # A node whose lease was ended early has missed the batches before this one.
                if self.cluster.database.fences(
                    partition_shard_name("default", shard.number), partition.epoch
                ):
                    raise Unavailable("it is no longer the leader") from None
                raise
            await durable(shard.journal)
            return offset

        return await self.cluster.request(self.cluster.leaders(self.shards[index]), serve)

    async def _produce(self):
        """An idempotent producer, which sends each record until it is acknowledged."""

        async def init(client):
            return client.namespace.transactions.new_producer()

        identity, sequences = await self._insist(self.at_home, init), defaultdict(count)
        for number in self._rounds():
            index, value = self.random.randrange(len(self.shards)), f"produced-{number}"
            origin = Origin(*identity, next(sequences[index]))
            self.acknowledged[value] = index, await self._insist(self._write, index, value, origin)
            await self.cluster.sleep(300)

    async def _publish(self):
        """Sends on the mesh, and straight to the topic as REST does. It repeats nothing."""

        def envelope(client, value, address):
            message = Message(value.encode(), b"key-%d" % self.random.randrange(3), [])
            return wrap(message, address, client.shard.clock.now(), DURABLE)

        async def on_mesh(values, client):
            route = client.namespace.router.route(client, MESH, TOPIC)
            for value in values:
                client.ingress.publish(route, envelope(client, value, route.address))
            return [None] * len(values)

        async def forwarded(values, client):
            topic = client.namespace.topics.find(TOPIC)
            envelopes = [envelope(client, value, topic.address) for value in values]
            sent = [(topic.partition_for(each), each) for each in envelopes]
            offsets = await Future(partial(client.namespace.home.append, sent))
            if isinstance(offsets, BrokerError):
                raise offsets
            return [(to.index, offset) for (to, _), offset in zip(sent, offsets, strict=True)]

        for number in self._rounds():
            values = [f"published-{3 * number + n}" for n in range(self.random.randint(1, 3))]
            send = self.random.choice([on_mesh, on_mesh, forwarded])
            with suppress(Unavailable):
                places = await self.at_home(partial(send, values))
                self.acknowledged.update(zip(values, places, strict=True))
            await self.cluster.sleep(300)

    async def _transact(self, name, implicit):
        """A transactional producer on either protocol. Now and then it dies, and starts again."""
        identity, sequences, timeout_ms = None, None, self.random.choice([400, 60_000])
        connection = Connection(self)

        def coordinate(method, *arguments):
            def serve(client):
                return method(client, client.namespace.transactions, *arguments)

            return self._insist(connection.send, serve)

        def init(client, it):
            return it.init_producer_id(client, name, timeout_ms, None)

        def add(client, it, identity, index):
            partitions = [client.namespace.topics.find(TOPIC).partitions[index]]
            it.add_partitions(client, name, identity, partitions)

        def end(client, it, identity, committed):
            return it.end(client, name, identity, committed, implicit)

        for number in self._rounds():
            values, outcome = [], False
            try:
                if identity is None:
                    identity, sequences = await coordinate(init), defaultdict(count)
                for index in self.random.sample(range(PARTITIONS), self.random.randint(1, 3)):
                    if not implicit:
                        await coordinate(add, identity, index)
                    values.append(f"{name}-{3 * number + len(values)}")
                    origin = Origin(*identity, next(sequences[index]), True)
                    await self._insist(self._write, index, values[-1], origin, name, implicit)
                choice, outcome = self.random.choice([True, True, True, False, None]), None
                if choice is None:
                    identity, outcome = None, False
                else:
                    before, identity = identity, await coordinate(end, identity, choice)
                    outcome, sequences = (
                        choice,
                        sequences if identity == before else defaultdict(count),
                    )
            except BrokerError:
                identity = None
            self.transactions.append((values, outcome))
            await self.cluster.sleep(350)
        await coordinate(init)  # which ends whatever it has left open

    async def _consume(self):
        """Keeps a consumer on the shared group, wherever the home shard is."""
        while not self.stopping:
            self.attach()
            await self.cluster.sleep(300)

    def attach(self):
        for process in self.cluster.homes():
            process.soon(partial(self._attach, process))

    def _attach(self, process):
        def deliver(delivery):
            self.consumed[delivery.message().body.decode()].append(delivery.redelivered)
            process.after(self.random.randrange(20), partial(acknowledge, delivery))

        def acknowledge(delivery):
            if not namespace.shard.closing:
                delivery.ack()

        namespace = process.node.namespaces.get("/")
        for group in (
            ()
            if namespace is None or process.node.closing
            else namespace.shared_groups.named(GROUP)
        ):
            if not group.reader().consumers:
                node = process.node
                with suppress(Unavailable):
                    client = node.connect("amqp", ("", 0), "", node.users.anonymous, None, None)
                    group.reader().attach(Consumer(client, "worker", deliver))

    async def _administer(self):
        """Adds shards and partitions, and makes and deletes another topic."""

        async def widen(client):
            node = client.namespace.node
            more = Limits(partition_shards=node.known["/"].shard_count + 1)
            node.put_namespace(client.user, "/", more)
            return self.shards

        async def grow(client):
            topic = client.namespace.topics.find(TOPIC)
            client.namespace.topics.change(client, topic, len(topic.partitions) + 1, topic.config)
            return list(topic.shards)

        async def churn(client):
            topics = client.namespace.topics
            if "other" in topics:
                topics.delete(client, "other")
            else:
                topics.create(client, "other", 3, TopicConfig({}, client.shard.settings))
            return self.shards

        for _ in self._rounds():
            await self.cluster.sleep(1200)
            with suppress(Unavailable):
                self.shards = await self.at_home(self.random.choice([widen, grow, churn, churn]))

    def _rounds(self):
        for number in count():
            if self.stopping:
                return
            yield number
