"""The HTTP port of any node of a cluster reaches every namespace."""

import json

import pytest

from compat.cluster.conftest import database, nodes, postgres
from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic, bodies, names
from tests.http.test_commands import Shell

__all__ = ["database", "nodes", "postgres"]
pytestmark = [pytest.mark.extended, pytest.mark.own]


def test_a_node_passes_requests_on_and_shows_who_serves_what(nodes):
    nodes.add("--admin-password", PASSWORD)
    rest = Rest(nodes.add().http_url, basic("admin"))
    rest.put("/v1/namespaces/team")
    served = {each["name"]: each["namespaces"] for each in rest.get("/v1/nodes")["items"]}
    assert served == {"node-1": ["/"], "node-2": ["team"]}
    assert 'triwire_namespace_served{namespace="/"} 0' in rest.get("/metrics")

    queue = rest.put("/v1/queues/q", subscriptions=["a"])
    with rest.tail("a", limit=1) as lines:
        rest.publish("a", "x" * 300_000)
        assert bodies(lines) == rest.drain(queue) == ["x" * 300_000]
    rest.refused(404, "GET", "/v1/queues/missing")
    assert rest.get("/v1/namespaces/%2F")["use"]["queues"] == 1

    shell = Shell(url=rest.url, user="admin", password=PASSWORD)
    file = {"queues": [{"name": "new", "vhost": vhost} for vhost in ("/", "team")]}
    assert shell.json("import -", input=json.dumps(file))["imported"]["queues"] == 2
    exported = [(each["vhost"], each["name"]) for each in shell.json("export")["queues"]]
    assert exported == [("/", "new"), ("/", "q"), ("team", "new")]
    assert "node-2" in shell("status")

    nodes.by_name["node-1"].kill()
    eventually(lambda: rest.ask("GET", queue).status == 200, 60)
    assert names(rest.get("/v1/queues")) == ["new", "q"]
    assert 'triwire_node_live{node="node-1"} 0' in rest.get("/metrics")
