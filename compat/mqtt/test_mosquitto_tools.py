"""mosquitto_pub and mosquitto_sub."""

import subprocess

import pytest

from compat.mqtt.paho_client import PATIENCE
from compat.peers import mosquitto

pytestmark = pytest.mark.extended


@pytest.fixture
def run(server):
    def run(tool, *arguments, text=None):
        address = ["-h", server.mqtt_host, "-p", str(server.mqtt_port)]
        command = [mosquitto.install() / "bin" / f"mosquitto_{tool}", *address, *arguments]
        return subprocess.run(
            command, input=text, capture_output=True, text=True, timeout=PATIENCE, check=True
        ).stdout

    return run


@pytest.mark.parametrize("version", ["31", "311", "5"])
@pytest.mark.parametrize("qos", ["1", "2"])
def test_lines_reach_a_persistent_subscriber(run, name, version, qos):
    common = ["-V", version, "-q", qos, "-t", name]
    run("sub", *common, "-c", "-i", name, "-E")
    run("pub", *common, "-l", text="one\ntwo\nthree\n")
    shown = run("sub", *common, "-c", "-i", name, "-C", "3", "-F", "%q %p")
    assert shown.splitlines() == [f"{qos} one", f"{qos} two", f"{qos} three"]


def test_a_retained_message_keeps_its_properties(run, name):
    extras = ["-D", "publish", "content-type", "text/plain"]
    extras += ["-D", "publish", "user-property", "unit", "K"]
    run("pub", "-V", "5", "-q", "1", "-r", "-t", f"{name}/t", "-m", "293", *extras)
    shown = run("sub", "-V", "5", "-t", f"{name}/#", "-C", "1", "-F", "%t %r %C %P %p")
    assert shown == f"{name}/t 1 text/plain unit:K 293\n"


def test_the_broker_reports_its_version_and_clients(run):
    assert " version " in run("sub", "-t", "$SYS/broker/version", "-C", "1")
    assert int(run("sub", "-t", "$SYS/broker/clients/connected", "-C", "1")) >= 0
