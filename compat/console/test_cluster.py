"""The console of a cluster, opened on a node that relays."""

import re

import pytest
from playwright.sync_api import expect

from compat.cluster.nodes import entered_elsewhere
from compat.console.scenario import queue_from_its_making_to_a_redrive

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
