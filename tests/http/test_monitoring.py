"""The overview, metrics, alarms, and the routes of RabbitMQ's API."""

import asyncio
import re
from pathlib import Path
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from broker.node.cluster import Cluster
from broker.node.node import RECENT_MS
from broker.store.cluster import lease_time
from protocols.http import stats
from protocols.http.routes.metrics import MEANINGS
from protocols.http.settings import HttpSettings
from tests.core.test_placement import view
from tests.core.world import World
from tests.http.rest import Rest, names

CHECKOUT = Path(__file__).parents[2]


def metric(rest, name, **labels):
    families = text_string_to_metric_families(rest.get("/metrics"))
    samples = [each for family in families for each in family.samples if each.name == name]
    (found,) = [each for each in samples if labels.items() <= each.labels.items()]
    return found.value


def test_the_overview_counts_traffic_and_backlog(alone):
    alone.put(f"{alone.put('/v1/topics/a')}/groups/g")
    queue = alone.put("/v1/queues/q", subscriptions=["a"])
    alone.publish("a", "one", "two")
    alone.publish("nowhere", "x")
    alone.receive(queue, max=1, auto_ack=True)
    view = alone.get("/v1/overview")
    http, amqp = view["protocols"]["http"], view["protocols"]["amqp"]
    assert (http["published"], http["published_bytes"], http["delivered"]) == (3, 7, 1)
    assert (http["backlog"], amqp["backlog"]) == (2, 1)
    assert [view[count] for count in ("queues", "topics", "groups", "unrouted")] == [1, 1, 1, 1]


def test_metrics_count_what_is_discarded_by_reason(alone, name):
    queue = alone.put("/v1/queues/q", max_messages=2, overflow="drop-head")
    alone.send(queue, "a", "b", "c", "d", "e")
    alone.ack(queue, alone.receive(queue, max=1), outcome="reject")
    alone.post(f"{queue}/purge")
    for reason, count in {"maxlen": 3, "rejected": 1, "purged": 1, "expired": 0}.items():
        assert metric(alone, "triwire_discarded_total", namespace=name, reason=reason) == count


def test_metrics_keep_an_awkward_name_whole(alone, name):
    alone.send(alone.put("/v1/queues/a%22%5C%0Ab"), "x")
    assert metric(alone, "triwire_queue_ready", namespace=name, queue='a"\\\nb') == 1


def test_alarms_rise_and_fall_with_their_causes(launch):
    rest = Rest(launch("--memory", "--alarm-backlog=1", "--alarm-memory-bytes=1MB").http_url)
    queue = rest.put("/v1/queues/q", subscriptions=["t"])
    rest.put(f"{rest.put('/v1/topics/t')}/groups/g")
    rest.publish("t", "a", "b")
    raised = [(each["kind"], each["name"]) for each in rest.get("/v1/alarms")["alarms"]]
    assert raised == [("memory", None), ("backlog", "q"), ("backlog", "g")]
    rest.drain(queue)
    assert [metric(rest, "triwire_alarm", kind=kind) for kind in ("backlog", "disk")] == [1, 0]
    assert metric(rest, "triwire_group_backlog", topic="t", group="g") == 2


def test_a_silent_node_and_a_lapsed_lease_raise_alarms():
    node = World().node
    call = SimpleNamespace(node=node, settings=HttpSettings())

    def raised(dead, valid_until):
        known = view({}, dead=dead)._replace(valid_until=valid_until)
        node.cluster = Cluster(SimpleNamespace(id=1, view=known), node.clock)
        return [(each.kind, each.name) for each in asyncio.run(stats.alarms(call, []))]

    assert raised([], lease_time() + 3600) == []
    assert raised([2], lease_time() + 3600) == [("node", "node-2")]
    assert raised([], lease_time()) == [("lease", None)]


def test_a_failure_of_the_store_raises_an_alarm_for_a_while():
    world = World()
    world.queue()
    world.store.commits.fail()
    world.publish("lost")

    def raised(admin=True, visible="/"):
        caller = {"user": SimpleNamespace(admin=admin), "visible": lambda: [visible]}
        call = SimpleNamespace(node=world.node, settings=HttpSettings(), **caller)
        return [each.detail for each in asyncio.run(stats.alarms(call, []))]

    assert raised() == ["the store failed: the memory store was told to fail"]
    assert raised(admin=False) == ["the store failed: see the broker's log"]
    assert raised(admin=False, visible="other") == []
    world.clock.advance(RECENT_MS)
    assert raised() == []


def test_the_example_rules_and_the_manual_keep_to_the_metrics_there_are():
    def named(path):
        return set(re.findall(r"\b(?:triwire|process)_\w+", (CHECKOUT / path).read_text()))

    assert set() < named("examples/prometheus/rules.yml") <= MEANINGS.keys()
    export_fields = {"triwire_arguments", "triwire_policies"}
    assert named("docs/operations.md") - export_fields == MEANINGS.keys()


def test_flower_and_keda_find_a_queues_length(alone, name):
    queue = alone.put("/v1/queues/celery", max_priority=3)
    alone.send(queue, "a", "b", "c")
    alone.receive(queue, max=1)
    one = alone.get(f"/api/queues/{name}/celery")
    assert (one["messages"], one["messages_ready"], one["messages_unacknowledged"]) == (3, 2, 1)
    assert (one["message_stats"]["publish"], one["message_stats"]["deliver_get"]) == (3, 1)
    assert one["arguments"]["x-max-priority"] == 3
    assert [each["name"] for each in alone.get(f"/api/queues/{name}/")] == ["celery"]
    assert name in [each["vhost"] for each in alone.get("/api/queues")]
    assert alone.get("/api/overview")["queue_totals"]["messages"] >= 3


def test_keda_picks_queues_by_a_regular_expression(alone, name):
    for queue in ("jobs.1", "jobs.2", "old.jobs.3", "a" * 200):
        alone.put(f"/v1/queues/{queue}")
    keda = {"page": 1, "use_regex": "true", "pagination": "false", "page_size": 100}
    page = alone.get(f"/api/queues/{name}", name=r"^jobs\.\d$", **keda)
    assert (names(page), page["page_count"]) == (["jobs.1", "jobs.2"], 1)
    assert names(alone.get(f"/api/queues/{name}", name="(a*)*c", **keda)) == []
    assert alone.refused(400, "GET", "/api/queues", name="(", **keda)["field"] == "name"
