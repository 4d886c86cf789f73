"""What a Kafka topic captures from the mesh, and what it publishes there."""

import itertools

import pytest
from kafka import KafkaProducer
from kafka.partitioner import murmur2
from pika.exceptions import NackError

from compat.mesh.clients import END, Amqp, Kafka, Mqtt, Note, until_end

pytestmark = pytest.mark.own

QUOTA_EXCEEDED = 0x97
HOLDS_ONE = {"x-max-length": 1, "x-overflow": "reject-publish"}


def test_a_captured_record_has_its_subject_as_header_and_key(kafka, mqtt, name):
    inbox = kafka.watch(f"{name}/>")

    mqtt.publish(f"{name}/v1.2/x", Note(b"captured"))

    subject = f"{name}/v1.2/x"
    assert next(inbox) == Note(b"captured", subject, {"x-subject": subject})


def test_a_captured_record_goes_to_the_partition_that_kafka_clients_would_choose(kafka, amqp, name):
    kafka.create(name, {"subscriptions": f"{name}/>"}, partitions=7)

    for number in range(10):
        amqp.publish(f"{name}/{number}", Note(b"by subject"))
        amqp.publish(f"{name}/keyed", Note(b"by key", key=f"customer-{number}"))

    records = [note.raw for note in itertools.islice(kafka.read(name, partitions=7), 20)]
    assert len({record.key for record in records}) == 20
    assert [r.partition for r in records] == [(murmur2(r.key) & 0x7FFFFFFF) % 7 for r in records]


def test_a_topic_does_not_capture_its_own_records(kafka, mqtt, name):
    kafka.create(name, {"subscriptions": f"{name},{name}/>"})
    heard = mqtt.subscribe(name)

    kafka.publish(name, Note(b"once"))
    next(heard)
    kafka.publish(name, Note(END))

    assert until_end(kafka.read(name)) == [b"once"]


def test_what_a_topic_captures_is_not_published_again(kafka, mqtt, amqp, name):
    kafka.create(name, {"subscriptions": f"{name}/in"})
    inbox = amqp.subscribe(name)

    mqtt.publish(f"{name}/in", Note(b"captured"))
    kafka.publish(name, Note(END))

    assert until_end(inbox) == []
    assert until_end(kafka.read(name)) == [b"captured"]


def test_topics_that_capture_each_other_make_no_loop(kafka, name):
    kafka.create(f"{name}.a", {"subscriptions": f"{name}/b"})
    kafka.create(f"{name}.b", {"subscriptions": f"{name}/a"})
    other = kafka.read(f"{name}.b")

    kafka.publish(f"{name}/a", Note(b"once"))
    assert next(other).body == b"once"
    kafka.publish(f"{name}/b", Note(END))

    assert until_end(kafka.read(f"{name}.a")) == [b"once"]


def test_the_key_can_extend_the_subject(kafka, mqtt, name):
    kafka.create(name, {"mesh.subject": "topic+key"})
    inbox = mqtt.subscribe(f"{name}/42/#")

    kafka.publish(name, Note(b"for another", key="41/reboot"))
    kafka.publish(name, Note(b"now", key="42/reboot"))

    message = next(inbox).raw
    assert (message.topic, message.payload) == (f"{name}/42/reboot", b"now")


@pytest.mark.parametrize(
    ("form", "configs"),
    [("{}", {"mesh.subject": "none"}), ("_{}", {}), ("{}-changelog", {}), ("{}-repartition", {})],
)
def test_a_silent_topic_does_not_publish(kafka, amqp, name, form, configs):
    topic = form.format(name)
    kafka.create(topic, configs)
    inbox = amqp.watch(topic, f"{name}/end")

    kafka.publish(topic, Note(b"private"))
    kafka.publish(f"{name}/end", Note(END))

    assert until_end(inbox) == []


@pytest.mark.parametrize("form", ["_{}", "{}-changelog", "{}-repartition"])
def test_an_internal_topic_does_not_capture(kafka, mqtt, name, form):
    topic = form.format(name)
    inbox = kafka.subscribe(topic)

    mqtt.publish(topic, Note(b"stray"))
    kafka.publish(topic, Note(END))

    assert until_end(inbox) == []


def test_an_internal_topic_joins_the_mesh_when_configured_to(kafka, mqtt, name):
    kafka.create(f"_{name}", {"mesh.subject": "topic", "subscriptions": name})
    inbox = mqtt.subscribe(f"_{name}")

    mqtt.publish(name, Note(b"in"))
    kafka.publish(f"_{name}", Note(END))

    assert next(inbox).body == END
    assert until_end(kafka.read(f"_{name}")) == [b"in"]


def test_a_transaction_reaches_the_mesh_only_when_committed(kafka, amqp, name):
    kafka.create(name)
    inbox = amqp.watch(name, f"{name}/marker")
    producer = kafka.connect(KafkaProducer, transactional_id=name)
    producer.init_transactions()

    for body, end in [(b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.send(name, body).get()
        amqp.publish(f"{name}/marker", Note(b"open"))
        end()
    kafka.publish(name, Note(END))

    assert until_end(inbox) == [b"open", b"open", b"yes"]


def test_a_full_queue_catches_up_with_a_topic_and_holds_up_nobody(kafka, amqp, mqtt, name):
    full = amqp.bind("amq.mesh", name, arguments=HOLDS_ONE)
    other = mqtt.subscribe(name)
    bodies = [b"%d" % number for number in range(5)]

    for body in [*bodies, END]:
        kafka.publish(name, Note(body))

    assert until_end(other) == bodies
    assert until_end(amqp.read(full)) == bodies


def test_a_full_queue_refuses_other_publishers_while_the_rest_keep_it(kafka, amqp, mqtt, name):
    amqp.bind("amq.mesh", name, arguments=HOLDS_ONE)
    topic = kafka.subscribe(name)
    amqp.publish(name, Note(b"fits"))

    with pytest.raises(NackError):
        amqp.publish(name, Note(b"refused"))
    assert mqtt.publish(name, Note(END)) == QUOTA_EXCEEDED

    assert until_end(topic) == [b"fits", b"refused"]


def test_subscriptions_outlive_a_restart_and_nothing_is_published_twice(launch):
    server = launch()
    with Kafka(server) as kafka, Amqp(server) as amqp:
        kafka.create("all", {"subscriptions": "a/>"})
        queue = amqp.bind("amq.mesh", "a/>")
        kafka.publish("a/b", Note(b"before"))

    server.restart()

    with Kafka(server) as kafka, Amqp(server) as amqp, Mqtt(server) as mqtt:
        mqtt.publish("a/c", Note(b"after"))
        kafka.publish("a/b", Note(END))
        assert until_end(amqp.read(queue)) == until_end(kafka.read("all")) == [b"before", b"after"]
