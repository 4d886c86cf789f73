"""The HiveMQ Java client, which checks a broker's packets strictly."""

import subprocess
from pathlib import Path

import pytest

from compat import toolchains

pytestmark = pytest.mark.extended


def test_each_scenario_sees_what_was_sent(server, name):
    class_path = toolchains.maven(Path(__file__).parent / "hivemq")
    arguments = [server.mqtt_host, str(server.mqtt_port), name]

    printed = subprocess.check_output(
        ["java", "-cp", class_path, "Scenarios", *arguments], text=True, timeout=120
    )

    assert printed.splitlines() == [
        "qos 012",
        "limits 60",
        "properties true text/plain answers K",
        "session true waiting",
        "will offline",
        "version3 shared",
    ]
