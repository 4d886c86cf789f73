"""MQTT clients of the simulated broker. They go through the adapter, which times the replies."""

from collections import deque

from tests.mqtt.rig import Pipe
from tests.mqtt.wire import (
    CONNACK,
    FOREVER,
    PUBACK,
    PUBCOMP,
    PUBLISH,
    PUBREC,
    PUBREL,
    SUBACK,
    UNSUBACK,
    Client,
    frame,
    short,
)


def answer(kind, packet_id):
    return frame(kind << 4 | (2 if kind == PUBREL else 0), short(packet_id))


class Line(Pipe):
    """A connection. Its device hears a packet as it is written, which leaves the least slack."""

    def __init__(self, session, hear, version):
        super().__init__(session.mqtt)
        session.mqtt.pipes.append(self)
        self.clock = session.clock
        self.client = Client(self, version)
        self.deaf = False  # what the broker writes from now on is lost
        self._hear = hear

    def write(self, data):
        if not self.deaf:
            self.unread += data
            while self.unread:
                self._hear(self.client.read())

    def cut(self):
        if not self.closed:
            self.closed = True
            self.protocol.connection_lost(None)


class Device:
    """Keeps its own state through everything, and sends its answers when the seed says."""

    def __init__(self, name):
        self.name = name
        self.line = None
        self.welcomed = False  # on this line
        self.known = False  # the broker has confirmed a session that must still be there
        self.unsent = deque()  # packets, each with what to do once the broker has read it

    @property
    def online(self):
        return self.line is not None and not self.line.closed

    def begin(self, session):
        """The broker has restarted, or reloaded its namespace."""
        self.session, self.line, self.welcomed = session, None, False

    def connect(self, version=None, **options):
        """On a new line. If the old one is still open, this takes the session over."""
        if self.line is not None:
            self.line.deaf = True
        chance = self.session.random
        self.line = Line(self.session, self._hear, version or chance.choice((4, 5)))
        self.welcomed = False
        self.unsent.clear()
        usual = {"clean": False, "session_expiry": FOREVER}
        usual["receive_maximum"] = chance.choice((1, 3, 500))
        self.line.sendall(self.line.client.connect_packet(self.name, **usual | options))

    def act(self):
        roll = self.session.random.random()
        if not self.online:
            if roll < 0.6:
                self.connect()
        elif roll < 0.03 or (self.line.deaf and roll < 0.3):
            self.line.cut()
        elif roll < 0.05:
            self.connect()
        elif roll < 0.08:
            self.line.deaf = True
        else:
            self.flush(self.session.random.choice((0, 1, 3, 500)))

    def drain(self):
        """Be connected and answer everything. Says whether that took anything."""
        if not self.online or self.line.deaf:
            self.connect()
            return True
        busy = bool(self.unsent)
        self.flush(len(self.unsent))
        return busy

    def say(self, packet, then=None):
        self.unsent.append((packet, then))

    def flush(self, most):
        for _ in range(min(most, len(self.unsent))):
            if self.line.reading and self.online:
                packet, then = self.unsent.popleft()
                self.line.sendall(packet)
                if then:
                    then()

    def on_welcome(self, resumed):
        assert resumed or not self.known, f"the session of {self.name} is lost"
        self.known = True

    def _hear(self, packet):
        if packet.kind == CONNACK:
            self.welcomed = not packet.reason
            if self.welcomed:
                self.on_welcome(packet.session_present)
        elif packet.kind in (SUBACK, UNSUBACK):
            assert all(reason < 0x80 for reason in packet.reasons), packet
            self.on_confirmation()
        elif packet.kind == PUBLISH:
            self.on_message(packet)
        elif PUBACK <= packet.kind <= PUBCOMP:
            assert packet.reason < 0x80 or packet.kind == PUBCOMP, packet
            self.on_answer(packet.kind, packet.id)


class Publisher(Device):
    """Sees QoS 2 through, and reuses a packet id at once. Unanswered QoS 1 is left in doubt."""

    WINDOW = 6

    def __init__(self, name):
        super().__init__(name)
        self._in_flight = {}  # by id: the arguments of its PUBLISH, or None once it is received
        self._promises = {}

    @property
    def ready(self):
        return self.online and self.welcomed and len(self._in_flight) < self.WINDOW

    def publish(self, topic, body, qos, acknowledged, retain=False):
        packet_id = min(set(range(1, self.WINDOW + 1)) - self._in_flight.keys())
        if qos:
            self._in_flight[packet_id] = {"topic": topic, "payload": body, "qos": qos}
            self._in_flight[packet_id]["retain"] = retain
            self._promises[packet_id] = acknowledged
        self.say(self.line.client.publish_packet(topic, body, qos, retain=retain, id=packet_id))
        self.flush(len(self.unsent))

    def on_welcome(self, resumed):
        super().on_welcome(resumed)
        for packet_id, message in list(self._in_flight.items()):
            if message is None:
                self.say(answer(PUBREL, packet_id))
            elif message["qos"] == 2:
                self.say(self.line.client.publish_packet(**message, dup=True, id=packet_id))
            else:
                del self._in_flight[packet_id]

    def on_answer(self, kind, packet_id):
        if kind == PUBREC:
            self._in_flight[packet_id] = None
            self.say(answer(PUBREL, packet_id))
        else:
            del self._in_flight[packet_id]
        if kind != PUBCOMP:
            self._promises.pop(packet_id)()

    def check_drained(self):
        assert not self._in_flight, f"{self.name} has no answer to {list(self._in_flight)}"


class Subscriber(Device):
    """Subscribes until that is confirmed. It takes a message unless its id is unreleased."""

    def __init__(self, name, text, qos):
        super().__init__(name)
        self.subscribed = False
        self.qos = qos
        self._text = text
        self._unreleased = {}  # bodies by packet id

    def take(self, packet):
        """Use a message. May return what to do once the broker has read its PUBACK."""

    def on_welcome(self, resumed):
        super().on_welcome(resumed)
        if not self.subscribed:
            self.say(self.line.client.subscribe_packet((self._text, self.qos)))

    def on_confirmation(self):
        self.subscribed = True

    def on_message(self, packet):
        self.session.tally["MQTT deliveries"] += 1
        if packet.id in self._unreleased:
            held = self._unreleased[packet.id]
            assert packet.payload == held, f"{self.name}: packet id {packet.id} was still in use"
            assert packet.dup, f"{self.name} got packet {packet.id} again, without being told so"
        else:
            acknowledged = self.take(packet)
            if packet.qos == 1:
                self.say(answer(PUBACK, packet.id), acknowledged)
        if packet.qos == 2:
            self._unreleased[packet.id] = packet.payload
            self.say(answer(PUBREC, packet.id))

    def on_answer(self, kind, packet_id):
        assert kind == PUBREL
        self._unreleased.pop(packet_id, None)
        self.say(answer(PUBCOMP, packet_id))

    def check_drained(self):
        assert not self._unreleased, f"{self.name} was never released from {list(self._unreleased)}"
        queue = self.session.namespace.sessions.by_name[self.name].queue
        counts = (queue.ready, queue.ready_bytes, queue.unacked)
        assert not any(counts), f"{self.name} has had everything, and its session counts {counts}"
