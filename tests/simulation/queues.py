"""Scenarios on queues: priorities, delays, dead letters, the mesh, and definitions."""

from broker.messages.envelope import MESH
from broker.messages.message import DeliveryProperties
from broker.routing.destination import ROUTED, STORED
from tests.simulation.mailbox import Fate
from tests.simulation.scenario import Scenario


class Work(Scenario):
    """Durable, transient, urgent and delayed messages in one queue."""

    queues = ("work",)

    def declare(self):
        self.make_queue("work", max_priority=1)

    def act(self):
        session, chance = self.session, self.session.random
        route = session.route("work")
        # The rare burst spans several of the blocks in which progress is stored.
        for _ in range(chance.choices((0, 1, 6, 400), (120, 120, 60, 1))[0]):
            number, durable = next(session.numbers), chance.random() < 0.75
            delay, priority = chance.choice([(0, 0)] * 5 + [(0, 1), (20, 0), (1500, 0)])
            message = session.message(number, delay=delay) if delay else session.message(number)
            envelope = session.envelope(message, route.address, durable)
            if priority:
                envelope.props = DeliveryProperties(priority=priority)
            lane = None if delay else priority
            self.mail["work"].send(number, lane, durable, session.clock.now() + delay)
            assert session.namespace.router.publish(route, envelope) == ROUTED | STORED * durable
            if durable:
                self.promise(number, "work")
        super().act()


class DeadLetters(Scenario):
    """A rejected or expired message is in its queue or the dead one: never both, never neither."""

    queues = ("picky", "dead")

    def __init__(self):
        super().__init__()
        self._rejected = set()
        self.receivers["picky"].on_delivery = self._still_alive
        self.receivers["dead"].on_delivery = self._died

    def declare(self):
        policy = {"dead_message_queue": "dead", "respect_dmq_eligible": False}
        self.make_queue("picky", **policy)
        self.make_queue("fleeting", ttl_ms=100, **policy)

    def act(self):
        session, chance = self.session, self.session.random
        queue, mailbox = chance.choice([("picky", "picky"), ("fleeting", "dead")])
        number, route = next(session.numbers), session.route(queue)
        self.mail[mailbox].send(number, queue)
        session.namespace.router.publish(
            route, session.envelope(session.message(number), route.address)
        )
        self.promise(number, mailbox)
        if self.receivers["picky"].held and chance.random() < 0.6:
            self._reject(*self.receivers["picky"].take())
        super().act()

    def _reject(self, number, delivery):
        self._rejected.add(number)
        self.mail["dead"].send(number, None)
        # Owed by the dead queue, unless it turns up in its own again.
        self.mail["dead"].promise(number)
        assert delivery.reject()
        self.mail["picky"].settle(number, self.session)

    def _still_alive(self, number):
        if number in self._rejected:
            self._rejected.remove(number)
            del self.mail["dead"].letters[number]

    def _died(self, number):
        if number in self._rejected:
            self.mail["picky"].letters[number].fate = Fate.SETTLED


class FanOut(Scenario):
    """One publish on the mesh reaches two queues and a topic."""

    queues = ("left", "right")
    shared = ("captured",)

    def declare(self):
        self.make_queue("left", ["events/>"])
        self.make_queue("right", ["events/*", "events/b"])
        self.make_topic("captured", 2, {"subscriptions": "events/>"})

    def act(self):
        session = self.session
        subject, number = session.random.choice(("events/a", "events/b")), next(session.numbers)
        route = session.route(subject, MESH)
        for mailbox in self.mail.values():
            mailbox.send(number, subject)
        session.namespace.router.publish(
            route, session.envelope(session.message(number), route.address)
        )
        self.promise(number, *self.mail)
        super().act()


class Definitions(Scenario):
    """Queues and topics are made, written to and deleted, many in one commit."""

    def __init__(self):
        super().__init__()
        self._history = [{}]  # from the last confirmed: the messages that each name holds

    def begin(self):
        namespace = self.session.namespace
        found = {name: queue.ready for name, queue in namespace.queues.by_name.items()}
        found |= {topic.name: topic.partitions[0].log.end for topic in namespace.topics}
        found = {name: count for name, count in found.items() if name.startswith("brief-")}
        assert found in self._history, f"the definitions are {found}, not one of {self._history}"
        self._history = [found]

    def act(self):
        session = self.session
        kind = session.random.choice(("queue", "topic"))
        name = f"brief-{kind}-{session.random.randrange(2)}"
        state = dict(self._history[-1])
        if name not in state:
            self.make_queue(name) if kind == "queue" else self.make_topic(name, 1)
            state[name] = 0
        elif session.random.random() < 0.4:
            getattr(session.namespace, f"{kind}s").delete(session.client, name)
            del state[name]
        else:
            route = session.route(name, "" if kind == "queue" else MESH)
            session.namespace.router.publish(
                route, session.envelope(session.message(0), route.address)
            )
            state[name] += 1
        self._history.append(state)
        session.confirm(lambda: self._history.pop(0))
