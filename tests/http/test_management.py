"""RabbitMQ's management API, where it differs from RabbitMQ or meets the rest of Triwire.

compat/management compares everything else with a real RabbitMQ.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pika
import pytest

from protocols.http.management.api import ROUTES
from protocols.http.management.properties_key import properties_key, respelled
from tests.http.rest import PASSWORD, Rest, basic, names
from tests.mqtt.wire import Clients

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
PEEK = {"count": 10, "ackmode": "ack_requeue_true", "encoding": "auto"}


def message(key, payload="x", **properties):
    encoded = {"payload": payload, "payload_encoding": "string"}
    return {"routing_key": key, "properties": properties, **encoded}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("DELETE", "/api/parameters/shovel/%2F/mine", None),
        ("PUT", "/api/parameters/federation-upstream/%2F/mine", {"value": {}}),
        ("DELETE", "/api/vhosts/%2F/deletion/protection", None),
        ("DELETE", "/api/overview", None),
        ("GET", "/api/feature-flags", None),
        ("GET", "/api/", None),
        ("PUT", "/api/vhosts/traced", {"tracing": True}),
        ("DELETE", "/api/bindings/%2F/e/amq.direct/z/jobs/key", None),
    ],
)
def test_what_is_not_served_is_501_and_never_404(admin, method, path, body):
    assert admin.refused(501, method, path, body)["error"] == "not_implemented"


def test_the_manual_names_every_resource_that_is_served():
    page = Path(__file__).parents[2].joinpath("docs/management-api.md").read_text()
    resources = {each.operation.segments[1] for each in ROUTES}
    assert resources - set(re.findall(r"`/?([\w-]+)", page)) == set()


def test_keda_does_not_count_delayed_messages(alone, name):
    queue = alone.put("/v1/queues/jobs")
    alone.send(queue, *"abcde", headers={"x-delay": 3_600_000})
    alone.send(queue, "now")
    shown = alone.get(f"/api/queues/{name}/jobs")
    assert (shown["messages"], shown["messages_ready"]) == (1, 1)


def test_keda_finds_queues_and_streams_in_any_case_and_by_look_ahead(alone, name):
    alone.put(f"/api/queues/{name}/Jobs.log", durable=True, arguments={"x-queue-type": "stream"})
    for queue in "jobs.1", "jobs.dead":
        alone.put(f"/api/queues/{name}/{queue}")
    alone.post(f"/api/exchanges/{name}/amq.default/publish", **message("Jobs.log"))
    page = alone.get(f"/api/queues/{name}", page=1, use_regex="true", name=r"^JOBS\.(?!dead)")
    assert [(each["name"], each["messages"]) for each in page["items"]] == [
        ("Jobs.log", 1),
        ("jobs.1", 0),
    ]
    assert alone.get(f"/api/queues/{name}/Jobs.log")["type"] == "stream"


def test_listings_sort_by_a_nested_field_and_end_in_an_empty_page(alone, name):
    for queue, count in ("a", 1), ("b", 3), ("c", 2):
        alone.send(alone.put(f"/v1/queues/{queue}"), *"x" * count)
    asked = {"sort": "message_stats.publish", "sort_reverse": "true", "page_size": 2}
    pages = [alone.get(f"/api/queues/{name}", page=page, **asked) for page in (1, 2, 3)]
    assert [names(each) for each in pages] == [["b", "c"], ["a"], []]
    shown = alone.get(f"/api/queues/{name}/b", columns="name,message_stats.publish,none")
    assert shown == {"name": "b", "message_stats": {"publish": 3}}


@pytest.mark.parametrize(
    ("key", "arguments", "given"),
    [
        ("", {}, "~"),
        ("a b/c~d_e%é*", {}, "a+b%2Fc%7Ed_e%25%C3%A9%2A"),
        ("h", {"x-match": "any", "n": 1}, "h~HgZJ7Q"),
        ("", {"x-match": "any", "kind": "rush"}, "~Jgl7-A"),
    ],
)
def test_a_binding_has_the_key_that_rabbitmq_gave_it(key, arguments, given):
    assert properties_key(key, arguments) == respelled(given) == given


def test_an_amqp_consumer_gets_the_properties_with_their_types(server, alone, name):
    alone.put(f"/api/queues/{name}/jobs")
    sent = message("jobs", "é", priority=2, message_id="m", headers={"n": 1, "l": [True]})
    assert alone.post(f"/api/exchanges/{name}/amq.default/publish", **sent) == {"routed": True}
    with pika.BlockingConnection(pika.URLParameters(server.amqp_url.replace("%2F", name))) as app:
        _, got, body = app.channel().basic_get("jobs")
    assert (body.decode(), got.priority, got.message_id) == ("é", 2, "m")
    assert got.headers == {"n": 1, "l": [True]}


def test_a_message_from_another_protocol_is_shown_as_amqp_would_deliver_it(alone, name):
    alone.put("/v1/queues/jobs", subscriptions=["a/>"], redelivery_delay_ms=3_600_000)
    alone.publish("a/b", "one", content_type="text/plain", headers={"k": "v"})
    for _ in range(2):  # a look does not send it to wait for its retry
        (got,) = alone.post(f"/api/queues/{name}/jobs/get", **PEEK)
    assert (got["payload"], got["properties"]["content_type"]) == ("one", "text/plain")
    assert got["properties"]["headers"] == {"k": "v"}


def test_getting_stops_at_a_bounded_size_and_leaves_the_rest(launch):
    rest = Rest(launch("--memory", "--http-max-request-bytes=10000").http_url)
    queue = rest.put("/v1/queues/jobs")
    for _ in range(5):
        rest.send(queue, "x" * 4000)
    taking = PEEK | {"count": 2**62, "ackmode": "ack_requeue_false"}
    assert [len(rest.post("/api/queues/%2F/jobs/get", **taking)) for _ in range(3)] == [3, 2, 0]


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"priority": 256}, "properties.priority"),
        ({"timestamp": "now"}, "properties.timestamp"),
        ({"message_id": "m" * 256}, "properties.message_id"),
        ({"headers": "text"}, "properties.headers"),
        ({"headers": {"n": 2**63}}, "properties.headers"),
        ({"headers": {"k" * 256: 1}}, "properties.headers"),
        ({"headers": {"CC": "text"}}, "CC"),
        ({"reply_to": "amq.rabbitmq.reply-to"}, "reply consumer"),
    ],
)
def test_properties_that_amqp_cannot_carry_are_refused_by_name(rest, properties, cause):
    path = "/api/exchanges/%2F/amq.direct/publish"
    assert cause in rest.refused(400, "POST", path, message("k", **properties))["reason"]


def test_an_mqtt_connection_is_listed_and_can_be_closed(server, rest, name):
    with Clients(server, 5) as clients:
        clients(name)
        listed = rest.get("/api/connections")
        (mine,) = [each for each in listed if each["client_properties"] == {"client_id": name}]
        assert mine["protocol"] == "MQTT"
        rest.delete(f"/api/connections/{quote(mine['name'])}")
        rest.refused(404, "GET", f"/api/connections/{quote(mine['name'])}")


def test_only_monitors_see_other_users_connections_and_only_admins_close_them(guarded, admin, name):
    admin.put(f"/api/vhosts/{name}")
    for tag in "management", "monitoring":
        admin.put(f"/api/users/{name}-{tag}", password=PASSWORD, tags=tag)
        admin.put(f"/api/permissions/{name}/{name}-{tag}", **EVERYTHING)
    manager, monitor = (admin.using(basic(f"{name}-{tag}")) for tag in ("management", "monitoring"))
    url = f"amqp://admin:{PASSWORD}@127.0.0.1:{guarded.amqp_port}/{name}"
    with pika.BlockingConnection(pika.URLParameters(url)) as app:
        channel = app.channel()
        channel.basic_consume(channel.queue_declare("jobs").method.queue, print)
        (shown,) = monitor.get("/api/connections")
        path = f"/api/connections/{quote(shown['name'])}"
        assert manager.get("/api/connections") == manager.get("/api/channels") == []
        assert [each["channel_details"] for each in manager.get("/api/consumers")] == [{}]
        assert monitor.get("/api/consumers")[0]["channel_details"]["user"] == "admin"
        manager.refused(404, "DELETE", path)
        monitor.refused(401, "DELETE", path)
        manager.delete("/api/connections/username/admin")
        assert admin.get(path)["channels"] == 1


def test_a_user_with_patterns_needs_no_tag_and_keeps_to_them(admin, user, name):
    admin.put(f"/v1/queues/other-{name}")
    user.put(f"/api/queues/%2F/{name}.jobs")
    assert [each["name"] for each in user.get("/api/queues")] == [f"{name}.jobs"]
    user.refused(403, "DELETE", f"/api/queues/%2F/other-{name}/contents")
    user.refused(401, "GET", "/api/users")


def test_writing_back_a_user_that_was_read_keeps_the_password_and_the_patterns(admin, user, name):
    admin.put(f"/api/users/{name}", **admin.get(f"/api/users/{name}") | {"tags": ["monitoring"]})
    admin.put(f"/api/permissions/%2F/{name}", **EVERYTHING)
    admin.delete(f"/api/permissions/%2F/{name}")
    assert user.get("/api/whoami")["tags"] == ["monitoring"]
    assert admin.get(f"/v1/users/{name}")["read"] == [f"{name}/>"]


def test_publishing_and_getting_count_against_a_users_quotas(admin, user, name):
    admin.put(f"/v1/users/{name}", publish_bytes_per_second=10, consume_bytes_per_second=10)
    queue, sent = f"/api/queues/%2F/{name}.jobs", message(f"{name}.jobs", "x" * 100_000)
    user.put(queue)
    for path, body in ("/api/exchanges/%2F/amq.default/publish", sent), (f"{queue}/get", PEEK):
        assert user.post(path, **body)
        user.refused(429, "POST", path, body)


def test_a_password_must_meet_the_policy(admin, name):
    admin.refused(400, "PUT", f"/api/users/{name}", {"password": "weak", "tags": ""})


def test_permissions_set_in_parallel_are_all_kept(admin, name):
    vhosts = [f"{name}-{number}" for number in range(8)]
    admin.put(f"/api/users/{name}", tags="")

    def provision(vhost):
        admin.put(f"/api/vhosts/{vhost}")
        admin.put(f"/api/permissions/{vhost}/{name}", configure=vhost, write="", read="")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(provision, vhosts))
    kept = admin.get(f"/api/users/{name}/permissions")
    assert [(each["vhost"], each["configure"]) for each in kept] == list(
        zip(vhosts, vhosts, strict=True)
    )


def test_an_import_that_leaves_a_record_out_is_not_a_success(admin, name):
    shovel = {"component": "shovel", "name": "mover", "vhost": "/", "value": {}}
    file = {"queues": [{"name": name, "vhost": "/"}], "parameters": [shovel]}
    assert "'mover'" in admin.refused(400, "POST", "/api/definitions", file)["reason"]
    assert admin.get(f"/api/queues/%2F/{name}")["durable"]


def test_definitions_may_be_uploaded_as_a_form(alone, name):
    form = alone.using({"Content-Type": "multipart/form-data; boundary=b"})
    body = '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n{}\r\n--b--\r\n'
    body = body.format('{"queues": [{"name": "zamówienia"}]}').encode()
    path = f"/api/definitions/{name}"
    assert "no field" in form.refused(400, "POST", path, body.replace(b"file", b"x"))["reason"]
    assert form.ask("POST", path, body).status == 204
    assert names(alone.get("/v1/queues")) == ["zamówienia"]


def test_a_users_channels_are_limited_across_their_connections(guarded, admin, name):
    admin.put(f"/api/users/{name}", password=PASSWORD, tags="")
    admin.put(f"/api/permissions/%2F/{name}", **EVERYTHING)
    login = pika.URLParameters(f"amqp://{name}:{PASSWORD}@127.0.0.1:{guarded.amqp_port}/%2F")
    first, second = pika.BlockingConnection(login), pika.BlockingConnection(login)
    first.channel()
    admin.put(f"/api/user-limits/{name}/max-channels", value=2)
    second.channel().close()
    second.channel()
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match=r"530.*max_channels of 2"):
        first.channel()
    assert second.channel().is_open  # the refused connection's channel has gone with it
    second.close()
    assert admin.get(f"/v1/users/{name}")["max_channels"] == 2
