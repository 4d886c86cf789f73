"""The last hour of a namespace's traffic and backlog, kept in memory for the console's charts."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from broker.messages import PROTOCOLS
from broker.settings import HOUR, SECOND
from broker.shard import Shard, pause, run
from broker.time import Timer, TurnBudget

SAMPLE_MS: Final = 10 * SECOND
KEPT_MS: Final = HOUR

Backlogs = Callable[[], Iterator[tuple[str, int]]]


class Sample(NamedTuple):
    """Totals since the namespace was loaded, and backlogs, each in the order of `PROTOCOLS`."""

    time: int
    published: tuple[int, ...]
    delivered: tuple[int, ...]
    backlog: tuple[int, ...]


class History:
    """Of a run of equal samples only the first two and the last are kept, to save memory."""

    def __init__(self, shard: Shard) -> None:
        self.samples: deque[Sample] = deque()
        self._shard = shard
        self._timer: Timer | None = None

    def start(self, backlogs: Backlogs) -> None:
        """Sample from now on. `backlogs` yields a protocol and a count for each queue and group."""
        self._timer = Timer(self._shard.clock, lambda: run(self._sample(backlogs), self._add))
        self._timer.at(self._shard.clock.now())

    def close(self) -> None:
        if self._timer is not None:
            self._timer.close()

    async def _sample(self, backlogs: Backlogs) -> Sample:
        shard, budget, backlog = self._shard, TurnBudget(), Counter[str]()
        for protocol, count in backlogs():
            backlog[protocol] += count
            if budget.spend():
                await pause(shard.journal)
        return Sample(
            shard.clock.now(),
            tuple(shard.traffic[each].published for each in PROTOCOLS),
            tuple(shard.traffic[each].delivered for each in PROTOCOLS),
            tuple(backlog[each] for each in PROTOCOLS),
        )

    def _add(self, sample: Sample) -> None:
        samples = self.samples
        if len(samples) > 2 and all(samples[-back][1:] == sample[1:] for back in (1, 2, 3)):
            samples.pop()
        samples.append(sample)
        oldest = sample.time - KEPT_MS
        while len(samples) > 2 and samples[2].time <= oldest:
            samples.popleft()
        if self._timer is not None:
            self._timer.at(sample.time + SAMPLE_MS)
