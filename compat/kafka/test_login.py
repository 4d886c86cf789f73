"""Every way of logging in over Kafka, and what a user may then see and do."""

import base64
import json
import ssl
import struct
import urllib.request
from contextlib import ExitStack

import kafka
import pytest
import trustme
from confluent_kafka import KafkaError, Producer

from compat.kafka.admin import metadata_of, new_topic
from compat.kafka.clients import lines, python
from compat.kafka.wire import Wire, sized
from compat.launched import Launched
from compat.peers import kafka as apache
from compat.waiting import eventually, outrun
from protocols.kafka.codes import Code
from protocols.kafka.operations import Operation
from protocols.kafka.schemas.login import (
    API_VERSIONS,
    SASL_AUTHENTICATE,
    SASL_HANDSHAKE,
    ApiVersionsRequest,
    SaslAuthenticateRequest,
    SaslHandshakeRequest,
)
from protocols.kafka.schemas.metadata import METADATA, MetadataRequest, WantedTopic
from protocols.kafka.schemas.topics import (
    CREATE_TOPICS,
    DELETE_TOPICS,
    CreateTopicsRequest,
    DeleteTopicsRequest,
    TopicToDelete,
)

pytestmark = pytest.mark.own

PASSWORD = "Secret-123"
BY_PASSWORD = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
MECHANISMS = [*BY_PASSWORD, "OAUTHBEARER"]
EVERYTHING = MetadataRequest(topics=None, include_topic_authorized_operations=True)
CONFIG = """
max_failed_logins = 1000
[namespaces.team]
[users.alice]
password = "{password}"
read = ["a/>"]
write = ["a/>"]
manage = ["a/>"]
[users."odd,name=1"]
password = "{password}"
[users.reader]
password = "{password}"
read = ["a/>"]
[users.tenant]
password = "{password}"
namespace = "team"
read = [">"]
[listeners.private]
protocol = "kafka"
port = 0
anonymous_user = "reader"
[listeners.tls]
protocol = "kafka"
port = 0
tls_cert_file = "{directory}/server.pem"
tls_client_ca_file = "{directory}/ca.pem"
"""


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def secured(request, tmp_path_factory, authority):
    directory = tmp_path_factory.mktemp("secured")
    authority.cert_pem.write_to_path(directory / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    config = CONFIG.format(password=PASSWORD, directory=directory)
    interpreter = request.config.getoption("server_python")
    with Launched(directory, ("--admin-password", PASSWORD), config, python=interpreter) as broker:
        yield broker


def listener(broker, name):
    return "{}:{}".format(*broker.listeners[name])


def token_of(broker, user, **options):
    basic = base64.b64encode(f"{user}:{PASSWORD}".encode()).decode()
    headers = {"Authorization": f"Basic {basic}", "Content-Type": "application/json"}
    request = urllib.request.Request(
        f"{broker.http_url}/v1/tokens", json.dumps(options).encode(), headers
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)["token"]


def by_password(mechanism, user="alice", password=PASSWORD):
    """Options as kafka-python and aiokafka spell them."""
    return {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": mechanism,
        "sasl_plain_username": user,
        "sasl_plain_password": password,
    }


def for_librdkafka(mechanism, user, secret):
    options = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
    if mechanism == "OAUTHBEARER":
        return options | {"oauth_cb": lambda _: (secret, 2**32)}
    return options | {"sasl.username": user, "sasl.password": secret}


def sasl(wire, mechanism, token):
    assert wire.call(SASL_HANDSHAKE, SaslHandshakeRequest(mechanism=mechanism)).error_code == 0
    return wire.call(SASL_AUTHENTICATE, SaslAuthenticateRequest(auth_bytes=token))


def plain(user):
    return f"\0{user}\0{PASSWORD}".encode()


def bearer(token):
    return f"n,,\x01auth=Bearer {token}\x01\x01".encode()


def logged_in(broker, user):
    wire = Wire(broker.kafka)
    assert sasl(wire, "PLAIN", plain(user)).error_code == 0
    return wire


def create(wire, name):
    return wire.call(CREATE_TOPICS, CreateTopicsRequest(topics=[new_topic(name)])).topics[0]


def assert_round_trip(client, address, name):
    client.produce(address, f"a.{name}", "none", 0, 3)
    assert sorted(client.consume(address, f"a.{name}", name, 3)) == lines(0, 3)


@pytest.mark.parametrize("mechanism", BY_PASSWORD)
@pytest.mark.parametrize("library", [python.KafkaPython, python.Aiokafka])
def test_a_python_client_logs_in_by_password(secured, name, library, mechanism):
    assert_round_trip(library(**by_password(mechanism)), secured.kafka, name)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_librdkafka_logs_in_by_every_mechanism(secured, name, mechanism):
    secret = PASSWORD if mechanism in BY_PASSWORD else token_of(secured, "alice")
    client = python.Confluent(fetch_wait_max_ms=50, **for_librdkafka(mechanism, "alice", secret))

    assert_round_trip(client, secured.kafka, name)


@pytest.mark.extended
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_java_client_logs_in_by_every_mechanism(secured, name, tmp_path, mechanism):
    security = "org.apache.kafka.common.security"
    properties = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
    jvm = []
    if mechanism in BY_PASSWORD:
        module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
        login = f'{module} required username="alice" password="{PASSWORD}"'
    else:
        (tmp_path / "token").write_text(token_of(secured, "alice"))
        url = (tmp_path / "token").as_uri()
        login = "oauthbearer.OAuthBearerLoginModule required"
        jvm = [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={url}"]
        properties["sasl.oauthbearer.token.endpoint.url"] = url
        properties["sasl.login.callback.handler.class"] = (
            f"{security}.oauthbearer.OAuthBearerLoginCallbackHandler"
        )
    properties["sasl.jaas.config"] = f"{security}.{login};"
    (tmp_path / "client").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
    place = ["--bootstrap-server", secured.kafka, "--command-config", tmp_path / "client"]

    created = apache.tool("topics", *place, "--create", "--topic", f"a.{name}", jvm=jvm)

    assert f"Created topic a.{name}" in created


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("user", ["alice", "nobody"])
def test_wrong_credentials_get_kafkas_error_with_one_reason(secured, mechanism, user):
    errors = []
    options = {"bootstrap.servers": secured.kafka, "error_cb": errors.append, "log_level": 0}
    producer = Producer(options | for_librdkafka(mechanism, user, "Wrong123"))

    eventually(lambda: producer.poll(0.01) is not None and errors)

    assert errors[0].code() == KafkaError._AUTHENTICATION
    assert "is wrong or has expired, or there is no such user" in errors[0].str()
    assert "Wrong123" not in secured.log()


def test_scram_unescapes_a_name(secured):
    options = for_librdkafka("SCRAM-SHA-256", "odd,name=1", PASSWORD)

    assert Producer({"bootstrap.servers": secured.kafka, **options}).list_topics(timeout=30).brokers


@pytest.mark.parametrize("by_certificate", [False, True])
def test_tls_carries_sasl_or_a_certificate_as_the_login(secured, authority, name, by_certificate):
    context = ssl.create_default_context()
    authority.configure_trust(context)
    options = by_password("SCRAM-SHA-512") | {"security_protocol": "SASL_SSL"}
    if by_certificate:
        authority.issue_cert("alice.example", common_name="alice").configure_cert(context)
        options = {"security_protocol": "SSL"}

    assert_round_trip(
        python.Aiokafka(ssl_context=context, **options), listener(secured, "tls"), name
    )


def test_a_version_0_handshake_is_followed_by_bare_tokens(secured):
    with Wire(secured.kafka) as wire:
        wire.call(SASL_HANDSHAKE, SaslHandshakeRequest(mechanism="PLAIN"), 0)
        wire.socket.sendall(sized(plain("alice")))

        assert wire.read_frame() == b""
        assert wire.call(METADATA, EVERYTHING).brokers


def test_a_stranger_may_ask_for_versions_and_nothing_else(secured):
    with Wire(secured.kafka) as wire:
        assert wire.call(API_VERSIONS, ApiVersionsRequest()).api_keys
        wire.send(METADATA, EVERYTHING)

        assert wire.is_closed_by_broker()
    assert "without logging in" in secured.log()


def test_a_request_before_login_is_limited_in_size(secured):
    with Wire(secured.kafka) as wire:
        wire.socket.sendall(struct.pack(">i", 2**20))

        assert wire.is_closed_by_broker()
    assert "(max_login_bytes)" in secured.log()


def test_an_unknown_mechanism_is_refused_with_the_known_ones(secured):
    with Wire(secured.kafka) as wire:
        refusal = wire.call(SASL_HANDSHAKE, SaslHandshakeRequest(mechanism="GSSAPI"))

        assert (refusal.error_code, refusal.mechanisms) == (
            Code.UNSUPPORTED_SASL_MECHANISM,
            MECHANISMS,
        )
        assert wire.is_closed_by_broker()


@pytest.mark.parametrize(
    ("mechanism", "token", "complaint"),
    [
        ("PLAIN", b"alice", "malformed"),
        ("PLAIN", b"admin" + plain("alice"), "cannot act as another"),
        ("SCRAM-SHA-256", b"p=tls-unique,,n=alice,r=abc", "malformed"),
        ("SCRAM-SHA-256", b"n,a=admin,n=alice,r=abc", "cannot act as another"),
        ("OAUTHBEARER", b"n,,\x01\x01", "malformed"),
    ],
)
def test_a_bad_first_message_is_refused_and_ends_the_connection(
    secured, mechanism, token, complaint
):
    with Wire(secured.kafka) as wire:
        refusal = sasl(wire, mechanism, token)

        assert refusal.error_code == Code.SASL_AUTHENTICATION_FAILED
        assert complaint in refusal.error_message
        assert wire.is_closed_by_broker()


def test_a_half_done_exchange_gives_no_access_even_where_strangers_have_some(secured):
    with Wire(listener(secured, "private")) as wire:
        wire.call(API_VERSIONS, ApiVersionsRequest())
        assert sasl(wire, "SCRAM-SHA-256", b"n,,n=admin,r=abc").auth_bytes.startswith(b"r=abc")
        wire.send(METADATA, EVERYTHING)

        assert wire.is_closed_by_broker()


def test_a_token_with_no_handshake_is_refused(secured):
    with Wire(secured.kafka) as wire:
        refusal = wire.call(SASL_AUTHENTICATE, SaslAuthenticateRequest(auth_bytes=plain("alice")))

    assert refusal.error_code == Code.ILLEGAL_SASL_STATE


def test_a_connection_may_renew_its_login_but_not_change_its_user(secured):
    with logged_in(secured, "alice") as wire:
        assert sasl(wire, "OAUTHBEARER", bearer(token_of(secured, "alice"))).session_lifetime_ms > 0
        assert wire.call(METADATA, EVERYTHING).brokers

        assert "cannot change its user" in sasl(wire, "PLAIN", plain("admin")).error_message


def test_a_connection_ends_with_its_token(secured):
    def logged_in(lifetime_ms):
        token = token_of(secured, "alice", lifetime_ms=lifetime_ms)
        wire = wires.enter_context(Wire(secured.kafka))
        assert sasl(wire, "OAUTHBEARER", bearer(token)).error_code == Code.NONE
        return wire

    with ExitStack() as wires:
        wire = outrun(2000, logged_in)

        with pytest.raises(ConnectionError):
            eventually(lambda: not wire.call(METADATA, MetadataRequest(topics=[])))


def test_a_listener_can_let_strangers_in_as_a_user_and_still_take_sasl(secured, name):
    address = listener(secured, "private")
    with Wire(address) as stranger:
        assert create(stranger, f"a.{name}").error_code == Code.TOPIC_AUTHORIZATION_FAILED

    assert_round_trip(python.KafkaPython(**by_password("PLAIN")), address, name)


def test_an_open_broker_takes_guest_by_sasl_plain(server):
    options = by_password("PLAIN", "guest", "guest")

    with kafka.KafkaAdminClient(bootstrap_servers=server.kafka, **options) as admin:
        assert admin.describe_cluster()["brokers"]


def test_metadata_shows_only_what_the_user_has_a_right_to(secured, name):
    with logged_in(secured, "admin") as admin:
        shown, hidden = create(admin, f"a.{name}"), create(admin, f"b.{name}")
    by_id = MetadataRequest(topics=[WantedTopic(name=None, topic_id=hidden.topic_id)])

    with logged_in(secured, "reader") as reader, logged_in(secured, "tenant") as tenant:
        listed = {it.name: it for it in reader.call(METADATA, EVERYTHING).topics}
        refusals = [metadata_of(reader, it) for it in (hidden.name, "b.missing")]
        refusals += reader.call(METADATA, by_id).topics
        elsewhere = tenant.call(METADATA, EVERYTHING).topics

    allowed = listed[shown.name].topic_authorized_operations
    operations = [each.name for each in Operation if allowed >> each & 1]
    assert operations == ["READ", "DESCRIBE", "DESCRIBE_CONFIGS"]
    assert hidden.name not in listed
    assert [it.error_code for it in refusals] == [Code.TOPIC_AUTHORIZATION_FAILED] * 3
    assert refusals[-1].name is None
    assert elsewhere == []


def test_a_reader_can_neither_make_nor_delete_a_topic(secured, name):
    with logged_in(secured, "alice") as alice:
        create(alice, f"a.{name}")
    deletion = DeleteTopicsRequest(topics=[TopicToDelete(name=f"a.{name}")])

    with logged_in(secured, "reader") as reader:
        refusals = [
            create(reader, f"a.{name}.new"),
            metadata_of(reader, f"a.{name}.new", create=True),
            *reader.call(DELETE_TOPICS, deletion).responses,
        ]

    assert [it.error_code for it in refusals] == [Code.TOPIC_AUTHORIZATION_FAILED] * 3
