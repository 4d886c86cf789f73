"""Sends requests.txt to a broker, and keeps of each answer what two brokers must agree on."""

from pathlib import Path

from tests.http.rest import Rest, basic

# The other fields are measurements, or are about one broker's insides.
COMPARED = frozenset(
    [
        "name",
        "vhost",
        "user",
        "description",
        "tags",
        "default_queue_type",
        "metadata",
        "tracing",
        "limits",
        "value",
        "configure",
        "write",
        "read",
        "exchange",
        "type",
        "durable",
        "auto_delete",
        "internal",
        "exclusive",
        "arguments",
        "source",
        "destination",
        "destination_type",
        "routing_key",
        "properties_key",
        "pattern",
        "apply-to",
        "priority",
        "definition",
        "routed",
        "payload",
        "payload_bytes",
        "payload_encoding",
        "properties",
        "redelivered",
        "message_count",
        "items",
        "page",
        "page_size",
        "page_count",
        "item_count",
        "filtered_count",
        "total_count",
        "running",
        "missing",
    ]
)


def requests():
    lines = Path(__file__).with_name("requests.txt").read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def answer(broker, line):
    who, path, *body = line.split(" ", 2)
    user, _, method = who.rpartition(":")
    headers = basic(user or "guest", user or "guest") | {"Content-Type": "application/json"}
    response = Rest(broker.http_url, headers).ask(method, f"/api{path}", "".join(body).encode())
    value = response.value
    shown = value["error"] if "error" in value else _compared(value)
    return response.status, response.getheader("Location"), shown


def assert_alike(answers):
    """Each is a request, and two brokers' answers to it."""
    differences = ["\n  ".join(map(str, each)) for each in answers if each[1] != each[2]]
    assert not differences, "\n".join(differences)


def _compared(value):
    if isinstance(value, list):
        return [_compared(each) for each in value]
    return value and {name: each for name, each in value.items() if name in COMPARED}
