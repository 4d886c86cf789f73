"""HTTP connections: every route's path, query and body, and the import of definitions."""

import asyncio
import json
from collections import defaultdict
from functools import partial
from unittest.mock import patch

from broker.access import passwords
from protocols.amqp.gateway import Gateway
from protocols.amqp.settings import AmqpSettings
from protocols.http.adapter import HttpAdapter
from protocols.http.routes import OPERATIONS
from protocols.http.settings import HttpSettings
from protocols.http.site import Site
from tests.fuzz.stage import Stage, no_errors_logged
from tests.fuzz.target import SEPARATOR, joined
from tests.mqtt.rig import PASSWORD, Pipe

# What a value of a body can be replaced with. Mutating its text seldom leaves JSON.
ODD_VALUES = (
    *(None, True, False, 0, -1, 1, 255, 2**31, 2**53, 2**63, 2**64, 10**30, 0.5, 1e308, -1e308),
    *("", " ", "\0", "q", "t", "/", ">", "!", "#", "a//b", "$SYS", "é" * 300, "9" * 30, "(", "1e9"),
    *([], [[]], [None], [""], {}, {"": None}, {"a": {"b": []}}),
)
PATIENCE_TURNS = 40  # of 100 ms each; a long poll or a tail is given up on
NAMES = {"queue": "q", "topic": "t", "group": "g", "vhost": "%2F", "id": "1"}
QUERY = "sort=name&offset=0&limit=2&search=q&pattern=%3E&subject=a&name=.&page=1&use_regex=1"
QUERY += "&time=2020-01-31T12:00:00Z"

HEADERS = {"x-delay": 5, "x-tags": "a", "on": True, "part": 0.5}
MESSAGE = {"body": "b", "key": "k", "headers": HEADERS, "reply_to": "r", "content_type": "a/b"}
RETRIES = {"max_redeliveries": 1, "redelivery_delay_ms": 5, "redelivery_backoff": 2}
RETRIES |= {"ack_timeout_ms": 500, "dead_message_queue": "dead", "redeliver_to": "same"}
TOPIC = {"partitions": 2, "retention_hours": 1, "config": {"segment.ms": "9"}}
GROUP = {"start": "earliest", "tags": "a || b", **RETRIES}
QUOTAS = {"max_queues": 5, "max_storage_bytes": 9999, "max_publish_rate": 9}
RIGHTS = {"read": ["a/>"], "write": ["*"], "manage": []}
BODIES = {  # by the end of the path
    "publish": {"messages": [{"subject": "a/b", "retain": True, **MESSAGE}]},
    "messages": {"messages": [MESSAGE, {"body_base64": "/w==", "key_base64": "/w=="}]},
    "receive": {"max": 2, "wait_ms": 10, "consumer": "c", "auto_ack": False},
    "ack": {"receipts": ["RECEIPT"], "outcome": "retry", "delay_ms": 5},
    "redrive": {"max": 1},
    "reset": {"to": "earliest"},
    "tokens": {"lifetime_ms": 5000},
    "{queue}": {"max_bytes": 99, "max_messages": 1, "ttl_ms": 9, "subscriptions": ["a"], **RETRIES},
    "{topic}": {"subscriptions": ["a/>"], **TOPIC},
    "{group}": GROUP,
    "{user}": {"password": PASSWORD, "admin": True, "namespace": "/", **RIGHTS},
    "{name}": QUOTAS,
}
ARGUMENTS = {"x-message-ttl": 9, "x-max-length": 5, "x-max-priority": 2, "x-expires": 900}
ARGUMENTS |= {"x-dead-letter-exchange": "x", "x-overflow": "reject-publish", "x-delivery-limit": 1}
STREAM = {"x-queue-type": "stream", "x-max-age": "2D", "x-max-length-bytes": 999}
POLICY = {"max-length": 1, "message-ttl": 7, "alternate-exchange": "x", "max-age": "1h"}
DEFINITIONS = [
    {
        "exchanges": [{"name": "x", "type": "headers", "arguments": {"alternate-exchange": "y"}}],
        "queues": [{"name": "a", "arguments": ARGUMENTS}, {"name": "s", "arguments": STREAM}],
        "bindings": [{"source": "x", "destination": "a", "arguments": {"x-match": "any", "n": 1}}],
    },
    {
        "policies": [{"name": "p", "pattern": "^a|x", "priority": 1, "definition": POLICY}],
        "queues": [{"name": "a", "vhost": "/", "type": "quorum"}],
        "exchanges": [{"name": "x", "type": "topic"}],
        "bindings": [{"source": "x", "destination": "a", "routing_key": "a.#"}],
        "parameters": [{"component": "shovel", "name": "s", "vhost": "/", "value": {}}],
        "global_parameters": [{"name": "cluster_name"}],
    },
    {
        "vhosts": [{"name": "v", "quotas": QUOTAS, "limits": {"max-queues": 3}}],
        "topics": [{"name": "b", "vhost": "v", "settings": TOPIC}],
        "groups": [{"name": "g", "vhost": "v", "topic": "b", "settings": GROUP}],
    },
    {
        "users": [
            {"name": "root", "password": PASSWORD, "tags": ["administrator"]},
            {"name": "u", "password": PASSWORD, "tags": "", **RIGHTS},
        ],
        "permissions": [{"user": "u", "vhost": "/", "read": ".*", "write": r"^(a|b)\..*$"}],
        "topic_permissions": [{"user": "u", "vhost": "/", "exchange": "x"}],
    },
]


class Socket(Pipe):
    def get_extra_info(self, name, default=None):
        return super().get_extra_info(name)

    def get_protocol(self):
        return self.protocol

    def get_write_buffer_size(self):
        return 0

    def writelines(self, pieces):
        self.write(b"".join(pieces))


def check_requests(data):
    """Each part is a request: its head, its body, and pairs of bytes that alter the body."""
    with no_errors_logged(), patch.object(passwords, "ITERATIONS", 1):
        stage = Stage()
        answers = asyncio.run(_converse(stage, data.split(SEPARATOR)))
        # An operator may close the bystander's connection, as making the first user does too.
        stage.restart() if stage.subscriber.socket.closed else stage.conclude(crash=False)
    return answers


async def _converse(stage, parts):
    adapter = HttpAdapter(stage.node, HttpSettings(), amqp=Gateway(AmqpSettings(), "1"))
    receipt, answers = b"", []
    # Loaded here, since the adapter would do it on a thread.
    adapter.site = partial(asyncio.ensure_future, _done(Site(adapter)))
    for part in parts:
        socket = stage.pipe("http", adapter, Socket)
        socket.sendall(_framed(part.replace(b"RECEIPT", receipt)))
        for turn in range(PATIENCE_TURNS):
            await asyncio.sleep(0)
            stage.clock.advance(100 * (turn > PATIENCE_TURNS // 2))
            if socket.closed:
                break
        socket.shutdown(None)
        answers.append(bytes(socket.unread))
        receipt = answers[-1].partition(b'"receipt":"')[2].partition(b'"')[0] or receipt
    return answers


def _done(result):
    future = asyncio.Future()
    future.set_result(result)
    return future


def _framed(part):
    head, _, rest = part.partition(b"\n\n")
    body, _, changes = rest.partition(b"\0")
    line, *headers = head.split(b"\n")
    body = _altered(body, changes) if changes else body
    headers += [b"Host: localhost", b"Connection: close", b"Content-Length: %d" % len(body)]
    return b"\r\n".join([line + b" HTTP/1.1", *headers, b"", body])


def _altered(body, changes):
    """Each pair of bytes picks a value, and what to put there. A zero first picks none."""
    try:
        root = [json.loads(body)]
        for which, odd in zip(changes[::2], changes[1::2], strict=False):
            if which:
                places = list(_places(root))
                container, key = places[which % len(places)]
                container[key] = json.loads(json.dumps(ODD_VALUES[odd % len(ODD_VALUES)]))
        return json.dumps(root[0]).encode()
    except (ValueError, RecursionError):
        return body


def _places(container):
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        yield container, key
        if isinstance(value, dict | list):
            yield from _places(value)


def request(line, body=None):
    # The room for changes is generous, so that a mutation often lands in it.
    text = b"" if body is None else json.dumps(body, separators=(",", ":")).encode() + bytes(61)
    return line.encode() + b"\n\n" + text


def _usual(method, path):
    target = path.format_map(defaultdict(lambda: "n", NAMES))
    if method in ("GET", "DELETE"):
        return request(f"{method} {target}?{QUERY}")
    return request(f"{method} {target}", BODIES.get(path.rpartition("/")[2]))


def requests():
    seeds = []
    for each in OPERATIONS:
        before = []
        if "{group}" in each.path:
            before.append(request("PUT /v1/topics/t/groups/g", {"start": "earliest"}))
        if each.path.endswith("/ack"):
            before.append(_usual("POST", each.path.replace("/ack", "/receive")))
        seeds.append(joined(*before, _usual(each.method, each.path)))
    return seeds


def definitions():
    export = request("GET /v1/definitions")
    return [joined(request("POST /v1/definitions", each), export) for each in DEFINITIONS]
