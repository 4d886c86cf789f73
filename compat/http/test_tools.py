"""Outside tools against the HTTP port: schemathesis, and Prometheus's own checker."""

import subprocess
import sys

import pytest

from compat import toolchains
from tests.http.rest import PASSWORD, Rest, basic

pytestmark = [pytest.mark.extended, pytest.mark.own]

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"
# Most requests name what exists, or they would end at 404. A tail and a long poll never end.
CONFIG = """
[dictionaries.names]
values = ["one", "two"]
[parameters]
"query.namespace" = "/"
"path.queue" = { dictionary = "names", probability = 0.9 }
"path.topic" = { dictionary = "names", probability = 0.9 }
"path.group" = { dictionary = "names", probability = 0.9 }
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
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    (tmp_path / "hooks.py").write_text(HOOKS)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{rest.url}/v1/openapi.json"]
    command += ["--auth", f"admin:{PASSWORD}", "--checks", CHECKS, "--exclude-path", "/v1/tail"]
    command += ["--phases", "fuzzing", "--max-examples", "15", "--seed", "1", "--no-color"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    environment = {"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert "Traceback" not in broker.log()


def test_promtool_accepts_the_metrics_and_the_example_rules(alone):
    promtool = toolchains.conda("prometheus", "prometheus") / "bin/promtool"
    alone.put(f"{alone.put('/v1/topics/t')}/groups/g", dead_message_queue="dead")
    rules = toolchains.CHECKOUT / "examples/prometheus/rules.yml"
    metrics = subprocess.run([promtool, "check", "metrics"], input=alone.get("/metrics"), text=True)
    assert metrics.returncode == 0
    assert subprocess.run([promtool, "check", "rules", rules]).returncode == 0
