"""Consumers that come and go on one queue: who gets each message, and in what order frames come.

The differences that docs/compatibility/amqp.md lists are left out.
"""

import itertools

from compat.amqp.conversations.raw import RawConversation, Received
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.reader import Reader

# The order of frames is compared within each of these groups. Between them it is a race.
GROUPS = (
    (m.BasicConsumeOk, m.BasicDeliver, m.BasicGetOk, m.BasicCancelOk, m.BasicCancel),
    (m.BasicReturn, m.BasicAck),
    (m.BasicGetEmpty, m.QueuePurgeOk, m.QueueDeleteOk, m.BasicCancel, m.ChannelClose),
)
# Consumers with no limit, with a prefetch and a priority each, or with one window for them all.
ROUND_ROBIN, RANKED, SHARED_WINDOW = MODES = ("round robin", "ranked", "shared window")


class Deliveries(RawConversation):
    def __init__(self, wire, seed, prefix):
        self.mode = MODES[seed % len(MODES)]
        self.consumers = {}  # whether each acknowledges, by tag
        self.numbers = itertools.count()
        self.held = {}  # the consumer that has each delivery tag
        self.count = 0  # of the frames that the last step brought
        super().__init__(wire, seed, prefix)
        self.arguments = self.pick([{}, {}, {"x-single-active-consumer": True}])
        self.window = self.pick([1, 2, 3]) if self.mode == SHARED_WINDOW else 0
        self.declare()
        self.set_window()

    def step(self, least=0):
        """Take a step, and wait until it has brought at least so many frames."""
        weights = {
            self.publish: 35,
            self.settle: 30,
            self.consume: 12,
            self.cancel: 6,
            self.get: 4,
            self.widen: 2,
            self.recover: 2,
            self.purge: 1,
            self.delete: 1,
            self.close: 1,
        }
        (action,) = self.chance.choices(list(weights), list(weights.values()))
        self.picked.clear()
        received = action() or []
        received += self.flush()
        while len(received) < least:
            received.append(self.receive())
        self.count = len(received)
        grouped = [each for group in GROUPS for each in received if each.kind in group]
        return [action.__name__, *grouped]

    def receive(self):
        kind, content = super().receive()
        if kind is m.BasicDeliver:
            reader = Reader(content[0])
            if self.consumers[consumer := reader.short_text()]:
                self.held[reader.long_long()] = consumer
        elif kind is m.BasicCancelOk or kind is m.BasicCancel:
            del self.consumers[content.consumer_tag]
        return Received(kind, content)

    def reopen(self):
        self.consumers.clear()
        self.held.clear()
        super().reopen()
        self.set_window()

    def flush(self):
        """One round trip to the queue, and one more for what that has set off."""
        received = self.ask(m.QueueDeclare(queue=self.prefix, passive=True), m.QueueDeclareOk)
        return received + self.ask(m.AccessRequest(), m.AccessRequestOk)

    def declare(self):
        request = m.QueueDeclare(queue=self.prefix, durable=True, arguments=self.arguments)
        return self.ask(request, m.QueueDeclareOk)

    def set_window(self):
        return self.ask(m.BasicQos(0, self.window, whole_channel=True), m.BasicQosOk)

    def widen(self):
        if self.mode == SHARED_WINDOW:
            self.window += 1
            return self.set_window()
        return None

    def publish(self):
        key = self.prefix + self.pick(["", "", "", "", "-nowhere"])
        body, mode = str(self.chance.random()).encode(), self.pick([b"\1", b"\1", b"\2"])
        request = self.wire.publication(key, body, b"\x10\0" + mode, mandatory=True)
        return self.ask(request, m.BasicAck)

    def consume(self):
        letter = self.pick("abc")
        if any(tag.startswith(letter) for tag in self.consumers):
            return None
        tag = f"{letter}{next(self.numbers)}"
        received, arguments = [], {}
        if self.mode == RANKED:
            received = self.ask(m.BasicQos(0, self.pick([1, 2])), m.BasicQosOk)
            arguments = {"x-priority": "abc".index(letter) - 1}
        no_ack, exclusive = self.chance.random() < 0.15, self.chance.random() < 0.05
        self.consumers[tag] = not no_ack
        request = m.BasicConsume(0, self.prefix, tag, False, no_ack, exclusive, False, arguments)
        return received + self.ask(request, m.BasicConsumeOk)

    def cancel(self):
        if self.consumers:
            return self.ask(m.BasicCancel(self.pick(sorted(self.consumers))), m.BasicCancelOk)
        return None

    def get(self):
        return self.ask(m.BasicGet(0, self.prefix, no_ack=True), m.BasicGetOk, m.BasicGetEmpty)

    def settle(self):
        if self.held:
            tag = self.pick(list(self.held))
            del self.held[tag]
            # In RabbitMQ, a message that is put back races the window that it frees.
            requeue = self.pick([None, None, self.mode != SHARED_WINDOW, False])
            self.wire.send(m.BasicAck(tag) if requeue is None else m.BasicReject(tag, requeue))

    def recover(self):
        if self.mode == SHARED_WINDOW or len(set(self.held.values())) > 1:
            return None
        self.held.clear()
        return self.ask(m.BasicRecover(requeue=True), m.BasicRecoverOk)

    def purge(self):
        return self.ask(m.QueuePurge(queue=self.prefix), m.QueuePurgeOk)

    def delete(self):
        received = self.ask(m.QueueDelete(queue=self.prefix), m.QueueDeleteOk)
        while self.consumers:
            received.append(self.receive())
        # Consumers are cancelled in no particular order.
        cancel = Received(m.BasicCancel, ())
        received = [cancel if each.kind is cancel.kind else each for each in received]
        return received + self.close() + self.declare()

    def close(self):
        received = self.ask(m.ChannelClose(), m.ChannelCloseOk)
        self.reopen()
        return received
