"""Runs one scenario on several brokers in turns, so that a noisy moment falls on all of them."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from bench import floor
from bench.contestants import OURS, PEERS, Contestant
from bench.load import Load, Send
from bench.profile import profile
from bench.scenarios import Scenario

LATENCY_SECONDS = 1


@dataclass
class Result:
    """One broker in one scenario: a figure for each run, and the latencies of all."""

    cpu_us: list[float] = field(default_factory=list)
    per_second: list[float] = field(default_factory=list)
    resident_bytes: int = 0
    latencies: list[float] = field(default_factory=list)
    shares_us: dict[str, list[float]] = field(default_factory=dict)
    profile: str = ""  # where its CPU goes, if it has missed a target

    @property
    def cost(self) -> float:
        return median(self.cpu_us)

    @property
    def rate(self) -> float:
        return median(self.per_second)

    def percentile_ms(self, percent: int) -> float | None:
        ordered = sorted(self.latencies)
        return ordered[len(ordered) * percent // 100] * 1000 if ordered else None


def contest(
    scenario: Scenario,
    contestants: Sequence[Contestant],
    runs: int,
    scale: float,
    against: Result | None = None,
) -> dict[str, Result]:
    """`against` is Triwire's result in the scenario that this one is compared with, if any."""
    load = scenario.load
    count = max(1, round(load.count * scale))
    results = {contestant.name: Result() for contestant in contestants}
    with ExitStack() as sessions:
        turns = [
            (
                each,
                sessions.enter_context(_generator(each, load)(each.broker, load)),
                results[each.name],
            )
            for each in contestants
        ]
        for contestant, send, _ in turns:
            warm = contestant.warm_after * scale
            warm = max(warm, contestant.cpu_seconds() + warm / 4)  # each load has code of its own
            send(count, load.rate)
            while contestant.warm_after and contestant.cpu_seconds() < warm:
                send(count, load.rate)
        for _ in range(runs):
            for contestant, send, result in turns:
                measure(contestant, send, count, load.rate, result)
        if scenario.pipelined and OURS in results:
            half = results[PEERS[scenario.peer]].rate / 2
            paced = min(count, 1 + round(half * LATENCY_SECONDS))
            for _ in range(runs):
                for contestant, send, result in turns:
                    if contestant.name in (OURS, PEERS[scenario.peer]):
                        os.sync()
                        result.latencies += send(paced, half)
        theirs = against or results.get(PEERS[scenario.peer])
        for contestant, send, result in turns:
            if contestant.name == OURS and theirs and _missed(scenario, result, theirs):
                result.profile = profile(contestant.broker.pid, partial(send, count, load.rate))
    return results


def _missed(scenario: Scenario, ours: Result, theirs: Result) -> bool:
    slower = scenario.pipelined and ours.rate < theirs.rate
    return slower or theirs.cost < ours.cost * (scenario.target or 0)


def _generator(contestant: Contestant, load: Load):
    """The floor for Kafka's loads speaks no protocol, so it is sent as many bytes instead."""
    return floor.batches if contestant.kind == "log" else load.generator


def measure(contestant: Contestant, send: Send, count: int, rate: float, result: Result) -> None:
    os.sync()  # or one broker's sync would wait for what another left unwritten
    shares, cpu, began = contestant.cpu_shares(), contestant.cpu_seconds(), time.perf_counter()
    result.latencies += send(count, rate)
    result.per_second.append(count / (time.perf_counter() - began))
    result.cpu_us.append((contestant.cpu_seconds() - cpu) / count * 1e6)
    for part, seconds in contestant.cpu_shares().items():
        result.shares_us.setdefault(part, []).append((seconds - shares[part]) / count * 1e6)
    result.resident_bytes = contestant.resident_bytes()
