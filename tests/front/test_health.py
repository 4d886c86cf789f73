"""The image's health check, run as the Dockerfile gives it."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile

import pytest
from click.testing import CliRunner

from compat.test_listeners import Authority
from compat.toolchains import CHECKOUT
from triwire.commands.health import health

DOCKERFILE = (CHECKOUT / "Dockerfile").read_text()
VARIABLE = "TRIWIRE_HEALTH_SOCKET_FILE"


@pytest.fixture
def image_env():
    """The image's variable, moved to a place of the test's own. A socket's path must be short."""
    assert f"ENV {VARIABLE}=" in DOCKERFILE
    with tempfile.TemporaryDirectory() as directory:
        yield {VARIABLE: f"{directory}/health.sock"}


def check(*arguments, **env):
    ended = CliRunner().invoke(health, arguments, env=env, catch_exceptions=False)
    return ended.exit_code, ended.output


def test_the_images_check_passes_however_the_http_listener_is_set_up(launch, image_env, tmp_path):
    closed = 'tls_require_client_cert = true\nallowed_cidrs = ["10.0.0.0/8"]'
    launch(config=f"[listeners.http]\n{Authority(tmp_path).tls}{closed}", env=image_env)
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", DOCKERFILE, re.MULTILINE)[1])

    ended = subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, env=os.environ | image_env)

    assert ended.returncode == 0
    assert check("--ready", **image_env) == (0, "ok\n")


def test_it_fails_while_the_broker_is_down_and_passes_after_a_restart(launch, image_env):
    server = launch(env=image_env)

    server.kill()
    status, said = check(**image_env)
    assert (status, f"no answer from {image_env[VARIABLE]}" in said) == (1, True)

    server.restart()
    assert check(**image_env) == (0, "ok\n")


def test_odd_clients_of_the_socket_harm_nothing(launch, image_env):
    server = launch("--memory", env=image_env)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.connect(image_env[VARIABLE])
        for request in (b"", b"GET /v1/users HTTP/1.1\r\n\r\n", b"x" * 70_000):
            with socket.socket(socket.AF_UNIX) as odd:
                odd.connect(image_env[VARIABLE])
                odd.sendall(request)

        assert check(**image_env) == (0, "ok\n")
        assert server.stop() == 0


@pytest.mark.parametrize("tls", [False, True])
def test_with_no_socket_it_asks_the_http_listener_of_the_settings(launch, tmp_path, tls):
    server = launch("--memory", config=f"[listeners.http]\n{Authority(tmp_path).tls * tls}")
    env = {"TRIWIRE_CONFIG": str(server.config_file), "TRIWIRE_HOST": "0.0.0.0"}

    assert check(**env, TRIWIRE_HTTP_PORT=str(server.listeners["http"][1])) == (0, "ok\n")
    status, said = check(**env, TRIWIRE_HTTP_PORT="0")
    assert (status, "set health_socket_file" in said) == (1, True)
