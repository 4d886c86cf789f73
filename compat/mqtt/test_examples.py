"""The examples in which MQTT meets another protocol, run as their READMEs say."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

pytestmark = pytest.mark.own
EXAMPLES = Path(__file__).parents[2] / "examples"


def command(script, *arguments):
    return [sys.executable, EXAMPLES / script, *map(str, arguments)]


@contextmanager
def background(script, *arguments):
    """Yields the lines that a script prints."""
    with subprocess.Popen(
        command(script, *arguments), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield (line.strip() for line in process.stdout)
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("question", "answer"), [("stock", "bolt: 120 in stock\n"), ("price", "bolt: 0.15 each\n")]
)
def test_an_mqtt_request_is_answered_by_a_service_on_another_protocol(server, question, answer):
    address = f"--url={server.amqp_url}" if question == "stock" else f"--bootstrap={server.kafka}"
    with background(f"request_reply/{question}_service.py", address) as lines:
        assert next(lines) == f"answering {question} questions"
        ask = command("request_reply/ask.py", question, "bolt", "--port", server.mqtt_port)
        assert subprocess.check_output(ask, text=True, timeout=60) == answer


def test_a_kafka_command_reaches_only_its_device(server):
    with background("device_command/device.py", 42, "--port", server.mqtt_port) as lines:
        assert next(lines) == "device 42: listening"
        for device, when in [(7, "now"), (42, "in 5 s")]:
            send = command("device_command/command.py", device, "reboot", when)
            subprocess.run([*send, "--bootstrap", server.kafka], check=True, timeout=60)
        assert next(lines) == "device 42: reboot in 5 s"
