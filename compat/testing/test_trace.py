"""Tracing, on a broker without the test kit, for stock clients of each protocol."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager
from itertools import islice

import confluent_kafka
import pika
import pytest

from compat.mesh.clients import Amqp, Kafka, Mqtt, Note
from compat.mqtt.paho_client import properties
from compat.waiting import eventually
from tests.http.fixtures import admin, guarded, user  # noqa: F401
from tests.http.rest import PASSWORD, Rest, basic

pytestmark = pytest.mark.own


@pytest.fixture
def rest(server):
    return Rest(server.http_url)


@pytest.fixture
def amqp(server):
    with Amqp(server) as client:
        yield client


@contextmanager
def tracing(rest, **query):
    """Gives a function that takes the next so many lines of a trace that has begun."""
    with rest.open("GET", "/v1/trace", **query) as response:
        assert (response.status, response.readline()) == (200, b"\n")
        lines = (json.loads(line) for line in response if line.strip())
        yield lambda count: list(islice(lines, count))


def story(events):
    """The kinds of the events, which must all be one message's."""
    assert len({each["message"] for each in events}) == 1, events
    return " ".join(each["event"] for each in events)


def test_a_message_on_a_users_own_exchange_is_followed_to_its_end(rest, amqp, name):
    channel = amqp.channel
    channel.exchange_declare(name, "topic")
    dead = amqp.bind(name, "dead")
    onward = {"x-dead-letter-exchange": name, "x-dead-letter-routing-key": "dead"}
    queue = amqp.bind(name, f"{name}.*", arguments=onward)

    with tracing(rest, pattern=f"{name}/>") as take:
        amqp.publish(f"{name}.paid", Note(b"kettle", headers={"till": "3"}), exchange=name)
        channel.basic_nack(channel.basic_get(queue)[0].delivery_tag)
        channel.basic_reject(channel.basic_get(queue)[0].delivery_tag, requeue=False)
        channel.basic_ack(channel.basic_get(dead)[0].delivery_tag)
        events = take(9)

    assert (
        story(events) == "published routed delivered retried delivered dead routed delivered acked"
    )
    first, death = events[0], events[5]
    assert (first["protocol"], first["exchange"], first["headers"]) == ("amqp", name, {"till": "3"})
    assert (death["queue"], death["reason"], death["attempt"]) == (queue, "rejected", 2)
    assert events[-1]["queue"] == dead


def test_equal_messages_have_their_own_ids_and_other_queues_are_left_out(rest, name):
    for queue in name, f"{name}.other":
        rest.put(f"/v1/queues/{queue}")

    with tracing(rest, queue=name) as take:
        rest.send(f"/v1/queues/{name}.other", "same")
        rest.send(f"/v1/queues/{name}", "same", "same")
        events = take(4)

    assert [story(events[:2]), story(events[2:])] == ["published routed"] * 2
    assert events[0]["message"] != events[2]["message"]
    assert {each["subject"] for each in events} == {name}


def test_a_kafka_record_is_followed_to_mqtt_and_to_its_groups_commit(server, rest, name):
    settings = {
        "bootstrap.servers": server.kafka,
        "group.id": name,
        "auto.offset.reset": "earliest",
    }
    with Kafka(server) as kafka, Mqtt(server) as mqtt, tracing(rest, header=f"id={name}") as take:
        kafka.create(name)
        mqtt.subscribe(name)
        kafka.publish(name, Note(b"other", headers={"id": "other"}))
        kafka.publish(name, Note(b"kettle", headers={"id": name}))
        meshed = take(5)
        with closing(confluent_kafka.Consumer(settings)) as consumer:
            consumer.subscribe([name])
            assert len(consumer.consume(2, 30)) == 2
        fetched = take(2)

    assert story(meshed + fetched) == "published routed routed delivered acked delivered acked"
    assert (meshed[1]["topic"], meshed[1]["partition"], meshed[1]["offset"]) == (name, 0, 1)
    assert [meshed[3]["protocol"], fetched[0]["protocol"]] == ["mqtt", "kafka"]
    assert fetched[1]["group"] == name


def test_an_mqtt_message_keeps_its_id_through_a_topic_and_a_delay(server, rest, name):
    rest.put(f"/v1/topics/{name}", partitions=1)
    rest.put(f"/v1/topics/{name}/groups/g")
    rest.put(f"/v1/queues/{name}.later", subscriptions=[name])

    with Mqtt(server) as mqtt, tracing(rest, pattern=name) as take:
        mqtt.publish(name, Note(b"kettle", headers={"x-delay": "20"}))
        rest.wait(f"/v1/queues/{name}.later", auto_ack=True)
        rest.wait(f"/v1/topics/{name}/groups/g", auto_ack=True)

        assert story(take(8)) == "published" + " routed" * 3 + " delivered acked" * 2


def test_the_command_says_where_and_why_in_words(server, rest, amqp, name):
    channel = amqp.channel
    channel.exchange_declare(name, "direct")
    full = amqp.bind(name, "full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    stale = amqp.bind(name, "stale", arguments={"x-message-ttl": 0})
    picky = amqp.bind(name, "picky")
    onward = {
        "x-message-ttl": 0,
        "x-dead-letter-exchange": name,
        "x-dead-letter-routing-key": "picky",
    }
    dying = amqp.bind(name, "dying", arguments=onward)
    command = [sys.executable, "-m", "triwire", "trace", "--url", server.http_url, "-n", "13"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    with subprocess.Popen([*command, "--exchange", name], **pipes) as trace:
        try:
            assert trace.stderr.readline() == "tracing\n"
            amqp.publish("typo", Note(b"1"), exchange=name)
            with pytest.raises(pika.exceptions.NackError):
                amqp.publish("full", Note(b"2"), exchange=name)
            amqp.publish("stale", Note(b"3"), exchange=name)
            amqp.publish("dying", Note(b"4"), exchange=name)
            tag = eventually(lambda: channel.basic_get(picky)[0]).delivery_tag
            channel.basic_reject(tag, requeue=False)
            said = trace.communicate(timeout=30)[0]
        finally:
            trace.kill()

    assert f"no binding of exchange '{name}' matches it (routing key 'typo')" in said
    assert f"it was refused by queue '{full}', which is full" in said
    assert f"it expired in queue '{stale}', as its time to live ran out; it was discarded" in said
    assert f"it expired in queue '{dying}'" in said
    assert f"was dead-lettered to exchange '{name}' with routing key 'picky'" in said
    assert f"it was rejected by a consumer of queue '{picky}'" in said


def test_a_missing_exchange_and_a_purge_are_explained(rest, amqp, name):
    rest.put(f"/v1/queues/{name}")
    rest.send(f"/v1/queues/{name}", "a", "b")

    with tracing(rest, queue=name) as at_queue, tracing(rest, exchange=name) as at_exchange:
        amqp.channel.queue_purge(name)
        with pytest.raises(pika.exceptions.ChannelClosedByBroker):
            amqp.publish("key", Note(b"x"), exchange=name)
        (purge,), (refusal,) = at_queue(1), at_exchange(1)

    assert (purge["event"], purge["reason"], purge["count"]) == ("discarded", "purged", 2)
    assert refusal["event"] == "refused" and f"no exchange '{name}'" in refusal["why"]


@pytest.mark.extended
@pytest.mark.parametrize("stock", [Amqp, Mqtt])
def test_an_oversized_message_is_explained(launch, stock):
    broker = launch("--memory", "--max-message-bytes=100")

    with tracing(Rest(broker.http_url), pattern="big") as take, stock(broker) as client:
        if stock is Amqp:
            with pytest.raises(pika.exceptions.ChannelClosedByBroker):
                client.publish("big", Note(b"x" * 101))
        else:
            client._client.publish("big", b"x" * 101)
        (refusal,) = take(1)

    assert (refusal["event"], refusal["reason"]) == ("refused", "too_large")
    assert "101" in refusal["why"]


def test_a_user_sees_only_what_it_may_read_and_not_who_else_is_there(admin, user, name):  # noqa: F811
    admin.put(f"/v1/queues/secret.{name}", subscriptions=[f"{name}/>"])
    user.refused(403, "GET", "/v1/trace", queue=f"secret.{name}")

    with tracing(user) as take:
        admin.publish(f"secret/{name}", "hidden")
        admin.publish(f"{name}/a", "from the admin")
        user.publish(f"{name}/b", "from the user")
        events = take(2)

    seen = [(each["event"], each["subject"], each.get("user")) for each in events]
    assert seen == [("published", f"{name}/a", None), ("published", f"{name}/b", name)]


def test_a_denial_and_a_group_do_not_show_another_user(admin, user, name):  # noqa: F811
    topic = f"/v1/topics/{name}.t"
    admin.put(f"/v1/users/{name}.bob", password=PASSWORD, read=[f"{name}/>"])
    admin.put(topic, partitions=1)
    bob = admin.using(basic(f"{name}.bob"))
    bob.put(f"{topic}/groups/bobs.{name}")
    admin.send(topic, "kettle")

    with tracing(user) as take:
        assert len(bob.wait(f"{topic}/groups/bobs.{name}", auto_ack=True)) == 1
        bob.refused(
            403, "POST", "/v1/publish", {"messages": [{"subject": f"{name}/a", "body": ""}]}
        )
        (refusal,) = take(1)

    assert refusal["reason"] == "denied" and "bob" not in json.dumps(refusal)


def test_a_retained_message_keeps_its_id_until_it_expires(server, rest, name):
    with Mqtt(server) as mqtt, tracing(rest, pattern=f"{name}/*") as take:
        mqtt.publish(f"{name}/kept", Note(b"on"), retain=True)
        mqtt.subscribe(f"{name}/kept")
        kept = take(5)
        brief = properties(MessageExpiryInterval=1)
        mqtt._client.publish(f"{name}/brief", b"on", retain=True, properties=brief)
        expired = take(2)
        eventually(lambda: not rest.get("/v1/retained", pattern=f"{name}/brief")["messages"])
        expired += take(1)

    assert story(kept) == "published unrouted routed delivered acked"
    assert kept[1]["why"].endswith("but it is retained")
    assert story(expired) == "published unrouted discarded"
    assert expired[2]["why"] == f"it expired as the retained message of subject '{name}/brief'"


def test_an_oversized_request_and_a_key_that_is_no_subject_are_explained(rest, name):
    rest.put(f"/v1/topics/{name}", config={"mesh.subject": "topic+key"})
    rest.put(f"/v1/queues/{name}.q", subscriptions=[f"{name}/>"])
    large = {"messages": [{"body": "x" * 600_000}]}

    with tracing(rest, topic=name) as take:
        rest.refused(413, "POST", f"/v1/topics/{name}/messages", large)
        rest.send(f"/v1/topics/{name}", "kettle", key_base64="/w==")
        refusal, *kept = take(4)

    assert (refusal["event"], refusal["reason"]) == ("refused", "too_large")
    assert story(kept) == "published routed discarded"
    assert "its key cannot be part of a subject" in kept[2]["why"]


def test_a_reader_that_falls_behind_is_told_how_much_it_missed(rest, name):
    with tracing(rest, pattern=name) as take:
        rest.publish(name, *[""] * 6000)  # in one turn, so that no reader could keep up
        lines = take(10_001)

    assert lines[-1] == {"skipped": 2000}


def test_traceparent_goes_onto_the_messages_of_a_request(rest, name):
    parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    rest.put(f"/v1/queues/{name}")
    traced = rest.using({"traceparent": parent, "tracestate": "shop=1"})

    traced.send(f"/v1/queues/{name}", "plain")
    traced.send(f"/v1/queues/{name}", "has its own", headers={"traceparent": "mine"})
    rest.using({"traceparent": "00-nonsense"}).send(f"/v1/queues/{name}", "malformed")

    assert [each["headers"] for each in rest.receive(f"/v1/queues/{name}")] == [
        {"traceparent": parent, "tracestate": "shop=1"},
        {"traceparent": "mine"},
        {},
    ]
