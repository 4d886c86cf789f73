"""The bridge at /mqtt, as the protocol behind it sees it."""

import asyncio
import os
import random
import socket
from io import BytesIO
from types import SimpleNamespace

import aiohttp
import pytest
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side

from protocols.http.adapter import HttpAdapter
from protocols.http.reframing import PIECE_BYTES, Reframer
from protocols.http.settings import HttpSettings
from protocols.listener import Listener
from tests.core.world import World

CHUNK = bytes(256 * 1024)
MOST_CHUNKS = 400  # far more than the sockets' buffers hold


class Recorder(asyncio.Protocol):
    def __init__(self, listener):
        self.listener = listener
        self.received = 0
        self.full = self.lost = False

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += len(data)

    def pause_writing(self):
        self.full = True

    def resume_writing(self):
        self.full = False

    def connection_lost(self, error):
        self.lost = True


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def settles(condition):
    """Whether it comes true while the loop has time to move whatever can move."""
    for _ in range(20):
        await asyncio.sleep(0.001)
        if condition():
            return True
    return False


@pytest.fixture
async def ends():
    made, node = [], World().node

    def connect(listener):
        made.append(Recorder(listener))
        return made[0]

    adapter = HttpAdapter(node, HttpSettings(), connect)
    server = await asyncio.get_running_loop().create_server(
        lambda: adapter.connection(Listener("http", anonymous_user="device")), "127.0.0.1", 0
    )
    url = "ws://{}:{}/mqtt".format(*server.sockets[0].getsockname())
    async with aiohttp.ClientSession() as session:
        client = await session.ws_connect(url, protocols=["mqtt"], max_msg_size=0)
        await until(lambda: made)
        yield SimpleNamespace(client=client, inner=made[0], node=node)
    server.close()
    await adapter.stop()


async def test_the_protocol_learns_the_peer_and_the_listeners_rules(ends):
    peer = ends.inner.transport.get_extra_info("peername")
    assert peer == ends.client.get_extra_info("sockname")
    assert ends.inner.listener == Listener("mqtt", anonymous_user="device")
    assert ends.node.sockets == 0  # counting it is now the protocol's job


async def test_a_client_that_does_not_read_stops_the_writer_until_it_does(ends):
    inner, written = ends.inner, 0
    while await settles(lambda: not inner.full):
        inner.transport.write(CHUNK)
        written += len(CHUNK)
        assert written < MOST_CHUNKS * len(CHUNK)
    while written:
        written -= len(await ends.client.receive_bytes())
    await until(lambda: not inner.full)


async def test_a_paused_protocol_stops_the_client_and_loses_nothing(ends):
    ends.inner.transport.write(b"welcome")
    ends.inner.transport.pause_reading()
    for sent in range(1, MOST_CHUNKS):  # noqa: B007
        sending = asyncio.ensure_future(ends.client.send_bytes(CHUNK))
        if not await settles(sending.done):
            break
    assert (sending.done(), ends.inner.received) == (False, 0)
    ends.inner.transport.resume_reading()
    await until(lambda: ends.inner.received == sent * len(CHUNK))


async def test_last_words_are_sent_before_the_close(ends):
    ends.inner.transport.write(b"goodbye")
    ends.inner.transport.close()
    assert [frame.data async for frame in ends.client] == [b"goodbye"]
    assert ends.inner.lost


async def test_a_client_that_leaves_while_paused_is_noticed(ends):
    ends.inner.transport.pause_reading()
    await ends.client.close()
    await until(lambda: ends.inner.lost)
    assert ends.inner.transport.is_closing()


async def test_frames_that_wait_are_not_lost_when_the_socket_goes(ends):
    ends.inner.transport.pause_reading()
    for _ in range(3):
        await ends.client.send_bytes(b"publish")
    ends.client.get_extra_info("socket").shutdown(socket.SHUT_WR)
    await until(lambda: ends.inner.lost)
    assert ends.inner.received == 3 * len(b"publish")


async def test_a_large_frame_is_passed_on_before_all_of_it_has_come(ends):
    header = b"\x82\xff" + (1 << 24).to_bytes(8) + bytes(4)
    with socket.socket(fileno=os.dup(ends.client.get_extra_info("socket").fileno())) as raw:
        raw.sendall(header + b"start")
    await until(lambda: ends.inner.received == len(b"start"))


@pytest.mark.parametrize("seed", range(10))
def test_reframing_keeps_every_byte_and_every_ping(seed):
    chance, frames = random.Random(seed), []
    for _ in range(5):
        parts = chance.choice([1, 3])
        for part in range(parts):
            data = chance.randbytes(chance.choice([0, 1, 125, 126, 65_536, 150_001]))
            frames.append(Frame(Opcode.CONT if part else Opcode.BINARY, data, part == parts - 1))
            frames.append(Frame(Opcode.PING, chance.randbytes(chance.randrange(3))))
    sent, reframer, server = BytesIO(), Reframer(), Protocol(Side.SERVER, max_size=PIECE_BYTES)
    sent.writelines(frame.serialize(mask=True) for frame in frames)
    sent.seek(0)

    while data := sent.read(chance.choice([1, 3, 1000, 200_000])):
        server.receive_data(reframer.feed(data))

    def content(frames):
        return b"".join(b"<%b>" % f.data if f.opcode is Opcode.PING else f.data for f in frames)

    assert content(server.events_received()) == content(frames)
