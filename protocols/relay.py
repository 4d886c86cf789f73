"""Relays a client's connection to the node that serves its namespace, and accepts it there.

A link between nodes is TLS, with the cluster's certificate on both sides. It opens with a
four-byte length and a `ProxyHeader`; all that follows, both ways, is the client's own protocol.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from ssl import SSLContext
from typing import Any, Final, cast

import msgspec

from broker.errors import Unavailable
from broker.node import Node, NotOwner
from protocols.listener import Listener

log = logging.getLogger("triwire.relay")

PROXY_HEADER: Final = "triwire.proxy_header"  # its name among a relayed transport's extra info
VERSION: Final = 1
MAX_HEADER_BYTES: Final = 64 * 1024
CONNECT_SECONDS: Final = 3
WATCH_MS: Final = 250
# How long a closing socket may take to accept its last bytes.
LINGER_SECONDS: Final = 10


class ProxyHeader(msgspec.Struct):
    """Who is being relayed, and under which listener's rules they came in."""

    version: int
    protocol: str
    listener: str
    anonymous_user: str | None
    require_login: bool
    namespace: str | None
    peer: tuple[str, int]
    local: tuple[str, int]
    secure: bool
    subject: list[list[tuple[str, str]]]  # of a verified client certificate
    replayed: bool = False  # the bytes start with a handshake that has been answered already
    user: str = ""  # or else who the client has proved to be, if anyone
    expires: int | None = None  # when that proof ends, in Unix milliseconds
    certificate_role: str = ""
    forwarded_by: int = 0  # the node that passes on single requests, and serves the others itself


def proxy_header_of(listener: Listener, transport: asyncio.BaseTransport) -> ProxyHeader:
    return ProxyHeader(
        VERSION,
        listener.protocol,
        listener.name,
        listener.anonymous_user,
        listener.require_login,
        listener.namespace,
        listener.peer_of(transport),
        listener.local_of(transport),
        transport.get_extra_info("sslcontext") is not None,
        (transport.get_extra_info("peercert") or {}).get("subject", []),
        certificate_role=listener.certificate_role,
    )


def opening(header: ProxyHeader) -> bytes:
    encoded = msgspec.msgpack.encode(header)
    return len(encoded).to_bytes(4, "big") + encoded


class FramedProtocol(asyncio.Protocol):
    """A connection between nodes whose frames each begin with a four-byte length.

    What is written before it is connected is sent then, after `first`.
    """

    def __init__(self, first: bytes = b"") -> None:
        self.transport: asyncio.Transport | None = None
        self._early = [first] if first else []
        self._unread = bytearray()

    def frame_received(self, frame: bytes) -> None:
        """Handle a frame, which still has its length."""

    def write(self, pieces: list[bytes]) -> None:
        if self.transport is None:
            self._early += pieces
        elif not self.transport.is_closing():
            self.transport.writelines(pieces)

    def abort(self) -> None:
        if self.transport is not None:
            self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        early, self._early = self._early, []
        if early:
            self.write(early)

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= 4 and len(unread) >= (end := 4 + int.from_bytes(unread[:4], "big")):
            frame = bytes(memoryview(unread)[:end])
            del unread[:end]
            self.frame_received(frame)


class End(asyncio.Protocol):
    """One of a relay's two sockets. What it reads goes to the other, at the other's pace."""

    def __init__(self) -> None:
        self.transport: asyncio.Transport | None = None
        self.other = self
        self.early: list[bytes] = []  # for this socket, from before it was there
        self.lost = False
        self.on_lost: Callable[[], None] | None = None
        self._linger: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.writelines(self.early)
        self.early.clear()
        if self.other.lost:
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        if self._linger is not None:
            self._linger.cancel()
        self.other.close()
        if self.on_lost is not None:
            self.on_lost()

    def data_received(self, data: bytes) -> None:
        if self.other.transport is None:
            self.other.early.append(data)
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)

    def pause_writing(self) -> None:
        if self.other.transport is not None and not self.other.transport.is_closing():
            self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.other.transport is not None and not self.other.transport.is_closing():
            self.other.transport.resume_reading()

    def close(self) -> None:
        if self.transport is not None and not self.lost and self._linger is None:
            self.transport.close()
            loop = asyncio.get_running_loop()
            self._linger = loop.call_later(LINGER_SECONDS, self.transport.abort)


class Relays:
    """This process's relays. One ends when its namespace moves: a paused owner closes nothing."""

    def __init__(self) -> None:
        self.tls: SSLContext | None = None  # set when the node joins a cluster
        self._open: dict[tuple[str, int], dict[Callable[[], None], None]] = {}
        self._last_error = ""
        self._tasks: set[asyncio.Task[None]] = set()

    def open(
        self,
        node: Node,
        to: NotOwner,
        header: ProxyHeader,
        client: asyncio.Transport,
        unread: bytes,
    ) -> asyncio.Protocol:
        """Returns the protocol that the client's socket must be handed to."""
        near, far = End(), End()
        near.other, far.other = far, near
        near.transport = client
        far.early = [opening(header), unread]
        client.pause_reading()
        task = asyncio.create_task(self._relay(node, to, near, far))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return near

    def follow(self, node: Node, to: NotOwner, cut: Callable[[], None]) -> Callable[[], None]:
        """Call `cut` if the namespace leaves its owner. Returns what to call when done."""
        route = (to.name, to.owner.id)
        if route not in self._open:
            self._open[route] = {}
            node.clock.after(WATCH_MS, lambda: self._watch(node, route))
        cuts = self._open[route]
        cuts[cut] = None
        return lambda: cuts.pop(cut, None)

    async def connect(self, to: NotOwner, protocol: asyncio.Protocol) -> asyncio.Transport:
        host, port = to.owner.info.link or ("", 0)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                loop = asyncio.get_running_loop()
                return (await loop.create_connection(lambda: protocol, host, port, ssl=self.tls))[0]
        except OSError as error:
            reason = error.strerror or "no answer"
            raise Unavailable(f"{to}, which cannot be reached at {host}:{port}: {reason}") from None

    async def _relay(self, node: Node, to: NotOwner, near: End, far: End) -> None:
        try:
            connection = await self.connect(to, far)
        except Unavailable as error:
            if str(error) != self._last_error:  # once, however fast clients try again
                self._last_error = str(error)
                log.warning("clients are being turned away: %s", error)
            near.close()
            return
        if not far.lost:
            self._last_error = ""
            far.on_lost = self.follow(node, to, connection.abort)
            far.resume_writing()

    def _watch(self, node: Node, route: tuple[str, int]) -> None:
        if self._open[route] and _still_owns(node, *route):
            node.clock.after(WATCH_MS, lambda: self._watch(node, route))
        else:
            for cut in list(self._open.pop(route)):
                cut()


def _still_owns(node: Node, namespace: str, owner_id: int) -> bool:
    cluster = node.cluster
    if cluster is None or not cluster.leased:
        return False
    # A deleted namespace's last owner may yet have to answer the very request that deleted it.
    owner = node.owner(namespace) if namespace in node.known else cluster.view.members.get(owner_id)
    return owner is not None and owner.live and owner.id == owner_id


RELAYS: Final = Relays()


class Relayed(asyncio.Transport):
    """A link from another node, made to look like the client's own socket."""

    def __init__(
        self, connection: asyncio.Transport, header: ProxyHeader, protocol: asyncio.BaseProtocol
    ):
        certificate = {"subject": header.subject} if header.subject else None
        facts: dict[str, Any] = {"peername": header.peer, "sockname": header.local}
        tls = connection.get_extra_info("sslcontext") if header.secure else None
        facts |= {"peercert": certificate, "sslcontext": tls, PROXY_HEADER: header}
        super().__init__(facts)
        self._protocol = protocol
        for name in _PASSED_ON:
            setattr(self, name, getattr(connection, name))

    def get_protocol(self) -> asyncio.BaseProtocol:
        return self._protocol


_PASSED_ON: Final = (
    *("write", "writelines", "close", "abort", "is_closing", "pause_reading", "resume_reading"),
    *("set_write_buffer_limits", "get_write_buffer_size"),
)


class Arrival(asyncio.Protocol):
    """The owner's end of a link: it reads the proxy header, then feeds an adapter."""

    def __init__(
        self, node: Node, adapters: Mapping[str, Callable[[Listener], asyncio.BaseProtocol]]
    ) -> None:
        self._node = node
        self._adapters = adapters
        self._head = b""
        self._protocol = asyncio.Protocol()
        self._arrived = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._connection = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def data_received(self, data: bytes) -> None:
        if self._arrived:
            self._protocol.data_received(data)
            return
        self._head += data
        end = 4 + min(int.from_bytes(self._head[:4], "big"), MAX_HEADER_BYTES)
        if len(self._head) < end:
            return
        self._arrived = True
        try:
            self._accept(msgspec.msgpack.decode(self._head[4:end], type=ProxyHeader))
        except (msgspec.DecodeError, Unavailable) as error:
            log.error("a link from another node is refused: %s", error)
            self._connection.close()
        rest, self._head = self._head[end:], b""
        if rest:
            self._protocol.data_received(rest)

    def _accept(self, header: ProxyHeader) -> None:
        cluster = self._node.cluster
        if cluster is None or header.version > VERSION or header.protocol not in self._adapters:
            spoken = f"{header.protocol} over version {header.version} of the link"
            raise Unavailable(f"it speaks {spoken}, which this node does not")
        host, port = cluster.info.kafka.get(header.listener, (None, None))
        rules = (header.anonymous_user, header.require_login, (), header.namespace)
        listener = Listener(
            header.protocol, header.listener, host, port, *rules, header.certificate_role
        )
        self._protocol = cast(asyncio.Protocol, self._adapters[header.protocol](listener))
        self._protocol.connection_made(Relayed(self._connection, header, self._protocol))
