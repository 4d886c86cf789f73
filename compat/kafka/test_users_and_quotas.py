"""SCRAM credentials and client quotas, as Kafka's admin clients and tools manage them."""

import hashlib

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)

from compat.kafka.wire import Wire
from compat.peers import kafka as apache
from compat.security.clients import Http, Kafka, amqp, outcome
from compat.waiting import eventually
from protocols.kafka.codes import Code
from protocols.kafka.schemas import credentials, quotas
from tests.http.rest import PASSWORD, Rest, basic

SHA_512 = ScramMechanism.SCRAM_SHA_512
EXACT, DEFAULT, ANY = range(3)


@pytest.fixture
def wire(server):
    with Wire(server.kafka) as connection:
        yield connection


def upsertion(name, mechanism=1, iterations=4096):
    salted = hashlib.pbkdf2_hmac("sha512" if mechanism == 2 else "sha256", b"pw", b"salt", 1)
    return credentials.Upsertion(
        name=name, mechanism=mechanism, iterations=iterations, salt=b"salt", salted_password=salted
    )


def alter_users(wire, *upsertions, deletions=()):
    deleted = [credentials.Deletion(name=name, mechanism=number) for name, number in deletions]
    request = credentials.AlterUserScramCredentialsRequest(
        deletions=deleted, upsertions=list(upsertions)
    )
    results = wire.call(credentials.ALTER_USER_SCRAM_CREDENTIALS, request).results
    return {each.user: each.error_code for each in results}


def described_user(wire, *names):
    users = [credentials.UserName(name=name) for name in names]
    request = credentials.DescribeUserScramCredentialsRequest(users=users)
    [result] = wire.call(credentials.DESCRIBE_USER_SCRAM_CREDENTIALS, request).results
    return result.error_code or {it.mechanism: it.iterations for it in result.credential_infos}


def alter_quota(wire, entity, validate_only=False, **values):
    parts = [quotas.EntityPart(entity_type=kind, entity_name=name) for kind, name in entity.items()]
    ops = [quotas.Op(key=k, value=float(v or 0), remove=v is None) for k, v in values.items()]
    entries = [quotas.Alteration(entity=parts, ops=ops)]
    request = quotas.AlterClientQuotasRequest(entries=entries, validate_only=validate_only)
    return wire.call(quotas.ALTER_CLIENT_QUOTAS, request).entries[0].error_code


def described_quotas(wire, *components, strict=False):
    wanted = [quotas.Component(entity_type=k, match_type=how, match=n) for k, how, n in components]
    request = quotas.DescribeClientQuotasRequest(components=wanted, strict=strict)
    response = wire.call(quotas.DESCRIBE_CLIENT_QUOTAS, request)
    return response.error_code or {
        frozenset((it.entity_type, it.entity_name) for it in entry.entity): {
            it.key: it.value for it in entry.values
        }
        for entry in response.entries
    }


def test_each_mechanisms_credential_reads_back_and_is_deleted_alone(wire, name):
    assert alter_users(wire, upsertion(name, 1, 4096)) == {name: 0}
    assert alter_users(wire, upsertion(name, 2, 8192)) == {name: 0}
    eventually(lambda: described_user(wire, name) == {1: 4096, 2: 8192})

    assert alter_users(wire, deletions=[(name, 1)]) == {name: 0}
    eventually(lambda: described_user(wire, name) == {2: 8192})
    assert described_user(wire, name, name) == Code.DUPLICATE_RESOURCE

    assert alter_users(wire, deletions=[(name, 2)]) == {name: 0}
    eventually(lambda: described_user(wire, name) == Code.RESOURCE_NOT_FOUND)


def test_a_wrong_credential_is_refused_by_itself(wire):
    wrong = [upsertion("few", 1, 4095), upsertion("many", 1, 16385), upsertion("odd", 3)]
    twice = [upsertion("twice", 1), upsertion("twice", 2)]

    assert alter_users(wire, *wrong, *twice, upsertion(""), deletions=[("absent", 1)]) == {
        "few": Code.UNACCEPTABLE_CREDENTIAL,
        "many": Code.UNACCEPTABLE_CREDENTIAL,
        "odd": Code.UNSUPPORTED_SASL_MECHANISM,
        "twice": Code.DUPLICATE_RESOURCE,
        "": Code.UNACCEPTABLE_CREDENTIAL,
        "absent": Code.RESOURCE_NOT_FOUND,
    }


def test_quotas_read_back_through_each_kind_of_filter(wire, name):
    own = {"producer_byte_rate": 1024, "consumer_byte_rate": 2048, "request_percentage": 12.5}
    entities = [{"user": name}, {"user": name, "client-id": None}, {"client-id": name}]
    alone, with_default, client = (frozenset(each.items()) for each in entities)
    for entity in entities:
        assert alter_quota(wire, entity, **own) == 0
    assert alter_quota(wire, entities[0], validate_only=True, producer_byte_rate=7) == 0
    eventually(lambda: client in described_quotas(wire))

    user = "user", EXACT, name
    assert described_quotas(wire, user) == {alone: own, with_default: own}
    assert described_quotas(wire, user, strict=True) == {alone: own}
    assert described_quotas(wire, user, ("client-id", DEFAULT, None)) == {with_default: own}
    assert described_quotas(wire, user, ("client-id", ANY, None)) == {with_default: own}
    assert described_quotas(wire, strict=True) == {}

    for entity in entities:
        assert alter_quota(wire, entity, **dict.fromkeys(own)) == 0
    eventually(lambda: not {alone, with_default, client} & described_quotas(wire).keys())


def test_wrong_quotas_and_filters_are_refused(wire, name):
    for entity, values in [
        ({}, {"producer_byte_rate": 1}),
        ({"user": ""}, {"producer_byte_rate": 1}),
        ({"group": name}, {"producer_byte_rate": 1}),
        ({"user": name, "ip": "127.0.0.1"}, {"producer_byte_rate": 1}),
        ({"user": name}, {"connection_creation_rate": 1}),
        ({"user": name}, {"publish_bytes_per_second": 1}),
        ({"user": name}, {"producer_byte_rate": 1.5}),
        ({"user": name}, {"producer_byte_rate": -1}),
        ({"ip": None}, {"producer_byte_rate": 1}),
    ]:
        assert alter_quota(wire, entity, **values) == Code.INVALID_REQUEST, (entity, values)
    for components in [
        [("user", EXACT, None)],
        [("user", ANY, name)],
        [("user", ANY, None)] * 2,
        [("user", ANY, None), ("ip", ANY, None)],
    ]:
        assert described_quotas(wire, *components) == Code.INVALID_REQUEST, components
    assert described_quotas(wire, ("group", ANY, None)) == Code.UNSUPPORTED_VERSION


@pytest.mark.extended
def test_kafka_configs_sets_describes_and_removes_them(server, name):
    def configs(*arguments):
        return apache.tool("configs", "--bootstrap-server", server.kafka, *arguments)

    user, both = ["--user", name], ["--user-defaults", "--client", name]
    configs("--alter", *user, "--add-config", "SCRAM-SHA-512=[iterations=8192,password=pw]")
    configs("--alter", *user, "--add-config", "producer_byte_rate=1024,request_percentage=200")
    configs("--alter", *both, "--add-config", "consumer_byte_rate=2048")

    described = configs("--describe", "--entity-type", "users")
    assert f"user-principal '{name}' are SCRAM-SHA-512=iterations=8192" in described
    assert "producer_byte_rate=1024.0" in described and "request_percentage=200.0" in described
    assert f"client-id '{name}' are consumer_byte_rate=2048.0" in configs("--describe", *both)

    configs("--alter", *user, "--delete-config", "producer_byte_rate,request_percentage")
    configs("--alter", *user, "--delete-config", "SCRAM-SHA-512")
    configs("--alter", *both, "--delete-config", "consumer_byte_rate")
    assert name not in configs("--describe", "--entity-type", "users")


def set_password(client, name, password, mechanism=SHA_512):
    change = UserScramCredentialUpsertion(name, ScramCredentialInfo(mechanism, 4096), password)
    return client.alter_user_scram_credentials([change])


def by_scram(broker, name, password):
    options = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-512"}
    login = {"sasl.username": name, "sasl.password": password}
    return AdminClient({"bootstrap.servers": broker.kafka} | options | login)


@pytest.mark.extended
def test_an_open_broker_stores_them_and_stays_open(launch):
    broker = launch()
    with Wire(broker.kafka) as wire:
        client = AdminClient({"bootstrap.servers": broker.kafka})
        set_password(client, "ann", PASSWORD.encode())["ann"].result()
        assert alter_quota(wire, {"user": "ann"}, producer_byte_rate=1024) == 0
    del client
    broker.restart()
    rest = Rest(broker.http_url)

    assert rest.get("/v1/whoami")["open"]
    assert rest.get("/v1/users/ann")["publish_bytes_per_second"] == 1024
    rest.put("/v1/topics/orders")
    assert "orders" in by_scram(broker, "ann", PASSWORD).list_topics(timeout=60).topics


def test_a_scram_user_is_a_user_everywhere_and_an_acl_reaches_no_admin(launch):
    broker = launch("--memory", f"--admin-password={PASSWORD}")
    admin = Http(broker, "admin")
    admin.put("/v1/namespaces/other")
    admin.put("/v1/users/ann", password="Earlier-123")
    admin.put("/v1/users/tenant", namespace="other")
    admin.put("/v1/users/terraform", password=PASSWORD)

    with Kafka(broker, "terraform") as terraform:

        def give(name):
            return outcome(lambda: terraform.ask(set_password(terraform.admin, name, password)))

        password, denied = PASSWORD.encode(), "CLUSTER_AUTHORIZATION_FAILED"
        assert give("billing") == denied
        admin.post("/v1/acls", principal="User:terraform", resource_type="cluster", operation="all")
        assert [give(each) for each in ("admin", "tenant")] == [denied, denied]
        assert [give(each) for each in ("billing", "ann")] == ["done", "done"]

        assert by_scram(broker, "billing", PASSWORD).list_topics(timeout=60).topics == {}
        with amqp(broker, "billing"):
            assert Http(broker, "ann").get("/v1/whoami")["user"] == "ann"
        Rest(broker.http_url, basic("ann", "Earlier-123")).refused(401, "GET", "/v1/whoami")

        deletion = [UserScramCredentialDeletion("billing", SHA_512)]
        terraform.ask(terraform.admin.alter_user_scram_credentials(deletion))
        admin.refused(404, "GET", "/v1/users/billing")
        with pytest.raises(KafkaException) as refusal:
            terraform.ask(terraform.admin.describe_user_scram_credentials(["billing"]))
        assert refusal.value.args[0].code() == KafkaError.RESOURCE_NOT_FOUND
