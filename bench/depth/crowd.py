"""The publishers and readers of the mixed trial. Each runs on a thread until the broker dies."""

import json
import random
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from urllib.parse import urlsplit

from bench.depth.queues import HAS_DELIVERY_MODE, HAS_HEADERS, Queues
from bench.load import PATIENCE
from bench.raw.amqp import (
    BASIC_DELIVER,
    BODY_FRAME,
    FRAME,
    HEADER_FRAME,
    U64,
    frame,
    longstr,
    method,
    shortstr,
)
from bench.raw.mqtt import mqtt_str, packet
from bench.tables import MB
from compat.kafka.wire import Wire
from compat.peers.process import HOST
from protocols.kafka.schemas import consumer_groups, fetch, offsets, produce, share
from tests.kafka.batches import CODECS, batch

ID_BYTES = 12
AMQP_FRAME_BYTES = 128 * 1024 - 8
REST_MESSAGE_BYTES = 500_000
BATCH_BYTES = 9 * MB
CONNACK, PUBACK = b"\x20\x02\0\0", b"\x40\x02\0\x01"
UPGRADE = (
    f"GET /mqtt HTTP/1.1\r\nHost: {HOST}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
    "Sec-WebSocket-Protocol: mqtt\r\n\r\n"
).encode()


class Device:
    """An MQTT 3.1.1 client over TCP or a WebSocket, which reads only when it is told to."""

    def __init__(self, port: int, websocket: bool) -> None:
        self.sock = socket.create_connection((HOST, port), PATIENCE)
        self._stream = self.sock.makefile("rb")
        self._websocket = websocket
        if websocket:
            self.sock.sendall(UPGRADE)
            while self._stream.readline().strip():
                pass

    def send(self, data: bytes) -> None:
        if self._websocket:  # one binary frame, whose mask changes nothing
            size = len(data)
            length = bytes([128 | size]) if size < 126 else b"\xff" + U64.pack(size)
            self.sock.sendall(b"\x82" + length + bytes(4))
        self.sock.sendall(data)

    def call(self, data: bytes, answer: bytes) -> None:
        self.send(data)
        if self._stream.read(len(answer) + 2 * self._websocket)[-len(answer) :] != answer:
            raise ConnectionError("the broker refused the client, or has gone")

    def close(self) -> None:
        self._stream.close()
        self.sock.close()


class Crowd:
    """Clients of the subjects, queues and topics whose names start with `prefix`.

    Every body starts with an id. `confirmed` has the ids that the broker has vouched for.
    """

    def __init__(self, broker, prefix: str, topic_id: bytes, partitions: int) -> None:
        self.broker, self.prefix = broker, prefix
        self.over = threading.Event()
        self.confirmed: set[bytes] = set()
        self._topic, self._topic_id, self._partitions = f"{prefix}.m.kafka", topic_id, partitions
        self._ids = count()

    def publish_amqp(self, chance: random.Random, size: int, total: int) -> None:
        with Queues(self.broker) as client:
            for bodies in self._batches(size, total, MB):
                delay = chance.choice([0, 0, chance.randrange(1, 3000)])
                client.fill(_publication(f"{self.prefix}.m.amqp", each, delay) for each in bodies)
                self._confirm(bodies)

    def publish_mqtt(self, chance: random.Random, size: int, total: int) -> None:
        self._publish_as_device(chance, size, total, websocket=False)

    def publish_websocket(self, chance: random.Random, size: int, total: int) -> None:
        self._publish_as_device(chance, size, total, websocket=True)

    def publish_kafka(self, chance: random.Random, size: int, total: int) -> None:
        with Wire(self.broker.kafka) as wire:
            for bodies in self._batches(size, total, chance.choice([MB, BATCH_BYTES])):
                records = batch(*bodies, codec=CODECS[chance.choice(["none", "gzip"])])
                index = chance.randrange(self._partitions)
                parts = [produce.PartitionData(index=index, records=records)]
                data = produce.TopicData(topic_id=self._topic_id, partition_data=parts)
                request = produce.ProduceRequest(acks=-1, timeout_ms=30_000, topic_data=[data])
                (answer,) = wire.call(produce.PRODUCE, request).responses[0].partition_responses
                if not answer.error_code:
                    self._confirm(bodies)

    def publish_rest(self, chance: random.Random, size: int, total: int) -> None:
        subject = f"{self.prefix}/m/rest"
        with closing(self._http()) as http:
            for bodies in self._batches(min(size, REST_MESSAGE_BYTES), total, REST_MESSAGE_BYTES):
                messages = [{"subject": subject, "body": each.decode()} for each in bodies]
                if _post(http, "/v1/publish", messages=messages) is not None:
                    self._confirm(bodies)

    def hoard(self, chance: random.Random, clients: int) -> None:
        """Read a queue, and never acknowledge."""
        with Queues(self.broker) as client:
            client.consume(f"{self.prefix}-hoarded")
            client.fill([])
            while client.sock.recv(MB):
                pass

    def reject(self, chance: random.Random, clients: int) -> None:
        """Take some messages, and then refuse them all at once: for good, or to come again."""
        with Queues(self.broker) as client:
            client.consume(f"{self.prefix}-rejected")
            client.fill([])
            for tag, _ in deliveries(client.sock):
                if chance.random() < 0.05:
                    flags = bytes([chance.choice([1, 1, 3])])
                    client.sock.sendall(method(1, 60, 120, U64.pack(tag) + flags))

    def stall_amqp(self, chance: random.Random, clients: int) -> None:
        with ExitStack() as stalled:
            for number in range(clients):
                client = stalled.enter_context(Queues(self.broker))
                client.consume(f"{self.prefix}-copy-{number % 10}")
                client.fill([])
            self.over.wait()

    def stall_devices(self, chance: random.Random, clients: int) -> None:
        """Subscribe to live and retained messages, read none, and leave a will."""
        will = mqtt_str(f"{self.prefix}/wills") + mqtt_str("w" * chance.choice([10, 60_000]))
        with ExitStack() as stalled:
            for _ in range(clients):
                device = stalled.enter_context(closing(self._device(chance.random() < 0.5, will)))
                wish = mqtt_str(f"{self.prefix}/#") + bytes([chance.randrange(3)])
                device.send(packet(0x82, b"\0\x01" + wish))
            self.over.wait()

    def stall_kafka(self, chance: random.Random, clients: int) -> None:
        parts = [
            fetch.FetchPartition(partition=index, fetch_offset=0, partition_max_bytes=50 * MB)
            for index in range(self._partitions)
        ]
        topics = [fetch.FetchTopic(topic_id=self._topic_id, partitions=parts)]
        request = fetch.FetchRequest(topics=topics, max_wait_ms=500, min_bytes=1, max_bytes=50 * MB)
        with ExitStack() as stalled:
            for _ in range(clients):
                stalled.enter_context(Wire(self.broker.kafka)).send(fetch.FETCH, request)
            self.over.wait()

    def stall_rest(self, chance: random.Random, clients: int) -> None:
        """Ask for messages in each way that REST has, and read no answer."""
        requests = [
            ("GET", f"/v1/queues/{self.prefix}-kept/messages?limit=100", None),
            ("GET", f"/v1/topics/{self._topic}/messages?offset=0&limit=100", None),
            ("GET", f"/v1/retained?pattern={self.prefix}/%3E", None),
            ("GET", f"/v1/tail?pattern={self.prefix}/%3E", None),
            ("POST", f"/v1/queues/{self.prefix}-copy-0/receive", '{"max":1000,"wait_ms":9000}'),
        ]
        with ExitStack() as stalled:
            for _ in range(clients):
                http = stalled.enter_context(closing(self._http()))
                http.request(*chance.choice(requests), {"Content-Type": "application/json"})
            self.over.wait()

    def retry_in_groups(self, chance: random.Random, clients: int) -> None:
        """Receive from many shared groups over REST, and retry or reject what comes."""
        with closing(self._http()) as http:
            while not self.over.is_set():
                group = f"/v1/topics/{self._topic}/groups/{self.prefix}-{chance.randrange(10)}"
                answer = _post(http, f"{group}/receive", max=100, wait_ms=100) or {"messages": []}
                receipts = [each["receipt"] for each in answer["messages"]]
                outcome = chance.choice(["retry", "reject", "ack"])
                _post(http, f"{group}/ack", receipts=receipts, outcome=outcome)

    def share_fetch(self, chance: random.Random, clients: int) -> None:
        """Join Kafka share groups, fetch once in each, and neither read nor acknowledge."""
        parts = [share.SharePartition(partition_index=index) for index in range(self._partitions)]
        topics = [share.ShareTopic(topic_id=self._topic_id, partitions=parts)]
        join = consumer_groups.SHARE_GROUP_HEARTBEAT
        with ExitStack() as stalled:
            for number in range(clients):
                wire = stalled.enter_context(Wire(self.broker.kafka))
                member = {"group_id": f"{self.prefix}-{number % 10}", "member_id": f"m{number}"}
                joining = {"member_epoch": 0, "subscribed_topic_names": [self._topic]}
                wire.call(join, join.request(**member, **joining))
                limits = {"max_wait_ms": 9000, "max_bytes": 50 * MB, "max_records": 500}
                fields = {"share_session_epoch": 0, "min_bytes": 1, **member, **limits}
                wire.send(share.SHARE_FETCH, share.SHARE_FETCH.request(topics=topics, **fields))
            self.over.wait()

    def look_up_times(self, chance: random.Random, clients: int) -> None:
        parts = [
            offsets.ListOffsetsPartition(partition_index=index, timestamp=1)
            for index in range(self._partitions)
        ]
        topics = [offsets.ListOffsetsTopic(name=self._topic, partitions=parts)]
        request = offsets.ListOffsetsRequest(replica_id=-1, topics=topics, timeout_ms=30_000)
        with ExitStack() as asking:
            for _ in range(clients):
                asking.enter_context(Wire(self.broker.kafka)).send(offsets.LIST_OFFSETS, request)
            self.over.wait()

    def redrive(self, chance: random.Random, clients: int) -> None:
        with closing(self._http()) as http:
            while not self.over.wait(chance.uniform(0.5, 2)):
                _post(http, f"/v1/queues/{self.prefix}-dead-0/redrive", to=f"{self.prefix}-copy-1")

    def _publish_as_device(
        self, chance: random.Random, size: int, total: int, websocket: bool
    ) -> None:
        with closing(self._device(websocket, b"")) as device:
            for (body,) in self._batches(size, total, 0):
                topic = mqtt_str(f"{self.prefix}/m/mqtt/{chance.randrange(50)}")
                retain = chance.random() < 0.3
                device.call(packet(0x32 | retain, topic + b"\0\x01" + body), PUBACK)
                self._confirm([body])

    def _device(self, websocket: bool, will: bytes) -> Device:
        port = urlsplit(self.broker.http_url).port if websocket else self.broker.mqtt_port
        device, flags = Device(port, websocket), b"\x0e" if will else b"\x02"
        hello = mqtt_str("MQTT") + b"\x04" + flags + b"\0\0" + mqtt_str("")
        device.call(packet(0x10, hello + will), CONNACK)
        return device

    def _http(self) -> HTTPConnection:
        return HTTPConnection(urlsplit(self.broker.http_url).netloc, timeout=PATIENCE)

    def _batches(self, size: int, total: int, batch_bytes: int) -> Iterator[list[bytes]]:
        """So many bodies in all, in batches of about so many bytes."""
        most, filling = max(1, min(batch_bytes // size, 2000)), b"x" * (size - ID_BYTES)
        while total > 0 and not self.over.is_set():
            yield [b"%0*d" % (ID_BYTES, next(self._ids)) + filling for _ in range(min(most, total))]
            total -= most

    def _confirm(self, bodies: list[bytes]) -> None:
        self.confirmed.update([body[:ID_BYTES] for body in bodies])


def deliveries(sock: socket.socket) -> Iterator[tuple[int, bytes]]:
    """The tag of each AMQP delivery and the id that starts its body, once all of it has come."""
    tag, left, id = 0, 0, b""
    with sock.makefile("rb", MB) as stream:
        while len(head := stream.read(FRAME.size)) == FRAME.size:
            kind, _, size = FRAME.unpack(head)
            payload = stream.read(size + 1)
            if len(payload) <= size:
                return
            if kind == HEADER_FRAME:
                left, id = U64.unpack_from(payload, 4)[0], b""
            elif kind == BODY_FRAME:
                left, id = left - size, id or payload[:ID_BYTES]
            elif payload.startswith(BASIC_DELIVER):
                tag = U64.unpack_from(payload, 5 + payload[4])[0]
            if kind in (HEADER_FRAME, BODY_FRAME) and not left:
                yield tag, id


def _publication(key: str, body: bytes, delay_ms: int) -> bytes:
    headers = longstr(shortstr("x-delay") + b"l" + U64.pack(delay_ms) if delay_ms else b"")
    header = struct.pack(">HHQH", 60, 0, len(body), HAS_HEADERS | HAS_DELIVERY_MODE)
    starts = range(0, len(body), AMQP_FRAME_BYTES)
    return (
        method(1, 60, 40, b"\0\0" + shortstr("amq.topic") + shortstr(key) + b"\0")
        + frame(HEADER_FRAME, 1, header + headers + b"\x02")
        + b"".join(frame(BODY_FRAME, 1, body[at : at + AMQP_FRAME_BYTES]) for at in starts)
    )


def _post(http: HTTPConnection, path: str, **fields) -> dict | None:
    """The answer, or None if the request was refused."""
    http.request("POST", path, json.dumps(fields), {"Content-Type": "application/json"})
    response = http.getresponse()
    text = response.read()
    return json.loads(text) if response.status == 200 else None
