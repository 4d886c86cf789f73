"""Any node of a cluster answers the management API for every vhost."""

from urllib.parse import quote

import pika
import pytest

from compat.cluster.conftest import database, nodes, postgres
from compat.cluster.nodes import LONG_LEASE
from compat.management.conftest import CONFIG
from compat.management.conversation import answer, assert_alike, requests
from tests.http.rest import Rest, basic, names

__all__ = ["database", "nodes", "postgres"]
pytestmark = [pytest.mark.extended, pytest.mark.own, pytest.mark.timeout(600)]


def test_requests_spread_over_two_nodes_get_a_lone_brokers_answers(nodes, ours):
    both = [nodes.add(LONG_LEASE, config=CONFIG) for _ in range(2)]
    lines = enumerate(line for line in requests() if " /nodes?" not in line)
    assert_alike([(line, answer(ours, line), answer(both[n % 2], line)) for n, line in lines])


def test_definitions_listings_and_connections_cover_every_node(nodes):
    first, second = (nodes.add(LONG_LEASE, config=CONFIG) for _ in range(2))
    rest, vhosts = Rest(second.http_url, basic("guest", "guest")), ["/", "a", "b", "c"]
    queues = [{"name": f"jobs {each}", "vhost": each} for each in vhosts]
    rest.post("/api/definitions", vhosts=[{"name": each} for each in vhosts], queues=queues)

    assert {each["node"] for each in rest.get("/api/queues")} == {"node-1", "node-2"}
    page = rest.get("/api/queues", page=2, page_size=2, name="JOBS [a-z]", use_regex="true")
    assert (names(page), page["total_count"]) == (["jobs c"], 4)
    exported = rest.get("/api/definitions")
    assert [each["vhost"] for each in exported["queues"]] == vhosts
    assert [each["name"] for each in exported["users"]] == ["guest"]
    assert [each["mem_used"] > 0 for each in rest.get("/api/nodes")] == [True, True]

    connection = pika.BlockingConnection(pika.URLParameters(second.amqp_url))
    connection.channel()
    (shown,) = rest.get("/api/connections")
    assert (shown["node"], shown["port"]) == ("node-1", second.amqp_port)
    totals = rest.get("/api/overview")["object_totals"]
    assert (totals["queues"], totals["channels"]) == (4, 1)
    rest.delete(f"/api/connections/{quote(shown['name'])}")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker):
        connection.sleep(60)

    first.kill()  # its lease has yet to run out, so a listing would lack its queues
    rest.refused(503, "GET", "/api/queues")
    assert [each["running"] for each in rest.get("/api/nodes")] == [False, True]
