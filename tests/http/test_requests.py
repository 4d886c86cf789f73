"""What any request meets: validation, limits, foreign pages, probes and the OpenAPI document."""

import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from compat.launched import Launched
from compat.waiting import eventually
from protocols.http.management import DESCRIBED
from protocols.http.routes import OPERATIONS
from tests.http.rest import Rest

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Protocol": "mqtt",
}
EXPOSED = """
http_allowed_origins = ["https://app.example"]
http_allowed_hosts = ["broker"]
[users.visitor]
manage = ["q"]
[listeners.http]
anonymous_user = "visitor"
[listeners.inside]
protocol = "http"
port = 0
allowed_cidrs = ["10.0.0.0/8"]
"""


@pytest.fixture(scope="module")
def exposed(tmp_path_factory, request):
    directory = tmp_path_factory.mktemp("exposed")
    python = request.config.getoption("server_python")
    with Launched(directory, ["--memory"], EXPOSED, python=python) as running:
        yield running


def exchange(address, data):
    """Send bytes, and return all that comes until the broker closes the connection."""
    with socket.create_connection(address, timeout=30) as connection:
        connection.sendall(data)
        try:
            return connection.makefile("rb").read()
        except ConnectionResetError:
            return b""


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"max_consumer": 1}, "max_consumer", "did you mean max_consumers?"),
        ({"max_consumers": 0}, "max_consumers", ">= 1"),
        ({"access": "shared"}, "access", "'shared'"),
        ({"ttl_ms": "soon"}, "ttl_ms", "int"),
        ({"ttl_ms": 2**60}, "ttl_ms", "it must be from 0"),
        ({"subscriptions": ["a", 1]}, "subscriptions[1]", "str"),
        ({"dead_message_queue": "d", "dead_letter_exchange": "x"}, "dead_message_queue", "left"),
    ],
)
def test_a_problem_names_the_field(rest, name, fields, field, words):
    problem = rest.refused(400, "PUT", f"/v1/queues/{name}", fields)
    assert (problem["field"], problem["title"]) == (field, "Bad Request")
    assert words in problem["detail"]


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b'{"\xff": 1}', b'{"x": "\\ud800"}', b'{"x":' + b"[" * 100_000]
)
def test_a_body_that_is_not_the_json_asked_for_is_a_problem(rest, body):
    rest.refused(400, "POST", "/v1/publish", body)


def test_an_unknown_path_or_method_is_a_problem(rest):
    rest.refused(404, "GET", "/v1/colours")
    rest.refused(404, "GET", "/../settings.py")
    rest.refused(400, "GET", "/v1/queues/%ff")
    rest.refused(400, "GET", "/v1/queues?search=%ff")
    rest.refused(400, "GET", "/mqtt")
    rest.refused(400, "GET", "/v1/queues", search="a" * 20_000)
    assert rest.ask("PATCH", "/v1/queues/q").getheader("Allow") == "PUT, GET, DELETE"


def test_a_body_over_the_limit_is_refused_before_it_is_sent(rest):
    oversized = rest.using({"Content-Length": str(2**30)})
    assert "http_max_request_bytes" in oversized.refused(413, "POST", "/v1/publish")["detail"]


@pytest.mark.extended
def test_oversized_and_malformed_requests_end_while_others_are_served(launch):
    broker = launch("--memory", "--http-max-request-bytes=1KB")
    rest, address = Rest(broker.http_url), broker.listeners["http"]
    assert rest.refused(413, "POST", "/v1/publish", iter([b" " * 600] * 2))
    assert b" 400 " in exchange(address, b"GET / HTTP/1.1\r\nAuthorization secret\r\n\r\n")
    assert rest.get("/v1/whoami")["open"]
    assert "secret" not in broker.log()


@pytest.mark.extended
def test_a_request_whose_head_never_ends_is_dropped(launch):
    address = launch("--memory", "--login-timeout-ms=1000").listeners["http"]
    eventually(lambda: exchange(address, b"GET /v1/whoami HTTP/1.0\r\n\r\n"))
    assert exchange(address, b"GET / HTTP/1.1\r\n") == b""


@pytest.mark.extended
def test_a_request_whose_body_never_ends_is_408(launch):
    rest = Rest(launch("--memory", "--http-request-timeout-ms=200").http_url)
    assert rest.using({"Content-Length": "9"}).refused(408, "POST", "/v1/publish")
    assert rest.get("/v1/whoami")["open"]


def test_probes_answer_however_they_are_asked(rest):
    for path in ("/healthz", "/readyz", "/healthz?verbose"):
        assert rest.get(path) == {"status": "ok"}
    assert rest.ask("HEAD", "/readyz").status == 200


def test_the_adapter_alone_does_not_load_aiohttp():
    code = "import sys, protocols.http.adapter, protocols.http.declarations; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "protocols.http.connection" in loaded
    assert "aiohttp" not in loaded


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_a_foreign_origin_is_refused_on_a_websocket_too(rest, origin):
    page = rest.using({"Origin": origin})
    assert "http_allowed_origins" in page.refused(403, "GET", "/v1/queues")["detail"]
    page.refused(403, "GET", "/healthz")
    page.using(UPGRADE).refused(403, "GET", "/mqtt")


def test_the_brokers_own_origin_is_served(rest):
    page = rest.using({"Origin": rest.url})
    assert page.get("/v1/whoami")["admin"]
    with page.using(UPGRADE).open("GET", "/mqtt") as response:
        assert (response.status, response.getheader("Sec-WebSocket-Protocol")) == (101, "mqtt")


def test_a_foreign_host_is_refused_only_while_the_broker_is_open(rest, admin):
    host = {"Host": "other.example:15672"}
    assert "http_allowed_hosts" in rest.using(host).refused(403, "GET", "/healthz")["detail"]
    assert rest.using({"Host": "localhost:1"}).get("/v1/whoami")["open"]
    assert rest.using({"Host": "[::1]"}).get("/v1/whoami")["open"]
    assert admin.using(host).get("/v1/whoami")["user"] == "admin"


def test_a_listener_that_lets_strangers_in_refuses_a_foreign_host(exposed):
    rest = Rest(exposed.http_url)
    rebound = rest.using({"Host": "other.example", "Origin": "http://other.example"})
    assert rest.get("/v1/whoami")["user"] == "visitor"
    rebound.refused(403, "GET", "/v1/whoami")
    rebound.using(UPGRADE).refused(403, "GET", "/mqtt")


def test_settings_let_other_origins_and_hosts_in(exposed):
    origin = "https://app.example"
    page = Rest(exposed.http_url, {"Origin": origin, "Host": "broker:80"})
    assert "PUT" in page.ask("OPTIONS", "/v1/queues/q").getheader("Access-Control-Allow-Methods")
    response = page.ask("PUT", "/v1/queues/q")
    assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (200, origin)


def test_a_listener_serves_only_its_address_ranges(exposed):
    probe = b"GET /healthz HTTP/1.0\r\n\r\n"
    assert exchange(exposed.listeners["inside"], probe) == b""
    assert b" 200 " in exchange(exposed.listeners["http"], probe)


def test_shutdown_answers_a_long_poll(launch):
    broker = launch("--memory")
    rest = Rest(broker.http_url)
    queue = rest.put("/v1/queues/q")
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(rest.refused, 503, "POST", f"{queue}/receive", {"wait_ms": 600_000})
        eventually(lambda: rest.get(queue)["consumers"])
        assert broker.stop() == 0
        assert "shutting down" in poll.result()["detail"]


def test_the_console_needs_no_login_and_may_load_nothing_inline_or_from_outside(guarded):
    page = Rest(guarded.http_url).ask("GET", "/")
    assert (page.status, page.getheader("Content-Type")) == (200, "text/html; charset=utf-8")
    policy = page.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_the_openapi_document_comes_from_the_types_that_validate(rest):
    document = rest.get("/v1/openapi.json")
    body = document["paths"]["/v1/queues/{queue}"]["put"]["requestBody"]["content"]
    kind = body["application/json"]["schema"]["$ref"].rpartition("/")[2]
    schema = document["components"]["schemas"][kind]
    assert schema["properties"]["access"]["enum"] == ["exclusive", "non-exclusive"]
    assert schema["additionalProperties"] is False
    assert sum(map(len, document["paths"].values())) == len(OPERATIONS) + len(DESCRIBED)


def test_the_manual_has_every_route():
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "rest.md").read_text() + (docs / "operations.md").read_text()
    documented = set(re.findall(r"/(?:v1|api|metrics)[\w/{}-]*", manual))
    assert {each.path for each in OPERATIONS} - documented == set()
