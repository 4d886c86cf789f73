"""Each fault, as a stock client of each protocol sees it."""

import time
from collections import Counter
from contextlib import closing, nullcontext
from http.client import HTTPException

import confluent_kafka
import paho.mqtt.client as paho
import pika
import pytest
from kafka.errors import MessageSizeTooLargeError

import triwire
from compat.mesh.clients import Amqp, Kafka, Mqtt, Note
from compat.mqtt.paho_client import Paho
from compat.waiting import eventually
from tests.http.rest import Rest, bodies

pytestmark = pytest.mark.own

STOCK = {"amqp": Amqp, "mqtt": Mqtt, "kafka": Kafka}


@pytest.fixture
def stored(rest):
    """Drains a queue that has everything published on the subject `orders`."""
    rest.put("/v1/queues/all", subscriptions=["orders"])
    return lambda: bodies(rest.receive("/v1/queues/all", auto_ack=True))


def persistent(kit, enter):
    """An MQTT 3 client that is soon back in its session after it is cut off."""
    client = Paho("till", paho.MQTTv311, clean_session=False)
    client.client.reconnect_delay_set(0.01, 0.01)
    return enter(closing(client.connect(kit.mqtt_host, kit.mqtt_port)))


def test_refuse_is_a_nack_on_amqp(kit, amqp, stored):
    kit.fault("refuse", "amqp", times=1)

    with pytest.raises(pika.exceptions.NackError):
        amqp.publish("orders", Note(b"refused"))
    amqp.publish("orders", Note(b"taken"))

    assert stored() == ["taken"]
    assert [m.body for m in kit.published()] == [b"taken"]


def test_refuse_is_quota_exceeded_on_mqtt(kit, mqtt, stored):
    with kit.fault("refuse", match="orders"):
        assert mqtt.publish("orders", Note(b"refused"), retain=True).value == 0x97
        assert not mqtt.publish("other", Note(b"spared")).is_failure
    mqtt.publish("orders", Note(b"taken"))

    assert stored() == ["taken"]


def test_refuse_makes_an_mqtt_3_client_connect_and_send_again(kit, enter, stored):
    client = persistent(kit, enter)
    kit.fault("refuse", times=1)

    client.publish("orders", b"kettle")

    assert client.endings.qsize() == 1
    assert stored() == ["kettle"]


def test_refuse_is_an_error_that_kafka_retries_or_the_one_named(kit, kafka, rest, stored):
    kit.fault("refuse", "kafka", times=2)
    kafka.publish("orders", Note(b"retried"))
    assert rest.get("/v1/testing/faults")["items"] == []

    with kit.fault("refuse", error="MESSAGE_TOO_LARGE"), pytest.raises(MessageSizeTooLargeError):
        kafka.publish("orders", Note(b"refused"))

    assert [m.body for m in kit.published()] == [b"retried"]
    assert eventually(stored) == ["retried"]


def test_refuse_is_503_for_a_whole_rest_request(kit, rest, stored):
    kit.fault("refuse", "http", match="other", times=1)
    batch = {"messages": [{"subject": "orders", "body": "a"}, {"subject": "other", "body": "b"}]}

    rest.refused(503, "POST", "/v1/publish", batch)
    assert stored() == []
    rest.ok("POST", "/v1/publish", batch)
    assert stored() == ["a"]


def test_a_fault_meets_only_what_is_sent_while_it_lasts(kit, enter):
    channel = enter(pika.BlockingConnection(pika.URLParameters(kit.amqp_url))).channel()
    bodies_and_faults = (b"before", nullcontext), (b"during", lambda: kit.fault("refuse"))

    for body, fault in bodies_and_faults:
        with fault():  # the client waits for no confirm, so the broker may be far behind
            for _ in range(2000):
                channel.basic_publish("", "nowhere", body * 200)
    channel.queue_declare("flushed")

    assert Counter(each.body[:6] for each in kit.published()) == {b"before": 2000}


def test_rabbitmqs_management_api_meets_faults(kit, rest, stored):
    path = "/api/exchanges/%2F/amq.topic/publish"
    sent = {"routing_key": "orders", "payload": "x", "payload_encoding": "string", "properties": {}}

    with kit.fault("refuse"):
        assert rest.ask("POST", path, sent).status == 400  # as for any nack
    with kit.fault("lose_ack"), pytest.raises((ConnectionError, HTTPException)):
        rest.ask("POST", path, sent)

    assert stored() == ["x"]


def test_lose_ack_cuts_amqp_off_after_storing(kit, amqp, stored):
    kit.fault("lose_ack", times=1)

    with pytest.raises(pika.exceptions.StreamLostError):
        amqp.publish("orders", Note(b"kettle"))

    assert stored() == ["kettle"]


@pytest.mark.parametrize(("qos", "copies"), [(1, 2), (2, 1)])
def test_lose_ack_makes_mqtt_send_again(kit, enter, stored, qos, copies):
    client = persistent(kit, enter)
    kit.fault("lose_ack", "mqtt", times=1)

    client.publish("orders", b"kettle", qos)

    assert stored() == ["kettle"] * copies


@pytest.mark.parametrize(("idempotent", "copies"), [(False, 2), (True, 1)])
def test_lose_ack_makes_kafka_send_again(kit, idempotent, copies):
    settings = {"bootstrap.servers": kit.kafka, "enable.idempotence": idempotent}
    producer, outcomes = confluent_kafka.Producer(settings), []
    producer.list_topics("orders", 30)
    kit.fault("lose_ack", "kafka", times=1)

    producer.produce("orders", b"kettle", on_delivery=lambda error, _: outcomes.append(error))
    producer.flush(30)

    assert outcomes == [None]
    assert len(kit.published("orders")) == copies


def test_lose_ack_cuts_a_rest_request_off_after_storing(kit, rest, stored):
    kit.fault("lose_ack", times=1)

    with pytest.raises((ConnectionError, HTTPException)):
        rest.publish("orders", "kettle")

    assert stored() == ["kettle"]


@pytest.mark.parametrize("protocol", STOCK)
def test_duplicate_delivers_twice_and_no_more(kit, enter, rest, protocol):
    inbox = enter(STOCK[protocol](kit)).subscribe("orders")

    with kit.fault("duplicate", protocol):
        rest.publish("orders", "kettle")
        assert [next(inbox).body, next(inbox).body] == [b"kettle", b"kettle"]
    rest.publish("orders", "toaster")

    assert next(inbox).body == b"toaster"
    assert len(kit.published()) == 2


def test_a_duplicate_in_a_queue_is_marked_and_settled_on_its_own(kit, amqp):
    queue = amqp.bind("amq.topic", "orders")
    amqp.publish("orders", Note(b"kettle"))
    kit.fault("duplicate", times=1)

    first, second = (amqp.channel.basic_get(queue)[0] for _ in range(2))
    assert (first.redelivered, second.redelivered) == (False, True)
    amqp.channel.basic_nack(second.delivery_tag, multiple=True)

    again = [amqp.channel.basic_get(queue, auto_ack=True)[2] for _ in range(3)]
    assert again == [b"kettle", b"kettle", None]


@pytest.mark.parametrize("source", ["/v1/queues/orders", "/v1/topics/orders/groups/g"])
def test_duplicate_delivers_twice_over_rest(kit, rest, source):
    holder = source.removesuffix("/groups/g")
    rest.put(holder)
    rest.put(source)
    rest.send(holder, "kettle")
    kit.fault("duplicate", "http")

    assert rest.drain(source) == ["kettle", "kettle"]


@pytest.mark.parametrize("protocol", [*STOCK, "http"])
def test_latency_makes_the_answer_late(kit, enter, rest, protocol):
    client = enter(STOCK[protocol](kit)) if protocol in STOCK else None

    def publish():
        return client.publish("orders", Note(b"x")) if client else rest.publish("orders", "x")

    publish()
    with kit.fault("latency", protocol, ms=200):
        began = time.monotonic()
        publish()
        assert time.monotonic() - began >= 0.199
        assert rest.get("/v1/testing/faults")["items"][0]["hits"] == 1
    publish()

    assert len(kit.published()) == 3


def test_a_fault_may_end_before_its_block(kit, rest):
    with kit.fault("refuse", times=1):
        rest.refused(503, "POST", "/v1/publish", {"messages": [{"subject": "a", "body": ""}]})
    with kit.fault("refuse"):
        kit.reset()

    assert rest.publish("a", "taken")["published"] == 1


def test_disconnect_cuts_off_one_protocol(kit, amqp, enter):
    plain = Paho().connect(kit.mqtt_host, kit.mqtt_port)
    socket = Paho(transport="websockets").connect("127.0.0.1", int(kit.http_url.split(":")[2]))
    for client in plain, socket:
        enter(closing(client))

    kit.disconnect("mqtt")
    assert plain.endings.get(timeout=20).is_failure and socket.endings.get(timeout=20).is_failure
    amqp.publish("orders", Note(b"still here"))

    kit.disconnect()
    with pytest.raises(pika.exceptions.StreamLostError):
        amqp.publish("orders", Note(b"gone"))


@pytest.mark.extended
def test_a_websocket_client_is_shaken_off_and_a_rest_client_is_not(launch, enter):
    broker = launch("--testing", "--memory")
    rest, (host, port) = Rest(broker.http_url), broker.listeners["http"]
    enter(rest.open("GET", "/v1/trace"))
    assert rest.post("/v1/testing/reset", shake_off=True)["listeners"]["http"] == f"{host}:{port}"

    enter(closing(Paho(transport="websockets").connect(host, port)))
    assert rest.post("/v1/testing/reset", shake_off=True)["listeners"]["http"] != f"{host}:{port}"


@pytest.mark.parametrize(
    ("kind", "more", "said"),
    [
        ("explode", {}, "kind"),
        ("latency", {}, "needs ms"),
        ("refuse", {"error": "MSG_SIZE_TOO_LARGE"}, "did you mean MESSAGE_TOO_LARGE"),
        ("refuse", {"error": "NONE"}, "Kafka has no error"),
        ("refuse", {"times": 0}, "times"),
        ("refuse", {"protocol": "stomp"}, "protocol"),
        ("duplicate", {"tims": 1}, "did you mean times"),
    ],
)
def test_a_wrong_fault_is_explained(kit, kind, more, said):
    with pytest.raises(triwire.ControlError, match=said):
        kit.fault(kind, **more)
