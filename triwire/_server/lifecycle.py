"""Starts the store, the node, the adapters and the listeners in turn, and stops them in reverse."""

from __future__ import annotations

import asyncio
import logging
import resource
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from broker.node import Node
from broker.settings import CoreSettings
from broker.store import MemoryStore, Registry, Store, StoreSettings
from broker.store.local import LocalStore
from protocols.coalescing import Coalescer
from protocols.output import outbox_of
from triwire import __version__
from triwire._process import READY
from triwire._server.adapters import start_adapters
from triwire._server.clock import LoopClock
from triwire._server.clock_record import ClockSaver, load_record
from triwire._server.collector import Collector, blocks_in_use
from triwire._server.config import Config
from triwire._server.declarations import declare
from triwire._server.descriptors import Descriptors
from triwire._server.endpoint import Connect, Endpoint
from triwire._server.health_socket import open_health_socket
from triwire._server.keys import SetupError, from_home, needing_extra, reporting_store_errors
from triwire._server.logs import start_logging
from triwire._server.objects import check_object_store, with_object_store
from triwire._server.settings import ServerSettings
from triwire._server.stopping import StopScope, reload_event
from triwire._signals import Signals

if TYPE_CHECKING:
    from triwire._server.harness import Harness

log = logging.getLogger("triwire")

CERTIFICATE_WATCH_SECONDS: Final = 5
# A store thread that needs the GIL waits this long for a busy loop to give it up; 5 ms by default.
SWITCH_SECONDS: Final = 0.001
MOST_FILES: Final = 1 << 20


def serve(config: Config, signals: Signals, stop_with_stdin: bool) -> None:
    """Serve until told to stop. Raises `SetupError` if it cannot start."""
    _run(config, config.server.log_level, _serve(config, signals, stop_with_stdin))


def check(config: Config) -> None:
    _run(config, "warning", dry_run(config))


def _run(config: Config, log_level: str, main: Coroutine[Any, Any, None]) -> None:
    start_logging(log_level, config.server.log_format)
    for warning in config.warnings:
        log.warning(warning)
    try:
        from uvloop import run
    except ImportError:
        from asyncio import run  # type: ignore[assignment]
    with reporting_store_errors():
        run(main)


async def dry_run(config: Config) -> None:
    """Raise what `serve` would on an empty store, touching no port and no data."""
    _endpoints(config)
    check_object_store(config)
    async with AsyncExitStack() as running:
        await _start_node(config, running, in_memory=True, dry=True)


async def _serve(config: Config, signals: Signals, stop_with_stdin: bool) -> None:
    reload, stop = reload_event(signals), StopScope(signals, stop_with_stdin)
    endpoints = _endpoints(config)
    _raise_file_limit()
    harness = _harness(config.server, endpoints)

    async def start(running: AsyncExitStack) -> None:
        node, adapters = await _start_node(config, running, config.server.memory, stop.arm, harness)
        refuse_exposure(config, node, endpoints)
        if node.logins.provider is not None:
            node.logins.provider.fetch_keys()
        descriptors = Descriptors(node, len(endpoints))
        for endpoint in endpoints:
            endpoint.open(adapters[endpoint.settings.protocol], node, descriptors)
            running.callback(endpoint.close)
        if node.cluster is not None:
            from triwire._server.cluster import join

            await join(config.server, node, adapters, endpoints, descriptors, running)
        running.callback(asyncio.create_task(_keep_certificates_fresh(endpoints, reload)).cancel)
        if config.server.health_socket_file:
            await open_health_socket(config.server.health_socket_file, node, running)
        sys.setswitchinterval(SWITCH_SECONDS)
        Collector(node.clock, lambda: blocks_in_use(node))

    async with AsyncExitStack() as running, stop:
        await start(running)
        log.info("Triwire %s is serving from %s", __version__, _store_name(config.server))
        print(READY + " ".join(f"{each.name}={each.address}" for each in endpoints), flush=True)
        if harness is not None:
            await harness.replace_nodes(running, start)
        await asyncio.Future()  # until `stop` cancels it
    log.info("stopped")


def _harness(server: ServerSettings, endpoints: Sequence[Endpoint]) -> Harness | None:
    if not server.testing:
        return None
    from triwire._server.harness import Harness

    on_disk = not (server.memory or server.store)
    return Harness(server.testing_key, endpoints, _data_dir(server) if on_disk else None)


def _store_name(server: ServerSettings) -> str:
    if server.memory:
        return "memory"
    return "PostgreSQL" if server.store else str(_data_dir(server).absolute())


def _data_dir(server: ServerSettings) -> Path:
    return from_home(server.data_dir, "--data-dir")


def _endpoints(config: Config) -> list[Endpoint]:
    return [Endpoint(name, settings) for name, settings in config.listeners.items()]


async def _start_node(
    config: Config,
    running: AsyncExitStack,
    in_memory: bool,
    on_store_open: Callable[[], None] = lambda: None,
    harness: Harness | None = None,
    dry: bool = False,
) -> tuple[Node, dict[str, Connect]]:
    clock = LoopClock(asyncio.get_running_loop())
    running.callback(clock.close)
    store: Store
    registry: Registry | None = None
    shared_date: Callable[[], int] | None = None
    if in_memory:
        store = MemoryStore(clock.soon) if harness is None else harness.memory_store(clock)
    elif config.server.store:
        with needing_extra("postgres", "a cluster"):
            from triwire._server.cluster import open_store
        store = shared = open_store(config.server, clock.post)
        registry, shared_date = shared.registry, shared.date
    else:
        store = LocalStore(_data_dir(config.server), clock.post, config.section(StoreSettings))
    running.callback(store.close)
    on_store_open()
    clock.resume(load_record(store), None if shared_date is None else shared_date())
    if not dry:
        store = await with_object_store(config, store, clock, running)
    node = Node(config.section(CoreSettings), clock, store, registry)
    if config.server.read_coalescing_us:
        outbox_of(node).coalescer = Coalescer(clock, config.server.read_coalescing_us)
    stop = partial(_stop_node, node)
    running.push_async_callback(stop if harness is None else harness.unless_crashed(stop))
    if registry is None:
        running.callback(ClockSaver(node, clock.timekeeper).save)
    if node.settings.oidc_issuer or node.settings.oidc_jwks:
        with needing_extra("oidc", "oidc_issuer"):
            from triwire._server.oidc import trust_provider
        trust_provider(config, node, running)
    # Before the loop turns: the node's first work may need the adapters' codecs.
    adapters = await start_adapters(config, node, running, harness)
    await declare(config, node)
    if harness is not None:
        harness.adopt(node, clock)
    return node, adapters


async def _stop_node(node: Node) -> None:
    stopped = asyncio.Event()
    node.close(stopped.set)
    await stopped.wait()


def refuse_exposure(config: Config, node: Node, endpoints: Sequence[Endpoint]) -> None:
    exposed = [e for e in endpoints if not (e.on_loopback or e.settings.require_login)]
    if exposed and node.users.open and not config.server.allow_anonymous:
        raise SetupError(
            f"no user is defined, so anyone who reaches {exposed[0].address} would be an admin; "
            "set TRIWIRE_ADMIN_PASSWORD, or give --allow-anonymous"
        )


async def _keep_certificates_fresh(endpoints: Sequence[Endpoint], asked: asyncio.Event) -> None:
    """Reload when SIGHUP asks for it, and when a file has changed."""
    while True:
        with suppress(TimeoutError):
            # Python 3.11's wait_for would lose a cancellation that came together with a SIGHUP.
            async with asyncio.timeout(CERTIFICATE_WATCH_SECONDS):
                await asked.wait()
        only_if_changed = not asked.is_set()
        asked.clear()
        for endpoint in endpoints:
            endpoint.reload_certificates(only_if_changed)


def _raise_file_limit() -> None:
    """The usual soft limit, 1,024 files, would be the limit on connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_FILES if hard == resource.RLIM_INFINITY else hard
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
