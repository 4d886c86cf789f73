"""Takes the PROXY header off a load balancer's connection, before TLS or an adapter sees it."""

import asyncio
import socket
from dataclasses import replace
from typing import Final

from broker.errors import BrokerError, Invalid
from broker.node import Node
from broker.settings import KB, SECOND
from protocols.listener import Listener, Networks, within
from protocols.proxy_protocol import Proxied, header_size, read_header

PEEK_BYTES: Final = 4 * KB


async def listener_for(
    listener: Listener, balancers: Networks, node: Node, client: socket.socket
) -> Listener:
    """The listener as it serves this socket. Raises `OSError` if the socket is to be closed."""
    host, port = client.getpeername()[:2]
    if not within(host, balancers):
        return listener
    try:
        proxied = await _receive(client, node.settings.login_timeout_ms)
    except BrokerError as error:
        node.admission.log_refusal(listener.protocol, f"{host}:{port}", error)
        raise ConnectionAbortedError from None
    if proxied is None:
        return listener
    advertises = listener.advertised_host or listener.advertised_port
    return replace(listener, peer=proxied.source, local=None if advertises else proxied.destination)


async def _receive(client: socket.socket, limit_ms: int) -> Proxied | None:
    """It peeks first, so as to leave all that follows the header in the socket."""
    client.setblocking(False)
    header = b""
    try:
        async with asyncio.timeout(limit_ms / SECOND):
            while True:
                await _readable(client)
                peeked = client.recv(PEEK_BYTES, socket.MSG_PEEK)
                if not peeked:  # as after a balancer's plain check
                    raise ConnectionResetError
                size = header_size(header + peeked)
                header += client.recv(len(peeked) if size is None else size - len(header))
                if len(header) == size:
                    return read_header(header)
    except TimeoutError:
        text = f"no PROXY header came within {limit_ms} ms (proxy_protocol, login_timeout_ms)"
        raise Invalid(text, "setting", "login_timeout_ms") from None


async def _readable(client: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(client.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(client.fileno())
