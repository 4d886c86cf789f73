"""What a message costs Triwire with ten times the connections, queues, partitions or backlog."""

from dataclasses import replace
from functools import partial

from bench import stock
from bench.contest import Result, measure
from bench.contestants import OURS, Contestant
from bench.load import Load
from bench.profile import profile
from bench.raw import drive
from bench.tables import figure, judged, table

TARGET = 1.5
FEW, TIMES = 100, 10
BACKLOG = 100_000
LIVE = Load(drive.amqp, BACKLOG, durable=True)
# Each load is run with FEW of what is named, and with TIMES as many.
ROWS = (
    ("MQTT QoS 0", "connections", Load(partial(drive.in_pairs, drive.mqtt), 200_000)),
    ("AMQP transient", "connections", Load(partial(drive.in_pairs, drive.amqp), 100_000)),
    ("AMQP transient", "queues", Load(drive.amqp, 100_000)),
    ("AMQP durable", "queues", Load(drive.amqp, 50_000, durable=True)),
    ("AMQP durable, in bursts", "queues", Load(drive.amqp, 100_000, durable=True, burst=100)),
    ("Kafka, 100 B", "partitions", Load(stock.kafka, 1_000_000)),
)


def growth(compiled: str, runs: int, scale: float) -> str:
    rows, profiles = [], []
    for title, what, load in ROWS:
        loads = [replace(load, **{what: amount}) for amount in (FEW, FEW * TIMES)]
        small, large = (_steady(compiled, each, runs, scale).cost for each in loads)
        rows.append(_row(title, what, FEW, small, large))
        if large / small >= TARGET:
            profiles.append(
                f"{title}, {FEW * TIMES:,} {what}: {_profile(compiled, loads[1], scale)}."
            )

    depth = max(1, round(BACKLOG * scale))
    shallow, deep = (_backlog(compiled, each, runs) for each in (depth, depth * TIMES))
    costs = (fill.cost + drain.cost for fill, drain in (shallow, deep))
    rows.append(_row("AMQP durable", "messages of backlog", depth, *costs))
    live, drained = _steady(compiled, LIVE, runs, scale).rate, deep[1].rate
    return "\n\n".join(
        [
            table(["Load", "From", "To", "µs", "µs at ten times", "Growth"], rows),
            table(
                ["AMQP durable", "Messages a second"],
                [
                    ["Delivered live", figure(live)],
                    [f"Read from a backlog of {depth * TIMES:,}", judged(drained, drained >= live)],
                ],
            ),
            *profiles,
        ]
    )


def _row(title: str, what: str, few: int, small: float, large: float) -> list[str]:
    factor = judged(large / small, large / small < TARGET)
    return [title, f"{few:,} {what}", f"{few * TIMES:,}", figure(small), figure(large), factor]


def _steady(compiled: str, load: Load, runs: int, scale: float) -> Result:
    count, result = max(1, round(load.count * scale)), Result()
    with Contestant(OURS, compiled) as ours, load.generator(ours.broker, load) as send:
        send(count, 0)
        for _ in range(runs):
            measure(ours, send, count, 0, result)
    return result


def _profile(compiled: str, load: Load, scale: float) -> str:
    with Contestant(OURS, compiled) as ours, load.generator(ours.broker, load) as send:
        return profile(ours.broker.pid, partial(send, max(1, round(load.count * scale)), 0))


def _backlog(compiled: str, depth: int, runs: int) -> tuple[Result, Result]:
    """Filling a queue so deep, and draining it."""
    results = Result(), Result()
    with Contestant(OURS, compiled) as ours, drive.amqp_backlog(ours.broker, LIVE) as steps:
        for step in steps:
            step(min(depth, BACKLOG), 0)
        for _ in range(runs):
            for step, result in zip(steps, results, strict=True):
                measure(ours, step, depth, 0, result)
    return results
