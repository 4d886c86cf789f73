"""Scenarios on MQTT sessions: every QoS, shared subscriptions, retained messages and wills."""

import math
from functools import partial

from broker.messages.envelope import MESH
from broker.messages.message import Message
from broker.messages.patterns import MQTT_SPELLING, parse
from broker.retained.messages import INLINE_BYTES, Selection
from broker.sessions import records
from broker.sessions.retained_replay import BATCH_MESSAGES
from broker.shard import keys
from tests.mqtt.wire import Will, frame
from tests.simulation.devices import Device, Publisher, Subscriber
from tests.simulation.mailbox import Fate, Mailbox
from tests.simulation.scenario import Scenario
from tests.simulation.session import number_in


class DeviceScenario(Scenario):
    devices = ()

    def begin(self):
        super().begin()
        for device in self.devices:
            device.begin(self.session)
            device.act()

    def act(self):
        for device in self.devices:
            device.act()

    def drain(self):
        return sum(device.drain() for device in self.devices)

    def check_drained(self):
        for device in self.devices:
            device.check_drained()


class Addressee(Subscriber):
    """Tells a mailbox what it gets. QoS 2 may never come twice; QoS 1 may, on a later line."""

    def __init__(self, name, text, qos, mailbox):
        super().__init__(name, text, qos)
        self.mailbox = mailbox

    def take(self, packet):
        number = number_in(packet.payload)
        assert packet.qos == min(self.qos, int(packet.topic[-1])), packet
        # No DUP flag is owed: QoS 1 does not wait for its packet id to be stored.
        self.mailbox.receive(number, True, self.line)
        if packet.qos != 1:
            self.mailbox.letters[number].fate = Fate.SETTLED
        return partial(self.mailbox.settle, number, self.session)


class Telemetry(DeviceScenario):
    """Every QoS from a stored session to others: directly, through `$share` and through a queue."""

    def __init__(self):
        super().__init__()
        self.mail = {name: Mailbox(name) for name in ("exact", "casual", "crew", "metered")}
        self._publisher = Publisher("meter")
        self._subscribers = [
            Addressee("exact", "meter/+", 2, self.mail["exact"]),
            Addressee("casual", "meter/#", 1, self.mail["casual"]),
            Addressee("mate-1", "$share/crew/meter/+", 2, self.mail["crew"]),
            Addressee("mate-2", "$share/crew/meter/+", 2, self.mail["crew"]),
            Addressee("worker", "$queue/metered", 1, self.mail["metered"]),
        ]
        self.devices = [self._publisher, *self._subscribers]

    def declare(self):
        self.make_queue("metered", ["meter/*"])

    def act(self):
        super().act()
        for _ in range(self.session.random.choice((1, 1, 3))):
            if self._publisher.ready:
                self._publish(self.session.random.choice((0, 1, 2, 2)))

    def _publish(self, qos):
        number = next(self.session.numbers)
        for name, mailbox in self.mail.items():
            mailbox.send(number, None if name == "crew" else qos, qos > 0)
        owing = [each.mailbox for each in self._subscribers if each.subscribed]
        body = self.session.message(number).body
        self._publisher.publish(
            f"meter/{qos}", body, qos, lambda: [each.promise(number) for each in owing]
        )

    def check_drained(self):
        for mailbox in self.mail.values():
            mailbox.check_drained()
        super().check_drained()


class Mirror(Subscriber):
    """Keeps the last message of each topic, and now and then starts afresh."""

    def __init__(self):
        super().__init__("mirror", "kept/#", 1)
        self.view = {}
        self.restlessness = 0.3

    def connect(self):
        if self.session.random.random() < self.restlessness:
            self.known = self.subscribed = False
            self.view = {}
        super().connect(5, clean=not self.known)

    def take(self, packet):
        self.view[packet.topic] = number_in(packet.payload)


class Retained(DeviceScenario):
    """The last acknowledged message of each topic is kept, and a subscriber ends up with it."""

    def __init__(self):
        super().__init__()
        self._publisher, self._mirror = self.devices = Publisher("keeper"), Mirror()
        # From the last confirmed. None is no message.
        self._histories = {f"kept/{name}": [None] for name in "abc"}

    def declare(self):
        session = self.session
        # So many that they are sent in parts, and a stored session has to keep its place.
        self._many = range(BATCH_MESSAGES + 9 if session.random.random() < 0.1 else 0)
        self._mirror.restlessness = 0 if self._many else 0.3
        for number in self._many:
            address = session.route(f"kept/{number}", MESH).address
            body = Message(b"%d" % number)
            session.namespace.retained.keep(session.envelope(body, address))

    def begin(self):
        super().begin()
        self._audited = False
        self._read(self._audit)

    def act(self):
        super().act()
        session, chance = self.session, self.session.random
        if self._audited and self._publisher.ready:
            topic, history = chance.choice(list(self._histories.items()))
            padding = b"." * chance.choice((0, 0, 0, INLINE_BYTES))
            body = b"" if chance.random() < 0.2 else b"%d " % next(session.numbers) + padding
            history.append(number_in(body))
            self._publisher.publish(topic, body, 1, lambda: self._kept(history, body), True)
            if not self._publisher.unsent and not self._many and chance.random() < 0.2:
                self._read(partial(self._check_fresh, topic, number_in(body), self._changes()))

    def check_drained(self):
        super().check_drained()
        self._read(self._audit)
        self.session.clock.run()
        view = {topic: number for topic, number in self._mirror.view.items() if number is not None}
        assert view == self._found, f"the mirror differs in {view.items() ^ self._found.items()}"

    def _changes(self):
        return self.session.namespace.retained.changes

    def _check_fresh(self, topic, number, changes, found):
        """A read shows even what was not yet on disk when it began."""
        assert found.get(topic) == number or changes != self._changes(), f"{topic} is out of date"

    def _kept(self, history, body):
        del history[: history.index(number_in(body))]

    def _read(self, done):
        session, found = self.session, {}
        selection = Selection(session.client.permissions, parse(MQTT_SPELLING, "kept/#"), [])

        def fetched(page):
            for each in page.messages:
                found[each.address.subject] = number_in(each.message().body)
            if page.following is None:
                done(found)
            else:
                read(page.following)

        read = partial(session.namespace.retained.read, selection, most=1000, done=fetched)
        read(selection.start)

    def _audit(self, found):
        for topic, history in self._histories.items():
            number = found.get(topic)
            assert number in history, f"{topic} retains {number}, not one of {history}"
            history[:] = [number]
        assert all(found.get(f"kept/{n}") == n for n in self._many), "a retained message is lost"
        self._found, self._audited = found, True


class Visitor(Device):
    """Its session expires, and its will is a letter. It returns only if it was last welcomed."""

    def __init__(self, name, mailbox):
        super().__init__(name)
        self._mailbox = mailbox
        self._stay = None
        self._sure, self._possible = set(), set()  # its subscriptions

    def begin(self, session):
        super().begin(session)
        if self._stay is not None:
            self._stay.lost(session.clock.now())

    def act(self):
        session, chance, stay = self.session, self.session.random, self._stay
        roll = chance.random()
        if stay is None or (stay.confirmed and roll < 0.15):
            self._arrive()
        elif not self.online:
            self.check_expiry()
        elif roll < 0.3 and (stay.confirmed or roll < 0.03):
            self.leave()
        elif roll < 0.35 and self.welcomed:
            self.say(frame(0xE0), partial(stay.sign_off, session))
            self.flush(1)
            self.unsent.clear()
        elif self.welcomed and self._sure == self._possible:
            self._toggle(chance.choice(("lamp/a", "lamp/#", "$share/lamps/lamp/b")))
        if self.online:
            self._stay.earliest = session.clock.now()

    @property
    def retired(self):
        return not self.online and self._stay is not None and not self._stay.confirmed

    def leave(self):
        if self.online:
            self._stay.leave(self.session)
            self.line.cut()

    def check_expiry(self):
        if self._stay.confirmed and self._stay.overdue(self.session.clock, self._stay.expiry):
            assert self.name not in self.session.namespace.sessions.by_name, f"{self.name} lingers"

    def _arrive(self):
        session, chance, last = self.session, self.session.random, self._stay
        number, clean = next(session.numbers), chance.random() < 0.2
        expiry, delay = chance.choice((0, 1, 2, 2)), chance.choice((0, 1, 1, 9))
        if self.online:
            last.leave(session)
        self._resumable, self._cancel = {False}, lambda: None
        if last is not None:
            self._resumable, self._cancel = last.interrupt(session.clock, clean)
        self._mailbox.send(number, None, due=math.inf)
        self._stay = Stay(self._mailbox, number, 1000 * expiry, 1000 * delay, session.clock.now())
        will = Will("farewell", b"%d" % number, 1, properties={"will_delay": delay})
        self.connect(5, clean=clean, session_expiry=expiry, will=will)

    def _toggle(self, text):
        client = self.line.client
        self._wanted = self._sure ^ {text}
        self._sure, self._possible = self._sure - {text}, self._sure | {text}
        subscribe = text in self._wanted
        packet = (
            client.subscribe_packet((text, 1)) if subscribe else client.unsubscribe_packet(text)
        )
        self.line.sendall(packet)

    def on_confirmation(self):
        self._sure = self._possible = self._wanted

    def on_welcome(self, resumed):
        assert resumed in self._resumable, f"{self.name} is wrongly told session present={resumed}"
        self._cancel()
        self._stay.confirm()
        found = set(self.session.namespace.sessions.by_name[self.name].subscriptions.by_text)
        assert self._sure <= found <= self._possible if resumed else not found, (self.name, found)
        self._sure = self._possible = found


class Stay:
    """One connection of a visitor: when it ended, and so when its will and its expiry are due."""

    def __init__(self, mailbox, number, expiry, delay, now):
        self.expiry = expiry
        self.confirmed = False
        # It ended between these times. After a crash, it ends when the broker is back.
        self.earliest, self._latest = now, math.inf
        self._stored = False  # whether the time of its end is
        self._wait = min(expiry, delay)
        self._mailbox, self._number = mailbox, number
        self._will = mailbox.letters[number]

    def confirm(self):
        self.confirmed = True
        self._mailbox.promise(self._number)

    def leave(self, session):
        self.earliest = self._latest = session.clock.now()
        self._will.due = self.earliest + self._wait
        session.later(lambda: setattr(self, "_stored", True))

    def lost(self, now):
        if self._latest == math.inf:
            self._will.due = self.earliest + self._wait
        if not self._stored:
            self._latest, self._stored = now, True

    def sign_off(self, session):
        self.leave(session)
        self._will.fate = Fate.SENT
        session.confirm(self._cancel)

    def overdue(self, clock, wait):
        """Whether that long has surely passed since its end, and the broker has seen as much."""
        return self._latest + wait <= clock.now() and not (wait and clock.loop.jobs)

    def interrupt(self, clock, clean):
        """Its client is back. Returns whether it may be resumed, and what to do on being told."""
        now = clock.now()
        if clean or self.overdue(clock, self.expiry):
            if self._will.due < math.inf:
                self._will.due = min(self._will.due, now)
            return {False}, lambda: None
        resumable = {True} if now < self.earliest + self.expiry else {False, True}
        if not self.overdue(clock, self._wait) and not self._will.delivered:
            self._will.fate = Fate.SENT
        return resumable, self._cancel if now < self.earliest + self._wait else lambda: None

    def _cancel(self):
        self._will.due = math.inf


class Lifetimes(Scenario):
    """Sessions expire on time, and a will comes once: when it is due, and unless it is revoked."""

    queues = ("farewells",)

    def __init__(self):
        super().__init__()
        self._visitors = []

    def declare(self):
        self.make_queue("farewells", ["farewell"])

    def begin(self):
        for visitor in self._visitors:
            visitor.begin(self.session)
        super().begin()

    def act(self):
        if sum(not visitor.retired for visitor in self._visitors) < 2:
            self._visitors.append(Visitor(f"visitor-{len(self._visitors)}", self.mail["farewells"]))
            self._visitors[-1].begin(self.session)
        for visitor in self._visitors:
            visitor.act()
        super().act()

    def refused(self):
        """A will that falls due now is refused too, and has nobody to send it again."""
        for letter in self.mail["farewells"].letters.values():
            if not letter.delivered:
                letter.durable, letter.fate = False, Fate.SENT

    def drain(self):
        for visitor in self._visitors:
            visitor.leave()
        return super().drain()

    def check_drained(self):
        super().check_drained()
        sessions, load = self.session.namespace.sessions, self.session.namespace.shard.journal.load
        assert not any(visitor.name in sessions.by_name for visitor in self._visitors)
        held = sum(len(each.subscriptions.by_text) for each in sessions.by_name.values())
        owed = {
            records.SESSION: len(sessions.by_name),
            records.SUBSCRIPTION: held,
            records.SHARE: len(sessions.shares.by_text),
            records.WILL: 0,
        }
        stored = {kind: len(load(keys.under(kind))) for kind in owed}
        assert stored == owed, f"ended sessions have left records: {stored}, not {owed}"
