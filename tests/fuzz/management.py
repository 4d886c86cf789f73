"""Requests to RabbitMQ's management API: each route, after what it needs has been declared."""

from collections import defaultdict

from protocols.http.management.api import ROUTES
from tests.fuzz.rest import ARGUMENTS, PASSWORD, POLICY, request
from tests.fuzz.target import joined

NAMES = {"vhost": "%2F", "queue": "q", "destination": "q", "kind": "q", "key": "~", "unit": "days"}
NAMES |= {"source": "amq.direct", "exchange": "x", "limit": "max-connections", "within": "1"}
QUERY = "page=1&page_size=2&name=.&use_regex=true&sort=name&sort_reverse=true&columns=name,a.b"
PROPERTIES = {"priority": 1, "expiration": "9", "timestamp": 1, "headers": {"CC": ["q"], "n": 1}}
EXPRESSIONS = {"configure": "^a", "write": ".*", "read": "", "exchange": "x"}
BODIES = {  # by the handler's name
    "put_queue": {"durable": True, "auto_delete": False, "arguments": ARGUMENTS},
    "put_exchange": {"type": "topic", "internal": False, "arguments": {"alternate-exchange": "y"}},
    "bind": {"routing_key": "a.#", "arguments": {"x-match": "any", "n": [1.5]}},
    "publish": {"routing_key": "q", "payload": "/w==", "payload_encoding": "base64"},
    "get_messages": {"count": 2, "ackmode": "ack_requeue_true", "encoding": "auto", "truncate": 1},
    "put_policy": {"pattern": "^q", "priority": 1, "apply-to": "all", "definition": POLICY},
    "put_vhost": {"description": "d", "tags": "a,b", "default_queue_type": "quorum"},
    "put_user": {"password": PASSWORD, "tags": ["administrator"], "hashing_algorithm": None},
    "delete_users": {"users": ["n"]},
    "put_permission": EXPRESSIONS,
    "put_topic_permission": EXPRESSIONS,
    "put_vhost_limit": {"value": 9},
    "put_user_limit": {"value": 9},
}
BODIES["publish"]["properties"] = PROPERTIES
BEFORE = (
    request("PUT /api/exchanges/%2F/x", {"type": "headers"}),
    request("POST /api/bindings/%2F/e/amq.direct/q/q", {}),
    request("POST /api/exchanges/%2F//publish", BODIES["publish"]),
)


def requests():
    """The reads share seeds, a few to each, so that there are not many brokers to start."""
    reads, seeds = [], []
    for operation, _ in ROUTES:
        line = f"{operation.method} {operation.path.format_map(defaultdict(lambda: 'n', NAMES))}"
        if operation.method == "GET":
            reads.append(request(f"{line}?{QUERY}"))
        else:
            seeds.append([request(line, BODIES.get(operation.handler.__name__))])
    seeds += [reads[start : start + 8] for start in range(0, len(reads), 8)]
    return [joined(*BEFORE, *each) for each in seeds]
