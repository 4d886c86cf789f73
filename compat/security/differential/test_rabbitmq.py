"""The same random permissions and methods get the same verdicts from RabbitMQ and from Triwire."""

import random
from contextlib import ExitStack
from operator import methodcaller

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker

from compat.launched import Launched
from compat.peers import rabbitmq
from compat.security.clients import Http, amqp, outcome
from tests.http.rest import PASSWORD, Rest, basic

pytestmark = [pytest.mark.extended, pytest.mark.own]

ROUNDS = 4  # users, for each seed
QUEUES = ("shop.q", "mail.q")
EXCHANGES = {"shop.x": "direct", "shop.events": "topic", "mail.events": "topic"}
STREAM = {"queue": "shop.log", "durable": True, "arguments": {"x-queue-type": "stream"}}
NAME_EXPRESSIONS = (
    *(".*", ".*", "", "^$", r"^shop\.", r"\.q$", "events", r"^amq\.default$", r"^(?!amq\.).*"),
    *(r"^(amq\.topic|shop\..*)$", r"^amq\.gen-|^mail", r"^amq\.", r"(?i)^SHOP|default"),
)
KEY_EXPRESSIONS = (".*", "", r"^dev\.{username}\..*", r"^dev\.", r"^{vhost}", "^[^#]*$", r"\.up$")


@pytest.fixture(scope="module")
def brokers(tmp_path_factory, request):
    python, flags = request.config.getoption("server_python"), [f"--admin-password={PASSWORD}"]
    with (
        rabbitmq.start(tmp_path_factory.mktemp("rabbitmq"), rabbitmq.MANAGEMENT) as theirs,
        Launched(tmp_path_factory.mktemp("triwire"), ["--memory", *flags], python=python) as ours,
    ):
        theirs.listeners = {"amqp": ("127.0.0.1", theirs.amqp_port)}
        for broker, admin in ((theirs, None), (ours, "admin")):
            with amqp(broker, admin) as channel:
                channel.queue_declare(**STREAM)
                for queue in QUEUES:
                    channel.queue_declare(queue, durable=True)
                for exchange, kind in EXCHANGES.items():
                    channel.exchange_declare(exchange, kind, durable=True)
        yield theirs, ours


def define(brokers, user, permissions, topics):
    theirs = Rest(brokers[0].http_url, basic("guest", "guest"))
    theirs.ok("PUT", f"/api/users/{user}", {"password": PASSWORD, "tags": ""})
    if permissions:
        theirs.ok("PUT", f"/api/permissions/%2F/{user}", permissions)
    for each in topics:
        theirs.ok("PUT", f"/api/topic-permissions/%2F/{user}", each)
    rules = {"permissions": permissions, "topic_permissions": topics}
    fields = rules if permissions else {"namespace": ""}
    Http(brokers[1], "admin").put(f"/v1/users/{user}", password=PASSWORD, **fields)


def server_named(channel):
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_bind(queue, "amq.fanout")
    channel.basic_get(queue)


def consume_stream(channel):
    channel.basic_qos(prefetch_count=1)
    channel.basic_cancel(channel.basic_consume(STREAM["queue"], lambda *_: None))


def methods(chance, user, with_streams):
    """Names that are made have the user's in them, so no user finds what another has left."""
    keys = [f"dev.{user}.up", "dev.other.up", f"dev.{user}.#", "#", "/.x", "dev.*.down"]
    sources = [*EXCHANGES, "amq.topic", "amq.direct"]
    for queue in QUEUES:
        dead_letters = {"x-dead-letter-exchange": chance.choice(["", *sources])}
        yield methodcaller("queue_declare", queue, durable=True)
        yield methodcaller("queue_declare", queue, passive=True)
        yield methodcaller("queue_declare", f"{user}.{queue}", exclusive=True)
        yield methodcaller(
            "queue_declare", f"{queue}.{user}", exclusive=True, arguments=dead_letters
        )
        yield methodcaller("queue_delete", f"{queue}.missing")
        yield methodcaller("queue_purge", queue)
        yield methodcaller("basic_get", queue)
        yield methodcaller("basic_publish", "", queue, b"")
    for exchange in sources:
        bound = (chance.choice(QUEUES), exchange, chance.choice(keys))
        linked = (chance.choice(list(EXCHANGES)), exchange, chance.choice(keys))
        copied = pika.BasicProperties(headers={"CC": [chance.choice(keys)]})
        yield methodcaller("exchange_declare", exchange, passive=True)
        yield from (methodcaller("basic_publish", exchange, key, b"") for key in keys[:2])
        yield methodcaller("basic_publish", exchange, keys[0], b"", copied)
        yield from (methodcaller(f"queue_{method}", *bound) for method in ("bind", "unbind"))
        yield from (methodcaller(f"exchange_{method}", *linked) for method in ("bind", "unbind"))
    for exchange, kind in EXCHANGES.items():
        alternate = {"alternate-exchange": chance.choice(sources)}
        yield methodcaller("exchange_declare", exchange, kind, durable=True)
        yield methodcaller("exchange_declare", f"{exchange}.{user}", arguments=alternate)
        yield methodcaller("exchange_delete", f"{exchange}.missing")
    yield server_named
    if with_streams:
        yield methodcaller("queue_declare", **STREAM)
        yield methodcaller("basic_publish", "", STREAM["queue"], b"")
        yield consume_stream


def verdict(connection, method):
    channel = connection.channel()
    try:
        channel.confirm_delivery()
        method(channel)
    except ChannelClosedByBroker as refusal:
        return refusal.reply_code
    channel.close()
    return "done"


def test_the_same_permissions_give_the_same_verdicts(brokers, differential_seed):
    chance, seen = random.Random(differential_seed), set()
    for number in range(ROUNDS):
        user = f"u{differential_seed}x{number}"
        permissions = {f: chance.choice(NAME_EXPRESSIONS) for f in ("configure", "write", "read")}
        guarded = chance.sample(["amq.topic", "shop.events", "shop.x"], chance.randint(0, 3))
        topics = [
            {"exchange": name} | {f: chance.choice(KEY_EXPRESSIONS) for f in ("write", "read")}
            for name in guarded
        ]
        define(brokers, user, permissions, topics)
        with ExitStack() as stack:
            both = [stack.enter_context(amqp(each, user)).connection for each in brokers]
            # A stream is on the mesh too, so here `amq.topic`'s topic permissions cover its name.
            asked = list(methods(chance, user, with_streams="amq.topic" not in guarded))
            verdicts = [(each, *(verdict(one, each) for one in both)) for each in asked]
        seen |= {theirs for _, theirs, _ in verdicts}
        differences = [each for each in verdicts if each[1] != each[2]]
        assert not differences, "\n".join(map(str, [permissions, topics, *differences]))

    assert seen == {"done", 403}


def test_a_user_with_no_permissions_in_a_vhost_cannot_enter_it(brokers):
    define(brokers, "homeless", None, [])

    assert [outcome(amqp(each, "homeless").__enter__) for each in brokers] == [530, 530]
