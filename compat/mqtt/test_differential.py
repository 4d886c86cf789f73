"""Seeded random conversations get the same packets, in the same order, from Triwire and Mosquitto.

The conversations steer round the differences that docs/compatibility/mqtt.md lists, and say where.
"""

import random
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

import pytest

from compat.peers import mosquitto
from tests.mqtt import wire
from tests.mqtt.wire import Client, Clients, Will, frame, padded, short, sized, with_flags

pytestmark = [pytest.mark.extended, pytest.mark.own]

STEPS = 150
# Each has the seed's own name for {}. Mosquitto copies a message once for each filter that matches,
# so a session takes its filters from one list, in which no two overlap.
TOPICS = ["{}", "{}/", "{}/a", "{}/a/b", "{}//b", "{}/A", "{}/é 温.*/>", "/{}", "${}/a"]
FILTER_LISTS = [
    ["{}/#", "+/{}", "${}/#"],
    ["{}", "{}/+", "{}/+/b", "{}/+/>", "/{}/#", "${}/+"],
    ["{}/", "{}/a/#", "{}//+", "{}/A", "{}/é 温.*/+", "/{}", "${}/a"],
]
FORBIDDEN_TOPIC = "$SYS/{}"
SHARED_TOPICS = JOBS, TURNS = "jobs/{}/new", "turns/{}/next"
PROPERTIES = [
    {"content_type": ""},
    {"content_type": "text/é", "payload_format": 1},
    {"payload_format": 0},
    {"correlation": b"\0\xff", "response_topic": "/"},
    {"user": [("k", "1"), ("", ""), ("k", "0")]},
    {"message_expiry": 100_000},
]
# Settings that both brokers have, at Triwire's values.
SETTINGS = "max_inflight_messages 1000\nmax_topic_alias 64\nset_tcp_nodelay true\n"


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with mosquitto.start(tmp_path_factory.mktemp("mosquitto"), SETTINGS) as running:
        yield running


@dataclass
class Side:
    """What one broker has sent a device. Each broker chooses its own packet ids."""

    clients: Clients
    client: Client | None = None
    in_flight: dict = field(default_factory=dict)  # the first byte of the answer due, by packet id

    def describe(self, packet):
        """A packet without what a broker may choose, or None for the end of the connection."""
        if packet is None:
            return None
        if packet.kind == wire.PUBREL:
            self.in_flight[packet.id] = 0x70
        elif packet.kind == wire.PUBLISH and packet.qos:
            self.in_flight[packet.id] = 0x40 if packet.qos == 1 else 0x50
        if packet.kind in (wire.PUBLISH, wire.PUBREL) and packet.id:
            packet.id = list(self.in_flight).index(packet.id)
        for name in ("reason_string", "maximum_packet", "receive_maximum"):
            packet.properties.pop(name, None)
        for name in packet.properties.keys() & {"assigned_id", "message_expiry"}:
            packet.properties[name] = "given"
        if packet.kind in (wire.PUBREC, wire.PUBCOMP) and packet.reason in (0x10, 0x92):
            packet.reason = 0
        if packet.kind == wire.DISCONNECT and packet.reason in (0x81, 0x90):
            packet.reason = 0x82
        return replace(packet, size=0)

    def read(self):
        return self.describe(self.client.read())

    def read_until_quiet(self):
        """What comes before the answer to a ping, ending with None if the connection ends."""
        packets = []
        with suppress(ConnectionError):
            self.client.send(frame(0xC0))
        while (packet := self.read()) and packet.kind != wire.PINGRESP:
            packets.append(packet)
        return packets if packet else [*packets, None]


class Device:
    """One client id, with a connection to each broker or to neither."""

    def __init__(self, client_id, filters, sides):
        self.client_id = client_id
        self.will_topic = f"wills/{client_id}"
        self.filters = filters
        self.sides = self.theirs, self.ours = sides
        self.connected = self.lasting = self.has_will = False
        self.version = 0
        self.aliases = {}
        # Mosquitto ignores a change of these on subscribing again, so each filter keeps its own.
        self.options = {}

    def has_no_local(self):
        return any(options & wire.NO_LOCAL for options in self.options.values())


class Conversation:
    """Its choices depend only on its seed and on Mosquitto's answers so far."""

    def __init__(self, seed, name, brokers):
        self.chance = chance = random.Random(seed)
        self.name = name
        self.devices = [
            Device(f"{name}/{n} é", chance.choice(FILTER_LISTS), [Side(each) for each in brokers])
            for n in range(4)
        ]
        # Retained messages come in no set order, so only one topic has any.
        self.retained = chance.choice(TOPICS).format(name)
        self.any_reason = False  # whether this step's PUBACK may or may not say "no subscribers"
        self.any_order = False  # whether this step's own copy may come before or after its answer

    def step(self):
        device = self.chance.choice(self.devices)
        weights = {
            self.publish: 40,
            self.publish_burst: 5,
            self.subscribe: 18,
            self.unsubscribe: 4,
            self.acknowledge: 16,
            self.release_unknown: 1,
            self.connect: 2,
            self.disconnect: 3,
            self.vanish: 3,
            self.violate: 2,
        }
        (action,) = self.chance.choices(list(weights), list(weights.values()))
        action = action if device.connected else self.connect
        self.any_reason = self.any_order = False
        print(action.__name__, device.client_id, f"version {device.version}")
        action(device)
        for each in [device, *self.devices]:
            if each.connected:
                self.compare(each)

    def compare(self, device):
        """Mosquitto has sent all by the time it answers a ping. Triwire may wait for its disk."""
        expected = device.theirs.read_until_quiet()
        if expected:
            print("   ", device.client_id, "gets", expected)
        got = [device.ours.read() for _ in expected]
        if None in expected:
            device.connected = False
        else:
            got += device.ours.read_until_quiet()
        assert self.comparable(got) == self.comparable(expected), got

    def comparable(self, packets):
        if self.any_reason:
            packets = [replace(p, reason=0) if p and p.reason == 0x10 else p for p in packets]
        if self.any_order:
            packets = sorted(packets, key=lambda packet: packet.kind)
        return packets

    def sometimes(self, odds=0.25):
        return self.chance.random() < odds

    def send(self, device, build):
        """Send each broker the packets that `build(side)` gives, padded and cut alike."""
        digits = self.chance.choice([2, 3, 4]) if device.version < 5 and self.sometimes() else 0
        cut = self.chance.randrange(1, 6) if self.sometimes() else 0
        for side in device.sides:
            data = b"".join(padded(each, digits) if digits else each for each in build(side))
            if side is device.theirs:
                print("    sent", data)
            for piece in filter(None, (data[:cut], data[cut:])):
                side.client.send(piece)

    def topic(self):
        return self.chance.choice([*TOPICS, FORBIDDEN_TOPIC, *SHARED_TOPICS, TURNS]).format(
            self.name
        )

    def payload(self):
        return self.chance.choice([b"", b"\xff\0", b"x" * 200, b"%f" % self.chance.random()])

    def connect(self, device):
        chance, version = self.chance, self.chance.choice([3, 4, 5])
        if device.connected and device.has_will:
            return  # Mosquitto drops some wills when a connection is taken over
        clean = self.sometimes(0.4)
        options = {"clean": clean, "login": chance.choice([(), ("",), ("u",), ("u", b"\xff")])}
        lasting = self.sometimes(0.6) if version == 5 else not clean
        if version == 5:
            options |= {"session_expiry": 600} if lasting else {}
            options |= chance.choice([{}, {"auth_data": b"x"}, {"user": ("", "")}])
            options |= chance.choice([{}, {"maximum_packet": 1000}, {"receive_maximum": 999}])
            options |= chance.choice([{}, {"request_problems": 0}, {"request_response": 1}])
        if self.sometimes(0.4):
            topic = chance.choice([device.will_topic] * 3 + [FORBIDDEN_TOPIC.format(self.name)])
            qos, given = chance.randrange(3), chance.choice([{}, *PROPERTIES])
            options["will"] = Will(topic, self.payload(), qos, self.sometimes(), given)
        elif version == 3 and self.sometimes():
            options["flags"] = chance.choice([0x01, 0x08, 0x20])
        flags = chance.randrange(16) if version == 3 and self.sometimes() else 0
        replaced = [side.client for side in device.sides] if device.connected else []
        if clean or not device.lasting:
            device.options.clear()
            for side in device.sides:
                side.in_flight.clear()
        for side in device.sides:
            side.client = side.clients.dial(version)
        device.connected, device.version, device.aliases = True, version, {}
        device.lasting, device.has_will = lasting, "will" in options
        packet = device.ours.client.connect_packet(device.client_id, **options)
        self.send(device, lambda _: [with_flags(packet, flags)])
        for client in replaced:
            assert {(last.kind, last.reason) for last in client.until_closed()} <= {(14, 0x8E)}

    def publish(self, device):
        chance, topic, payload = self.chance, self.topic(), self.payload()
        qos, id = chance.randrange(3), chance.choice([1, 2, 255, 256, 65535])
        given = {"retain": topic == self.retained and self.sometimes(0.7), "id": id}
        given["dup"] = bool(qos) and self.sometimes()
        sent_topic = topic
        if device.version == 5:
            given |= chance.choice([{}, {}, {"subscription_id": 7}, *PROPERTIES])
            if self.sometimes():
                alias = given["alias"] = chance.choice([1, 2, 64])
                sent_topic = "" if device.aliases.get(alias) == topic else topic
                device.aliases[alias] = topic
        packet = device.ours.client.publish_packet(sent_topic, payload, qos, **given)
        if qos == 2:
            copies = 1 + self.sometimes()  # as after a lost PUBREC
            self.send(device, lambda _: [packet] * copies)
            for _ in range(copies):
                assert device.ours.read() == device.theirs.read()
            flags = chance.randrange(16) if device.version == 3 else 2
            packet = frame(0x60 | flags, short(id) + self.outcome(device))
        self.any_reason = given["retain"] or device.has_no_local()
        self.any_order = "message_expiry" in given or topic == JOBS.format(self.name)
        self.send(device, lambda _: [packet])

    def publish_burst(self, device):
        """Several messages in one write, whose copies must keep their order whatever their QoS."""
        build, chance = device.ours.client.publish_packet, self.chance
        topics = [topic.format(self.name) for topic in chance.choices(TOPICS, k=6)]
        packets = [build(topic, self.payload(), chance.randrange(2)) for topic in topics]
        self.any_reason = device.has_no_local()
        self.any_order = True  # an answer that waits for the disk lets the next copy pass
        self.send(device, lambda _: packets)

    def outcome(self, device):
        """One of the ways in which an acknowledgement or a DISCONNECT can say "success"."""
        endings = [b"", b"\0", b"\0\0", b"\0" + wire.properties(reason_string="ok", user=("", ""))]
        return self.chance.choice(endings) if device.version == 5 else b""

    def some_filters(self, device):
        # Triwire hands an absent member's messages to the others. So no lasting session shares,
        # and the one group with several members takes its messages at QoS 0.
        shared = [f"$share/{self.devices.index(device) or ''}/{JOBS}", f"$share/all/{TURNS}"]
        texts = device.filters if device.lasting else device.filters + shared * 2
        filters = [text.format(self.name) for text in texts]
        # Mosquitto sends a will to the very connection that is ending, so none watches its own.
        filters += [other.will_topic for other in self.devices if other is not device]
        chosen = self.chance.sample(filters, self.chance.randint(device.version != 3, 3))
        return list(dict.fromkeys(chosen))

    def subscribe(self, device):
        chance, wishes = self.chance, []
        for text in self.some_filters(device):
            kept = chance.choice([0, 4, 8, 12]) if device.version == 5 else 0
            kept = device.options.setdefault(text, kept & 8 if "$share" in text else kept)
            qos = 0 if text.startswith("$share/all/") else chance.randrange(3)
            if device.version == 5:
                wishes.append((text, qos | kept | chance.randrange(3) << 4))
            elif not kept:
                wishes.append((text, qos))
        given = chance.choice([{}, {"subscription_id": 1}, {"subscription_id": 268_435_455}])
        if wishes or device.version == 3:
            packet = device.ours.client.subscribe_packet(*wishes, **given)
            self.send(device, lambda _: [packet])

    def unsubscribe(self, device):
        # Mosquitto can answer "success" for a `$` filter that nobody has.
        chosen = self.some_filters(device)
        filters = [text for text in chosen if text in device.options or text[0] != "$"]
        for text in filters:
            device.options.pop(text, None)
        if filters or device.version == 3:
            packet = device.ours.client.unsubscribe_packet(*filters)
            self.send(device, lambda _: [packet])

    def acknowledge(self, device):
        """Answer the oldest messages in flight."""
        count, outcome = self.chance.choice([1, 2, 100]), self.outcome(device)

        def answers(side):
            for id, first in list(side.in_flight.items())[:count]:
                if first != 0x50:
                    del side.in_flight[id]
                yield frame(first, short(id) + outcome)

        self.send(device, answers)

    def release_unknown(self, device):
        self.send(device, lambda _: [frame(0x62, short(999))])

    def disconnect(self, device):
        with_will = device.version == 5 and self.sometimes()
        packet = frame(0xE0, b"\x04" if with_will else self.outcome(device))
        self.send(device, lambda _: [packet])

    def vanish(self, device):
        for side in device.sides:
            side.client.vanish()
        device.connected = False

    def violate(self, device):
        client, name = device.ours.client, self.name
        packets = [
            client.publish_packet(f"{name}/+"),
            client.publish_packet(""),
            client.publish_packet(name.encode() + b"\xff"),
            client.publish_packet(f"{name}\0"),
            client.publish_packet(name, qos=3),
            client.publish_packet(name, dup=True),
            client.subscribe_packet((f"{name}#", 0)),
            client.subscribe_packet((name, 3)),
            client.subscribe_packet(("$share/g", 0)),
            frame(0x32, sized(name) + short(0) + b"\0"),
            frame(0x20, b"\0\0"),
        ]
        packet = self.chance.choice(packets)
        self.send(device, lambda _: [packet])


def test_both_brokers_answer_alike(server, peer, name, differential_seed):
    with ExitStack() as stack:
        brokers = [stack.enter_context(Clients(each, 5)) for each in (peer, server)]
        conversation = Conversation(differential_seed, name, brokers)
        for _ in range(STEPS):
            conversation.step()
