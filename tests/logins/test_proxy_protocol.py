"""Reading PROXY headers, whole and in pieces."""

import asyncio
import socket
import struct
from ipaddress import ip_address, ip_network

import pytest

from broker.errors import Invalid
from protocols.listener import Listener
from protocols.proxy_protocol import BINARY_START, header_size, read_header
from triwire._server.balancers import listener_for


def binary(source="203.0.113.7", destination="192.0.2.9", command=0x21, extensions=b""):
    ends = ip_address(source), ip_address(destination)
    body = b"".join(each.packed for each in ends) + struct.pack(">HH", 5555, 1883) + extensions
    family = 0x11 if ends[0].version == 4 else 0x21
    return BINARY_START + struct.pack(">BBH", command, family, len(body)) + body


V4 = ("203.0.113.7", 5555), ("192.0.2.9", 1883)
V6 = ("2001:db8::7", 5555), ("2001:db8::9", 1883)
HEADERS = {
    b"PROXY TCP4 203.0.113.7 192.0.2.9 5555 1883\r\n": V4,
    b"PROXY TCP6 2001:DB8:0::7 2001:db8::9 5555 1883\r\n": V6,
    b"PROXY TCP6 ::ffff:203.0.113.7 ::ffff:192.0.2.9 5555 1883\r\n": V4,
    b"PROXY UNKNOWN\r\n": None,
    b"PROXY UNKNOWN anything at all\r\n": None,
    binary(): V4,
    binary("2001:db8::7", "2001:db8::9"): V6,
    binary(extensions=b"\x04\x20\x00" + bytes(0x2000)): V4,
    binary(command=0x20): None,
    BINARY_START + b"\x21\x00\x00\x00": None,
}


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: repr(header[:30]))
def test_a_header_is_read_once_it_is_whole(header):
    assert {header_size(header[:size]) for size in range(len(header))} == {None}
    assert header_size(header + b"\r\nmore\r\n") == len(header)
    assert read_header(header) == HEADERS[header]


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"\x10", "is missing"),
        (b"POST / HTTP/1.1\r\n", "is missing"),
        (b"PROXY " + b"x" * 200, "over 107 bytes"),
        (b"PROXY TCP4 203.0.113.7 192.0.2.9 5555 1883\n", "malformed"),
        (b"PROXY TCP4 203.0.113.7 192.0.2.9 70000 1883\r\n", "malformed"),
        (b"PROXY TCP4 example.test 192.0.2.9 5555 1883\r\n", "malformed"),
        (binary(command=0x31), "unknown version"),
        (BINARY_START + b"\x21\x11\x00\x02ab", "too short"),
    ],
)
def test_a_bad_header_says_what_is_wrong(data, fault):
    with pytest.raises(Invalid, match=fault):
        read_header(data[: header_size(data)])


@pytest.fixture
def ends():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        balancer = socket.create_connection(listening.getsockname())
        balancer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with balancer, listening.accept()[0] as accepted:
            yield balancer, accepted


def prepared(rig, accepted, balancers="127.0.0.0/8"):
    networks = (ip_network(balancers),)
    return asyncio.create_task(listener_for(Listener("mqtt"), networks, rig.node, accepted))


@pytest.mark.parametrize("header", [binary(extensions=bytes(9000)), next(iter(HEADERS))], ids="21")
async def test_a_header_in_pieces_is_taken_and_what_follows_is_left(rig, ends, header):
    balancer, accepted = ends
    preparing = prepared(rig, accepted)

    for piece in header[:1], header[1:14], header[14:-1], header[-1:] + b"hello":
        await asyncio.sleep(0.01)
        balancer.sendall(piece)

    listener = await preparing
    assert ((listener.peer, listener.local), accepted.recv(100)) == (V4, b"hello")


async def test_only_a_balancer_is_believed(rig, ends):
    ends[0].sendall(binary())

    assert (await prepared(rig, ends[1], "10.0.0.0/8")).peer is None


async def test_a_balancer_that_sends_no_header_is_refused_and_logged(rig, ends, caplog):
    ends[0].sendall(b"AMQP\0\0\x09\x01")

    with pytest.raises(ConnectionAbortedError):
        await prepared(rig, ends[1])

    assert "its PROXY header is missing (proxy_protocol)" in caplog.text
