"""How the commands that work on a running broker reach it, and the options that they share."""

import json
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from time import monotonic
from typing import Any, Final
from urllib.parse import quote, unquote, urlencode, urlsplit

import click

from triwire.commands.display import Display, printable

Command = Callable[..., None]

PAGE: Final = 1000
TIMEOUT_SECONDS: Final = 120
# A connection left idle for longer is made afresh, since the broker or a proxy may have closed it.
IDLE_SECONDS: Final = 2
_FILE: Final = click.Path(exists=True, dir_okay=False)
_OPTIONS: Final[dict[str, dict[str, Any]]] = {
    "url": {"default": "http://127.0.0.1:15672", "show_default": True, "help": "The HTTP port."},
    "namespace": {"help": "By default the user's own."},
    "user": {"help": "Who to log in as. The password is asked for, unless it is given."},
    "password": {"help": "That user's password."},
    "token": {"help": "A bearer token, in place of a user."},
    "ca_file": {"type": _FILE, "help": "The authority that signed the broker's certificate."},
    "cert_file": {"type": _FILE, "help": "A client certificate, with its key in the same file."},
}


class Refused(click.ClickException):
    def __init__(self, status: int, detail: str) -> None:
        advice = "; give --user or --token" if status == HTTPStatus.UNAUTHORIZED else ""
        super().__init__(printable(detail) + advice)
        self.status = status


class Remote:
    def __init__(self, options: dict[str, str | None]) -> None:
        self.namespace = options["namespace"]
        try:
            self._url = urlsplit(options["url"] or "")
            self._connection = self._connect(options["ca_file"], options["cert_file"])
        except (ValueError, HTTPException, ssl.SSLError) as error:
            raise click.UsageError(f"cannot use --url and its certificates: {error}") from None
        self._answered_at = monotonic()
        self._headers = {"Content-Type": "application/json"}
        user = options["user"] or unquote(self._url.username or "")
        if options["token"]:
            self._headers["Authorization"] = f"Bearer {options['token'].strip()}"
        elif user:
            password = options["password"] or unquote(self._url.password or "")
            password = password or click.prompt(f"Password for {user}", hide_input=True, err=True)
            encoded = f"{user}:{password}".encode(errors="surrogateescape")
            self._headers["Authorization"] = "Basic " + b64encode(encoded).decode()

    def call(self, method: str, path: list[str], body: object = None, **query: object) -> Any:
        with self._explaining_errors():
            answer = self._send(method, path, body, query).read()
            return json.loads(answer) if answer else None

    def delete(self, display: Display, noun: str, path: list[str]) -> None:
        self.call("DELETE", path)
        display.result({"deleted": path[-1]}, f"deleted {noun} {printable(path[-1])}")

    def extend_timeout(self, wait_ms: int) -> None:
        """Allow for a long poll of `wait_ms`. Call it before the first request."""
        self._connection.timeout = TIMEOUT_SECONDS + max(0, min(wait_ms, 2**31)) / 1000

    def listing(self, path: list[str], **query: object) -> list[Any]:
        items: list[Any] = []
        while True:
            page = self.call("GET", path, offset=len(items), limit=PAGE, **query)
            items += page["items"]
            if len(items) >= page["total"] or not page["items"]:
                return items

    def stream(self, path: list[str], **query: object) -> Iterator[Any]:
        """Yield the JSON value of each line of the response, or None for an empty line."""
        with self._explaining_errors():
            for line in self._send("GET", path, None, query):
                value = json.loads(line) if line.strip() else None
                if value is not None and "detail" in value:
                    raise Refused(value["status"], value["detail"])
                yield value

    def _connect(self, ca_file: str | None, cert_file: str | None) -> HTTPConnection:
        url = self._url
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("it must look like http://HOST:PORT or https://HOST:PORT")
        if url.scheme == "http":
            return HTTPConnection(url.hostname, url.port, timeout=TIMEOUT_SECONDS)
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file)
        return HTTPSConnection(url.hostname, url.port, timeout=TIMEOUT_SECONDS, context=context)

    def _send(
        self, method: str, path: list[str], body: object, query: dict[str, object]
    ) -> HTTPResponse:
        asked = {"namespace": self.namespace, **query}
        given = {name: value for name, value in asked.items() if value is not None}
        names = "/".join(quote(each, safe="") for each in path)
        target = f"{self._url.path.rstrip('/')}/v1/{names}?{urlencode(given, doseq=True)}"
        data = None if body is None else json.dumps(body).encode()
        if monotonic() - self._answered_at > IDLE_SECONDS:
            self._connection.close()
        self._connection.request(method, target, data, self._headers)
        response = self._connection.getresponse()
        self._answered_at = monotonic()
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            is_problem = "problem+json" in response.getheader("Content-Type", "")
            detail = json.load(response)["detail"] if is_problem else None
            raise Refused(response.status, detail or f"HTTP {response.status} {response.reason}")
        return response

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        where = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"
        try:
            yield
        except UnicodeEncodeError:
            raise click.UsageError("names and patterns must be UTF-8") from None
        except OSError as error:
            reason = error.strerror or error
            raise click.ClickException(f"cannot reach {where}: {reason}; is --url right?") from None
        except (HTTPException, ValueError):
            raise click.ClickException(f"{where} did not answer as Triwire's HTTP port") from None


def over_rest(command: Command) -> Command:
    """Add the options of the connection, and pass the command a `Remote` and a `Display`."""

    @wraps(command)
    def run(as_json: bool, **values: Any) -> None:
        remote = Remote({name: values.pop(name) for name in _OPTIONS})
        command(remote, Display(as_json), **values)

    # Listed after the command's own options, which click shows in reverse order of adding.
    own = vars(run).pop("__click_params__", [])
    for name, facts in reversed(_OPTIONS.items()):
        flag, variable = "--" + name.replace("_", "-"), f"TRIWIRE_{name.upper()}"
        click.option(flag, envvar=variable, show_envvar=True, **facts)(run)
    click.option("--json", "as_json", is_flag=True, help="Write JSON, for scripts.")(run)
    vars(run)["__click_params__"] += own
    return run


def listing_options(command: Command) -> Command:
    click.option("--sort", help="A field to sort by; with - before it, descending.")(command)
    return click.option("--search", help="Only names that hold this.")(command)
