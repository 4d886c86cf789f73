"""What the conversations over a raw connection share: sending a step, and recording its frames."""

import random
from typing import NamedTuple

from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import decode_method

WITH_CONTENT = (m.BasicDeliver, m.BasicGetOk, m.BasicReturn)


class Received(NamedTuple):
    kind: type
    content: object  # the method, or what is compared of it

    def __repr__(self):
        plain = isinstance(self.content, self.kind)
        return repr(self.content) if plain else f"{self.kind.__name__}{self.content}"


class RawConversation:
    """Its choices depend only on its seed and on the answers so far."""

    def __init__(self, wire, seed, prefix):
        self.wire = wire
        self.chance = random.Random(seed)
        self.prefix = prefix
        self.picked = []  # in this step, for the transcript that a failure shows
        wire.call(m.ConfirmSelect())

    def pick(self, options):
        self.picked.append(self.chance.choice(options))
        return self.picked[-1]

    def receive(self):
        while (frame := self.wire.frame())[0] != frames.METHOD:
            pass
        payload = frame[1]
        for kind in WITH_CONTENT:  # these are not decoded, as their keys need not be UTF-8
            if payload[:4] == frames.method_frame(0, kind())[7:11]:
                return Received(kind, (payload[4:], *self.wire.content()))
        method = decode_method(payload)
        assert not isinstance(method, m.ConnectionClose), method
        if isinstance(method, m.ChannelClose):
            return Received(m.ChannelClose, (method.reply_code, method.class_id, method.method_id))
        return Received(type(method), method)

    def until(self, *kinds):
        """What arrives up to one of these methods, or up to an error, which is recovered from."""
        received = [self.receive()]
        while received[-1].kind not in (*kinds, m.ChannelClose):
            received.append(self.receive())
        if received[-1].kind is m.ChannelClose:
            self.wire.send(m.ChannelCloseOk())
            self.reopen()
        return received

    def ask(self, request, *answers):
        self.wire.pipeline(request)
        return self.until(*answers)

    def reopen(self):
        assert self.wire.call(m.ChannelOpen()) == m.ChannelOpenOk()
        assert self.wire.call(m.ConfirmSelect()) == m.ConfirmSelectOk()
