"""`triwire serve` as a process: starting, refusing to start, logging and stopping."""

import json
import re
import signal
import socket
import subprocess
import sys
from urllib.request import urlopen

import pytest

from compat.toolchains import CHECKOUT
from triwire import __version__

TRIWIRE = [sys.executable, "-m", "triwire"]
FREE_PORTS = ["--kafka-port=0", "--amqp-port=0", "--mqtt-port=0", "--http-port=0"]


def triwire(*arguments):
    command = [*TRIWIRE, *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=60)


def refusal_of(*flags):
    ended = triwire("serve", *FREE_PORTS, *flags)
    assert ended.returncode != 0
    assert ended.stdout == ""
    (line,) = ended.stderr.splitlines()
    return line


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_prints_one_line_when_ready_and_stops_cleanly(tmp_path, stop):
    command = [*TRIWIRE, "serve", *FREE_PORTS, "--data-dir", tmp_path, "--log-format", "json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=CHECKOUT, text=True, **pipes) as process:
        ready = process.stdout.readline()
        process.send_signal(stop)
        rest, log = process.communicate()

    at = r"=127\.0\.0\.1:[1-9]\d*"
    assert re.fullmatch(f"triwire ready kafka{at} amqp{at} mqtt{at} http{at}\n", ready)
    assert (process.returncode, rest) == (0, "")
    assert {json.loads(line)["level"] for line in log.splitlines()} == {"info"}


def test_it_stops_cleanly_while_clients_are_connected(launch):
    server = launch()
    clients = [socket.create_connection(address) for address in server.listeners.values()]
    assert urlopen(f"{server.http_url}/healthz").status == 200

    assert server.stop() == 0

    assert "Traceback" not in server.log()
    for client in clients:
        client.close()


def test_a_port_in_use_is_one_line_that_names_the_flag():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        line = refusal_of("--memory", "--mqtt-port", port)

    assert f"mqtt on 127.0.0.1:{port}: the port is in use" in line
    assert "--mqtt-port" in line


def test_a_locked_data_directory_is_one_line_that_names_it(server):
    assert str(server.data_dir) in refusal_of("--data-dir", server.data_dir)


def test_a_data_directory_that_is_a_file_is_one_line_that_names_it(tmp_path):
    (tmp_path / "file").touch()

    assert str(tmp_path / "file") in refusal_of("--data-dir", tmp_path / "file")


@pytest.mark.parametrize("command", [["serve", *FREE_PORTS], ["check"], ["repair"]])
def test_a_data_directory_in_the_home_of_no_user_is_one_line(command):
    ended = triwire(*command, "--data-dir", "~no-such-user/data")

    (line,) = ended.stderr.splitlines()
    assert ended.returncode != 0
    assert "--data-dir: '~no-such-user/data' starts in the home directory of an unknown" in line


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--mesh", "sideways"], "--mesh must be on or off, not 'sideways'"),
        (["--defualt-partitions", "3"], "--default-partitions"),
        (["--config", "missing.toml"], "cannot read missing.toml"),
    ],
)
def test_a_wrong_setting_is_one_line(flags, said):
    assert said in refusal_of("--memory", *flags)


def test_version_names_the_build():
    assert triwire("--version").stdout.startswith(f"triwire {__version__} (interpreted, Python 3.")


def test_help_lists_flags_with_their_defaults():
    shown = " ".join(triwire("serve", "--help").stdout.split())

    assert "--kafka-port N The Kafka port. 0 takes a free one. [9092]" in shown
