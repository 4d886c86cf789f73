"""Every action on every protocol again, under each further kind of rule."""

import pytest

from compat.security.clients import DONE, Http
from compat.security.test_actions import ACTIONS, GROUP, TOPIC, attempt, furnish, state, users
from tests.http.rest import PASSWORD

__all__ = ["users"]
pytestmark = pytest.mark.extended

SHOP = {right: ["shop/>"] for right in ("read", "write", "manage")}
ORDINARY = [action for action in ACTIONS if "as admin" not in action]
DESCRIBING = [
    "kafka describe configs",
    "kafka list offsets",
    "kafka fetch group offsets",
    "kafka describe group",
    "amqp look at a queue",
    "http show a queue",
    "http list consumers",
    "http show a topic",
    "http draw a topic",
    "http show a group",
]
# One who sees the topic is told its leader, and so gets further than a stranger does.
DESCRIBERS_DENIALS = {"kafka delete records": TOPIC, "kafka consume": GROUP}
# What touches the topic or its subject, which is the same data.
ON_THE_TOPIC = [
    "kafka produce",
    "kafka consume",
    "kafka delete",
    "kafka add partitions",
    "kafka describe configs",
    "kafka alter configs",
    "kafka list offsets",
    "kafka delete records",
    "amqp publish on amq.topic",
    "amqp publish on amq.mesh",
    "amqp attach a stream",
    "amqp subscribe",
    "mqtt publish",
    "mqtt retain",
    "mqtt clear retained",
    "mqtt leave a will",
    "mqtt subscribe to $share",
    "http publish",
    "http tail",
    "http trace a topic",
    "http search a topic",
    "http draw a topic",
    "http list retained",
    "http clear retained",
    "http change a topic",
    "http show a topic",
    "http delete a topic",
    "http send to a topic",
    "http browse a topic",
    "http make a group",
    "http change a group",
    "http show a group",
    "http delete a group",
    "http receive in a group",
    "http ack in a group",
    "http reset a group",
]


@pytest.fixture(scope="module", autouse=True)
def others(broker, users):
    admin = Http(broker, "admin")
    admin.put("/v1/roles/shop", **SHOP)
    own = "^(shop|amq)\\."
    for user, fields in {
        "describer": {"describe": ["shop/>"]},
        "role-holder": {"roles": ["shop"]},
        "visitor": {"namespace": "elsewhere", "namespaces": {"/": SHOP}},
        "rabbit": {"permissions": {"configure": own, "write": own, "read": own}},
        "acl-holder": {},
    }.items():
        admin.put(f"/v1/users/{user}", password=PASSWORD, **fields)
    acl = {"principal": "User:acl-holder", "operation": "all"}
    admin.post("/v1/acls", **acl, resource_type="topic", name="shop.", pattern_type="prefixed")
    admin.post("/v1/acls", **acl, resource_type="group", name="*")


@pytest.mark.parametrize("action", ORDINARY)
def test_describing_changes_nothing_and_the_other_spellings_grant_as_patterns_do(
    broker, admin, name, action
):
    """Each action is tried by one of the granted users, who take turns."""
    n = furnish(broker, name, action)
    before = state(admin, name)
    granted = ["role-holder", "rabbit", *["visitor"] * action.startswith(("amqp", "http"))]

    described = attempt(action, n, "describer")

    # RabbitMQ's management API is for its tags, and is tested with it.
    if "as RabbitMQ" not in action:
        denial = DESCRIBERS_DENIALS.get(action, ACTIONS[action][1])
        assert described == (DONE if action in DESCRIBING else denial)
        assert state(admin, name) == before
        assert attempt(action, n, granted[ORDINARY.index(action) % len(granted)]) == DONE


@pytest.mark.parametrize("action", ON_THE_TOPIC)
def test_an_acl_on_a_topic_denies_and_allows_on_every_protocol(broker, admin, name, action):
    n = furnish(broker, name, action)
    denial = {"permission": "deny", "operation": "all", "resource_type": "topic", "name": n.topic}
    admin.post("/v1/acls", principal="Role:shop", **denial)
    admin.post("/v1/acls", principal="User:rabbit", **denial)
    before = state(admin, name)

    refusals = {attempt(action, n, user) for user in ("role-holder", "rabbit")}

    assert (refusals, state(admin, name)) == ({ACTIONS[action][1]}, before)
    assert attempt(action, n, "acl-holder") == DONE
