"""What a message costs a user who has 1,000 rules, beside what it costs on an open broker."""

from dataclasses import replace

from bench.contest import contest
from bench.contestants import OURS, VARIANTS, Contestant
from bench.report import MOST_FOR_RULES
from bench.scenarios import SCENARIOS
from bench.tables import figure, judged, table

MEASURED = ("kafka-100b-3p", "amqp-transient", "amqp-durable", "mqtt-qos0", "mqtt-qos1")


def rule_costs(compiled: str, runs: int, scale: float) -> str:
    rows = []
    with Contestant(OURS, compiled) as unguarded, Contestant("rules", compiled) as guarded:
        for scenario in (each for each in SCENARIOS if each.name in MEASURED):
            # With no peer there is no rate at which to take latencies.
            results = contest(replace(scenario, against=OURS), [unguarded, guarded], runs, scale)
            costs = results[OURS].cost, results[VARIANTS["rules"]].cost
            ratio = costs[1] / costs[0]
            rows.append(
                [scenario.title, *map(figure, costs), judged(ratio, ratio <= MOST_FOR_RULES)]
            )
    return table(["Scenario", "Open: µs", "1,000 rules: µs", "Ratio"], rows)
