"""The same random ACLs and requests get the same verdicts from Apache Kafka and from Triwire."""

import random
from contextlib import ExitStack

import pytest
from msgspec.structs import astuple

from compat.kafka.wire import Wire
from compat.launched import Launched
from compat.peers import kafka
from compat.security.differential import kafka_requests as requests
from compat.waiting import eventually
from protocols.kafka.operations import Operation
from protocols.kafka.schemas import acls, login, topics
from tests.http.rest import PASSWORD

pytestmark = [pytest.mark.extended, pytest.mark.own]

USERS = ("ann", "bob")
NAMES = ("a", "a.b", "ab", "b")  # each is a topic, a group and a transactional id
ROUNDS = 4  # sets of ACLs, for each seed
TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
DENY, ALLOW = 2, 3
_ACCOUNTS = " ".join(f'user_{user}="{PASSWORD}"' for user in ("admin", *USERS))
AUTHORIZING = {
    "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PLAINTEXT",
    "sasl.enabled.mechanisms": "PLAIN",
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "listener.name.plaintext.plain.sasl.jaas.config": (
        "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="admin" password="{PASSWORD}" {_ACCOUNTS};'
    ),
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:admin;User:ANONYMOUS",
}
CONFIG = f'admin_password = "{PASSWORD}"\n' + "".join(
    f'[users.{user}]\npassword = "{PASSWORD}"\n' for user in USERS
)


def logged_in(stack, address, user):
    wire = stack.enter_context(Wire(address))
    wire.call(login.SASL_HANDSHAKE, login.SaslHandshakeRequest(mechanism="PLAIN"))
    token = login.SaslAuthenticateRequest(auth_bytes=f"\0{user}\0{PASSWORD}".encode())
    assert wire.call(login.SASL_AUTHENTICATE, token).error_code == 0
    return wire


def furnish(admin):
    """Kafka makes its coordinators' topics when they are first asked for."""
    new = [topics.NewTopic(name=name, num_partitions=1) for name in NAMES]
    admin.call(topics.CREATE_TOPICS, topics.CreateTopicsRequest(topics=new))
    admin.call(*requests.about_group("a", "a")[0])
    admin.call(*requests.about_transaction("a", "a", "a")[0])

    def made(name):
        (topic,) = admin.call(*requests.commit(name, "a")).topics
        return not topic.partitions[0].error_code + admin.call(*requests.init(name)).error_code

    eventually(lambda: all(map(made, NAMES)))


@pytest.fixture(scope="module")
def brokers(tmp_path_factory, request):
    """A connection for each user, to Apache Kafka and to Triwire."""
    python = request.config.getoption("server_python")
    with ExitStack() as stack:
        theirs = kafka.start(tmp_path_factory.mktemp("kafka"), kafka.LIKE_TRIWIRE | AUTHORIZING)
        ours = Launched(tmp_path_factory.mktemp("triwire"), ["--memory"], CONFIG, python=python)
        addresses = [stack.enter_context(each).kafka for each in (theirs, ours)]
        both = [{u: logged_in(stack, at, u) for u in ("admin", *USERS)} for at in addresses]
        for wires in both:
            furnish(wires["admin"])
        yield both


def random_acl(chance):
    kind = chance.choice([TOPIC] * 3 + [GROUP] * 2 + [TRANSACTIONAL_ID, CLUSTER])
    name, prefixed = chance.choice([*NAMES, "a.", "*"]), chance.random() < 0.4
    return acls.NewAcl(
        resource_type=kind,
        resource_name="kafka-cluster" if kind == CLUSTER else name,
        resource_pattern_type=acls.PREFIXED if prefixed and kind != CLUSTER else acls.LITERAL,
        principal=f"User:{chance.choice([*USERS, '*'])}",
        host=chance.choice(["*", "*", "*", "127.0.0.1", "127.0.0.2"]),
        operation=chance.choice([*range(Operation.ALL, Operation.CREATE_TOKENS), 2, 3, 4, 8]),
        permission_type=DENY if chance.random() < 0.2 else ALLOW,
    )


def random_filter(chance):
    like = random_acl(chance)

    def perhaps(value, anything):
        return value if chance.random() < 0.3 else anything

    return acls.DescribeAclsRequest(
        resource_type_filter=perhaps(like.resource_type, 1),
        resource_name_filter=chance.choice([like.resource_name, None]),
        pattern_type_filter=chance.randint(1, 4),
        principal_filter=perhaps(like.principal, None),
        host_filter=perhaps(like.host, None),
        operation=perhaps(like.operation, 1),
        permission_type=perhaps(like.permission_type, 1),
    )


def described(admin, wanted=None):
    found = admin.call(acls.DESCRIBE_ACLS, wanted or acls.DescribeAclsRequest(**requests.EVERY_ACL))
    return {(*astuple(each)[:3], *astuple(acl)) for each in found.resources for acl in each.acls}


def deleted(admin, *filters):
    results = admin.call(acls.DELETE_ACLS, acls.DeleteAclsRequest(filters=list(filters)))
    return [{astuple(acl)[2:] for acl in each.matching_acls} for each in results.filter_results]


def replace_acls(admin, wanted):
    """Kafka answers before its broker has applied the change."""
    deleted(admin, acls.DescribeAclsRequest(**requests.EVERY_ACL))
    admin.call(acls.CREATE_ACLS, acls.CreateAclsRequest(creations=wanted))
    eventually(lambda: described(admin) == set(map(astuple, wanted)))


def test_the_same_acls_give_the_same_verdicts(brokers, differential_seed):
    chance, denied, differences = random.Random(differential_seed), set(), []
    for _ in range(ROUNDS):
        wanted = [random_acl(chance) for _ in range(chance.randint(5, 60))]
        asked = requests.about_cluster()
        for name in NAMES:
            group, topic = chance.choices(NAMES, k=2)
            asked += requests.about_topic(name) + requests.about_group(name, topic)
            asked += requests.about_transaction(name, group, topic)
        for wires in brokers:
            replace_acls(wires["admin"], wanted)
        for user in USERS:
            for each in asked:
                theirs, ours = (requests.verdicts(wires[user].call(*each)) for wires in brokers)
                denied.add(any(verdict.endswith("FAILED") for verdict in theirs))
                differences += [(user, each[1], theirs, ours)] * (theirs != ours)
            theirs, ours = (requests.listings(wires[user]) for wires in brokers)
            differences += [(user, "listings", theirs, ours)] * (theirs != ours)
        assert not differences, "\n".join(map(str, [*differences, *wanted]))

    assert denied == {True, False}


def test_the_same_filters_find_and_delete_the_same_acls(brokers, differential_seed):
    chance = random.Random(differential_seed)
    wanted = [random_acl(chance) for _ in range(60)]
    filters = [random_filter(chance) for _ in range(40)]

    def outcomes(admin):
        replace_acls(admin, wanted)
        return [described(admin, each) for each in filters], deleted(admin, *filters[:3])

    theirs, ours = (outcomes(wires["admin"]) for wires in brokers)

    assert ours == theirs
    assert any(theirs[0])
