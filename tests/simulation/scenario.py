"""A scenario is one kind of client of the simulated broker, with its model of what it is owed."""

from broker.delivery.policy import Policy
from broker.queues.definition import QueueDefinition
from broker.shared_groups.group import GroupDefinition
from broker.topics.config import TopicConfig
from tests.simulation.session import Receiver


class Scenario:
    session = None
    queues = ()  # the names of those that it consumes
    shared = ()  # the topics that it consumes through a shared group

    def __init__(self):
        self.receivers = {name: Receiver(name) for name in (*self.queues, *self.shared)}
        self.mail = {name: receiver.mailbox for name, receiver in self.receivers.items()}

    def declare(self):
        """Make its definitions. They all share one commit."""

    def begin(self):
        """A session has started, on what a crash or a failure left."""
        namespace, client = self.session.namespace, self.session.client
        for name in self.queues:
            self.receivers[name].attach(self.session, namespace.queues.by_name[name])
        for name in self.shared:
            group = namespace.shared_groups.find(client, namespace.topics.find(name), "shared")
            self.receivers[name].attach(self.session, group.reader())

    def act(self):
        """Do one thing. The default is to answer some deliveries."""
        if self.receivers:
            self.session.random.choice(list(self.receivers.values())).act()

    def refused(self):
        """Publishers are being refused, as they are while checkpoints fail."""

    def drain(self):
        """Take and answer all that is left, and say whether there was anything."""
        return sum(receiver.drain() for receiver in self.receivers.values())

    def check_drained(self):
        for receiver in self.receivers.values():
            receiver.check_drained()

    def make_queue(self, name, subscriptions=(), **policy):
        namespace, client = self.session.namespace, self.session.client
        queue = namespace.queues.create(client, name, QueueDefinition(Policy(**policy)))
        namespace.exchanges.set_subscriptions(client, queue, subscriptions)

    def make_topic(self, name, partitions, config=None):
        namespace, client = self.session.namespace, self.session.client
        config = TopicConfig(config or {}, namespace.shard.settings)
        topic = namespace.topics.create(client, name, partitions, config)
        if name in self.shared:
            namespace.shared_groups.create(client, topic, "shared", GroupDefinition())

    def partitions(self, topic):
        return self.session.namespace.topics.find(topic).partitions

    def promise(self, number, *names):
        """Once the publisher would have its acknowledgement, these owe the message."""
        self.session.confirm(lambda: [self.mail[name].promise(number) for name in names])
