"""A lifelike RabbitMQ, as definitions, and the work that its applications do."""

from contextlib import closing
from urllib.parse import quote

from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker, NackError, UnroutableError

from compat.amqp.client import Client, bodies
from compat.peers.process import HOST

PASSWORDS = {"ops": "ops-secret", "shop": "shop", "d1": "pä55", "mailer": "m", "nobody": "n"}
TAGS = {"ops": "administrator", "mailer": "monitoring,impersonator"}
ALL = ".*"
RIGHTS = [  # the user, the vhost, and what may be configured, written and read
    ("ops", "/", ALL, ALL, ALL),
    ("ops", "shop", ALL, ALL, ALL),
    ("ops", "billing", ALL, ALL, ALL),
    ("shop", "shop", r"^(orders|tmp|amq\.gen)", r"^(orders|tmp|amq\.(default|gen))", "^(?!audit)"),
    ("shop", "billing", "^invoices", r"^amq\.default$", "^invoices"),
    ("d1", "shop", ALL, ALL, ALL),
    ("mailer", "shop", "", r"^amq\.default$", "mail$"),
]
QUEUES = [
    ("shop", "orders.new", {"x-max-length": 1000}),
    ("shop", "orders.retry", {"x-queue-type": "quorum"}),
    ("shop", "orders.mail", {"x-max-priority": 5, "x-queue-leader-locator": "balanced"}),
    ("shop", "orders.log", {"x-queue-type": "stream"}),
    ("shop", "dead", {}),
    ("shop", "audit", {}),
    ("shop", "unrouted", {}),
    ("billing", "invoices", {}),
]
DEAD_LETTERS = {"dead-letter-exchange": "dlx"}
POLICIES = [
    ("orders", r"^orders\.", "queues", 1, DEAD_LETTERS | {"max-length": 3}),
    ("retries", r"^orders\.", "all", 5, DEAD_LETTERS | {"delivery-limit": 2}),
    ("history", "log$", "streams", 0, {"max-age": "7D"}),
    ("spare", "^orders$", "exchanges", 9, {"alternate-exchange": "spare"}),
]
CAP = {"pattern": "^tmp", "apply-to": "queues", "priority": 0}
DEFINITIONS = {
    "vhosts": [
        {"name": "shop", "metadata": {"description": "The shop", "tags": ["live"]}},
        {"name": "billing", "metadata": {"default_queue_type": "quorum"}},
    ],
    "users": [
        {"name": name, "password": password, "tags": TAGS.get(name, "")}
        | ({"limits": {"max-connections": 1}} if name == "mailer" else {})
        for name, password in PASSWORDS.items()
    ],
    "permissions": [
        dict(zip(("user", "vhost", "configure", "write", "read"), each, strict=True))
        for each in RIGHTS
    ],
    "topic_permissions": [
        {"user": "d1", "vhost": "shop", "exchange": exchange, "write": key, "read": key}
        for exchange, key in (("amq.topic", r"^dev\.{username}\..*"), ("orders", "^status"))
    ],
    "parameters": [
        {"vhost": "billing", "component": "vhost-limits", "name": "limits"}
        | {"value": {"max-queues": 3}},
        {"vhost": "shop", "component": "operator_policy", "name": "cap"}
        | {"value": CAP | {"definition": {"max-length": 1, "overflow": "reject-publish"}}},
    ],
    "policies": [
        dict(zip(("name", "pattern", "apply-to", "priority", "definition"), each, strict=True))
        | {"vhost": "shop"}
        for each in POLICIES
    ],
    "exchanges": [
        {"vhost": "shop", "name": name, "type": kind}
        for name, kind in (("orders", "topic"), ("dlx", "fanout"), ("spare", "fanout"))
    ],
    "queues": [{"vhost": vhost, "name": name, "arguments": args} for vhost, name, args in QUEUES],
    "bindings": [
        {"vhost": "shop", "source": source, "destination": queue, "destination_type": "queue"}
        | {"routing_key": key}
        for source, queue, key in (
            ("orders", "orders.new", "new.#"),
            ("dlx", "dead", ""),
            ("spare", "unrouted", ""),
            ("amq.topic", "audit", "dev.#"),
        )
    ],
}
WAITING = {
    ("shop", "orders.new"): ["a", "b"],
    ("shop", "orders.retry"): [str(number) for number in range(50)],
    ("shop", "orders.log"): ["first", "second"],
    ("billing", "invoices"): ["unpaid"],
}


def url(broker, user, vhost, password=None):
    login = f"{user}:{quote(password or PASSWORDS[user])}"
    return f"amqp://{login}@{HOST}:{broker.amqp_port}/{quote(vhost, safe='')}"


def connect(broker, user, vhost="shop", password=None):
    return closing(Client(url(broker, user, vhost, password), user))


def read_stream(client, queue, count):
    client.channel.basic_qos(prefetch_count=100)
    inbox = client.consume(queue, x_stream_offset="first")
    client.received(inbox, count)
    return inbox


def answers(broker):
    """Do the applications' work, and return what each request was answered."""
    said = {}

    def ask(what, request, *arguments, **options):
        try:
            said[what] = request(*arguments, **options)
        except ChannelClosedByBroker as error:
            said[what] = error.reply_code
        except (NackError, UnroutableError) as error:
            said[what] = type(error).__name__
        except AMQPConnectionError as error:
            said[what] = next(
                code for code in (403, 530, 0) if f"({code})" in str(error) or not code
            )

    for work in _log_in, _take_orders, _bill, _report_from_a_device, _send_mail:
        work(broker, ask)
    return said


def _log_in(broker, ask):
    def enter(*login):
        with connect(broker, *login):
            return "in"

    for user in PASSWORDS:
        for vhost in "/", "shop", "billing":
            if (user, vhost) != ("mailer", "shop"):  # its one connection is needed later
                ask(f"{user} enters {vhost}", enter, user, vhost)
        ask(f"{user} mistypes", enter, user, "shop", "wrong")


def _take_orders(broker, ask):
    with connect(broker, "shop") as shop, connect(broker, "ops") as ops:
        ask("declare as ever", shop.queue, "orders.new", x_max_length=1000)
        ask("declare as the policy says", shop.queue, "orders.new", x_max_length=3)
        ask("declare without arguments", shop.queue, "orders.new")
        ask("declare a quorum queue as classic", shop.queue, "orders.retry")
        ask("declare another's queue", shop.queue, "dead")
        ask("read the audit", shop.get, "audit")
        ask("publish to dlx", shop.publish, "", exchange="dlx")
        ask("publish ten", shop.publish, "new.eu", *"0123456789", exchange="orders")
        for attempt in range(5):  # the policy with a delivery limit is not for classic queues
            shop.channel.basic_nack(shop.take("orders.new").tag)
            ask(f"nack {attempt}", shop.sync)
        ask("the lower limit", shop.drain, "orders.new")
        ask("what overflowed", lambda: [ops.take("dead", True).body for _ in range(7)])
        ask("publish unrouted", shop.publish, "odd", exchange="orders", mandatory=True)
        ask("the alternate", ops.drain, "unrouted")
        ask("declare a new queue", shop.queue, "orders.late")
        shop.publish("orders.late", "rejected")
        shop.channel.basic_reject(shop.take("orders.late").tag, requeue=False)
        ask("its dead letter", lambda: _death(ops.take("dead", True)))
        shop.publish("orders.retry", "poison")
        for _ in range(3):
            shop.channel.basic_reject(shop.take("orders.retry").tag)
        ask("the delivery limit", lambda: _death(ops.take("dead", True)))
        shop.queue("tmp.1", x_max_length=5)
        ask("the operator's limit", shop.publish, "tmp.1", "a", "b")
    with connect(broker, "shop") as reader:  # pika would raise an earlier channel's refusal again
        ask("read the stream", lambda: bodies(read_stream(reader, "orders.log", 2)))


def _bill(broker, ask):
    with connect(broker, "shop", "billing") as shop:
        ask("declare untyped", shop.queue, "invoices")
        ask("declare as quorum", shop.queue, "invoices", x_queue_type="quorum")
        ask("declare as classic", shop.queue, "invoices", x_queue_type="classic")
        ask("declare another untyped", shop.queue, "invoices.2")
        ask("which is quorum", shop.queue, "invoices.2", x_queue_type="quorum")
        ask("declare an exclusive one", shop.queue, "invoices.3", exclusive=True)
        ask("declare one too many", shop.queue, "invoices.4")
        ask("publish by name", shop.publish, "invoices", "paid", mandatory=True)
        ask("publish elsewhere", shop.publish, "invoices", exchange="amq.direct")
        ask("read invoices", shop.drain, "invoices")


def _report_from_a_device(broker, ask):
    with connect(broker, "d1") as device:
        queue = device.queue("own")
        for exchange, key in (
            ("amq.topic", "dev.d1.heat"),
            ("amq.topic", "dev.d2.heat"),
            ("amq.topic", "dev.#"),
            ("orders", "status.up"),
            ("orders", "new.eu"),
        ):
            ask(f"bind {key}", lambda: bool(device.channel.queue_bind(queue, exchange, key)))  # noqa: B023
            ask(f"publish {key}", device.publish, key, key, exchange=exchange)
        ask("its own", device.drain, queue)
        ask("the audit", device.drain, "audit")
        ask("claim another's name", device.publish, queue, user_id="shop")


def _send_mail(broker, ask):
    with connect(broker, "mailer") as mailer:
        ask("a second connection", lambda: connect(broker, "mailer"))
        mailer.publish("orders.mail", "low", priority=1)
        ask("impersonate", mailer.publish, "orders.mail", "high", priority=4, user_id="shop")
        ask("read mail", mailer.drain, "orders.mail")
        ask("read orders", mailer.get, "orders.new")
        ask("declare with no right", mailer.queue, "orders.mail", x_max_priority=5)


def _death(letter):
    death = letter.headers["x-death"][0]
    return letter.body, death["queue"], death["reason"]
