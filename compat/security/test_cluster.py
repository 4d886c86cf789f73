"""Rules that are changed through one node hold at once on the others, and after a failover."""

import pytest

from compat.cluster.conftest import database, nodes, postgres
from compat.cluster.nodes import LONG_LEASE
from compat.kafka.test_acls import EVERY_ACL, TOPIC, allow, grant
from compat.security.clients import DONE, Http, Kafka, Mqtt, amqp, outcome
from compat.waiting import eventually
from tests.http.rest import PASSWORD

__all__ = ["database", "nodes", "postgres"]
pytestmark = [pytest.mark.extended, pytest.mark.own]


def publish_over_amqp(node):
    with amqp(node, "ann", "team") as channel:
        channel.basic_publish("", "jobs", "sent")


def test_roles_acls_and_namespaces_hold_through_any_node(nodes):
    owner, other = nodes.add(LONG_LEASE, "--admin-password", PASSWORD), nodes.add(LONG_LEASE)
    admin, ann = Http(other, "admin"), Http(other, "ann")
    admin.put("/v1/namespaces/team")
    eventually(lambda: Http(other, "admin", "team").ask("PUT", "/v1/queues/jobs", {}).status == 200)
    topic = admin.put("/v1/topics/orders", partitions=1)
    admin.put("/v1/roles/device", write=["dev/%c"])
    team = {"permissions": {"write": r"^amq\.default$"}}
    admin.put("/v1/users/ann", password=PASSWORD, roles=["device"], namespaces={"team": team})
    assert outcome(lambda: publish_over_amqp(owner)) == DONE

    with Mqtt(other, "ann", "d1") as device:
        device.send("dev/d1")
        admin.put("/v1/roles/device", write=["dev/%c/up"])
        assert outcome(lambda: device.send("dev/d1")) == 0x87
    with Kafka(other, "admin") as operator, Kafka(other, "ann") as producer:
        assert outcome(lambda: producer.produce("orders")) == TOPIC
        grant(operator, allow("ann", "ALL", "TOPIC", "orders"))
        producer.produce("orders")
    denial = {"permission": "deny", "operation": "read", "resource_type": "topic", "name": "*"}
    admin.post("/v1/acls", principal="Role:device", host="127.0.0.1", **denial)
    assert outcome(lambda: ann.get(f"{topic}/messages")) == 403

    owner.stop()
    eventually(lambda: admin.ask("GET", topic).status == 200, 60)

    ann.send(topic, "after the failover")
    assert outcome(lambda: ann.get(f"{topic}/messages")) == 403
    with Kafka(other, "admin") as operator:
        assert len(operator.ask(operator.admin.delete_acls([EVERY_ACL]))) == 2
    assert outcome(lambda: ann.send(topic, "too late")) == 403
