"""`triwire health`: a container's health check, which finds the broker from its own settings."""

import os
import socket
import ssl
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Final

import click

from triwire._server.config import Config
from triwire._server.keys import SetupError
from triwire.commands.serve import config_option

TIMEOUT_SECONDS: Final = 20
LOOPBACK_OF: Final = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class UnixConnection(HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT_SECONDS)
        self.sock.connect(self._path)


@click.command()
@config_option
@click.option("--ready", is_flag=True, help="Ask /readyz instead of /healthz.")
def health(config: Path | None, ready: bool) -> None:
    """Exit with 0 if the broker on this machine is healthy, and with 1 if not.

    It reads the same variables and file as `triwire serve`. It asks on health_socket_file if
    that is set, and otherwise on the first HTTP listener.
    """
    place, connection = _connection(Config({}, os.environ, config))
    try:
        with closing(connection):
            connection.request("GET", "/readyz" if ready else "/healthz", headers={"Host": ""})
            answer = connection.getresponse()
    except (OSError, HTTPException) as error:
        raise click.ClickException(f"no answer from {place}: {error}") from None
    if answer.status != HTTPStatus.OK:
        raise click.ClickException(f"{place} answered {answer.status} {answer.reason}")
    click.echo("ok")


def _connection(config: Config) -> tuple[str, HTTPConnection]:
    if path := config.server.health_socket_file:
        return path, UnixConnection(path)
    for listener in config.listeners.values():
        if listener.protocol == "http" and listener.port and not listener.tls_require_client_cert:
            host, port = listener.host.strip("[]"), listener.port
            host = LOOPBACK_OF.get(host, host)
            if not listener.tls_cert_file:
                return f"{host}:{port}", HTTPConnection(host, port, TIMEOUT_SECONDS)
            # The certificate is for the broker's public name, and no secret is sent.
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            connection = HTTPSConnection(host, port, timeout=TIMEOUT_SECONDS, context=tls)
            return f"{host}:{port}", connection
    raise SetupError(
        "no HTTP listener has a fixed port and takes a client with no certificate; "
        "set health_socket_file for both the broker and this command"
    )
