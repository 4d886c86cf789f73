"""Policies by REST, the command line and the config file, and the `definitions` setting."""

import json

import pytest

from tests.http.rest import PASSWORD, Rest, basic, bodies, names
from tests.http.test_commands import Shell

CONFIG = """
definitions = "definitions.json"

[namespaces.shop]
default_queue_type = "quorum"

[namespaces.shop.operator-policies.cap]
pattern = '^orders$'
apply-to = "queues"
definition = { max-length = 2 }
"""
DEFINITIONS = {
    "users": [{"name": "shop", "password": "shop", "tags": ""}],
    "permissions": [{"user": "shop", "vhost": "shop", "write": ".*", "read": ".*"}],
    "policies": [
        {"name": "p", "vhost": "shop", "pattern": "", "definition": {"message-ttl": 500000}}
    ],
    "queues": [{"name": "orders", "vhost": "shop"}],
    "parameters": [{"name": "mover", "vhost": "shop", "component": "shovel", "value": {}}],
}


def test_a_policy_is_in_force_when_its_request_is_answered(alone):
    queue = alone.put("/v1/queues/q", max_messages=5, overflow="drop-head")
    alone.post(f"{queue}/messages", messages=[{"body": each} for each in "abc"])

    made = alone.ok("PUT", "/v1/policies/p", {"pattern": "^q", "definition": {"max-length": 1}})

    view = alone.get(queue)
    assert (made["matches"], view["policy"], view["max_messages"]) == (1, "p", 5)
    assert view["effective"]["max_messages"] == 1
    assert bodies(alone.get(f"{queue}/messages")["messages"]) == ["c"]
    alone.put("/v1/policies/p", **{"apply-to": "exchanges"})
    assert (alone.get(queue)["policy"], alone.get(queue)["effective"]["max_messages"]) == (None, 5)
    alone.ok("DELETE", "/v1/policies/p")
    alone.refused(404, "GET", "/v1/policies/p")
    assert "pattern" in alone.refused(400, "PUT", "/v1/policies/p", {"priority": 1})["detail"]


@pytest.mark.parametrize(
    ("tag", "statuses"),
    [("none", [403, 403, 403]), ("management", [200, 403, 403]), ("policymaker", [200, 200, 403])],
)
def test_a_tag_decides_who_may_see_and_set_policies(admin, name, tag, statuses):
    admin.put(f"/v1/namespaces/{name}")
    admin.put(f"/v1/users/{name}", password=PASSWORD, namespace=name, manage=[">"], tags=[tag])
    user, policy = Rest(admin.url, basic(name)), {"pattern": "", "definition": {"max-length": 1}}

    answers = [user.ask("GET", "/v1/policies")]
    answers += [
        user.ask("PUT", f"/v1/{kind}/p", policy) for kind in ("policies", "operator-policies")
    ]

    assert [each.status for each in answers] == statuses
    user.refused(403, "PUT", "/v1/policies/p", policy, namespace="/")


def test_the_command_line_takes_pairs_or_json(alone, name):
    shell = Shell(url=alone.url, namespace=name)
    shell("policy set p --pattern ^q max-length=3 dead-letter-exchange=7", '{"expires": 60000}')
    shell("policy set p --priority 4")
    shell("policy set cap --operator --pattern . max-length=1")

    view = shell.json("policy show p")
    assert view["definition"] == {"max-length": 3, "dead-letter-exchange": "7", "expires": 60000}
    assert (view["priority"], shell.rows("policy list --operator")[1][0]) == (4, "cap")
    assert "KEY=VALUE" in shell.fails("policy set p max-length=many")
    shell("policy delete p")
    assert names(alone.get("/v1/policies")) == []


@pytest.mark.extended
def test_definitions_are_imported_at_each_start(launch):
    server = launch(config="")
    file = server.config_file.with_name("definitions.json")
    file.write_text(json.dumps(DEFINITIONS, indent=2), "utf-8-sig", newline="\r\n")
    server.config_file.write_text(CONFIG)
    server.restart()
    shop = Rest(server.http_url, basic("shop", "shop"))
    shop.post("/v1/queues/orders/messages", messages=[{"body": "a"}])
    file.write_text(json.dumps(DEFINITIONS).replace("500000", "600000"))

    server.restart()

    view = shop.get("/v1/queues/orders")
    assert (view["type"], view["ready"], view["operator_policy"]) == ("quorum", 1, "cap")
    assert (view["effective"]["ttl_ms"], view["effective"]["max_messages"]) == (600_000, 2)
    assert "there are no shovels" in server.log()
