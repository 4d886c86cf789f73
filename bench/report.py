"""The results of the scenarios as Markdown tables, each figure held against its target."""

from dataclasses import dataclass, field

from bench.contest import Result
from bench.contestants import CONFIGS, FLOOR, OURS, PEERS, VARIANTS
from bench.scenarios import Scenario
from bench.tables import MB, figure, judged, table

MOST_FOR_RULES = 1.1  # times the open broker's CPU per message


@dataclass
class Row:
    scenario: Scenario
    rival: str
    theirs: Result
    ours: Result
    variants: dict[str, Result]


@dataclass
class Report:
    results: dict[Scenario, dict[str, Result]] = field(default_factory=dict)

    def ours_in(self, name: str) -> Result | None:
        return next((each[OURS] for at, each in self.results.items() if at.name == name), None)

    def rows(self) -> list[Row]:
        rows = []
        for scenario, results in self.results.items():
            if theirs := self.ours_in(scenario.against):
                rival = f"{OURS}, {scenario.against}"
            else:
                rival, theirs = PEERS[scenario.peer], results[PEERS[scenario.peer]]
            variants = {kind: results[name] for kind, name in VARIANTS.items() if name in results}
            rows.append(Row(scenario, rival, theirs, results[OURS], variants))
        return rows

    def costs(self, stock: bool) -> str:
        rows = [row for row in self.rows() if row.scenario.stock == stock]
        variants = [kind for kind in VARIANTS if any(kind in row.variants for row in rows)]
        headings = ["Scenario", "Against", "Its µs", "Triwire's µs", "Ratio", "Target"]
        return table(
            [*headings, *(f"{VARIANTS[kind]}: µs" for kind in variants)],
            (
                [
                    *_cost(row),
                    *(_variant_cost(row, kind) for kind in variants),
                ]
                for row in rows
            ),
        )

    def floors(self) -> str:
        costs = {
            scenario: (results[FLOOR].cost, results[OURS].cost)
            for scenario, results in self.results.items()
            if FLOOR in results
        }
        return table(
            ["Scenario", "The floor's µs", "Triwire's µs", "Times the floor"],
            (
                [scenario.label, figure(least), figure(ours), figure(ours / least)]
                for scenario, (least, ours) in costs.items()
            ),
        )

    def profiles(self) -> str:
        rows = [[row.scenario.label, row.ours.profile] for row in self.rows() if row.ours.profile]
        return table(["Scenario", "Where Triwire's CPU goes"], rows)

    def speeds(self) -> str:
        headings = ["Scenario", "Peer, a second", "Triwire, a second"]
        headings += ["Peer's p50 ms", "Triwire's p50 ms", "Peer's p99 ms", "Triwire's p99 ms"]
        return table(headings, (_speed(row) for row in self.rows() if not row.scenario.against))

    def details(self) -> str:
        return table(
            ["Scenario", "Broker", "CPU µs", "Range", "A second", "Resident MB"],
            (
                [
                    scenario.label,
                    broker,
                    figure(result.cost),
                    f"{figure(min(result.cpu_us))} to {figure(max(result.cpu_us))}",
                    figure(result.rate),
                    figure(result.resident_bytes / MB),
                ]
                for scenario, results in self.results.items()
                for broker, result in results.items()
            ),
        )


def _cost(row: Row) -> list[str]:
    target, ratio = row.scenario.target, row.theirs.cost / row.ours.cost
    return [
        row.scenario.title,
        row.rival,
        figure(row.theirs.cost),
        figure(row.ours.cost),
        judged(ratio, ratio >= (target or 0)),
        figure(target),
    ]


def _variant_cost(row: Row, kind: str) -> str:
    """With rules, the cost is also given as a ratio to the open broker's in the same run."""
    if kind not in row.variants:
        return ""
    cost = row.variants[kind].cost
    ratio = cost / row.ours.cost
    return (
        f"{figure(cost)} ({judged(ratio, ratio <= MOST_FOR_RULES)} of open)"
        if kind in CONFIGS
        else figure(cost)
    )


def _speed(row: Row) -> list[str]:
    scenario, theirs, ours = row.scenario, row.theirs, row.ours
    their_p99, our_p99 = theirs.percentile_ms(99), ours.percentile_ms(99)
    comparable = scenario.pipelined and scenario.same_syncing
    return [
        scenario.label,
        figure(theirs.rate),
        judged(ours.rate, not scenario.pipelined or ours.rate >= theirs.rate),
        figure(theirs.percentile_ms(50)),
        figure(ours.percentile_ms(50)),
        figure(their_p99),
        judged(our_p99, not comparable or our_p99 <= their_p99),
    ]
