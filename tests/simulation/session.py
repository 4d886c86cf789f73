"""One client's connection to the simulated broker. A crash or a failed commit ends it."""

from types import SimpleNamespace

from broker.delivery.consumer import Consumer
from broker.memory.tally import SHARED_BYTES
from broker.messages.envelope import DURABLE, wrap
from broker.messages.message import Message
from broker.shard.packing import unpack
from protocols.listener import Listener
from protocols.mqtt.adapter import MqttAdapter
from protocols.mqtt.settings import MqttSettings
from tests.simulation.mailbox import Mailbox

MQTT_SETTINGS = MqttSettings(mqtt_sys_interval_ms=0)


def number_in(body):
    return int(body.partition(b" ")[0]) if body else None


def number_of(item):
    return number_in(item.message().body)


class Session:
    def __init__(self, node, random, numbers=None, tally=None):
        self.clock = node.clock
        self.random = random
        self.numbers = numbers  # gives each message its own
        self.tally = tally
        self.open = True
        user = node.users.anonymous
        self.client = node.connect("amqp", ("127.0.0.1", 1), "simulated", user, None, self._dropped)
        self.namespace = self.client.namespace
        self._unasked = []
        self.mqtt = SimpleNamespace(  # all that a `Pipe` needs of its rig
            adapter=MqttAdapter(node, MQTT_SETTINGS, "simulated"),
            listener=Listener("mqtt"),
            clock=node.clock,
            pipes=[],
            stepping=True,
        )

    def _dropped(self, _error):
        self.open = False

    def confirm(self, action):
        """Run an action when a reply to all that was done so far would be sent."""
        unasked, self._unasked = self._unasked, []

        def replied():
            for each in (*unasked, action):
                each()

        self.namespace.shard.journal.when_durable(replied)

    def later(self, action):
        """The same, with the next reply: no client waits for its acknowledgements."""
        self._unasked.append(action)

    def message(self, number, key=None, **headers):
        [size] = self.random.choices((0, 30, 300, 1100, SHARED_BYTES), (40, 40, 12, 7, 1))
        body = b"%d " % number + b"." * size
        return Message(body, key, [(f"x-{name}", b"%d" % n) for name, n in headers.items()])

    def envelope(self, message, address, durable=True):
        return wrap(message, address, self.clock.now(), DURABLE if durable else 0)

    def route(self, key, exchange=""):
        return self.namespace.router.route(self.client, exchange, key)

    def records(self, partition, done):
        """Give `done` all that a reader of committed records sees, as items."""
        items, stable = [], partition.last_stable_offset

        def fetched(entries, end):
            for entry in entries:
                if entry.base < stable and partition.is_committed(entry):
                    items.extend(unpack(entry, partition.topic.address))
            if end < stable:
                partition.log.read(end, 4000, fetched)
            else:
                done([item for item in items if item.offset >= partition.log.start])

        partition.log.read(partition.log.start, 4000, fetched)


class Receiver:
    """A consumer that settles its deliveries when and how the seed says."""

    def __init__(self, name):
        self.mailbox = Mailbox(name)
        self.on_delivery = lambda number: None
        self.held = []

    def attach(self, session, source):
        self._session, self._source = session, source
        self.held = []
        self._consumer = Consumer(session.client, "simulated", self._deliver)
        self._consumer.prefetch = session.random.choice((1, 3, 20, 0))
        self._consumer.paused = session.random.random() < 0.3
        source.attach(self._consumer)

    def _deliver(self, delivery):
        number = number_of(delivery)
        self._session.tally["deliveries"] += 1
        self.mailbox.receive(number, delivery.redelivered, self._session)
        self.on_delivery(number)
        self.held.append((number, delivery))

    def act(self):
        chance = self._session.random
        for _ in range(min(len(self.held), chance.choice((1, 2, 20, len(self.held) - 1)))):
            number, delivery = self.take()
            if chance.random() < 0.2:
                delay = chance.choice((0, 0, 100))
                self.mailbox.retry(number, self._session, delay)
                assert delivery.retry(delay)
            else:
                self._acknowledge(number, delivery)
        if chance.random() < 0.2:
            self._consumer.paused = not self._consumer.paused
            self._consumer.wake()
        elif chance.random() < 0.05:
            for number, _ in self.held:
                self.mailbox.give_back(number)
            self._consumer.close()
            self.attach(self._session, self._source)

    def take(self):
        return self.held.pop(self._session.random.randrange(len(self.held)))

    def drain(self):
        """Acknowledge all that is held, ask for more, and say whether there was anything."""
        held, self.held = self.held, []
        for number, delivery in held:
            self._acknowledge(number, delivery)
        self._consumer.paused, self._consumer.prefetch = False, 0
        self._consumer.wake()
        return bool(held)

    def check_drained(self):
        self.mailbox.check_drained()
        source = self._source
        counts = (source.ready, source.ready_bytes, source.unacked, source.waiting, source.delayed)
        assert not any(counts), f"{self.mailbox.name} is empty, and counts {counts}"

    def _acknowledge(self, number, delivery):
        assert delivery.ack()
        self.mailbox.settle(number, self._session)
