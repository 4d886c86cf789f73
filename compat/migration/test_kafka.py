"""The recipe for moving from Apache Kafka: MirrorMaker 2, then the ACLs that it leaves behind."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka import admin as k

from compat import toolchains
from compat.kafka.admin import create_topic
from compat.peers import kafka
from compat.peers.process import running
from compat.waiting import eventually

pytestmark = [pytest.mark.extended, pytest.mark.timeout(600)]

RECIPE = toolchains.CHECKOUT / "examples/from_kafka"
PASSWORD = "Secret-123"
PATIENCE = 180
WITH_ACLS = kafka.LIKE_TRIWIRE | {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
USERS = "".join(
    f'[users.{each}]\npassword = "{PASSWORD}"\n' for each in ("mirror", "shop", "audit")
)


def acl(user, operation, kind, name, pattern="LITERAL", permission="ALLOW"):
    resource = k.ResourceType[kind], name, k.ResourcePatternType[pattern]
    rule = k.AclOperation[operation], k.AclPermissionType[permission]
    return k.AclBinding(*resource, f"User:{user}", "*", *rule)


OLD_ACLS = [
    acl("audit", "READ", "TOPIC", "orders"),
    acl("audit", "READ", "GROUP", "audit", "PREFIXED"),
    acl("shop", "WRITE", "TOPIC", "*"),
    acl("shop", "WRITE", "TOPIC", "prices", permission="DENY"),
]
MIRRORS_ACLS = [
    acl("mirror", "ALL", "TOPIC", "*"),
    acl("mirror", "READ", "GROUP", "*"),
    *(acl("mirror", each, "BROKER", "kafka-cluster") for each in ("ALTER", "DESCRIBE_CONFIGS")),
]


def login(broker, user):
    sasl = {"sasl.mechanism": "SCRAM-SHA-256", "sasl.username": user, "sasl.password": PASSWORD}
    return {"bootstrap.servers": broker.kafka, "security.protocol": "SASL_PLAINTEXT", **sasl}


def results(futures):
    return [each.result() for each in futures.values()]


def acls_of(client):
    anything = k.ResourceType.ANY, None, k.ResourcePatternType.ANY, None, None
    every = k.AclBindingFilter(*anything, k.AclOperation.ANY, k.AclPermissionType.ANY)
    return set(client.describe_acls(every).result())


def offsets_of(client, group):
    (found,) = results(client.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
    return {each.partition: each.offset for each in found.topic_partitions}


def read(settings, count, group):
    """The records of `orders` from a group's position, by partition."""
    more = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    found = []
    with closing(Consumer(settings | more)) as consumer:
        consumer.subscribe(["orders"])
        eventually(
            lambda: found.extend(consumer.consume(100, 0.2)) or len(found) >= count, PATIENCE
        )
    assert [each.error() for each in found] == [None] * count
    found.sort(key=lambda each: each.partition())
    return [(m.partition(), m.key(), m.value(), m.headers(), m.timestamp()) for m in found]


def refusal(settings, topic):
    errors, producer = [], Producer(settings)
    producer.produce(topic, b"new", on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE)
    return errors[0] and errors[0].name()


def fill(settings):
    """Each partition of `orders` gets 4 aborted records, then 10 more. A group has read all."""
    producer = Producer(settings | {"transactional.id": "shop"})
    producer.init_transactions()
    for count, end in (4, producer.abort_transaction), (10, producer.commit_transaction):
        producer.begin_transaction()
        for partition in range(2):
            for n in range(count):
                headers = [("batch", b"%d" % count)]
                producer.produce("orders", b"%d" % n, b"k%d" % n, partition, headers=headers)
        producer.flush()
        end()
    with closing(Consumer(settings | {"group.id": "audit-1"})) as consumer:
        consumer.commit(
            offsets=[TopicPartition("orders", each, 16) for each in range(2)], asynchronous=False
        )


def mirror_maker(directory, source, target):
    text = (RECIPE / "mm2.properties").read_text().replace("MIRROR_PASSWORD", PASSWORD)
    text = text.replace("KAFKA_ADDRESS", source.kafka).replace("TRIWIRE_ADDRESS", target.kafka)
    (directory / "mm2.properties").write_text(text)
    jars = toolchains.maven(Path(__file__).with_name("mirror_maker"))
    main = ["org.apache.kafka.connect.mirror.MirrorMaker", "mm2.properties"]
    command = ["java", *kafka.QUICK_JVM, kafka.QUIET, "-cp", jars, *main]
    return running(command, directory / "mirror-maker.log", lambda: True)


def test_records_configs_offsets_and_acls_move_from_kafka(launch, tmp_path):
    triwire = launch("--admin-password", PASSWORD, config=USERS)
    new = k.AdminClient(login(triwire, "admin"))
    results(new.create_acls(MIRRORS_ACLS))
    with kafka.start(tmp_path, WITH_ACLS) as source:
        settings = {"bootstrap.servers": source.kafka}
        old = k.AdminClient(settings)
        create_topic(source.kafka, "orders", 2, {"retention.ms": "-1"})
        create_topic(source.kafka, "prices", 1, {"cleanup.policy": "compact"})
        results(old.create_acls(OLD_ACLS))
        fill(settings)
        records = read(settings, 20, "everything")

        with mirror_maker(tmp_path, source, triwire) as mirror:
            try:
                eventually(lambda: offsets_of(new, "audit-1") == {0: 10, 1: 10}, PATIENCE)
                assert read(login(triwire, "admin"), 20, "everything-2") == records
            finally:
                print(mirror.log()[-20_000:])
        assert acls_of(new) - set(MIRRORS_ACLS) == {OLD_ACLS[0], OLD_ACLS[3]}

        files = {tmp_path / "old.json": settings, tmp_path / "new.json": login(triwire, "admin")}
        for file, content in files.items():
            file.write_text(json.dumps(content))
        subprocess.run([sys.executable, RECIPE / "copy_acls.py", *files], check=True)

    assert acls_of(new) == {*OLD_ACLS, *MIRRORS_ACLS}
    for topic, name, value in (
        ("orders", "retention.ms", "-1"),
        ("prices", "cleanup.policy", "compact"),
    ):
        (config,) = results(new.describe_configs([k.ConfigResource("topic", topic)]))
        assert config[name].value == value
    assert refusal(login(triwire, "shop"), "orders") is None
    assert [each[2] for each in read(login(triwire, "audit"), 1, "audit-1")] == [b"new"]
    assert refusal(login(triwire, "shop"), "prices") == "TOPIC_AUTHORIZATION_FAILED"
    assert refusal(login(triwire, "audit"), "orders") == "TOPIC_AUTHORIZATION_FAILED"
