"""`triwire.run()` and the `triwire` fixture, as a user's project meets them."""

import os
import subprocess
import sys
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

import triwire
from compat.peers.process import accepts
from compat.toolchains import CHECKOUT
from compat.waiting import eventually

USERS_TESTS = """
import sys, pytest, broker, protocols
from kafka import KafkaProducer

pytestmark = pytest.mark.triwire(default_partitions=2, mesh=False)

@pytest.mark.triwire(default_partitions=5)
def test_the_closest_marker_wins(triwire):
    assert len(KafkaProducer(bootstrap_servers=triwire.kafka).partitions_for("t")) == 5
    assert broker.OWNER == protocols.OWNER == "the user"
    assert not {"uvloop", "msgspec", "triwire._server"} & set(sys.modules)
"""
KILLED_PARENT = """
import os, triwire
with triwire.run() as broker:
    print(broker.mqtt_port, flush=True)
    os.kill(os.getpid(), 9)
"""


def test_run_serves_for_the_block_and_ignores_the_callers_variables(monkeypatch):
    monkeypatch.setenv("TRIWIRE_CONFIG", "production.toml")

    with triwire.run() as broker:
        assert urlopen(f"{broker.http_url}/healthz").status == 200
        ports = [int(broker.kafka.split(":")[1]), urlsplit(broker.amqp_url).port, broker.mqtt_port]
        assert all(map(accepts, ports))

    assert not any(map(accepts, ports))


def test_a_wrong_setting_raises_what_the_broker_said():
    with (
        pytest.raises(triwire.StartError, match="default-partitions must be at least 1"),
        triwire.run(default_partitions=0),
    ):
        pass


def test_the_broker_ends_when_its_parent_is_killed(tmp_path):
    parent = subprocess.run(
        [sys.executable, "-c", KILLED_PARENT],
        cwd=CHECKOUT,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
    )

    assert eventually(lambda: not accepts(int(parent.stdout)))


def test_the_fixture_works_beside_the_users_own_broker_and_protocols(tmp_path):
    (tmp_path / "protocols").mkdir()
    for module in ("broker.py", "protocols/__init__.py"):
        (tmp_path / module).write_text('OWNER = "the user"\n')
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    path = os.pathsep.join([str(tmp_path), str(CHECKOUT)])

    ended = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "triwire._plugin", "--strict-markers"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )

    assert "1 passed" in ended.stdout, ended.stdout
