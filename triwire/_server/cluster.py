"""Makes the process a node of a cluster: opens its store, and listens for the other nodes."""

import asyncio
import logging
import os
import socket
import ssl
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import Final

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from broker.node import Node
from broker.store.postgres import PostgresStore
from protocols.link import PROTOCOL, Answering, Links
from protocols.relay import RELAYS, Arrival
from triwire._server.acceptor import Acceptor, listen
from triwire._server.descriptors import Descriptors
from triwire._server.endpoint import Connect, Endpoint, resolve
from triwire._server.keys import SetupError
from triwire._server.settings import ServerSettings

log = logging.getLogger("triwire.cluster")

CERTIFICATE: Final = "link-certificate"
LOOPBACK: Final = ("127.0.0.1", "::1", "localhost")
ON_EVERY_MACHINE: Final = (*LOOPBACK, "0.0.0.0", "::")
# The certificate is the cluster's own and trusts only itself, so it is valid whatever the date.
VALID: Final = (datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC))


def open_store(
    settings: ServerSettings, post: Callable[[Callable[[], None]], None]
) -> PostgresStore:
    name = settings.node_name or _default_name(settings)
    return PostgresStore(settings.store, post, name, settings.lease_ms)


def _default_name(settings: ServerSettings) -> str:
    """Name the node by host, listening address and port, so that two on one machine differ."""
    address = "" if settings.host in ON_EVERY_MACHINE else f"/{settings.host}"
    return f"{socket.gethostname()}{address}:{settings.amqp_port or os.getpid()}"


async def join(
    settings: ServerSettings,
    node: Node,
    adapters: Mapping[str, Connect],
    endpoints: Sequence[Endpoint],
    descriptors: Descriptors,
    running: AsyncExitStack,
) -> None:
    """Listen for other nodes, and tell them this one's addresses."""
    store, cluster = getattr(node.store, "base", node.store), node.cluster
    assert isinstance(store, PostgresStore) and cluster is not None
    pem = store.secret(CERTIFICATE, _make_certificate)
    RELAYS.tls = _context(ssl.PROTOCOL_TLS_CLIENT, pem)
    host = settings.link_host or own_address(settings.host, store.own_address())
    try:
        listening = listen(*resolve(host, settings.link_port))
    except OSError as error:
        raise SetupError(
            f"cannot listen for other nodes on {host}:{settings.link_port}: {error.strerror}; "
            "change link_host or link_port"
        ) from None
    tls = _context(ssl.PROTOCOL_TLS_SERVER, pem)
    node.link = links = Links(node)
    running.callback(links.close)
    served: dict[str, Connect] = {**adapters, PROTOCOL: lambda _: Answering(node)}
    acceptor = Acceptor(listening, lambda: Arrival(node, served), tls, node, descriptors)
    running.callback(acceptor.close)
    kafka = {e.name: _advertised(e, host) for e in endpoints if e.settings.protocol == "kafka"}
    cluster.show(link=(host, listening.getsockname()[1]), kafka=kafka)
    store.started()
    for wait in cluster.when_served, cluster.when_spread:
        outcome: asyncio.Future[Exception | None] = asyncio.Future()
        wait(node.shards(), outcome.set_result)
        if unmet := await asyncio.shield(outcome):  # another node's trouble must not stop this one
            log.warning("starting, although %s", unmet)


def own_address(listening: str, towards_database: str) -> str:
    """An address at which other nodes can reach this one, given its `host` setting.

    It is the address from which this node reaches the database, unless that is loopback.
    """
    if not ip_address(towards_database).is_loopback or listening in LOOPBACK:
        return towards_database
    with suppress(OSError):
        name = socket.gethostname() if listening in ON_EVERY_MACHINE else listening
        for *_, (address, *_) in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM):
            if not (ip_address(address).is_loopback or ip_address(address).is_link_local):
                return str(address)
    log.warning(
        "nodes on other machines cannot reach this one at %s; set link_host", towards_database
    )
    return towards_database


def _advertised(endpoint: Endpoint, link_host: str) -> tuple[str, int]:
    """The address at which other nodes tell Kafka clients to find this one."""
    bound, _, port = endpoint.address.rpartition(":")
    bound = bound.strip("[]")
    host = link_host if ip_address(bound).is_unspecified else bound
    return endpoint.settings.advertised_host or host, endpoint.settings.advertised_port or int(port)


def _make_certificate() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "triwire node")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *VALID
    )
    certificate = builder.sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem) + private


def _context(side: ssl._SSLMethod, pem: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    with tempfile.NamedTemporaryFile() as file:  # the ssl module loads keys from files only
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)
        context.load_verify_locations(file.name)
    return context
