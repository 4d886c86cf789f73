"""`restart` keeps only what is durable, `reset` keeps nothing, and both are for admins."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pika
import pytest
from kafka import KafkaProducer

from compat.mesh.clients import Amqp, Kafka, Note
from compat.mqtt.paho_client import Paho
from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic, names
from triwire._run import addresses

pytestmark = pytest.mark.own

# What differs between any two new brokers: ids, times, and measures of the process.
VARYING = ("_at", "time", "cluster_id", "uptime", "memory", "disk", "resident", "rate")
SHORT = {"max-length": 100}
DENIAL = {"resource_type": "topic", "name": "*", "operation": "all", "permission": "deny"}
STREAMS = ("/v1/tail", "/v1/trace")


def steady(value):
    if isinstance(value, dict):
        return {k: steady(v) for k, v in value.items() if not any(each in k for each in VARYING)}
    return [steady(each) for each in value] if isinstance(value, list) else value


def everything(kit):
    """The answer of every route that takes no name, so that a new kind of state is covered too."""
    rest = Rest(kit.http_url)
    paths = rest.get("/v1/openapi.json")["paths"]
    plain = [path for path in paths if "get" in paths[path] and "{" not in path]
    asked = [path for path in plain if path.startswith("/v1/") and path not in STREAMS]
    answers = {path: steady(rest.ask("GET", path).value) for path in asked}
    # An idle broker gains empty samples as time passes.
    samples = answers["/v1/history"]["samples"]
    samples[:] = [each for each in samples if any(any(part.values()) for part in each.values())]
    return answers


def leave_session(kit, rest, name, stack):
    client = Paho(name, 4, clean_session=False)
    client.client.will_set(name, b"gone", retain=True)
    client.connect(kit.mqtt_host, kit.mqtt_port).subscribe("#")
    client.client.loop_stop()
    stack.callback(client.client.socket().close)


def hold_a_delivery(kit, rest, name, stack):
    amqp = stack.enter_context(Amqp(kit))
    amqp.channel.exchange_declare(name, "fanout", durable=True)
    queue = amqp.bind(name, "")
    amqp.publish("", Note(b"held"), exchange=name)
    amqp.channel.basic_get(queue)


def fill_a_group(kit, rest, name, stack):
    rest.put(f"/v1/topics/{name}")
    rest.put(f"/v1/topics/{name}/groups/{name}")
    rest.send(f"/v1/topics/{name}", "a", "b")
    rest.receive(f"/v1/topics/{name}/groups/{name}")


def delay_a_message(kit, rest, name, stack):
    rest.put(f"/v1/queues/{name}", subscriptions=[">"])
    rest.send(f"/v1/queues/{name}", "later", headers={"x-delay": 60_000})


CHANGES = [
    leave_session,
    hold_a_delivery,
    fill_a_group,
    delay_a_message,
    lambda kit, rest, name, _: rest.publish(name, "kept", retain=True),
    lambda kit, rest, name, _: rest.put(f"/v1/namespaces/{name}"),
    lambda kit, rest, name, _: rest.put(f"/v1/namespaces/{name}", partition_shards=2),
    lambda kit, rest, name, _: rest.put(f"/v1/policies/{name}", pattern=".", definition=SHORT),
    lambda kit, rest, name, _: rest.put(f"/v1/roles/{name}", read=[">"]),
    lambda kit, rest, name, _: rest.post("/v1/acls", principal=f"User:{name}", **DENIAL),
    lambda kit, rest, name, _: rest.put("/v1/quotas", user=name, publish_bytes_per_second=1),
    lambda kit, rest, name, _: kit.fault("refuse", match="never"),
    lambda kit, rest, name, _: kit.advance(1000),
    lambda kit, rest, name, _: kit.restart(),
]


@pytest.mark.parametrize("flags", [["--memory"], pytest.param([], marks=pytest.mark.extended)])
def test_no_state_survives_a_reset(launch, flags):
    kit = addresses(launch("--testing", *flags, config="[queues.declared]").listeners)
    rest, new = Rest(kit.http_url), everything(kit)

    for seed in range(4):
        choose = random.Random(seed)
        with ExitStack() as stack:
            count = choose.randint(1, len(CHANGES)) if seed else len(CHANGES)
            for step, change in enumerate(choose.sample(CHANGES, count)):
                change(kit, rest, f"n{step}", stack)
            if choose.random() < 0.5:
                rest.put("/v1/users/root", password="x", admin=True)
                rest.using(basic("root", "x")).post("/v1/testing/reset")
            else:
                kit.reset()

            assert everything(kit) == new, f"seed {seed}"
            assert kit.fault("latency", ms=0).id == 1
            rest.put("/v1/topics/n0", partitions=1)
            assert rest.send("/v1/topics/n0", "first")["messages"][0]["offset"] == 0
            kit.reset()


def test_controls_from_several_threads_leave_it_sound(kit, testing_server):
    controls = [kit.reset, kit.restart, lambda: kit.advance(5), kit.published] * 10

    with ThreadPoolExecutor(6) as threads:
        errors = [each.exception() for each in [*map(threads.submit, controls)]]

    assert all(each is None or "got no answer" in str(each) for each in errors), errors
    assert kit.published() == []
    assert "stepped" not in testing_server.log()


@pytest.mark.extended
def test_a_reset_forgets_failed_logins(launch):
    flags = "--admin-password", PASSWORD, "--max-failed-logins=1", "--testing-key=k3y"
    nobody = Rest(launch("--testing", "--memory", *flags).http_url)
    guesser = nobody.using(basic("admin", "wrong"))
    eventually(lambda: "max_failed_logins" in guesser.ask("GET", "/v1/queues").value["detail"])

    nobody.using({"Authorization": "Bearer k3y"}).post("/v1/testing/reset")

    assert "max_failed_logins" not in guesser.refused(401, "GET", "/v1/queues")["detail"]


@pytest.mark.extended
def test_a_reset_deletes_only_the_objects_of_a_store_that_the_process_made(launch, tmp_path):
    bucket = tmp_path / "bucket"
    broker = launch("--testing", f"--object-store={bucket.as_uri()}", "--object-store-flush-ms=50")

    def objects():
        return {path for path in bucket.rglob("*") if path.is_file()}

    def move_a_record():
        rest = Rest(broker.http_url)
        rest.put("/v1/topics/t", partitions=1, config={"local.retention.ms": "0"})
        rest.send("/v1/topics/t", "kettle")
        eventually(lambda: len({each for each in objects() if not each.suffix}) == 2)

    move_a_record()
    addresses(broker.listeners).reset()
    assert objects() == set()

    move_a_record()
    broker.restart()  # from here on, a backup or a copy might share the objects
    kept = objects()
    addresses(broker.listeners).reset()
    assert objects() == kept


@pytest.mark.parametrize("flags", [["--memory"], []], ids=["memory", "disk"])
def test_a_restart_is_a_crash(launch, flags):
    kit = addresses(launch("--testing", *flags).listeners)
    rest = Rest(kit.http_url)
    with Amqp(kit) as amqp:
        queue = amqp.bind("amq.topic", "orders")
        amqp.channel.queue_declare("passing", auto_delete=True)
        for body, mode in (b"acked", 2), (b"held", 2), (b"transient", 1), (b"ready", 2):
            amqp.publish("orders", Note(body), delivery_mode=mode)
        amqp.channel.basic_ack(amqp.channel.basic_get(queue)[0].delivery_tag)
        amqp.channel.basic_get(queue)

        kit.restart()

        with pytest.raises(pika.exceptions.StreamLostError):  # and not a polite connection.close
            amqp.channel.basic_get(queue)
    assert names(rest.get("/v1/queues")) == [queue]
    with Amqp(kit) as amqp:
        assert amqp.channel.basic_get(queue, auto_ack=True)[0].redelivered
    assert rest.drain(f"/v1/queues/{queue}") == ["ready"]
    assert len(kit.published()) == 4


def test_without_testing_the_routes_are_missing(server):
    rest = Rest(server.http_url)
    for path in "clock", "faults", "disconnect", "rebalance", "restart", "reset":
        rest.refused(404, "POST", f"/v1/testing/{path}")
    rest.refused(404, "GET", "/v1/testing/published")


def test_once_there_are_users_the_routes_need_an_admin_or_the_key(launch):
    broker = launch("--testing", "--memory", "--admin-password", PASSWORD, "--testing-key", "k3y")
    nobody = Rest(broker.http_url)
    admin = nobody.using(basic("admin"))
    admin.put("/v1/users/ann", password="weak", read=[">"], write=[">"], manage=[">"])
    routes = admin.get("/v1/openapi.json")["paths"]
    bodies_of = {
        "clock": {"advance_ms": 1},
        "faults": {"kind": "refuse"},
        "rebalance": {"group": "g"},
    }

    for path in (each for each in routes if each.startswith("/v1/testing/")):
        for method in map(str.upper, routes[path]):
            body = bodies_of.get(path.rpartition("/")[2]) if method == "POST" else None
            nobody.refused(401, method, path, body)
            nobody.using(basic("ann", "weak")).refused(403, method, path, body)

    keyed = nobody.using({"Authorization": "Bearer k3y"})
    keyed.refused(401, "GET", "/v1/queues")
    keyed.post("/v1/testing/reset")
    assert names(admin.get("/v1/users")) == ["admin"]


def test_accept_any_login_lets_an_application_keep_its_credentials(launch):
    broker = launch("--testing", "--memory", "--accept-any-login")
    url = broker.amqp_url.replace("guest:guest", "shop:secret")
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        connection.channel().queue_declare("orders")
    device = Paho()
    device.client.username_pw_set("shop", "secret")
    with closing(device.connect(broker.mqtt_host, broker.mqtt_port)):
        assert not device.reason.is_failure
    sasl = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN"}
    with Kafka(broker) as kafka:
        login = {"sasl_plain_username": "shop", "sasl_plain_password": "secret"}
        assert (
            kafka.connect(KafkaProducer, **sasl, **login).send("orders", b"x").get(20).offset == 0
        )
    assert names(Rest(broker.http_url, basic("shop", "secret")).get("/v1/queues")) == ["orders"]
