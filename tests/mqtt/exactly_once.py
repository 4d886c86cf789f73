"""The two client ends of QoS 2, which keep their state when the broker loses its own."""

from tests.mqtt.wire import PUBCOMP, PUBLISH, PUBREC, PUBREL


class Sender:
    """Publishes its bodies, a few at a time and reusing packet ids as soon as it may."""

    def __init__(self, topic, bodies, window):
        self.topic = topic
        self.unsent = list(reversed(bodies))
        self.free = list(range(1, window + 1))
        self.messages = {}  # by id: the body, or None once it has been received

    @property
    def done(self):
        return not self.unsent and not self.messages

    def resume(self, client):
        self.client = client
        for number, body in self.messages.items():
            if body is None:
                client.answer(PUBREL, number)
            else:
                client.send(client.publish_packet(self.topic, body, 2, id=number, dup=True))
        self._fill()

    def handle(self, packet):
        assert packet.kind in (PUBREC, PUBCOMP), packet
        if packet.kind == PUBREC:
            self.messages[packet.id] = None
            self.client.answer(PUBREL, packet.id)
        else:
            del self.messages[packet.id]
            self.free.append(packet.id)
            self._fill()

    def _fill(self):
        while self.free and self.unsent:
            number, body = self.free.pop(), self.unsent.pop()
            self.messages[number] = body
            self.client.send(self.client.publish_packet(self.topic, body, 2, id=number))


class Receiver:
    """Takes a message unless its packet id is one that has not been released."""

    def __init__(self):
        self.bodies = []
        self.unreleased = set()

    def resume(self, client):
        self.client = client

    def handle(self, packet):
        assert packet.kind in (PUBLISH, PUBREL), packet
        if packet.kind == PUBREL:
            self.unreleased.discard(packet.id)
            self.client.answer(PUBCOMP, packet.id)
            return
        if packet.id not in self.unreleased:
            self.unreleased.add(packet.id)
            self.bodies.append(packet.payload)
        self.client.answer(PUBREC, packet.id)
