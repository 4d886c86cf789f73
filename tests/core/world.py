"""A node on the memory store and a fake clock, with short ways to publish and consume."""

from broker.delivery.consumer import Consumer
from broker.delivery.policy import Policy
from broker.errors import Unavailable
from broker.messages.envelope import DURABLE, MESH, wrap
from broker.messages.message import Message
from broker.node.node import Node
from broker.queues.definition import QueueDefinition
from broker.settings.core import CoreSettings
from broker.store.memory import MemoryStore
from broker.topics.config import TopicConfig
from tests.core.fake_clock import FakeClock


class Inbox(list):
    """The deliveries that one consumer has been given."""

    consumer: Consumer

    def deliver(self, delivery):
        """Reads the message at once, as a client does: a delivery may be paged out."""
        delivery.received = delivery.message()
        self.append(delivery)

    @property
    def bodies(self):
        return [delivery.received.body.decode() for delivery in self]


class World:
    def __init__(self, **settings):
        self.settings = CoreSettings(**settings)
        self.clock = FakeClock()
        self.store = MemoryStore(self.clock.soon)
        self._start()

    def _start(self):
        self.node = Node(self.settings, self.clock, self.store, resident_bytes=lambda: 0)
        self.namespace = self.node.namespaces["/"]
        self.client = self.namespace.caller("amqp", self.node.users.anonymous)
        self.clock.run()

    def restart(self):
        stopped = []
        self.node.close(lambda: stopped.append(True))
        self.clock.run()
        assert stopped
        self.clock.forget()
        self._start()

    def crash(self):
        """Lose whatever is not yet committed, and start again."""
        self.node.catalogue.close()
        for namespace in self.node.namespaces.values():
            namespace.abandon(Unavailable("crash"))
        self.clock.forget()
        self._start()

    def connect(self, protocol="amqp", user=None, namespace=None, drop=lambda error: None):
        user = self.node.users.by_name[user] if user else self.node.users.anonymous
        return self.node.connect(protocol, ("127.0.0.1", 1), "test", user, namespace, drop)

    def queue(self, name="q", subscriptions=(), durable=True, **policy):
        definition = QueueDefinition(Policy(**policy), durable)
        queue = self.namespace.queues.create(self.client, name, definition)
        self.namespace.exchanges.set_subscriptions(self.client, queue, subscriptions)
        self.clock.run()
        return queue

    def topic(self, name="t", partitions=1, config=None):
        config = TopicConfig(config or {}, self.settings)
        topic = self.namespace.topics.create(self.client, name, partitions, config)
        self.clock.run()
        return topic

    def offer(self, body, key="q", exchange="", *, headers=None, durable=True, **more):
        """Publish, without letting the clock run."""
        client = more.get("client", self.client)
        route = client.namespace.router.route(client, exchange, key)
        pairs = [(name, value.encode()) for name, value in (headers or {}).items()]
        message = Message(body.encode(), more.get("record_key"), pairs)
        envelope = wrap(message, route.address, self.clock.now(), DURABLE if durable else 0)
        envelope.props = more.get("props", envelope.props)
        return client.namespace.router.publish(route, envelope)

    def publish(self, *bodies, **how):
        outcomes = [self.offer(body, **how) for body in bodies]
        self.clock.run()
        return outcomes

    def broadcast(self, subject, *bodies, **how):
        return self.publish(*bodies, key=subject, exchange=MESH, **how)

    def consume(self, queue="q", client=None, **attributes):
        queue = self.namespace.queues.by_name[queue] if isinstance(queue, str) else queue
        inbox = Inbox()
        inbox.consumer = Consumer(client or self.client, "test", inbox.deliver)
        for name, value in attributes.items():
            setattr(inbox.consumer, name, value)
        queue.attach(inbox.consumer)
        self.clock.run()
        return inbox

    def drain(self, queue="q"):
        """Acknowledge all that is ready, and return the bodies."""
        inbox = self.consume(queue)
        inbox.consumer.cancel()
        for delivery in inbox:
            delivery.ack()
        self.namespace.shard.journal.hurry()
        self.clock.run()
        return inbox.bodies
