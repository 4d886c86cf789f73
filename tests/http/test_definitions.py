"""Importing RabbitMQ's definitions, and exporting."""

import re

import pytest

from broker.access import Rights
from broker.access.pattern_rules import PatternRules
from broker.messages.patterns import dots_to_slashes
from protocols.http.definitions.rights import patterns_for
from tests.http.rest import PASSWORD, Rest, basic, names


def reasons(report):
    return {(each["section"], each["name"]): each["reason"] for each in report["skipped"]}


def test_queues_exchanges_and_bindings_are_carried_over(alone):
    arguments = {"x-message-ttl": 9000, "x-single-active-consumer": True, "x-max-length": 5}
    report = alone.post(
        "/v1/definitions",
        rabbit_version="4.2.0",
        exchanges=[{"name": "x", "type": "topic", "arguments": {"alternate-exchange": "spare"}}],
        queues=[
            {"name": "q", "durable": True, "arguments": arguments},
            {"name": "quorum", "arguments": {"x-queue-type": "quorum"}},
            {"name": "events", "arguments": {"x-queue-type": "stream", "x-max-age": "2D"}},
        ],
        bindings=[{"source": "x", "destination": "q", "routing_key": "a.#"}],
    )
    assert report == {"imported": {"exchanges": 1, "queues": 3, "bindings": 1}, "skipped": []}
    queue = alone.get("/v1/queues/q")
    assert (queue["ttl_ms"], queue["access"], queue["overflow"]) == (9000, "exclusive", "drop-head")
    assert alone.get("/v1/queues/quorum")["max_redeliveries"] == 20
    assert alone.get("/v1/topics/events")["retention_hours"] == 48
    (exchange,) = [each for each in alone.get("/v1/exchanges")["items"] if each["name"] == "x"]
    assert (exchange["type"], exchange["alternate"], exchange["bindings"]) == ("topic", "spare", 1)
    assert [each["pattern"] for each in alone.get("/v1/bindings", exchange="x")["items"]] == ["a.#"]


def test_the_report_names_all_that_is_left_out_and_the_rest_goes_on(alone):
    report = alone.post(
        "/v1/definitions",
        exchanges=[{"name": "odd", "type": "x-random"}],
        queues=[{"name": "q", "arguments": {"x-queue-leader-locator": "balanced"}}],
        bindings=[{"source": "odd", "destination": "q"}],
        parameters=[{"component": "shovel", "name": "mover", "vhost": "/", "value": {}}],
        users=[{"name": "guest", "password_hash": "AAAA", "tags": ["administrator"]}],
    )
    left_out = reasons(report)
    assert "unknown exchange type" in left_out["exchanges", "odd"]
    assert left_out["queues", "q"].startswith("imported, but the argument x-queue-leader-locator")
    assert "no exchange 'odd'" in left_out["bindings", "odd -> q"]
    assert "shovels" in left_out["parameters", "mover"]
    assert "would end open access" in left_out["users", "guest"]
    assert (names(alone.get("/v1/queues")), alone.get("/v1/whoami")["open"]) == (["q"], True)


def test_arguments_are_read_as_a_declaration_reads_them(alone):
    arguments = {
        "stream": {"x-queue-type": "stream"},
        "plain": {"x-queue-type": "undefined", "x-queue-mode": "lazy", "x-redelivery-backoff": "2"},
        "mistyped": {"x-overflow": 5, "x-max-length": 3},
        "negative": {"x-max-length": -1},
    }
    queues = [{"name": name, "arguments": each} for name, each in arguments.items()]
    left_out = reasons(alone.post("/v1/definitions", queues=queues))
    assert left_out == {
        ("queues", "mistyped"): "imported, but x-overflow has a value of the wrong type",
        ("queues", "negative"): f"not imported: x-max-length: -1 is not from 0 to {2**63 - 1}",
    }
    assert alone.get("/v1/topics/stream")["retention_hours"] == -1
    assert alone.get("/v1/queues/plain")["redelivery_backoff"] == 2
    assert alone.get("/v1/queues/mistyped")["max_messages"] == 3


def test_an_export_of_settings_beyond_amqps_limits_is_imported_whole(alone, name):
    years = 20 * 365 * 86_400_000
    dead_letters = {"dead_letter_exchange": "amq.mesh", "dead_letter_key": "k" * 300}
    path = alone.put("/v1/queues/q", ttl_ms=years, expires_ms=years, **dead_letters)
    before, exported = alone.get(path), alone.get("/v1/definitions", vhost=name)
    alone.ask("DELETE", path)

    assert reasons(alone.post("/v1/definitions", queues=exported["queues"])) == {}
    assert alone.get(path) == before


def test_the_first_policy_by_priority_becomes_a_queues_settings(alone):
    policies = [
        {"name": "all", "pattern": "", "definition": {"max-length": 1}},
        {"name": "mail", "pattern": "^mail", "priority": 1, "definition": {"message-ttl": 7}},
    ]
    alone.post("/v1/definitions", policies=policies, queues=[{"name": "mail"}, {"name": "other"}])
    views = alone.get("/v1/queues")["items"]
    assert [(each["ttl_ms"], each["max_messages"]) for each in views] == [(7, None), (None, 1)]


def test_users_get_the_rights_that_can_be_said_exactly(admin, name):
    permission = {"user": name, "vhost": name, "read": ".*", "write": r"^a\..*", "configure": "b+"}
    report = admin.post(
        "/v1/definitions",
        vhosts=[{"name": name, "limits": [["max-queues", 5]]}],
        users=[{"name": name, "password_hash": "AAAA", "tags": ""}],
        permissions=[permission],
    )
    view = admin.get(f"/v1/users/{name}")
    assert [view[right] for right in ("read", "write", "manage")] == [[">"], ["a/>"], []]
    assert (view["namespace"], view["has_password"]) == (name, False)
    assert admin.get(f"/v1/namespaces/{name}")["max_queues"] == 5
    assert "'b+' has no exact patterns" in str(report)
    assert "needs a new password" in str(report)


@pytest.mark.parametrize(
    "expression", [".*", "^$", "^ab", r"^a\.", r"^a\.b$", r"^a\.b.*", "^(a|ab)$", r"^a$|^b\..*"]
)
def test_converted_permissions_grant_the_same_names(expression):
    grant = PatternRules(Rights(patterns_for(expression)))
    for name in ("a", "ab", "abc", "a.", "a.b", "a.bc", "a.b.c", "ab.c", "b", "b.a", "ba", "a/b"):
        assert grant.match(dots_to_slashes(name), "", "") == bool(re.search(expression, name)), name


@pytest.mark.extended
def test_an_export_imports_as_the_same_broker_and_holds_no_secret(launch):
    first, second = (
        Rest(launch("--memory", "--admin-password", PASSWORD).http_url, basic("admin"))
        for _ in range(2)
    )
    first.put("/v1/namespaces/team", max_queues=9)
    first.put("/v1/users/alice", password=PASSWORD, namespace="team", read=["a/>"])
    team = first.using(namespace="team")
    team.put("/v1/queues/q", subscriptions=["a/>"], dead_message_queue="dead", access="exclusive")
    team.put(f"{team.put('/v1/topics/t', partitions=2, retention_hours=1)}/groups/g", tags="paid")
    delayed = {"name": "x", "type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}}
    team.post("/v1/definitions", exchanges=[delayed])
    exported = first.get("/v1/definitions")
    for _ in range(2):
        report = second.post("/v1/definitions", **exported)
        assert {section for section, _ in reasons(report)} == {"users"}
    assert second.get("/v1/definitions") == exported
    for path in ("/v1/queues/q", "/v1/topics/t", "/v1/topics/t/groups/g"):
        assert second.get(path, namespace="team") == team.get(path)
    assert "password" not in str(exported)
