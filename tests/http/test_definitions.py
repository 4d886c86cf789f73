"""Importing RabbitMQ's definitions, and exporting."""

import hashlib
import json
from base64 import encodebytes

import pytest

from tests.http.rest import PASSWORD, Rest, basic, names
from tests.http.test_commands import Shell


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


def test_policies_are_imported_live(alone):
    operator = {"pattern": "", "definition": [["max-length", 2]], "apply-to": "queues"}
    report = alone.post(
        "/v1/definitions",
        policies=[
            {"name": "all", "pattern": "", "definition": {"max-length": 3, "ha-mode": "all"}},
            {"name": "few", "pattern": "", "priority": 1, "definition": {"delivery-limit": 2}},
            {"name": "shard", "pattern": "", "definition": {"shards-per-node": 2}},
        ],
        parameters=[{"component": "operator_policy", "name": "cap", "value": operator}],
        queues=[{"name": "q", "arguments": {"x-max-length": 1000}}],
    )
    assert reasons(report) == {
        ("policies", "all"): "imported, but the key ha-mode has no counterpart",
        ("policies", "shard"): "not imported: no key of it has a counterpart: shards-per-node",
    }
    for view in alone.get("/v1/queues/q"), alone.get(alone.put("/v1/queues/later")):
        assert (view["policy"], view["operator_policy"]) == ("all", "cap")
        assert (view["effective"]["max_messages"], view["effective"]["max_redeliveries"]) == (
            2,
            None,
        )
    assert alone.get("/v1/queues/q")["max_messages"] == 1000


def test_a_file_as_people_write_it_is_taken(admin, name):
    rights = {"configure": ".*", "write": ".*", "read": ".*"}
    report = admin.post(
        "/v1/definitions",
        users=[{"name": name, "password": name, "tags": "a, b", "permissions": {name: rights}}],
        vhosts=[{"name": name, "limits": [], "metadata": {"default_queue_type": "quorum"}}],
        exchanges=[{"name": "x", "vhost": name, "type": "fanout", "arguments": []}, "a remark"],
        queues=[
            {"name": "q", "vhost": name, "durable": "true", "arguments": None},
            {"name": "old", "vhost": name, "type": "rabbit_classic_queue"},
        ],
        bindings=[{"source": "x", "destination": "q", "vhost": name, "routing_key": None}],
        parameters=[{"component": "vhost-limits", "vhost": name, "value": {"max-queues": 5}}],
        policies=None,
    )
    assert reasons(report) == {}
    theirs = Rest(admin.url, basic(name, name))
    types = {each["name"]: each["type"] for each in theirs.get("/v1/queues")["items"]}
    assert types == {"q": "quorum", "old": "classic"}
    assert theirs.get(f"/v1/namespaces/{name}")["max_queues"] == 5
    assert theirs.get("/v1/whoami")["tags"] == ["a", "b"]


def test_what_rabbitmq_would_pass_over_is_listed_and_is_no_error(alone, name):
    quorum = {"x-queue-type": "quorum"}
    report = alone.post(
        f"/api/definitions/{name}",
        exchanges=[{"name": "amq.mine", "type": "topic"}],
        queues=[
            {"name": "amq.gen-1"},
            {"name": "fleeting", "auto_delete": True, "arguments": quorum},
            {"name": "typed", "type": "quorum"},
            {"name": "limited", "arguments": {"x-delivery-limit": 2}},
        ],
        bindings=[
            {"source": "amq.topic", "destination": "amq.gen-1", "routing_key": "#"},
            {"source": "", "destination": "typed", "routing_key": "other"},
        ],
    )
    ignored = {each["name"] for each in report["skipped"] if each["reason"].startswith("ignored")}
    assert ignored == {"amq.mine", "amq.gen-1", "fleeting", "amq.topic -> amq.gen-1", " -> typed"}
    assert "it is classic" in reasons(report)["queues", "typed"]
    assert "RabbitMQ 3 ignores" in reasons(report)["queues", "limited"]
    types = {each["name"]: each["type"] for each in alone.get("/v1/queues")["items"]}
    assert types == {"limited": "classic", "typed": "classic"}


def test_a_wrapped_hash_and_padded_tags_are_read_and_an_unlimited_admin_is_noted(admin, name):
    hashed = encodebytes(b"salt" + hashlib.sha512(b"saltold").digest()).decode()
    user = {"name": name, "password_hash": hashed, "tags": [" administrator"]}
    report = admin.post("/v1/definitions", users=[user])
    assert Rest(admin.url, basic(name, "old")).get("/v1/whoami")["admin"]
    assert [f"limits the administrator {name!r}" in each for each in report["notes"]] == [True]


def test_the_export_of_one_vhost_takes_no_rights_away_in_another(admin, name):
    rights = {"permissions": {"configure": "", "write": ".*", "read": ""}}
    rights["topic_permissions"] = [{"exchange": "amq.topic", "write": "^own", "read": ""}]
    admin.put(f"/v1/namespaces/{name}")
    path = admin.put(f"/v1/users/{name}", namespace=name, namespaces={"/": rights}, **rights)
    before, exported = admin.get(path), admin.get("/v1/definitions", vhost=name)
    own = [each for each in exported["users"] if each["name"] == name]
    admin.post("/v1/definitions", users=own, permissions=exported["permissions"])
    assert admin.get(path) == before


def test_rabbitmqs_export_of_one_vhost_brings_its_default_type_to_a_named_namespace(alone, name):
    metadata = {"default_queue_type": "rabbit_quorum_queue"}
    file = json.dumps({"original_vhost_name": "old", "metadata": metadata, "queues": []})
    shell = Shell(url=alone.url)
    assert "--namespace" in reasons(shell.json("import -", input=file))["vhosts", "old"]
    assert reasons(shell.json(f"import --namespace {name} -", input=file)) == {}
    assert alone.get(f"/v1/namespaces/{name}")["default_queue_type"] == "quorum"


def test_the_releases_export_is_known_by_its_quotas_in_every_request(alone, name):
    file = {"vhosts": [{"name": name, "quotas": {}}], "queues": [{"name": "q", "vhost": name}]}
    Shell(url=alone.url)("import -", input=json.dumps(file))
    assert [each["exact"] for each in alone.get("/v1/definitions", vhost=name)["queues"]] == [False]


def test_what_would_make_rabbitmq_refuse_an_export_is_kept_apart(alone, name):
    odd = {"x-void": [None], "x-initial-cluster-size": 1, "x-queue-version": 9}
    alone.put(f"/api/queues/{name}/q", durable=True, arguments=odd | {"x-note": 1})
    alone.post(f"/api/bindings/{name}/e/amq.headers/q/q", arguments={"present": None})
    exported = alone.get("/v1/definitions", vhost=name)
    (queue,), (binding,) = exported["queues"], exported["subscriptions"]
    assert queue["arguments"] == {"x-note": 1, "x-queue-type": "classic"}
    assert (queue["triwire_arguments"], binding["arguments"]) == (odd, {"present": None})
    assert exported.get("bindings", []) == []


def test_no_user_gets_more_than_the_file_gives_and_all_that_is_dropped_is_listed(admin, name):
    other = f"{name}-other"
    limits = {"max-connections": 3, "max-channels": 9, "max-widgets": 1}
    report = admin.post(
        "/v1/definitions",
        vhosts=[{"name": name}, {"name": other}],
        users=[{"name": name, "password_hash": "AAAA", "tags": "", "limits": limits}],
        permissions=[
            {"user": name, "vhost": name, "read": "b+", "write": r"^amq\.default$"},
            {"user": name, "vhost": "nowhere", "read": ".*"},
            {"user": "stranger", "vhost": name, "read": ".*"},
        ],
        topic_permissions=[
            {"user": name, "vhost": name, "exchange": "x", "write": r"(a)\1", "read": "^a"},
            {"user": name, "vhost": other, "exchange": "x", "write": ".*", "read": ".*"},
        ],
    )
    view = admin.get(f"/v1/users/{name}")
    assert view["permissions"] == {"configure": "", "write": r"^amq\.default$", "read": "b+"}
    assert view["topic_permissions"] == [{"exchange": "x", "write": "(?!)", "read": "^a"}]
    assert (view["max_connections"], view["max_channels"], view["has_password"]) == (3, 9, False)
    said = [each["reason"] for each in report["skipped"]]
    words = ("no vhost", "no user", "max-widgets", "new password", "nothing here")
    assert [sum(word in each for each in said) for word in words] == [1] * len(said)


def test_a_topic_permission_lets_nobody_in_and_limits_a_permission_that_comes_later(admin, name):
    users, place = [{"name": name, "password": "theirs"}], {"user": name, "vhost": "/"}
    own_keys = place | {"exchange": "amq.topic", "write": "^own"}
    admin.post("/v1/definitions", users=users, topic_permissions=[own_keys])
    theirs = Rest(admin.url, basic(name, "theirs"))
    theirs.refused(403, "GET", "/v1/queues")

    report = admin.post("/v1/definitions", users=users, permissions=[place | {"write": ".*"}])

    assert reasons(report) == {}
    theirs.publish("own/a", "x")
    theirs.refused(403, "POST", "/v1/publish", {"messages": [{"subject": "other", "body": "x"}]})


def test_an_import_changes_the_users_of_an_earlier_one_and_others_only_if_told(admin, name):
    def file(user, write):
        permissions = [{"user": user, "vhost": "/", "write": write}]
        return {"users": [{"name": user, "password": "theirs"}], "permissions": permissions}

    admin.put(f"/v1/users/{name}-own", password=PASSWORD)
    admin.post("/v1/definitions", **file(name, ".*"))
    assert reasons(admin.post("/v1/definitions", **file(name, "^a"))) == {}
    assert admin.get(f"/v1/users/{name}")["permissions"]["write"] == "^a"

    report = admin.post("/v1/definitions", **file(f"{name}-own", ".*"))
    assert "left as it is" in reasons(report)["users", f"{name}-own"]
    assert Rest(admin.url, basic(f"{name}-own")).get("/v1/whoami")["may"] == []
    admin.post("/v1/definitions?replace_users=true", **file(f"{name}-own", ".*"))
    assert "write" in Rest(admin.url, basic(f"{name}-own", "theirs")).get("/v1/whoami")["may"]


def test_a_dry_run_gives_the_report_of_the_import_and_changes_nothing(admin, name):
    admin.put(f"/v1/namespaces/{name}", max_queues=2)
    admin.using(namespace=name).post(
        "/v1/definitions", exchanges=[{"name": "x"}], queues=[{"name": "there"}]
    )
    file = {
        "vhosts": [{"name": f"{name}-new"}],
        "users": [{"name": name, "password": "theirs"}, {"name": "admin", "password": "theirs"}],
        "permissions": [{"user": name, "vhost": f"{name}-new", "read": ".*"}],
        "policies": [{"name": "p", "vhost": name, "pattern": "", "definition": {"expires": 60000}}],
        "exchanges": [{"name": "x", "vhost": name, "type": "topic"}],
        "queues": [{"name": each, "vhost": name} for each in ("fits", "too many")],
        "bindings": [{"source": "x", "destination": "there", "vhost": name}],
    }
    before = admin.get("/v1/definitions")

    report = admin.post("/v1/definitions?dry_run=true", **file)

    assert admin.get("/v1/definitions") == before
    assert set(reasons(report)) == {("exchanges", "x"), ("queues", "too many"), ("users", "admin")}
    assert admin.post("/v1/definitions", **file) == report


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
    team.put("/v1/policies/p", pattern="", definition={"max-length": 3, "redelivery-delay": 5})
    team.put("/v1/operator-policies/o", pattern="", definition={"max-consumers": 3})
    team.post("/v1/acls", principal="User:*", resource_type="topic", name="t", operation="read")
    first.put("/v1/roles/r", describe=[">"])
    first.put("/v1/users/alice", roles=["r"], namespaces={"/": {"permissions": {"read": "a"}}})
    first.put("/v1/quotas", user="alice", publish_bytes_per_second=7, request_percentage=2.5)
    first.put("/v1/quotas", user="", client_id="etl", consume_bytes_per_second=9)
    first.put("/v1/quotas", ip="192.0.2.1", connection_creation_rate=3)
    exported = first.get("/v1/definitions")
    for _ in range(2):
        report = second.post("/v1/definitions", **exported)
        assert set(reasons(report)) == {("users", "alice")}
    assert second.get("/v1/definitions") == exported
    assert len(second.get("/v1/quotas")["items"]) == 3
    for path in ("/v1/quotas", "/v1/queues/q", "/v1/topics/t", "/v1/topics/t/groups/g"):
        assert second.get(path, namespace="team") == team.get(path)
    assert "password" not in str(exported)
