"""Policies and imported definitions in a cluster, whose namespaces move between nodes."""

import json

import pytest

from compat.cluster.nodes import LONG_LEASE
from compat.waiting import eventually
from tests.http.rest import Rest
from tests.http.test_commands import Shell

pytestmark = [pytest.mark.extended, pytest.mark.own]

VHOSTS = [f"v{number}" for number in range(4)]


def definitions(path, queue, policy):
    limit = {"pattern": f"^{queue}", "definition": {"max-length": 3}}
    document = {
        "vhosts": [{"name": each, "metadata": {"default_queue_type": "quorum"}} for each in VHOSTS],
        "policies": [{"name": policy, "vhost": each} | limit for each in VHOSTS],
        "queues": [{"name": queue, "vhost": each} for each in VHOSTS],
    }
    path.write_text(json.dumps(document))
    return path


def governing(node):
    """The type and policy of each namespace's queues, or None while one is not served."""
    answers = [Rest(node.http_url).ask("GET", "/v1/queues", namespace=each) for each in VHOSTS]
    if all(each.status == 200 for each in answers):
        return [[(q["type"], q["policy"]) for q in each.value["items"]] for each in answers]
    return None


def test_policies_reach_every_namespace_through_any_node_and_move_with_it(nodes, tmp_path):
    first = nodes.add(LONG_LEASE)
    at_start = definitions(tmp_path / "start.json", "a", "from the setting")
    second = nodes.add(LONG_LEASE, f"--definitions={at_start}")
    eventually(lambda: governing(first))
    later = definitions(tmp_path / "later.json", "b", "from the command")
    shell = Shell(url=first.http_url)

    assert shell.json(f"import --dry-run {later}")["skipped"] == []
    assert shell.json(f"import {later}")["skipped"] == []
    first.stop()

    expected = [("quorum", "from the setting"), ("quorum", "from the command")]
    assert eventually(lambda: governing(second)) == [expected] * len(VHOSTS)
