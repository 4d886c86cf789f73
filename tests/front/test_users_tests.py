"""`triwire.run()` and the `triwire` fixture, as a user's project meets them."""

import dataclasses
import os
import re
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
KEPT_PROCESS = """
import socket, pytest
from tests.http.rest import Rest

seen, left_open = [], []

def test_leaves_a_user_a_message_and_a_client(triwire):
    rest = Rest(triwire.http_url)
    left_open.append(socket.create_connection((triwire.mqtt_host, triwire.mqtt_port)))
    rest.publish("orders", "kettle")
    rest.put("/v1/users/root", password="x", admin=True)
    seen.append(triwire)

@pytest.mark.triwire(default_partitions=1)
def test_other_settings_get_another_process(triwire):
    assert triwire.http_url != seen[0].http_url

def test_the_first_process_is_as_new_and_out_of_the_old_clients_reach(triwire):
    assert (triwire.http_url, triwire.kafka) == (seen[0].http_url, seen[0].kafka)
    assert triwire.mqtt_port != seen[0].mqtt_port and left_open[0].recv(1) == b""
    assert triwire.published() == Rest(triwire.http_url).get("/v1/users")["items"] == []

@pytest.mark.triwire(data_dir="data")
@pytest.mark.parametrize("before", [0, 1])
def test_a_data_directory_is_not_erased(triwire, before):
    assert Rest(triwire.http_url).get("/v1/queues")["total"] == before
    Rest(triwire.http_url).put("/v1/queues/kept")

def test_mocks_http_and_leaves_a_message(monkeypatch, triwire):
    Rest(triwire.http_url).publish("orders", "kettle")
    monkeypatch.setattr("http.client.HTTPConnection", None)

def test_fails(triwire):
    assert triwire.published() == []
    Rest(triwire.http_url).publish("orders/typo", "kettle")
    assert False
"""
PARALLEL = """
import pytest
from tests.http.rest import Rest

@pytest.mark.parametrize("number", range(21))
def test_is_alone(triwire, number):
    Rest(triwire.http_url).publish("orders", str(number))
    assert [message.json() for message in triwire.published()] == [number or "fails"]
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

    said = pytest_in(tmp_path)

    assert "1 passed" in said, said


def test_the_fixture_keeps_a_process_and_shakes_off_what_a_test_leaves(tmp_path):
    (tmp_path / "test_mine.py").write_text(KEPT_PROCESS)

    said = pytest_in(tmp_path)

    assert "1 failed, 6 passed" in said, said
    assert "Triwire: the last trace events" in said
    assert "no subscription or binding matches subject 'orders/typo'" in said


@pytest.mark.extended
def test_the_fixture_works_under_xdist(tmp_path):
    (tmp_path / "test_mine.py").write_text(PARALLEL)

    said = pytest_in(tmp_path, "-p", "xdist.plugin", "--numprocesses=2")

    assert "1 failed, 20 passed" in said and "Triwire: the last trace events" in said, said


def test_a_broker_is_still_just_its_addresses_and_its_controls_need_no_login():
    with triwire.run(admin_password="x") as broker:
        assert triwire.Broker(**dataclasses.asdict(broker)) == broker
        assert len(vars(broker)) == 6
        assert broker.published() == []

    with pytest.raises(triwire.ControlError, match="got no answer"):
        broker.reset()


def pytest_in(directory, *options):
    ended = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "triwire._plugin", "--strict-markers", *options],
        cwd=directory,
        env=os.environ
        | {
            "PYTHONPATH": os.pathsep.join([str(directory), str(CHECKOUT)]),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
        text=True,
    )
    return ended.stdout


@pytest.mark.extended
def test_the_tests_in_the_readme_and_the_guide_pass(tmp_path):
    pages = (CHECKOUT / "README.md").read_text() + (CHECKOUT / "docs/testing.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    tests = [block for block in blocks if "def test_" in block]
    (tmp_path / "test_mine.py").write_text("\n".join(["import pika", *tests]))

    said = pytest_in(tmp_path)

    assert "2 passed" in said, said
