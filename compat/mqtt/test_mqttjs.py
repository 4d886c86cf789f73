"""MQTT.js, over TCP and over WebSocket."""

import json
import subprocess
from pathlib import Path

import pytest

from compat import toolchains

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("transport", ["tcp", pytest.param("websocket", marks=pytest.mark.own)])
def test_each_scenario_sees_what_was_sent(server, name, transport, version):
    script = toolchains.npm(Path(__file__).parent / "mqttjs") / "scenarios.js"
    if transport == "tcp":
        url = f"mqtt://{server.mqtt_host}:{server.mqtt_port}"
    else:
        url = server.http_url.replace("http", "ws", 1)

    printed = subprocess.check_output(["node", script, url, str(version), name], timeout=90)

    assert json.loads(printed) == {
        "qos": [[0, "at 0"], [1, "at 1"], [2, "at 2"]],
        "large": True,
        "retained": [True, "kept"],
        "session": "waiting",
        "will": "offline",
        "aliases": [[turn, turn if version == 5 else None] for turn in "12"],
    }
