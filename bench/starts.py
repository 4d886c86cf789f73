"""How soon each broker is ready on an empty directory, and the memory that it then holds."""

from statistics import median

from bench.contestants import OURS, Contestant
from bench.tables import MB, figure, judged, table

# The peer's figure divided by Triwire's. Mosquitto sets no target.
TIME_TARGET, MEMORY_TARGET = 10, 2
WITH_TARGETS = ("kafka", "rabbitmq")


def starts(compiled: str, runs: int) -> str:
    names, taken = {}, {kind: [] for kind in (OURS, "interpreted", *WITH_TARGETS, "mosquitto")}
    for _ in range(runs):
        for kind, figures in taken.items():
            with Contestant(kind, compiled) as broker:
                names[kind] = broker.name
                figures.append((broker.ready_seconds, broker.idle_bytes))
    medians = {kind: [*map(median, zip(*each, strict=True))] for kind, each in taken.items()}
    rows = []
    for kind, (seconds, resident) in medians.items():
        slower, larger = seconds / medians[OURS][0], resident / medians[OURS][1]
        free = kind not in WITH_TARGETS
        rows.append(
            [
                names[kind],
                figure(seconds),
                judged(slower, free or slower >= TIME_TARGET),
                figure(resident / MB),
                judged(larger, free or larger > MEMORY_TARGET),
            ]
        )
    return table(["Broker", "Seconds until ready", "÷ Triwire's", "Idle MB", "÷ Triwire's"], rows)
