"""Stock clients of each protocol, with the tokens of an OpenID provider on loopback."""

import json
import time
from contextlib import closing

import pika
import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from pika.exceptions import AMQPConnectionError, ConnectionClosedByBroker

from compat.cluster.nodes import entrance
from compat.kafka.wire import Wire
from compat.mqtt.paho_client import PATIENCE, Paho
from compat.peers import kafka as apache
from compat.ports import reserve
from compat.waiting import eventually, outrun
from protocols.kafka.codes import Code
from protocols.kafka.schemas import login
from protocols.kafka.schemas.metadata import METADATA, MetadataRequest
from tests.http.rest import PASSWORD, Rest, basic
from tests.logins.provider import LoopbackProvider, SigningKey
from triwire import StartError

CONFIG = f"""
admin_password = "{PASSWORD}"
[roles.device]
read = ["dev/%u/>"]
write = ["dev/%u/>"]
manage = ["dev/%u/>"]
[roles.operator]
admin = true
"""
SHORT_MS = 700
IN_A_CLUSTER = pytest.mark.parametrize("broker", ["cluster"], indirect=True)


@pytest.fixture(scope="module")
def provider():
    with LoopbackProvider() as running:
        yield running


@pytest.fixture(scope="module", params=["one", pytest.param("cluster", marks=pytest.mark.extended)])
def broker(request, provider, tmp_path_factory):
    """One node, or the node of two that has to relay to the other."""
    directory, python = tmp_path_factory.mktemp("oidc"), request.config.getoption("server_python")
    config = f'oidc_issuer = "{provider.issuer}"\noidc_audience = "triwire"\n{CONFIG}'
    with entrance(directory, python, config, request.param == "cluster") as (node, _):
        # On a busy machine, the fetch of the keys that begins during start-up can time out.
        eventually(lambda: http(node, provider.token("ann")).ask("GET", "/v1/whoami").status == 200)
        yield node


def http(broker, token):
    return Rest(broker.http_url, {"Authorization": f"Bearer {token}"})


def amqp(broker, token):
    plain = pika.PlainCredentials("", token)
    parameters = pika.ConnectionParameters(*broker.listeners["amqp"], credentials=plain)
    return pika.BlockingConnection(parameters)


def mqtt(broker, token):
    device = Paho(reconnect_on_failure=False)
    device.client.username_pw_set("unused", token)
    return device.connect(broker.mqtt_host, broker.mqtt_port)


def present(wire, token):
    wire.call(login.SASL_HANDSHAKE, login.SaslHandshakeRequest(mechanism="OAUTHBEARER"))
    message = f"n,,\x01auth=Bearer {token}\x01\x01".encode()
    return wire.call(login.SASL_AUTHENTICATE, login.SaslAuthenticateRequest(auth_bytes=message))


def producer(broker, new_token, **more):
    """`new_token` gives a token and when it expires."""
    sasl = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}
    options = {"bootstrap.servers": broker.kafka, "oauth_cb": lambda _: new_token(), "log_level": 0}
    return Producer(options | sasl | more)


def produce(client, topic, value="sent"):
    errors = []
    try:
        client.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    except KafkaException as error:  # librdkafka has heard of the refusal already
        return error.args[0].code()
    eventually(lambda: client.poll(0.01) is not None and errors)
    return errors[0] and errors[0].code()


def test_each_protocol_takes_the_token_and_keeps_it_to_its_role(broker, provider, name):
    token = provider.token(name, ["device"])
    assert len(token) > 5000
    rest, kafka = http(broker, token), producer(broker, lambda: (token, 2**32))
    with closing(mqtt(broker, token)) as device, amqp(broker, token) as connection:
        assert not device.subscribe(f"dev/{name}/#").is_failure
        channel = connection.channel()
        channel.confirm_delivery()

        device.publish(f"dev/{name}/up", "mqtt")
        channel.basic_publish("amq.topic", f"dev.{name}.up", b"amqp")
        rest.publish(f"dev/{name}/up", "http")
        assert produce(kafka, f"dev.{name}.up", "kafka") is None

        assert {device.receive().payload for _ in range(4)} == {b"mqtt", b"amqp", b"http", b"kafka"}
        assert device.subscribe("dev/other/#").is_failure
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            channel.basic_publish("amq.topic", "dev.other.up", b"")
    rest.refused(
        403, "POST", "/v1/publish", {"messages": [{"subject": "dev/other/up", "body": ""}]}
    )
    assert produce(kafka, "dev.other.up") == KafkaError.TOPIC_AUTHORIZATION_FAILED
    users = http(broker, provider.token("ops", ["operator"])).get("/v1/users")["items"]
    assert [user["name"] for user in users] == ["admin"]


def test_each_protocol_refuses_a_wrong_token_and_says_why(broker, provider):
    token, errors = provider.token("ann", ["device"], aud="elsewhere"), []
    kafka = producer(broker, lambda: (token, 2**32), error_cb=errors.append)

    eventually(lambda: kafka.poll(0.01) is not None and errors)

    assert "oidc_audience" in errors[0].str()
    assert "oidc_audience" in http(broker, token).refused(401, "GET", "/v1/whoami")["detail"]
    with closing(mqtt(broker, token)) as device:
        assert device.reason.value == 0x86
    with pytest.raises(AMQPConnectionError, match=r"403.*oidc_audience"):
        amqp(broker, token)
    assert token[-40:] not in broker.log()


def test_each_protocols_connection_ends_with_its_token(broker, provider, name):
    def connect(lifetime_ms):
        token = provider.token(name, ["device"], lifetime_ms / 1000)
        wire, rest = Wire(broker.kafka), http(broker, token)
        assert 0 < present(wire, token).session_lifetime_ms <= lifetime_ms + 99
        wire.call(METADATA, MetadataRequest(topics=[]))
        queue, device = rest.put(f"/v1/queues/dev.{name}.q"), mqtt(broker, token)
        assert not device.reason.is_failure
        return wire, rest, queue, device, amqp(broker, token)

    wire, rest, queue, device, connection = outrun(SHORT_MS, connect)

    with wire, closing(device):
        rest.refused(401, "POST", f"{queue}/receive", {"wait_ms": 50_000})
        assert wire.is_closed_by_broker()
        assert device.endings.get(timeout=PATIENCE).value == 0xA0
        with pytest.raises(ConnectionClosedByBroker, match="the token has expired"):
            connection.sleep(PATIENCE)


def test_update_secret_renews_a_connection_and_brings_its_new_roles(broker, provider, name):
    def connect(lifetime_ms):
        old = provider.token(name, [], lifetime_ms / 1000)
        connection = amqp(broker, old)
        connection.update_secret(provider.token(name, ["device"]), "renewal")
        return connection, http(broker, old)

    connection, old = outrun(SHORT_MS, connect)
    eventually(lambda: old.ask("GET", "/v1/whoami").status == 401)

    connection.channel().queue_declare(f"dev.{name}.q")
    with pytest.raises(ConnectionClosedByBroker, match=r"530.*cannot change its user"):
        connection.update_secret(provider.token("another", ["device"]), "renewal")


def test_kafka_logs_in_again_on_the_same_connection(broker, provider, name):
    def connect(lifetime_ms):
        old, wire = provider.token(name, [], lifetime_ms / 1000), Wire(broker.kafka)
        assert present(wire, old).error_code == 0
        assert wire.call(METADATA, MetadataRequest(topics=None)).topics == []
        renewal = present(wire, provider.token(name, ["device"]))
        assert renewal.session_lifetime_ms > 3_000_000
        return wire, http(broker, old)

    http(broker, provider.token(name, ["device"])).put(f"/v1/topics/dev.{name}.t")
    wire, old = outrun(SHORT_MS, connect)
    eventually(lambda: old.ask("GET", "/v1/whoami").status == 401)

    with wire:
        seen = wire.call(METADATA, MetadataRequest(topics=None)).topics
        assert [topic.name for topic in seen] == [f"dev.{name}.t"]
        other = present(wire, provider.token("another"))
        assert other.error_code == Code.SASL_AUTHENTICATION_FAILED


def test_the_brokers_own_token_is_a_password_too(broker):
    token = Rest(broker.http_url, basic("admin")).post("/v1/tokens")["token"]

    with closing(mqtt(broker, token)) as device, amqp(broker, token) as connection:
        assert not device.subscribe("any/#").is_failure
        connection.channel().queue_declare("", exclusive=True)
    as_password = Rest(broker.http_url, basic("admin", token))
    assert as_password.get("/v1/whoami")["admin"]
    as_password.refused(403, "POST", "/v1/tokens", {})


@pytest.mark.extended
@IN_A_CLUSTER
def test_librdkafka_is_cut_off_unless_it_gets_new_tokens(broker, provider, name):
    def connect(lifetime_ms):
        def renewed():
            return provider.token(name, ["device"], seconds), time.time() + seconds

        seconds, errors = lifetime_ms / 1000, []
        token, _ = renewed()
        lapsing = producer(broker, lambda: (token, 2**32), error_cb=errors.append)
        lapsing.poll(0)
        lapsing.list_topics(timeout=seconds)
        return producer(broker, renewed), lapsing, errors

    renewing, lapsing, errors = outrun(5000, connect)

    def refused():
        assert produce(renewing, f"dev.{name}.t") is None
        lapsing.produce(f"dev.{name}.t", "more")
        lapsing.poll(0.2)
        return any("the token expired" in error.str() for error in errors)

    eventually(refused, 90)
    lapsing.purge()
    assert produce(renewing, f"dev.{name}.t") is None


@pytest.mark.extended
@IN_A_CLUSTER
def test_the_java_client_logs_in_with_the_token(broker, provider, name, tmp_path):
    file, package = tmp_path / "token", "org.apache.kafka.common.security.oauthbearer"
    file.write_text(provider.token(name, ["device"], exp=int(time.time()) + 3600))
    (tmp_path / "client").write_text(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n"
        f"sasl.oauthbearer.token.endpoint.url={file.as_uri()}\n"
        f"sasl.login.callback.handler.class={package}.OAuthBearerLoginCallbackHandler\n"
        f"sasl.jaas.config={package}.OAuthBearerLoginModule required;\n"
    )
    place = ["--bootstrap-server", broker.kafka, "--command-config", tmp_path / "client"]
    jvm = [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={file.as_uri()}"]

    created = apache.tool("topics", *place, "--create", "--topic", f"dev.{name}.t", jvm=jvm)

    assert f"Created topic dev.{name}.t" in created


def test_a_broker_starts_while_its_provider_is_down_and_says_so_to_its_clients(launch, provider):
    issuer = f"http://127.0.0.1:{reserve()}"
    broker = launch("--memory", f"--oidc-issuer={issuer}", config=CONFIG)
    token = provider.token("ann", iss=issuer)

    assert "cannot be reached" in http(broker, token).refused(503, "GET", "/v1/whoami")["detail"]
    with closing(mqtt(broker, token)) as device:
        assert device.reason.value == 0x88
    with pytest.raises(AMQPConnectionError, match=r"320.*cannot be reached"):
        amqp(broker, token)
    with Wire(broker.kafka) as wire:
        assert "cannot be reached" in present(wire, token).error_message
    assert Rest(broker.http_url, basic("admin")).get("/v1/whoami")["admin"]


def test_keys_come_from_a_file_beside_the_config_which_may_be_replaced(launch, tmp_path):
    first, second, file = SigningKey("first"), SigningKey("second"), tmp_path / "keys.json"
    claims = {"iss": "urn:corp", "aud": "triwire", "sub": "ann", "exp": time.time() + 3600}
    config = f'oidc_issuer = "urn:corp"\noidc_jwks = "../{tmp_path.name}/{file.name}"'
    with pytest.raises(StartError, match=r"oidc_jwks: cannot read .*keys\.json"):
        launch("--memory", config=config)
    file.write_text(json.dumps({"keys": [first.jwk()]}))
    broker = launch("--memory", config=config)

    Rest(broker.http_url).refused(401, "GET", "/v1/queues")
    assert http(broker, first.sign(claims)).get("/v1/whoami")["user"] == "ann"
    file.write_text(json.dumps({"keys": [second.jwk()]}))
    eventually(lambda: http(broker, second.sign(claims)).ask("GET", "/v1/whoami").status == 200)
