"""A publish, confirm, consume and recover round with RabbitMQ's own Java and Go clients."""

import subprocess
from pathlib import Path

import pytest

from compat import toolchains

pytestmark = pytest.mark.extended

HERE = Path(__file__).parent
AGAIN = "in order 100, redelivered 100"
ROUND = ["confirmed true", "in order 100, redelivered 0", AGAIN, "left 0"]


def java():
    return ["java", "-cp", toolchains.maven(HERE / "java"), "Round"]


def go():
    return [toolchains.go(HERE / "go")]


@pytest.mark.parametrize("program", [java, go])
def test_a_round(server, name, program):
    command = [*program(), server.amqp_url, name]

    printed = subprocess.check_output(command, text=True, timeout=60)

    assert printed.splitlines() == ROUND


def test_the_java_client_recovers_by_itself_after_a_kill(launch, name):
    broker = launch()
    command = [*java(), broker.amqp_url, name, "restart"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert [process.stdout.readline().strip() for _ in range(3)] == ROUND[:3]

            broker.kill()
            broker.restart()

            assert process.stdout.read().splitlines() == [AGAIN, "left 0"]
        finally:
            process.kill()
