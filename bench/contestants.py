"""Starts a broker on a scratch directory, and reads what its processes use. Linux only."""

import importlib
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import trustme

from bench import floor, gauges, rules
from compat import toolchains
from compat.launched import Launched
from compat.ports import HOST

OURS = "Triwire"
PEERS = {
    "kafka": "Apache Kafka",
    "rabbitmq": "RabbitMQ",
    "mosquitto": "Mosquitto",
    "nats": "NATS server",
}
FLOOR = "The floor"
FLOORS = {"mqtt": FLOOR, "log": FLOOR}
VARIANTS = {
    "interpreted": "Triwire, interpreted",
    "permissions": "Triwire, permissions on",
    "rules": "Triwire, 1,000 rules",
}
# The tests run Kafka with settings that make it start sooner and work slower.
AS_SHIPPED = {"kafka": {"config": {}, "jvm": ("-Xmx1g", "-Xms1g")}}
SETTLE_SECONDS = 1
# CPU seconds of work before anything is measured: a JVM compiles its hot code as it goes.
WARM_AFTER = {"kafka": 20}
CONFIGS = {"permissions": rules.FEW_RULES, "rules": rules.THOUSAND_RULES}

TLS_LISTENERS = "".join(
    f'[listeners.{each}]\ntls_cert_file = "{{tls}}"\n' for each in ("amqp", "mqtt")
)
AUTHORITY = "ca.pem"


def _certificate(directory: Path) -> Path:
    """A file with a server's certificate and key. Its authority's is written beside it."""
    authority, file = trustme.CA(), directory / "server.pem"
    authority.cert_pem.write_to_path(directory / AUTHORITY)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(file)
    return file


def scratch(stack: ExitStack) -> Path:
    """The system's temporary directory may be in memory, where a sync costs nothing."""
    toolchains.CACHE.mkdir(exist_ok=True)
    return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=toolchains.CACHE)))


class Contestant(ExitStack):
    """`kind` is OURS, or a key of PEERS, FLOORS or VARIANTS. `compiled` has our wheel."""

    def __init__(self, kind: str, compiled: str, tls: bool = False) -> None:
        super().__init__()
        self.kind = kind
        self.name = (PEERS | FLOORS | VARIANTS).get(kind, OURS)
        self.warm_after = WARM_AFTER.get(kind, 0)
        directory = scratch(self)
        secure = {"tls": _certificate(directory)} if tls else {}
        if kind in FLOORS:
            self.broker = self.enter_context(floor.start(directory, kind))
        elif kind in PEERS:
            peer = importlib.import_module(f"compat.peers.{kind}")
            self.broker = self.enter_context(
                peer.start(directory, **secure, **AS_SHIPPED.get(kind, {}))
            )
            self.ready_seconds = self.broker.ready_seconds
        else:
            config = TLS_LISTENERS.format(**secure) if tls else CONFIGS.get(kind)
            python = None if kind == "interpreted" else compiled
            began = time.monotonic()
            self.broker = self.enter_context(Launched(directory, config=config, python=python))
            self.ready_seconds = time.monotonic() - began
        self.broker.authority_file = directory / AUTHORITY
        time.sleep(SETTLE_SECONDS)
        self._usage = Usage(self.broker.pid)
        self.idle_bytes = self.resident_bytes()

    def cpu_seconds(self) -> float:
        return self._usage.cpu_seconds()

    def cpu_shares(self) -> dict[str, float]:
        """The seconds of each of its parts, if it has several."""
        return {}

    def resident_bytes(self) -> int:
        return self._usage.resident_bytes()


class Usage:
    """What a process and its descendants use."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)

    def cpu_seconds(self) -> float:
        living = self._total(lambda process: gauges.cpu_seconds(process.pid))
        times = self._root.cpu_times()
        return living + times.children_user + times.children_system

    def resident_bytes(self) -> int:
        return self._total(lambda process: process.memory_info().rss)

    def _total(self, read):
        total = 0
        for process in (self._root, *self._root.children(recursive=True)):
            with suppress(OSError, psutil.NoSuchProcess):  # it has just ended
                total += read(process)
        return total
