"""The recipe for moving from Mosquitto: import its users and rules, then bridge it to Triwire."""

import subprocess

import pytest

from compat.peers import mosquitto
from compat.waiting import eventually
from tests.http.test_commands import Shell
from tests.mqtt.wire import Clients

pytestmark = pytest.mark.extended

PASSWORD = "Secret-123"
PASSWORDS = {"lamp": "on", "panel": "wall-panel"}
ROOMS = 1500  # retained messages; by default Mosquitto queues 1,000 for a bridge
ACLS = """\
# A device keeps to its own topics.
pattern write state/%u
pattern read command/%u

user panel
topic read state/#
topic write command/#
topic readwrite room/#
topic deny command/door
"""
BRIDGE = """
max_queued_messages 0
connection triwire
address 127.0.0.1:{port}
bridge_protocol_version mqttv50
remote_username bridge
remote_password {password}
notifications false
topic # both 2
"""


def login(user):
    return {"login": (user, PASSWORDS[user])}


def old_files(directory):
    """Write Mosquitto's password and ACL files, and return the settings that name them."""
    passwords, acls = directory / "passwords", directory / "acls"
    passwords.touch(0o600)
    acls.write_text(ACLS)
    for user, password in PASSWORDS.items():
        command = [mosquitto.install() / "bin/mosquitto_passwd", "-b", passwords, user, password]
        subprocess.run(command, check=True)
    # Started by root, it would otherwise become a user who cannot read these files.
    settings = [
        "user root",
        "allow_anonymous false",
        "persistence true",
    ]
    settings += ["autosave_interval 1", f"password_file {passwords}", f"acl_file {acls}"]
    return "\n".join([*settings, f"persistence_location {directory}/", ""])


def answers(broker):
    """Whether each login works, and whether each user may publish to each topic."""
    with Clients(broker, 5) as clients:
        attempts = [("lamp", "on"), ("lamp", "off"), ("nobody", "on"), ()]
        logins = [clients.attempt(login=each).connack.reason < 0x80 for each in attempts]
        topics = ["state/lamp", "state/panel", "command/lamp", "command/door", "other"]
        users = [clients(**login(user)) for user in PASSWORDS]
        return logins, [[user.publish(topic).reason < 0x80 for topic in topics] for user in users]


def test_users_rules_and_retained_messages_move_and_both_brokers_serve_meanwhile(launch, tmp_path):
    settings = old_files(tmp_path)
    with mosquitto.start(tmp_path, settings) as old, Clients(old, 5) as clients:
        panel = clients(**login("panel"))
        for number in range(ROOMS):
            panel.publish(f"room/{number}", b"%d" % number, 0, retain=True)
        panel.ping()
        clients(**login("lamp")).publish("state/lamp", b"lit", retain=True)
        before = answers(old)
        saved = tmp_path / "mosquitto.db"
        eventually(lambda: saved.exists() and b"lit" in saved.read_bytes())

    new = launch("--admin-password", PASSWORD)
    shell = Shell(url=new.http_url, user="admin", password=PASSWORD)
    shell("import", tmp_path / "mosquitto.conf")
    shell("user set bridge --read > --write > --new-password", input=PASSWORD)
    assert answers(new) == before
    assert before[1] == [[True, False, False, False, False], [False, True, True, False, False]]

    bridged = settings + BRIDGE.format(port=new.mqtt_port, password=PASSWORD)
    with (
        mosquitto.start(tmp_path, bridged) as old,
        Clients(old, 5) as left,
        Clients(new, 5) as moved,
    ):
        panel = moved.subscribed("state/#", **login("panel"))
        assert panel.receive().payload == b"lit"
        lamp = left.subscribed("command/lamp", **login("lamp"))
        eventually(lambda: panel.publish("command/ready").reason == 0)
        panel.publish("command/lamp", b"dim")
        assert lamp.receive().payload == b"dim"
        lamp.publish("state/lamp", b"dimmed", retain=True)
        assert panel.receive().payload == b"dimmed"

    new.restart()
    with Clients(new, 5) as moved:
        kept = moved.subscribed("state/#", **login("panel")).receive()
        assert (kept.topic, kept.payload, kept.retain) == ("state/lamp", b"dimmed", True)
        rooms = moved.subscribed("room/#", **login("panel")).payloads(ROOMS)
        assert sorted(map(int, rooms)) == list(range(ROOMS))
