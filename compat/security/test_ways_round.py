"""No way through the mesh lets a user write or read what they may not."""

import re
from contextlib import ExitStack

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode
from pika import BasicProperties

from compat.security.clients import DONE, Http, Kafka, Mqtt, amqp, outcome
from compat.test_listeners import Authority, listener
from compat.waiting import eventually
from tests.http.rest import PASSWORD, basic, bodies

TOPIC = "TOPIC_AUTHORIZATION_FAILED"
KEYED = {"mesh.subject": "topic+key"}
STREAM = {"x-queue-type": "stream"}
WITH_WILL = ReasonCode(PacketTypes.DISCONNECT, identifier=0x04)


class Scene:
    """Eve has every right but to `NAME/secret`, and a witness queue subscribes to all of `NAME`."""

    def __init__(self, broker, admin, user, name):
        self.broker, self.admin, self.name = broker, admin, name
        self.eve = user("eve", own=[">", f"!{name}/secret"])
        self.witness = admin.put(f"/v1/queues/{name}.witness", subscriptions=[f"{name}/>"])
        self.http = Http(broker, self.eve)

    def amqp(self):
        return amqp(self.broker, self.eve)

    def written(self):
        """The bodies that are published up to "open", which is sent last."""
        seen = []
        eventually(lambda: seen.extend(self.admin.drain(self.witness)) or "open" in seen)
        return seen


@pytest.fixture
def scene(broker, admin, user, name):
    return Scene(broker, admin, user, name)


def by_kafka_key(scene, level):
    scene.admin.put(f"/v1/topics/{scene.name}", config=KEYED)
    with Kafka(scene.broker, scene.eve) as kafka:
        kafka.produce(scene.name, level, key=level)


def by_rest_key(scene, level):
    scene.http.send(scene.admin.put(f"/v1/topics/{scene.name}", config=KEYED), level, key=level)


def by_stream_key(scene, level):
    scene.admin.put(f"/v1/topics/{scene.name}", config=KEYED)
    with scene.amqp() as channel:
        channel.queue_declare(scene.name, durable=True, arguments=STREAM)
        channel.basic_publish("", scene.name, level, BasicProperties(headers={"x-key": level}))


def by_dead_letter_to_stream(scene, level):
    scene.admin.put(f"/v1/topics/{scene.name}", config=KEYED)
    with scene.amqp() as channel:
        channel.queue_declare(scene.name, durable=True, arguments=STREAM)
    path = f"/v1/queues/{scene.name}.dying"
    scene.http.put(path, dead_letter_exchange="", dead_letter_key=scene.name, ttl_ms=0)
    scene.http.send(path, level, key=level)


def by_copy(header):
    def send(scene, level):
        properties = BasicProperties(headers={header: [f"{scene.name}.{level}"]})
        with scene.amqp() as channel:
            channel.basic_publish("amq.topic", "harmless", level, properties)

    return send


def by_exchange_binding(scene, level):
    with scene.amqp() as channel:
        channel.exchange_declare(scene.name, "fanout")
        channel.exchange_bind("amq.topic", scene.name)
        channel.basic_publish(scene.name, f"{scene.name}.{level}", level)


def by_alternate(scene, level):
    with scene.amqp() as channel:
        channel.exchange_declare(scene.name, arguments={"alternate-exchange": "amq.topic"})
        channel.basic_publish(scene.name, f"{scene.name}.{level}", level)


def by_an_admins_delay(scene, level):
    with amqp(scene.broker, "admin") as channel:
        arguments = {"x-delayed-type": "fanout"}
        channel.exchange_declare(scene.name, "x-delayed-message", arguments=arguments)
        channel.exchange_bind("amq.topic", scene.name)
    with scene.amqp() as channel:
        delayed = BasicProperties(headers={"x-delay": 1})
        channel.basic_publish(scene.name, f"{scene.name}.{level}", level, delayed)


def by_dead_letter_key(scene, level):
    path, subject = f"/v1/queues/{scene.name}.dying", f"{scene.name}/{level}"
    scene.http.put(path, dead_letter_exchange="amq.mesh", dead_letter_key=subject, ttl_ms=0)
    scene.http.send(path, level)


def by_dead_letters_own_key(scene, level):
    dying = {"x-dead-letter-exchange": "amq.topic", "x-message-ttl": 0}
    with scene.amqp() as channel:
        channel.exchange_declare(scene.name, "fanout")
        channel.queue_declare(scene.name, arguments=dying)
        channel.queue_bind(scene.name, scene.name)
        channel.basic_publish(scene.name, f"{scene.name}.{level}", level)


def by_retaining(scene, level):
    with Mqtt(scene.broker, scene.eve) as mqtt:
        mqtt.send(f"{scene.name}/{level}", level, retain=True)


def by_will(scene, level):
    with Mqtt(scene.broker, scene.eve, will=(f"{scene.name}/{level}", level)) as mqtt:
        mqtt.client.disconnect(WITH_WILL)


# What Eve is told. Where the refusal falls after the publish, the message is only not routed.
WRITES = {
    "a Kafka key": (by_kafka_key, TOPIC),
    "a REST key": (by_rest_key, 403),
    "a stream's key": (by_stream_key, 403),
    "a dead letter to a stream": (by_dead_letter_to_stream, DONE),
    "CC": (by_copy("CC"), 403),
    "BCC": (by_copy("BCC"), 403),
    "an exchange bound to the mesh": (by_exchange_binding, DONE),
    "an alternate exchange": (by_alternate, DONE),
    "a delayed exchange": (by_an_admins_delay, DONE),
    "a dead-letter key": (by_dead_letter_key, 403),
    "a dead letter's own key": (by_dead_letters_own_key, DONE),
    "a retained message": (by_retaining, 0x87),
    "a will": (by_will, 0x87),
}


@pytest.mark.parametrize("way", WRITES)
def test_nothing_is_written_on_a_forbidden_subject(scene, way):
    send, refusal = WRITES[way]

    told = outcome(lambda: send(scene, "secret"))
    send(scene, "open")

    assert (told, scene.written()) == (refusal, ["open"])


def through_topic(scene, publish):
    scene.http.put(f"/v1/topics/{scene.name}", partitions=1, subscriptions=[f"{scene.name}/>"])
    publish()
    with Kafka(scene.broker, scene.eve) as kafka:
        return kafka.consume(scene.name, scene.name).decode()


def through_queue(scene, publish):
    queue = scene.http.put(f"/v1/queues/{scene.name}", subscriptions=[f"{scene.name}/>"])
    publish()
    return bodies(scene.http.wait(queue))[0]


def through_exchange(scene, publish):
    with scene.amqp() as channel:
        channel.exchange_declare(scene.name, "fanout")
        channel.exchange_bind(scene.name, "amq.topic", f"{scene.name}.#")
        channel.queue_declare(scene.name)
        channel.queue_bind(scene.name, scene.name)
        publish()
        return channel.basic_get(scene.name)[2].decode()


def through_filter(prefix, wildcard="#"):
    def read(scene, publish):
        with Mqtt(scene.broker, scene.eve) as mqtt:
            mqtt.watch(f"{prefix}{scene.name}/{wildcard}")
            publish()
            return mqtt.receive().payload.decode()

    return read


def through_retained(scene, publish):
    publish()
    with Mqtt(scene.broker, scene.eve) as mqtt:
        mqtt.watch(f"{scene.name}/#")
        return mqtt.receive().payload.decode()


def through_retained_listing(scene, publish):
    publish()
    return bodies(scene.http.get("/v1/retained", pattern=f"{scene.name}/>")["messages"])[0]


def through_tail(scene, publish):
    with scene.http.tail(f"{scene.name}/>") as lines:
        publish()
        return next(lines)["body"]


READS = {
    "a topic's subscriptions": through_topic,
    "a queue's subscriptions": through_queue,
    "an exchange bound from the mesh": through_exchange,
    "a filter": through_filter(""),
    "$mesh": through_filter("$mesh/", ">"),
    "$share": through_filter("$share/g/"),
    "retained messages": through_retained,
    "their listing": through_retained_listing,
    "a tail": through_tail,
}


@pytest.mark.parametrize("way", READS)
def test_nothing_is_read_from_a_forbidden_subject(scene, name, way):
    def publish():
        for level in ("secret", "visible"):
            scene.admin.publish(f"{name}/{level}", level, retain=True)

    assert READS[way](scene, publish) == "visible"


@pytest.mark.parametrize("target", ["dead_message_queue", "dead_letter_exchange"])
def test_dead_letters_need_write_on_their_target_and_read_on_their_queue(
    broker, admin, user, name, target
):
    eve = Http(broker, user("eve", own=[f"{name}/own/>"], manage=[f"{name}/>"]))
    admin.put(f"/v1/queues/{name}.secret")

    def divert(queue, to):
        return outcome(lambda: eve.put(f"/v1/queues/{name}.{queue}", **{target: f"{name}.{to}"}))

    assert divert("own.q", "secret") == 403
    assert divert("secret", "own.dead") == divert("unmade", "own.dead") == 403
    assert divert("own.q", "own.dead") == DONE


@pytest.mark.parametrize(("exchange", "alternate"), [("own.x", "secret"), ("secret", "own.x")])
def test_an_alternate_needs_write_on_it_and_read_on_its_exchange(
    broker, user, name, exchange, alternate
):
    arguments = {"alternate-exchange": f"{name}.{alternate}"}

    with amqp(broker, user("eve", own=[f"{name}/own/>"], manage=[f"{name}/>"])) as channel:
        told = outcome(lambda: channel.exchange_declare(f"{name}.{exchange}", arguments=arguments))

    assert told == 403


def test_records_produced_before_keys_counted_do_not_get_their_subjects(broker, user, name):
    eve = user("eve", own=[name])
    path = Http(broker, eve).put(f"/v1/topics/{name}")

    with Kafka(broker, eve) as kafka:
        producer = kafka.producer(**{"transactional.id": name})
        producer.init_transactions()
        producer.begin_transaction()
        kafka.produce(name, key="secret", producer=producer)

        assert outcome(lambda: Http(broker, eve).put(path, config=KEYED)) == 400
        producer.abort_transaction()


def test_a_redrive_puts_nothing_into_a_forbidden_queue(scene, admin, name):
    dead = f"/v1/queues/{name}.dead"
    policy = {"dead_message_queue": f"{name}.dead", "respect_dmq_eligible": False}
    origin = admin.put(f"/v1/queues/{name}.secret", **policy)
    admin.send(origin, "dead")
    admin.ack(origin, admin.receive(origin), outcome="reject")

    report = scene.http.post(f"{dead}/redrive")
    assert report == {"moved": 0, "skipped": 1, "remaining": 1, "reasons": {"forbidden": 1}}
    assert outcome(lambda: scene.http.post(f"{dead}/redrive", to=f"{name}.secret")) == 403


def test_a_reply_address_takes_replies_and_is_no_queue_to_read(broker, user, name):
    asker, helper = user("asker", write=[name]), user("helper", own=[name, "amq/>"])
    replies = []
    with amqp(broker, helper) as service, amqp(broker, asker) as client:
        service.queue_declare(name)
        client.basic_consume("amq.rabbitmq.reply-to", lambda *got: replies.append(got[3]), True)
        client.basic_publish("", name, "?", BasicProperties(reply_to="amq.rabbitmq.reply-to"))
        address = service.basic_get(name)[1].reply_to

        service.basic_publish("", address, "!")

        assert outcome(lambda: service.basic_get(address)) == 404
        assert eventually(lambda: client.connection.process_data_events() or replies) == [b"!"]


def test_no_listing_or_metric_names_what_a_user_has_no_right_to(broker, admin, user, name):
    eve, secret = user("eve", own=["eve/>"]), f"{name}.secret"
    admin.put(f"/v1/queues/{secret}", subscriptions=["eve/>"])
    admin.put(admin.put(f"/v1/topics/{secret}") + f"/groups/{secret}")
    admin.send(f"/v1/topics/{secret}", "sent")
    admin.put(f"/v1/namespaces/{secret}")
    admin.put(f"/v1/users/{secret}")
    kinds = "queues topics groups exchanges bindings sessions connections users namespaces"
    paths = [*(f"/v1/{kind}" for kind in kinds.split()), "/api/queues", "/metrics"]

    def telling(who):
        http = Http(broker, who)
        answers = [http.get(path, **({"search": name} if "v1" in path else {})) for path in paths]
        answers.append(http.get("/v1/route", subject="eve/news"))
        with Kafka(broker, who) as kafka:
            answers.append(kafka.admin.list_topics(timeout=30).topics)
            answers.append(
                [g.group_id for g in kafka.ask(kafka.admin.list_consumer_groups()).valid]
            )
        return [secret in str(answer) for answer in answers]

    with amqp(broker, "admin") as channel, Mqtt(broker, "admin", secret):
        channel.exchange_declare(secret)
        with Kafka(broker, "admin") as kafka:
            kafka.consume(secret, f"{secret}-kafka")

        assert set(telling("admin")) == {True}
        assert set(telling(eve)) == {False}


def test_a_token_is_no_way_to_a_key_that_outlasts_it(broker, user):
    eve = user("eve")
    token = Http(broker, eve).post("/v1/tokens")["token"]
    bearer = Http(broker, None).using({"Authorization": f"Bearer {token}"})

    bearer.refused(403, "POST", f"/v1/users/{eve}/keys")


def test_a_key_made_without_secret_key_is_warned_of(broker, admin, user):
    access_key = admin.post(f"/v1/users/{user('ann')}/keys")["access_key"]

    assert re.search(f"secret_key is not set.*{access_key}", broker.log())


@pytest.mark.extended
def test_no_secret_reaches_the_log_however_detailed(launch, tmp_path):
    authority, wrong = Authority(tmp_path), "Mistyped-456"
    config = f'secret_key = "pepper-789"\n{listener("secure", "http", authority.tls)}'
    server = launch("--memory", "--log-level=debug", f"--admin-password={PASSWORD}", config=config)
    admin = Http(server, "admin")
    token = admin.post("/v1/tokens")["token"]
    signing_secret = admin.post("/v1/users/admin/keys")["secret_key"]

    for user in ("admin", "nobody"):
        with Kafka(server, user) as kafka:
            outcome(lambda: kafka.produce("t"))
        outcome(lambda user=user: Mqtt(server, user).close())
        outcome(lambda user=user: ExitStack().enter_context(amqp(server, user)))
    admin.using(basic("admin", wrong)).refused(401, "GET", "/v1/whoami")
    admin.using({"Authorization": f"Bearer {token}x"}).refused(401, "GET", "/v1/whoami")
    admin.ask("PUT", "/v1/users/ann", {"password": wrong, "admin": "yes"})
    server.stop()

    private_key = (tmp_path / "server.pem").read_text().splitlines()[1]
    secrets = (PASSWORD, wrong, "pepper-789", token, signing_secret, private_key)
    assert server.log().count("login failed") >= 5
    assert "secret_key is not set" not in server.log()
    assert [secret for secret in secrets if secret in server.log()] == []
