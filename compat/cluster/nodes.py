"""Three nodes on one database, and the example's HAProxy in front of them."""

import json
import shutil
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from compat.cluster.postgres import Postgres, query
from compat.launched import Launched
from compat.peers.process import HOST, accepts, free_ports, running
from compat.toolchains import CHECKOUT
from compat.waiting import eventually
from triwire._process import PROTOCOLS

LONG_LEASE = "--lease-ms=30s"  # which no pause of a busy machine outlasts
OWNERS = """
SELECT shards.name, nodes.name FROM triwire.shards JOIN triwire.nodes ON life = holder
WHERE lease_until > now()
"""


class Nodes:
    """`url` is the tests' own way to the database; each node may be given another."""

    def __init__(self, directory, url, python=None, env=None):
        self.url = url
        self.by_name = {}
        self._directory = directory
        self._python = python
        self._env = env

    def add(self, *flags, url=None, config=None):
        name = f"node-{len(self.by_name) + 1}"
        (self._directory / name).mkdir()
        flags = [f"--store={url or self.url}", f"--node-name={name}", *flags]
        self.by_name[name] = Launched(
            self._directory / name, flags, config, self._env, self._python
        )
        return self.by_name[name]

    def owners(self):
        """The node of each shard."""
        return {shard: self.by_name[name] for shard, name in query(self.url, OWNERS)}

    def owner(self, other_than=None):
        """The node that serves the default namespace, once there is one."""
        return eventually(lambda: (node := self.owners().get("default")) is not other_than and node)

    def partition_shards(self):
        """The node of each of the default namespace's partition shards that has one, by number."""
        owners = self.owners().items()
        prefix = "default-partitions-"
        return {int(it.removeprefix(prefix)): node for it, node in owners if it.startswith(prefix)}

    def evened_out(self, shards, among):
        """Wait until so many partition shards are shared fairly by these nodes, and return them."""

        def even():
            placed = self.partition_shards()
            counts = [list(placed.values()).count(node) for node in among]
            return sum(counts) == shards and max(counts) - min(counts) <= 1 and placed

        return eventually(even)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for name, node in self.by_name.items():
            node.kill()
            print(f"--- {name}\n{node.log()}", end="")


@contextmanager
def entered_elsewhere(directory, python):
    """A node of three that does not serve the default namespace."""
    with Postgres() as postgres, Nodes(directory, postgres.url, python) as nodes:
        owner, _, entrance = (nodes.add(LONG_LEASE) for _ in range(3))
        assert nodes.owner() is owner
        yield entrance
        assert nodes.owner() is owner


@contextmanager
def entrance(directory, python, config, cluster):
    """One node twice; or of two, the one that has to relay and the one that serves."""
    if not cluster:
        with Launched(directory, ["--memory"], config, python=python) as broker:
            yield broker, broker
        return
    with Postgres() as postgres, Nodes(directory, postgres.url, python) as nodes:
        owner, other = (nodes.add(LONG_LEASE, config=config) for _ in range(2))
        assert nodes.owner() is owner
        yield other, owner


@contextmanager
def spread_out(directory, python, shards, diskless):
    """A node of three that has a partition shard of the default namespace, but not its home."""
    with Postgres() as postgres, Nodes(directory, postgres.url, python) as nodes:
        objects = [f"--object-store={(directory / 'objects').as_uri()}", "--diskless-topics"]
        three = [nodes.add(LONG_LEASE, *objects * diskless) for _ in range(3)]
        body = json.dumps({"partition_shards": shards}).encode()
        headers = {"Content-Type": "application/json"}
        put = Request(f"{three[0].http_url}/v1/namespaces/%2F", body, headers, method="PUT")
        with suppress(HTTPError):  # 503 on a slow machine: stored, but not yet served
            urlopen(put).close()
        placed = nodes.evened_out(shards, three)
        yield next(node for node in placed.values() if node is not nodes.owner())
        assert nodes.partition_shards() == placed


@contextmanager
def balanced(directory, nodes):
    """What clients need to reach the nodes through HAProxy."""
    front = dict(zip(PROTOCOLS, free_ports(len(PROTOCOLS)), strict=True))
    ports = {protocol.upper(): port for protocol, port in front.items()}
    for number, node in enumerate(nodes, start=1):
        ports |= {f"{each.upper()}_{number}": node.listeners[each][1] for each in PROTOCOLS}
    haproxy = shutil.which("haproxy") or "/usr/sbin/haproxy"
    command = [haproxy, "-db", "-f", CHECKOUT / "examples/cluster/haproxy.cfg"]
    with ExitStack() as stack:
        log = directory / "haproxy.log"
        stack.enter_context(running(command, log, lambda: accepts(front["http"]), ports))
        yield SimpleNamespace(
            kafka=f"{HOST}:{front['kafka']}",
            amqp_url=f"amqp://guest:guest@{HOST}:{front['amqp']}/",
            mqtt_host=HOST,
            mqtt_port=front["mqtt"],
            http_url=f"http://{HOST}:{front['http']}",
        )
