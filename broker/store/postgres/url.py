"""Reads a postgresql:// URL as psql would. No error repeats a value: it may be a password."""

import re
import socket
import ssl
from typing import Final, NamedTuple
from urllib.parse import quote, unquote

from broker.store.interface import StoreError

LAST_PORT: Final = 65535
CONNECT_SECONDS: Final = 3
MALFORMED: Final = (
    "store is not a URL like postgresql://user:password@host:5432/database; "
    "in a password, percent-encode / ? # [ and ]"
)

_URL: Final = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<login>[^/?#\[\]]*)@)?(?P<hosts>[^/?#@]*)"
    r"(?P<path>(?:/[^?#@]*)?)(?:\?(?P<query>[^#]*))?"
)
_HOST: Final = re.compile(r"(?:\[[^\]]+\]|[^:\[\]]*)(?::(?P<port>[0-9]{0,5}))?")

_FILES: Final = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
# Each is a TCP option, on the systems that have it.
_TCP: Final = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
# These change nothing for a client that sends only bytes, and only to the primary.
_WITHOUT_EFFECT: Final = ("client_encoding", "load_balance_hosts", "sslcompression")
_VERIFY: Final = "remove it, and verify the server with sslmode=verify-full and sslrootcert"
_REMOVE: Final = "remove it"
# What libpq has and the driver lacks: the values that ask for nothing, and what to do about others.
_UNSUPPORTED: Final[dict[str, tuple[tuple[str, ...], str]]] = {
    "channel_binding": (("disable", "prefer"), _VERIFY),
    "gssencmode": (("disable", "prefer"), "remove it, and encrypt with sslmode"),
    "gssdelegation": (("0",), _REMOVE),
    "hostaddr": ((), "give the address as the URL's host"),
    "max_protocol_version": (("3.0", "3.2", "latest"), _REMOVE),
    "min_protocol_version": (("3.0",), _REMOVE),
    "oauth_client_id": ((), "log in with a password or a certificate"),
    "oauth_client_secret": ((), "log in with a password or a certificate"),
    "oauth_issuer": ((), "log in with a password or a certificate"),
    "oauth_scope": ((), "log in with a password or a certificate"),
    "replication": (("0", "false", "no", "off"), _REMOVE),
    "require_auth": ((), _VERIFY),
    "requirepeer": ((), _REMOVE),
    "scram_client_key": ((), "log in with a password or a certificate"),
    "scram_server_key": ((), "log in with a password or a certificate"),
    "sslcertmode": (("allow",), _REMOVE),
    "sslcrldir": ((), "give the revocation lists in one file, as sslcrl"),
    "sslkeylogfile": ((), "set the variable SSLKEYLOGFILE instead"),
    "sslsni": (("1",), _REMOVE),
}


class Target(NamedTuple):
    """How to connect to the database that a URL names."""

    urls: dict[str, str]  # one for each host, with only the parameters that the driver reads
    connect_seconds: int
    application_name: str
    socket_options: list[tuple[int, int, int]]
    files: dict[str, str]  # by the parameter that names each


def parse(url: str) -> Target:
    """Raises `StoreError`. A parameter that libpq does not know is a setting for the server."""
    parts = _URL.fullmatch(url)
    if parts is None or not all(map(_is_host, parts["hosts"].split(","))):
        raise StoreError(MALFORMED)
    pairs = [each.partition("=") for each in (parts["query"] or "").split("&") if each]
    if not all(equals for _, equals, _ in pairs):
        raise StoreError(MALFORMED)
    given = {unquote(name): value for name, _, value in pairs if value}
    _drop_unsupported(given)
    _translate_tls(given)
    seconds = _number(given, "connect_timeout", 0) or CONNECT_SECONDS
    fallback_name = given.pop("fallback_application_name", "triwire")
    name = unquote(given.pop("application_name", fallback_name))
    options = _socket_options(given)
    files: dict[str, str] = {each: unquote(given[each]) for each in _FILES if each in given}

    login = parts["login"].replace("@", "%40") + "@" if parts["login"] else ""
    query = "&".join(f"{quote(each)}={value}" for each, value in given.items())
    rest = parts["path"] + ("?" + query if query else "")
    urls = {host: parts["scheme"] + login + host + rest for host in parts["hosts"].split(",")}
    return Target(urls, seconds, name, options, files)


def _is_host(text: str) -> bool:
    parts = _HOST.fullmatch(text)
    return parts is not None and int(parts["port"] or 0) <= LAST_PORT


def _drop_unsupported(given: dict[str, str]) -> None:
    for name in _WITHOUT_EFFECT:
        given.pop(name, None)
    for name, (harmless, remedy) in _UNSUPPORTED.items():
        if name in given and given.pop(name) not in harmless:
            unless = f", other than as {' or '.join(harmless)}" if harmless else ""
            raise StoreError(f"{name} in the store's URL is not supported{unless}; {remedy}")


def _translate_tls(given: dict[str, str]) -> None:
    if given.get("ssl", "true") != "true":
        raise StoreError("ssl in the store's URL can only be true; use sslmode instead")
    required = given.pop("ssl", None), given.pop("requiressl", "0")
    if given.get("sslrootcert") == "system":
        if given.setdefault("sslmode", "verify-full") != "verify-full":
            raise StoreError("sslrootcert=system in the store's URL needs sslmode=verify-full")
        authorities = ssl.get_default_verify_paths().cafile
        if authorities is None:
            raise StoreError(
                "sslrootcert=system in the store's URL finds no file of certificates on this "
                "system; install one, or give its path as sslrootcert"
            )
        given["sslrootcert"] = quote(authorities)
    if required != (None, "0"):
        given.setdefault("sslmode", "require")


def _socket_options(given: dict[str, str]) -> list[tuple[int, int, int]]:
    options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, min(1, _number(given, "keepalives", 1)))]
    for name, option in _TCP.items():
        if (value := _number(given, name, 0)) and hasattr(socket, option):
            options.append((socket.IPPROTO_TCP, getattr(socket, option), value))
    return options


def _number(given: dict[str, str], name: str, default: int) -> int:
    """Takes the parameter out. As in libpq, a negative number means the same as zero."""
    text = given.pop(name, str(default))
    if not re.fullmatch(r"-?[0-9]{1,9}", text):
        raise StoreError(f"{name} in the store's URL must be a whole number")
    return max(0, int(text))
