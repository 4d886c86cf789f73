"""A RabbitMQ is moved by the recipe in docs/migrating.md, and moved back."""

import json
from urllib.parse import quote

import pytest

from compat.launched import Launched
from compat.migration import shop
from compat.peers import rabbitmq
from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic
from tests.http.test_commands import Shell

pytestmark = [pytest.mark.extended, pytest.mark.own]


def management(peer, user="guest", password="guest"):
    return Rest(peer.http_url, basic(user, password) | {"Content-Type": "application/json"})


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rabbitmq")
    with rabbitmq.start(directory, rabbitmq.MANAGEMENT, "rabbitmq_shovel") as peer:
        yield peer


@pytest.fixture
def new(tmp_path, request):
    python = request.config.getoption("server_python")
    with Launched(tmp_path, ["--admin-password", PASSWORD], python=python) as running:
        yield running


def shovel(old, new, vhost, queue, count):
    """Have RabbitMQ move a queue's waiting messages, and wait until it has."""
    stream = {"src-consumer-args": {"x-stream-offset": "first"}, "src-delete-after": count}
    value = {
        "src-uri": f"amqp:///{quote(vhost, safe='')}",
        "src-queue": queue,
        "src-delete-after": "queue-length",
        "dest-uri": shop.url(new, "ops", vhost),
        "dest-exchange": "",
        "dest-exchange-key": queue,
    } | (stream if queue.endswith("log") else {})
    api = management(old)
    path = api.put(f"/api/parameters/shovel/{vhost}/move", value=value)
    eventually(lambda: api.ask("GET", path).status == 404)


def test_the_same_clients_get_the_same_answers_after_the_move(old, new, tmp_path):
    management(old).post("/api/definitions", **shop.DEFINITIONS)
    for (vhost, queue), texts in shop.WAITING.items():
        with shop.connect(old, "ops", vhost) as client:
            client.publish(queue, *texts, delivery_mode=2, headers={"n": 1}, message_id="id")
    file = tmp_path / "definitions.json"
    file.write_text(json.dumps(management(old).get("/api/definitions")))
    triwire = Shell(url=new.http_url, user="admin", password=PASSWORD)

    rehearsed, report = triwire.json(f"import --dry-run {file}"), triwire.json(f"import {file}")
    for (vhost, queue), texts in shop.WAITING.items():
        shovel(old, new, vhost, queue, len(texts))
    new.restart()

    assert rehearsed == report
    assert [(each["name"], each["reason"]) for each in report["skipped"]] == [
        ("orders.mail", "imported, but the argument x-queue-leader-locator has no counterpart")
    ]
    for (vhost, queue), texts in shop.WAITING.items():
        with shop.connect(new, "ops", vhost) as client:
            if queue.endswith("log"):
                moved = shop.read_stream(client, queue, len(texts))
            else:
                moved = list(iter(lambda: client.get(queue, auto_ack=True), None))  # noqa: B023
        kept = [
            (each.body.decode(), each.headers["n"], each.properties.message_id) for each in moved
        ]
        assert kept == [(text, 1, "id") for text in texts]
    theirs = shop.answers(old)
    assert shop.answers(new) == theirs
    assert theirs["read the stream"] == shop.WAITING["shop", "orders.log"]
    assert {403, 406, 530, "NackError"} <= {each for each in theirs.values() if each.__hash__}
    seen = Rest(new.http_url, basic("mailer", "m")).get("/v1/queues", namespace="shop")
    assert {"audit", "orders.new"} <= {each["name"] for each in seen["items"]}


def test_an_export_imports_into_rabbitmq_with_what_only_triwire_has_in_it(old, new, tmp_path):
    renamed = json.loads(json.dumps(shop.DEFINITIONS).replace('"shop"', '"back"'))
    hashed = management(old).get("/api/auth/hash_password/theirs")["ok"]
    renamed["users"].append({"name": "kept", "password_hash": hashed, "tags": "management"})
    renamed["permissions"].append({"user": "kept", "vhost": "back", "configure": ".*"})
    mirrored = {"name": "ha", "vhost": "back", "pattern": "^ha", "definition": {"ha-mode": "all"}}
    mirrored["definition"]["max-length"] = 9
    renamed["policies"].append(mirrored)
    admin = Rest(new.http_url, basic("admin"), namespace="back")
    admin.post("/v1/definitions", **renamed)
    admin.put("/v1/queues/own", subscriptions=["a/>"], max_redeliveries=3, dead_message_queue="d")
    admin.put("/v1/policies/own", pattern="^x", definition={"redelivery-delay": 5, "expires": 9})
    admin.put("/v1/policies/only-own", pattern="^y", definition={"redelivery-delay": 5})
    admin.put(f"{admin.put('/v1/topics/t')}/groups/g")
    admin.put("/v1/users/patterned", password=PASSWORD, read=["a/>"])
    odd = {"x-void": None, "x-initial-cluster-size": 1, "x-queue-version": 9}
    admin.put("/api/queues/back/odd", durable=True, arguments=odd)
    admin.post("/api/bindings/back/e/amq.headers/q/odd", arguments={"present": None})
    admin.put("/api/user-limits/kept/max-channels", value=9)
    file = tmp_path / "export.json"
    Shell(url=new.http_url, user="admin", password=PASSWORD)("export", file)

    api = management(old)
    api.ok("POST", "/api/definitions", file.read_bytes())

    policies = {each["name"]: each["definition"] for each in api.get("/api/policies/back")}
    assert api.get("/api/policies/back/ha")["apply-to"] == "classic_queues"
    assert policies["own"] == {"expires": 9}
    assert policies["retries"] == shop.DEAD_LETTERS | {"delivery-limit": 2}
    assert [each["name"] for each in api.get("/api/operator-policies/back")] == ["cap"]
    assert api.get("/api/vhosts/billing")["default_queue_type"] == "quorum"
    assert api.get("/api/topic-permissions/back/d1")[0]["write"] == r"^dev\.{username}\..*"
    assert management(old, "patterned", "").ask("GET", "/api/whoami").status == 401
    with shop.connect(old, "kept", "back", "theirs") as client:
        for vhost, queue, arguments in shop.QUEUES:
            if vhost == "shop":
                client.channel.queue_declare(queue, durable=True, arguments=arguments)
        assert [client.exists("own"), client.exists("odd")] == [True, True]
    assert api.get("/api/user-limits/kept")[0]["value"] == {"max-channels": 9}
