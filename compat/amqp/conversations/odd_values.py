"""Arguments, headers, keys and properties of every field type, at the edges of their ranges.

The differences that docs/compatibility/amqp.md lists are left out.
"""

import itertools
import struct

from compat.amqp.conversations.raw import RawConversation
from protocols.amqp.codec import methods as m
from protocols.amqp.codec import properties as p
from protocols.amqp.codec.binary_keys import decode_key
from protocols.amqp.codec.tables import encode_field, join_table, text_field
from tests.amqp.wire import with_arguments

TEN_YEARS_MS = 315_360_000_000
INTEGERS = [
    code.encode() + struct.pack(f">{layout}", value)
    for code, layout in zip("bBsuIil", "bBhHiIq", strict=True)
    for value in (0, 1, 100)
]
EDGES = [b"b\xff", b"B\xff", b"u\xff\xff", b"i\xff\xff\xff\xff"]
EDGES += map(encode_field, [-1, 255, 256, TEN_YEARS_MS, TEN_YEARS_MS + 1, 2**63 - 1, -(2**63)])
STRINGS = list(map(encode_field, ["", b"", "1", b"1", "pdf", b"pdf", "é", "é".encode()]))
OTHERS = list(map(encode_field, [True, False, None, 1.0, 1.5, ["pdf"], [b"pdf"], {"k": "v"}]))
OTHERS += [b"f\x3f\xc0\0\0", b"D\1\0\0\0\x0f", b"D\2\0\0\0\x96"]
ANY = INTEGERS + EDGES + STRINGS + OTHERS
# Few enough that a binding and a message often agree.
MATCHED = [b"b\1", b"u\0\1", encode_field(1), text_field(b"\xff"), encode_field(b"\xff")]
MATCHED += STRINGS + OTHERS


def texts(*words):
    return [encode_field(word) for word in words]


# Each argument's usual values, which are tried as often as all the rest together.
QUEUE_ARGUMENTS = {
    b"x-message-ttl": INTEGERS + EDGES,
    b"x-max-length": INTEGERS + EDGES,
    b"x-max-length-bytes": INTEGERS + EDGES,
    b"x-max-priority": [b"b\0", b"s\0\2", b"b\xff", encode_field(256)],
    b"x-overflow": texts("drop-head", "reject-publish", "reject-publish-dlx", "Drop-Head"),
    b"x-queue-mode": texts("default", "lazy"),
    b"x-queue-type": texts("classic", "Classic"),
    b"x-single-active-consumer": [b"t\0", b"t\1", b"t\2"],
    b"x-dead-letter-exchange": texts("", "amq.direct", "no such"),
    b"x-dead-letter-routing-key": texts("", "a.b"),
    b"x-max-age": texts("1D"),
    b"x-ha-policy": texts("all"),
    b"\xff": texts("any"),
}
NAME_ENDS = ["", " ", "é", "\0", "/a.b", "#*+", "\\", "%2F", "x" * 200]
KEYS = ["", ".", "a", "a.", "a.b", "a..b", "a/b", "é.b", "\0", "#", "*", "$a", "a" * 255]
PATTERNS = [*KEYS, "*.*", "#.#", "a.*", "*.b", "a*", "#.b", "*.#"]
BINARY_KEYS = [decode_key(raw) for raw in (b"\xff", b"a.\x80", b"\xc3.b")]
HEADERS = [b"h", b"i", b"x-h", b""]
MODES = [*texts("all", "any", "all-with-x", "any-with-x") * 3, *texts("ALL", b"all", None, 1)]
PROPERTIES = {
    p.CONTENT_TYPE: [b"", b"\xff"],
    p.DELIVERY_MODE: [b"\0", b"\1", b"\2", b"\3"],
    p.PRIORITY: [b"\0", b"\xff"],
    p.REPLY_TO: [b"", b"\xff", b"amq.rabbitmq.reply-to"],
    p.EXPIRATION: [b"99999", b"%d" % TEN_YEARS_MS, b"", b"-1", b"1e5", b" 5", b"9" * 12],
    p.MESSAGE_ID: [b"x" * 255],
    p.TIMESTAMP: [bytes(8), b"\xff" * 8],
    p.USER_ID: [b"guest", b"guest", b""],
    p.CLUSTER_ID: [b"c"],
}


class OddValues(RawConversation):
    def __init__(self, wire, seed, prefix):
        super().__init__(wire, seed, prefix)
        self.numbers = itertools.count()
        self.queue = self.name()
        wire.call(m.QueueDeclare(queue=self.queue, exclusive=True))
        self.exchanges = {kind: self.name() for kind in ("direct", "topic", "headers")}
        for kind, name in self.exchanges.items():
            wire.call(m.ExchangeDeclare(exchange=name, type=kind))

    def step(self):
        self.picked.clear()
        actions = [self.declare, self.match_headers, self.match_key, self.carry, self.consume]
        action = self.chance.choice(actions)
        return [action.__name__, *action()]

    def name(self):
        return f"{self.prefix}-{next(self.numbers)}{self.pick(NAME_ENDS)}"

    def table(self, names, values, most):
        return {self.pick(names): self.pick(values) for _ in range(self.chance.randint(0, most))}

    def declare(self):
        """Then again, with one integer of another width or with one argument fewer."""
        names = self.chance.sample(list(QUEUE_ARGUMENTS), self.chance.randint(1, 2))
        usual = [self.chance.choice([QUEUE_ARGUMENTS[name], ANY]) for name in names]
        fields = dict(zip(names, map(self.pick, usual), strict=True))
        self.picked.append(names)
        request = m.QueueDeclare(queue=self.name(), exclusive=True)
        answers = self.ask(with_arguments(request, fields), m.QueueDeclareOk)
        if fields.pop(names[0]) in INTEGERS:
            fields[names[0]] = self.pick(INTEGERS)
        return answers + self.ask(with_arguments(request, fields), m.QueueDeclareOk)

    def match_headers(self):
        wanted = self.table(HEADERS, MATCHED, 2) | self.table([b"x-match"], MODES, 1)
        sent = [self.table(HEADERS, MATCHED, 3) for _ in range(6)]
        sent += [dict.fromkeys(wanted, self.pick(MATCHED)) for _ in range(6)]
        return self.bound("headers", "", wanted, [("", each) for each in [wanted, *sent]])

    def match_key(self):
        messages = [(self.pick(KEYS + BINARY_KEYS), {}) for _ in range(8)]
        return self.bound(self.pick(["direct", "topic"]), self.pick(PATTERNS), {}, messages)

    def bound(self, kind, key, arguments, messages):
        """Which of some messages follow one binding."""
        exchange = self.exchanges[kind]
        binding = {"queue": self.queue, "exchange": exchange, "routing_key": key}
        answers = self.ask(with_arguments(m.QueueBind(**binding), arguments), m.QueueBindOk)
        for sent_key, headers in messages:
            answers += self.publish(exchange, sent_key, {}, headers)
        answers += self.ask(with_arguments(m.QueueUnbind(**binding), arguments), m.QueueUnbindOk)
        return answers + self.drain()

    def carry(self):
        flags = self.chance.sample(list(PROPERTIES), 2)
        properties = {flag: self.pick(PROPERTIES[flag]) for flag in flags}
        headers = self.table([*HEADERS, b"\xff", b"CC", b"x-first-death-queue"], ANY, 3)
        return self.publish("", self.queue, properties, headers) + self.drain()

    def consume(self):
        tag = "tag" + self.pick(NAME_ENDS)
        arguments = self.table([b"x-priority", b"x-stream-offset", b"x-other"], ANY, 1)
        request = with_arguments(m.BasicConsume(0, self.queue, tag), arguments)
        return self.ask(request, m.BasicConsumeOk) + self.ask(m.BasicCancel(tag), m.BasicCancelOk)

    def publish(self, exchange, key, properties, headers):
        table = join_table(dict(sorted(headers.items())))  # as RabbitMQ will deliver it
        raw = p.join_properties(properties | {p.HEADERS: table})
        request = self.wire.publication(key, b"m", raw, exchange=exchange, mandatory=True)
        return self.ask(request, m.BasicAck)

    def drain(self):
        request = m.BasicGet(queue=self.queue, no_ack=True)
        answers = self.ask(request, m.BasicGetOk, m.BasicGetEmpty)
        return answers + self.drain() if answers[-1].kind is m.BasicGetOk else answers
