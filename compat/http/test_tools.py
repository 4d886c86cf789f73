"""Outside tools against the HTTP port: schemathesis and Prometheus."""

import json
import subprocess
import sys

import pytest

from compat import toolchains
from compat.peers.process import HOST, accepts, free_ports, running
from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic

pytestmark = [pytest.mark.extended, pytest.mark.own]

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"
# Most requests name what exists, or they would end at 404. Streams and long polls never end.
CONFIG = """
[dictionaries.names]
values = ["one", "two"]
[parameters]
"query.namespace" = "/"
"path.queue" = { dictionary = "names", probability = 0.9 }
"path.topic" = { dictionary = "names", probability = 0.9 }
"path.exchange" = { dictionary = "names", probability = 0.9 }
"path.group" = { dictionary = "names", probability = 0.9 }
"path.policy" = { dictionary = "names", probability = 0.9 }
"path.role" = { dictionary = "names", probability = 0.9 }
"path.user" = { dictionary = "names", probability = 0.9 }
"""
HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    for field, most in ("wait_ms", 1), ("partitions", 8):
        value = case.body.get(field) if isinstance(case.body, dict) else None
        if type(value) is int and most < value < 2**32:
            case.body[field] = most
    if case.method == "DELETE":  # so that "one" is there to the end
        for name, value in case.path_parameters.items():
            case.path_parameters[name] = "two" if value == "one" else value
"""


@pytest.mark.timeout(900)
def test_schemathesis_finds_no_server_error(launch, tmp_path):
    broker = launch("--memory", "--admin-password", PASSWORD)
    rest = Rest(broker.http_url, basic("admin"))
    for name in ("one", "two"):
        rest.put(f"{rest.put(f'/v1/topics/{name}')}/groups/one")
        rest.put(f"/v1/queues/{name}", subscriptions=[">"])
        rest.publish(name, "a", "b")
        rest.put(f"/v1/roles/{name}")
        for kind in ("policies", "operator-policies"):
            rest.put(f"/v1/{kind}/{name}", pattern=name, definition={"max-length": 100})
        rest.post(f"{rest.put(f'/v1/exchanges/{name}')}/bindings", name=name)
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    (tmp_path / "hooks.py").write_text(HOOKS)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{rest.url}/v1/openapi.json"]
    command += ["--auth", f"admin:{PASSWORD}", "--checks", CHECKS, "--exclude-path", "/v1/tail"]
    command += ["--exclude-path", "/v1/trace"]
    command += ["--phases", "fuzzing", "--max-examples", "15", "--seed", "1", "--no-color"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    environment = {"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert "Traceback" not in broker.log()


def test_prometheus_scrapes_the_metrics_and_alerts_by_the_example_rules(launch, tmp_path):
    program = toolchains.conda("prometheus", "prometheus") / "bin/prometheus"
    broker = launch("--memory", "--alarm-backlog=1")
    rest = Rest(broker.http_url)
    rest.send(rest.put("/v1/queues/q"), "a", "b")
    target = {"targets": [broker.http_url.removeprefix("http://")]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(toolchains.CHECKOUT / "examples/prometheus/rules.yml")],
        "scrape_configs": [{"job_name": "triwire", "static_configs": [target]}],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))
    (port,) = free_ports(1)
    command = [program, f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}/d"]
    command.append(f"--web.listen-address={HOST}:{port}")
    prometheus = Rest(f"http://{HOST}:{port}")

    def ready():
        return accepts(port) and prometheus.ask("GET", "/-/ready").status == 200

    def alerts():
        found = prometheus.get("/api/v1/alerts")["data"]["alerts"]
        return {each["labels"]["alertname"] for each in found}

    with running(command, tmp_path / "prometheus.log", ready, {}):
        eventually(lambda: {"TriwireBacklog", "TriwireQueueUnattended"} <= alerts(), 60)
        assert "TriwireDown" not in alerts()
