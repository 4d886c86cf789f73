"""Kafka's ACL calls, made by stock clients and by `kafka-acls`, and what the ACLs then decide."""

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from compat.peers import kafka
from compat.security.clients import DONE, Http, Kafka, outcome
from tests.http.rest import PASSWORD

pytestmark = pytest.mark.own

TOPIC = "TOPIC_AUTHORIZATION_FAILED"
GROUP = "GROUP_AUTHORIZATION_FAILED"
TRANSACTION = "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"
EVERY_ACL = AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
CONFIG = f"""
admin_password = "{PASSWORD}"
[topics.orders]
partitions = 1
[users.mm2]
password = "{PASSWORD}"
read = [">"]
write = [">"]
[users.billing]
password = "{PASSWORD}"
read = ["orders"]
[users.ann]
password = "{PASSWORD}"
[users.exporter]
password = "{PASSWORD}"
describe = [">"]
"""


def allow(user, operation, kind, name, pattern="LITERAL"):
    return AclBinding(
        ResourceType[kind],
        name,
        ResourcePatternType[pattern],
        f"User:{user}",
        "*",
        AclOperation[operation],
        AclPermissionType.ALLOW,
    )


def grant(client, *acls):
    for future in client.admin.create_acls(list(acls)).values():
        client.ask(future)


@pytest.fixture
def broker(launch):
    broker = launch(config=CONFIG)
    http = Http(broker, "admin")
    http.send("/v1/topics/orders", "first", "second")
    return broker


def test_acls_read_back_after_a_restart_and_a_grant_on_the_group_alone_lets_a_user_in(broker):
    acls = [
        allow("billing", "READ", "GROUP", "billing"),
        allow("ann", "ALL", "TOPIC", "a", "PREFIXED"),
    ]
    with Kafka(broker, "mm2") as mm2, Kafka(broker, "billing") as billing:
        mm2.reset("billing", "orders", 1)
        assert outcome(lambda: billing.consume("orders", "billing")) == GROUP
        assert outcome(lambda: grant(mm2, *acls)) == "CLUSTER_AUTHORIZATION_FAILED"
    with Kafka(broker, "admin") as admin:
        grant(admin, *acls)

    broker.restart()

    with Kafka(broker, "admin") as admin, Kafka(broker, "billing") as billing:
        assert sorted(admin.ask(admin.admin.describe_acls(EVERY_ACL))) == sorted(acls)
        assert billing.consume("orders", "billing") == b"second"
        assert outcome(lambda: billing.ask(billing.admin.delete_topics(["billing"]))) == TOPIC
        assert sorted(admin.ask(admin.admin.delete_acls([EVERY_ACL]))) == sorted(acls)
        assert outcome(lambda: billing.reset("billing", "orders", 0)) == GROUP


def test_a_user_with_no_right_to_write_cannot_take_a_transactional_id(broker):
    for user in ("ann", "billing"):
        with Kafka(broker, user) as client:
            assert outcome(lambda: client.transact("pay", "orders")) == TRANSACTION
    with Kafka(broker, "mm2") as producer:
        assert outcome(lambda: producer.transact("pay", "orders")) == DONE


def test_describe_shows_lag_and_changes_nothing(broker):
    with Kafka(broker, "billing") as billing:
        billing.consume("orders", "billing")
    http = Http(broker, "exporter")

    with Kafka(broker, "exporter") as exporter:
        listed = exporter.ask(exporter.admin.list_consumer_groups()).valid
        lags = exporter.lags("billing")
        changes = [
            outcome(lambda: exporter.reset("billing", "orders", 0)),
            outcome(lambda: exporter.ask(exporter.admin.delete_consumer_groups(["billing"]))),
            outcome(lambda: exporter.ask(exporter.admin.delete_topics(["orders"]))),
            outcome(lambda: http.get("/v1/topics/orders/messages")),
        ]

    assert ([each.group_id for each in listed], lags) == (["billing"], [1])
    assert 'topic="orders",group="billing"} 1\n' in http.ask("GET", "/metrics").value
    assert changes == [GROUP, GROUP, TOPIC, 403]


@pytest.mark.extended
def test_kafka_acls_adds_lists_and_removes_on_an_open_broker_which_stays_open(server, name):
    def acls(*arguments):
        return kafka.tool("acls", "--bootstrap-server", server.kafka, *arguments)

    consumer = ["--allow-principal", "User:ann", "--consumer", "--topic", name, "--group", name]
    denial = ["--deny-principal", "User:eve", "--deny-host", "10.0.0.7", "--operation", "Write"]
    acls("--add", *consumer)
    acls("--add", *denial, "--topic", name[:-1], "--resource-pattern-type", "prefixed")

    listed = acls("--list", "--topic", name, "--resource-pattern-type", "match")
    acls("--remove", "--force", *consumer)

    assert "principal=User:ann, host=*, operation=READ, permissionType=ALLOW" in listed
    assert "principal=User:eve, host=10.0.0.7, operation=WRITE, permissionType=DENY" in listed
    left = Http(server, None).get("/v1/acls", search=name[:-1])["items"]
    assert [each["principal"] for each in left] == ["User:eve"]
    assert Http(server, None).get("/v1/whoami")["open"]
