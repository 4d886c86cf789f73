"""Devices by the thousand, which log in on every protocol at once and retry until they are in."""

import asyncio
import io
import struct
from collections import Counter
from queue import SimpleQueue
from types import SimpleNamespace

from broker.access import passwords, users
from broker.shard import keys
from broker.store.changes import Put
from broker.store.cluster import CATALOGUE
from broker.store.local import LocalStore
from protocols.amqp.codec import frames
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import decode_method
from protocols.kafka.codec import encode
from protocols.kafka.codes import Code
from protocols.kafka.schemas.login import SaslAuthenticateRequest, SaslHandshakeRequest
from tests.http.rest import PASSWORD, basic
from tests.mqtt import wire as mqtt

IN, BUSY, CLOSED, GAVE_UP = "in", "busy", "closed", "gave up"
RETRY_SECONDS = 0.5
_PACKETS = mqtt.Client(SimpleNamespace(makefile=io.StringIO), 4)


def enrol(broker, names, admin):
    """Write users to a stopped broker's directory, which spares hashing a password for each."""
    verifiers, outcome = passwords.hash_password(PASSWORD.encode()), SimpleQueue()
    changes = [Put(users.CLOSED_KEY, b"1")]
    for name in (*names, admin):
        account = users.Account(name, users.UserDefinition(admin=name == admin), verifiers, "0")
        changes.append(Put(keys.key(users.KIND, name), keys.pack(account)))
    store = LocalStore(broker.data_dir, lambda action: action())
    try:
        store.open(CATALOGUE).commit(changes, outcome.put)
        assert outcome.get() is None
    finally:
        store.close()


async def _mqtt(reader, writer, name):
    writer.write(_PACKETS.connect_packet(name, login=(name, PASSWORD)))
    code = (await reader.readexactly(4))[3]
    return {0: IN, 3: BUSY}.get(code, code)


async def _amqp(reader, writer, name):
    start = m.ConnectionStartOk({}, "PLAIN", f"\0{name}\0{PASSWORD}".encode())
    opening = m.ConnectionTuneOk(1, 4096, 0), m.ConnectionOpen("/")
    said = (b"".join(frames.method_frame(0, m) for m in each) for each in ([start], opening))
    for data in frames.PROTOCOL_HEADER, *said:
        writer.write(data)
        size = int.from_bytes((await reader.readexactly(frames.HEAD_SIZE))[3:])
        method = decode_method((await reader.readexactly(size + 1))[:-1])
        if isinstance(method, m.ConnectionClose):
            if method.reply_code != 320:
                return method.reply_text
            return BUSY if "busy" in method.reply_text else CLOSED
    return IN


async def _kafka(reader, writer, name):
    login = SaslAuthenticateRequest(auth_bytes=f"\0{name}\0{PASSWORD}".encode())
    for key, request in (17, SaslHandshakeRequest(mechanism="PLAIN")), (36, login):
        body = struct.pack(">hhih", key, 1, 0, -1) + encode(request, 1, False)
        writer.write(struct.pack(">i", len(body)) + body)
        response = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
    code = int.from_bytes(response[4:6])
    return {0: IN, Code.BROKER_NOT_AVAILABLE: BUSY}.get(code, code)


async def _http(reader, writer, name):
    login = basic(name)["Authorization"]
    writer.write(
        f"GET /v1/whoami HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: {login}\r\n\r\n".encode()
    )
    head = await reader.readuntil(b"\r\n\r\n")
    status = int(head.split()[1])
    return BUSY if status == 503 and b"Retry-After" in head else {200: IN}.get(status, status)


LOGINS = {"mqtt": _mqtt, "amqp": _amqp, "kafka": _kafka, "http": _http}


class Crowd:
    """`answers` counts every attempt, by protocol and outcome. Those who get in stay connected."""

    def __init__(self, broker, patience_seconds=60):
        self.answers = Counter()
        self._broker = broker
        self._patience = patience_seconds
        self._connected = []

    async def attempt(self, protocol, name):
        reader, writer = await asyncio.open_connection(*self._broker.listeners[protocol])
        try:
            outcome = await asyncio.wait_for(LOGINS[protocol](reader, writer, name), self._patience)
        except TimeoutError:
            outcome = GAVE_UP
        except (ConnectionError, asyncio.IncompleteReadError):
            outcome = CLOSED
        self.answers[protocol, outcome] += 1
        if outcome == IN:
            self._connected.append(writer)
        else:
            writer.close()
        return outcome

    async def persist(self, protocol, name):
        """A close is Kafka's "busy", and what any client gets that is too slow to log in."""
        while await self.attempt(protocol, name) in (BUSY, GAVE_UP, CLOSED):
            await asyncio.sleep(RETRY_SECONDS)

    async def storm(self, names):
        protocols = list(LOGINS)
        await asyncio.gather(
            *(self.persist(protocols[at % len(protocols)], name) for at, name in enumerate(names))
        )

    def count(self, outcome):
        return sum(self.answers[protocol, outcome] for protocol in LOGINS)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for writer in self._connected:
            writer.close()
        await asyncio.sleep(0)
