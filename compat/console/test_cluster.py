"""The console of a cluster, opened on a node that relays."""

import re

import pytest
from playwright.sync_api import expect

from compat.cluster.nodes import entered_elsewhere
from compat.console.scenario import queue_from_its_making_to_a_redrive
from compat.waiting import eventually

pytestmark = pytest.mark.extended


# Autouse puts it before the browser, whose event loop would be in the way of the database's.
@pytest.fixture(scope="module", autouse=True)
def entrance(request, tmp_path_factory):
    python = request.config.getoption("server_python")
    with entered_elsewhere(tmp_path_factory.mktemp("cluster"), python) as node:
        yield node


def test_nodes_show_who_serves_what(entrance, visit):
    console = visit(entrance)

    console.open("nodes")

    names = ["node-1", "node-2", re.compile("node-3.*This node")]
    expect(console.column("nodes", 1)).to_have_text(names)
    expect(console.column("nodes", 2)).to_have_text(["Live"] * 3)
    expect(console.column("nodes", 3)).to_have_text(["/", "No namespace", "No namespace"])
    console.follow("/")
    expect(console.fact("Queues")).to_have_text("0")


def test_a_namespace_shows_its_use_though_another_node_serves_it(entrance, visit):
    console = visit(entrance)

    console.open("namespaces")

    expect(console.column("namespaces", 1)).to_contain_text(["on node-1"])
    expect(console.column("namespaces", 3)).to_have_text(["0"])


def test_the_main_scenario_runs_through_a_node_that_relays(entrance, visit):
    console = visit(entrance)
    queue_from_its_making_to_a_redrive(console)
    console.open("nodes")
    for queue in ("orders", "dead"):
        console.rest("DELETE", f"queues/{queue}")


def test_a_spread_topic_shows_its_shards_and_nodes_and_is_searched_across_them(entrance, visit):
    console = visit(entrance)
    console.excuse(503)  # while a shard moves to its node
    console.api.ask("PUT", "/v1/namespaces/wide", {"partition_shards": 3})
    wide = console.api.using(namespace="wide")
    eventually(lambda: wide.ask("PUT", "/v1/topics/t", {"partitions": 3}).status == 200, 120)

    def leaders():
        return sorted({each["node"] or "" for each in wide.get("/v1/topics/t")["offsets"]})

    eventually(lambda: leaders() == ["node-1", "node-2", "node-3"], 120)
    wide.send("/v1/topics/t", *"aaabbb")
    offsets = wide.get("/v1/topics/t")["offsets"]

    console.open("topics/t?namespace=wide")

    expect(console.column("Partitions", 6)).to_have_text([str(it["shard"]) for it in offsets])
    expect(console.column("Partitions", 7)).to_have_text([it["node"] for it in offsets])
    console.follow("Search")
    console.fill({"Text": "B"})
    console.press("Search")
    expect(console.column("Matches", 1)).to_have_text(["0", "1", "2"])
    console.open("nodes")
    expect(console.column("nodes", 3)).to_contain_text(["Partition shards of wide"] * 3)
