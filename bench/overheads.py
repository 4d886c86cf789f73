"""Two costs that no scenario shows: a record's way to a queue, and a connection that is idle."""

from bench import stock
from bench.contest import Result, measure
from bench.contestants import OURS, Contestant
from bench.load import PATIENCE, Load, fresh_name
from bench.mqtt_scale import memory
from bench.profile import profile
from bench.tables import figure, judged, table
from compat.waiting import eventually
from tests.http.rest import Rest

RECORDS = Load(stock.kafka, 500_000)
MOST_FOR_A_QUEUE_US = 1.45
CONNECTIONS = 10_000
MOST_FOR_A_CONNECTION_KB = 6


def overheads(compiled: str, runs: int, scale: float) -> str:
    without, with_queue = (_records(compiled, runs, scale, queue) for queue in (False, True))
    alone, queued = without.cost, with_queue.cost
    more = judged(queued - alone, queued - alone <= MOST_FOR_A_QUEUE_US)
    count = max(1, round(CONNECTIONS * scale))
    theirs, ours = (_connection_kb(kind, compiled, count) for kind in ("mosquitto", OURS))
    return "\n\n".join(
        [
            table(
                ["Kafka, 100 B", "Alone", "With a durable queue subscribed", "Difference"],
                [["µs a record", figure(alone), figure(queued), more]],
            ),
            f"With the queue: {with_queue.profile}.",
            table(
                [f"{count:,} idle MQTT subscribers", "Mosquitto", OURS],
                [["KB each", figure(theirs), judged(ours, ours <= MOST_FOR_A_CONNECTION_KB)]],
            ),
        ]
    )


def _records(compiled: str, runs: int, scale: float, queue: bool) -> Result:
    count, result, name = max(1, round(RECORDS.count * scale)), Result(), fresh_name()
    with (
        Contestant(OURS, compiled) as ours,
        stock.Program("kafka", ours.broker.kafka, RECORDS, name) as produce,
    ):
        rest, path = Rest(ours.broker.http_url), f"/v1/queues/{name}"
        if queue:
            rest.put(path, subscriptions=[name])

        def send(count: int, rate: float) -> list[float]:
            wanted = rest.get(path)["ready"] + count if queue else 0
            latencies = produce(count, rate)
            if queue:
                eventually(lambda: rest.get(path)["ready"] == wanted, PATIENCE)
            return latencies

        send(count, 0)
        for _ in range(runs):
            measure(ours, send, count, 0, result)
        if queue:
            result.profile = profile(ours.broker.pid, lambda: send(count, 0))
    return result


def _connection_kb(kind: str, compiled: str, count: int) -> float:
    with Contestant(kind, compiled) as broker:
        return (memory(broker, count) - broker.idle_bytes) / count / 1024
