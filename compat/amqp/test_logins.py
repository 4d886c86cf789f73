"""Users, vhosts and blocked connections, through stock clients."""

import ssl

import amqp as py_amqp
import pika
import pytest
import trustme
from pika.exceptions import ProbableAccessDeniedError, ProbableAuthenticationError

from compat.amqp.client import refused, rest
from compat.launched import Launched

pytestmark = pytest.mark.own

PASSWORD = "Secret-123"
CONFIG = f"""
[namespaces.team]
[users.root]
password = "{PASSWORD}"
admin = true
[users.alice]
password = "{PASSWORD}"
namespace = "team"
read = ["alice/>"]
write = ["alice/>"]
manage = ["alice/>"]
[listeners.mutual]
protocol = "amqp"
port = 0
tls_cert_file = "{{directory}}/server.pem"
tls_key_file = "{{directory}}/server.pem"
tls_client_ca_file = "{{directory}}/ca.pem"
"""


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def broker(tmp_path_factory, authority):
    directory = tmp_path_factory.mktemp("logins")
    authority.cert_pem.write_to_path(directory / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    with Launched(directory, ["--memory"], CONFIG.format(directory=directory)) as running:
        yield running


def url(broker, user, vhost, password=PASSWORD):
    return f"amqp://{user}:{password}@127.0.0.1:{broker.amqp_port}/{vhost}"


@pytest.mark.parametrize("mechanism", ["PLAIN", "AMQPLAIN"])
def test_a_password_logs_in(broker, mechanism):
    host = f"127.0.0.1:{broker.amqp_port}"
    login = {"login_method": mechanism, "virtual_host": "team"}

    with py_amqp.Connection(host, "alice", PASSWORD, **login) as connection:
        assert connection.channel().queue_declare("alice.q").queue == "alice.q"
    with pytest.raises(py_amqp.AccessRefused):
        py_amqp.Connection(host, "alice", "Wrong-123", **login).connect()


def test_a_client_certificate_logs_in(broker, authority):
    context = ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("alice.example", common_name="alice").configure_cert(context)
    parameters = pika.ConnectionParameters(
        *broker.listeners["mutual"],
        virtual_host="team",
        credentials=pika.credentials.ExternalCredentials(),
        ssl_options=pika.SSLOptions(context, "127.0.0.1"),
    )

    with pika.BlockingConnection(parameters) as connection, refused(403, "user 'alice'"):
        connection.channel().queue_declare("bob.q")


def test_guest_is_refused_once_there_are_users(connect, broker):
    with pytest.raises(ProbableAuthenticationError, match="403"):
        connect(broker)


@pytest.mark.parametrize(("user", "vhost"), [("alice", "%2F"), ("root", "nowhere")])
def test_a_foreign_or_unknown_vhost_is_530(connect, broker, user, vhost):
    with pytest.raises(ProbableAccessDeniedError, match="530"):
        connect(url(broker, user, vhost))


@pytest.mark.parametrize(
    "use",
    [
        lambda amqp: amqp.queue("bob.new"),
        lambda amqp: amqp.ready("bob.q"),
        lambda amqp: amqp.get("bob.q"),
        lambda amqp: amqp.consume("bob.q"),
        lambda amqp: amqp.channel.queue_purge("bob.q"),
        lambda amqp: amqp.channel.queue_delete("bob.q"),
        lambda amqp: amqp.publish("bob.q"),
        lambda amqp: amqp.publish("alice.q", headers={"BCC": ["bob.q"]}),
        lambda amqp: amqp.publish("bob.news", exchange="amq.topic"),
        lambda amqp: amqp.exchange(name="bob.x"),
        lambda amqp: amqp.queue("alice.leak", x_dead_message_queue="bob.q"),
        lambda amqp: amqp.queue("bob.stream", x_queue_type="stream"),
    ],
)
def test_what_a_user_may_not_do_is_403(connect, broker, use):
    connect(url(broker, "root", "team")).queue("bob.q")

    with refused(403, "in vhost 'team' refused for user 'alice'"):
        use(connect(url(broker, "alice", "team")))


def test_losing_the_right_to_read_closes_a_live_consumers_channel(connect, broker, name):
    def allow(*read):
        user = {"password": PASSWORD, "read": read, "manage": [name]}
        rest(broker, "PUT", f"/v1/users/{name}", user, f"root:{PASSWORD}")

    allow(name)
    amqp = connect(url(broker, name, "%2F"))
    amqp.consume(amqp.queue(name))

    allow()

    with refused(403, f"refused for user '{name}'"):
        amqp.sync()


def test_vhosts_share_neither_queues_nor_reply_addresses(connect, broker, name):
    asker, stranger = connect(url(broker, "root", "team")), connect(url(broker, "root", "%2F"))
    asker.consume("amq.rabbitmq.reply-to", auto_ack=True)
    asker.publish(asker.queue(name), reply_to="amq.rabbitmq.reply-to", user_id="root")

    assert not stranger.exists(name)
    assert not stranger.exists(asker.get(name).properties.reply_to)


def test_a_publisher_is_blocked_while_storage_is_full_and_loses_nothing(connect, launch):
    broker = launch(config='[namespaces."/"]\nmax_storage_bytes = 100000')
    publisher, reader = connect(broker), connect(broker)
    events = []
    publisher.connection.add_on_connection_blocked_callback(lambda *_: events.append("blocked"))
    publisher.connection.add_on_connection_unblocked_callback(lambda *_: events.append("free"))
    hog, queue = reader.queue(), reader.queue()
    reader.publish(hog, bytes(200_000))
    channel, sent = publisher.connection.channel(), []

    def publish():
        sent.append(str(len(sent)))
        channel.basic_publish("", queue, sent[-1])

    publisher.until(lambda: events or publish())
    reader.channel.queue_delete(hog)

    publisher.until(lambda: events == ["blocked", "free"])
    publisher.sync(channel)
    assert reader.drain(queue) == sent
