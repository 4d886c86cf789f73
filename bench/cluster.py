"""Durable AMQP through three nodes on PostgreSQL, beside a RabbitMQ quorum queue."""

import io
import time
from contextlib import ExitStack, redirect_stdout
from statistics import median

from bench.contest import contest
from bench.contestants import SETTLE_SECONDS, Contestant, Usage, scratch
from bench.load import Load, LoadError
from bench.raw import drive
from bench.scenarios import Scenario
from bench.tables import figure, judged, table
from compat.cluster.nodes import Nodes
from compat.cluster.postgres import Postgres

SCENARIO = Scenario("cluster", "", "rabbitmq", None, Load(drive.amqp, 50_000, durable=True))
PARTS = OWNER, OTHERS, DATABASE = "Owner", "Other nodes", "PostgreSQL"


class Entrance:
    """The cluster as a contestant, for clients that connect to one of its nodes."""

    kind, warm_after = "cluster", 0

    def __init__(self, name: str, node, parts: dict[str, list[Usage]]) -> None:
        self.name, self.broker, self._parts = name, node, parts

    def cpu_shares(self) -> dict[str, float]:
        return {part: sum(u.cpu_seconds() for u in each) for part, each in self._parts.items()}

    def cpu_seconds(self) -> float:
        return sum(self.cpu_shares().values())

    def resident_bytes(self) -> int:
        return sum(usage.resident_bytes() for each in self._parts.values() for usage in each)


def cluster(compiled: str, runs: int, scale: float) -> str:
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))  # where the nodes leave their logs
        rabbit = stack.enter_context(Contestant(SCENARIO.peer, compiled))
        postgres = stack.enter_context(Postgres())
        nodes = stack.enter_context(Nodes(scratch(stack), postgres.url, compiled))
        started = [nodes.add() for _ in range(3)]
        time.sleep(SETTLE_SECONDS)
        owner = nodes.owner()
        others = [node for node in started if node is not owner]
        parts = {
            OWNER: [Usage(owner.pid)],
            OTHERS: [Usage(node.pid) for node in others],
            DATABASE: [Usage(postgres.process.pid)],
        }
        entrances = [
            Entrance("Triwire, entered at the owner", owner, parts),
            Entrance("Triwire, entered at another node", others[0], parts),
        ]
        results = contest(SCENARIO, [rabbit, *entrances], runs, scale)
        if nodes.owner() is not owner:
            raise LoadError("the namespace moved to another node during the runs")
    return table(
        ["Broker", "A second", "CPU µs in all", *(f"{part}: µs" for part in PARTS)],
        (
            [
                name,
                judged(result.rate, result.rate >= results[rabbit.name].rate),
                figure(result.cost),
                *(figure(median(result.shares_us[p])) if result.shares_us else "" for p in PARTS),
            ]
            for name, result in results.items()
        ),
    )
