"""Merges flags, variables and the file, in that order of precedence, into checked settings."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, TypeVar, cast

from triwire._process import PROTOCOLS
from triwire._server.config_file import Table, read_file
from triwire._server.keys import SetupError, keys_of, nearest
from triwire._server.service_links import without_service_links
from triwire._server.settings import KEYS, LISTENER_KEYS, ListenerSettings, ServerSettings

Section = TypeVar("Section")

TABLES: Final = (
    "listeners",
    "users",
    "roles",
    "acls",
    "quotas",
    "namespaces",
    "queues",
    "topics",
    "exchanges",
    "policies",
    "operator_policies",
)
STORE_CHOICES: Final = ("data_dir", "memory", "store")
# Other commands, and users' own scripts, have TRIWIRE_* variables too: warn of near misses only.
TYPO_SIMILARITY: Final = 0.85


class Config:
    def __init__(
        self, flags: Mapping[str, str], variables: Mapping[str, str], file: Path | None
    ) -> None:
        self.file = (read_file(file) if file else Table(Path(), {})).checked([*KEYS, *TABLES])
        variables = without_service_links(variables)
        self.warnings = list(_typo_warnings(variables))
        self._values: dict[str, Any] = {}
        self._overlay(self.file.values(KEYS))
        given = [key for key in KEYS.values() if variables.get(key.variable)]
        self._overlay({key.name: key.read(variables[key.variable], key.variable) for key in given})
        self._overlay({name: KEYS[name].read(flags[name], KEYS[name].flag) for name in flags})
        self.server = self.section(ServerSettings)
        if self.server.testing:
            self._values.setdefault("password_policy", "off")
        elif self._values.get("accept_any_login"):
            raise SetupError("accept_any_login is only for tests, and needs testing too")
        self.listeners = _listeners(self.server, self.file.named("listeners"))

    def section(self, kind: type[Section]) -> Section:
        names = keys_of(cast(type, kind))
        return kind(**{name: self._values[name] for name in names if name in self._values})

    def _overlay(self, layer: dict[str, Any]) -> None:
        stores = [name for name in STORE_CHOICES if layer.get(name)]
        if len(stores) > 1:
            raise SetupError(f"{' and '.join(stores)} contradict each other; give one of them")
        if stores:
            for name in STORE_CHOICES:
                self._values.pop(name, None)
        self._values |= layer


def _typo_warnings(variables: Mapping[str, str]) -> Iterator[str]:
    for variable in variables:
        name = variable.removeprefix("TRIWIRE_").lower()
        unknown = variable.startswith("TRIWIRE_") and name not in KEYS
        if unknown and (meant := nearest(name, KEYS, TYPO_SIMILARITY)):
            yield f"{variable} is not a setting; did you mean {KEYS[meant].variable}?"


def _listeners(server: ServerSettings, tables: dict[str, Table]) -> dict[str, ListenerSettings]:
    """Return the four standard listeners, as the file adjusts them, and those that it adds."""
    inherited = ListenerSettings(host=server.host, advertised_host=server.advertised_host)
    listeners = {
        protocol: replace(inherited, protocol=protocol, port=getattr(server, f"{protocol}_port"))
        for protocol in PROTOCOLS
    }
    listeners["kafka"] = replace(listeners["kafka"], advertised_port=server.advertised_port)
    for name, table in tables.items():
        values = table.checked(LISTENER_KEYS).values(LISTENER_KEYS)
        if fault := _listener_error(name, values):
            raise SetupError(f"{table.place}: {fault}")
        listeners[name] = replace(listeners.get(name, inherited), **values)
    return {name: listener for name, listener in listeners.items() if listener.enabled}


def _listener_error(name: str, values: dict[str, Any]) -> str | None:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        return "a listener's name takes only letters, digits, _ and -"
    if name in PROTOCOLS:
        if "port" in values or values.get("protocol", name) != name:
            return f"this is the standard {name} listener; set its port with {name}_port"
    elif not values.keys() >= {"protocol", "port"}:
        return "a new listener needs a protocol and a port"
    for key, needed in (
        ("tls_key_file", "tls_cert_file"),
        ("tls_client_ca_file", "tls_cert_file"),
        ("tls_require_client_cert", "tls_client_ca_file"),
        ("certificate_role", "tls_client_ca_file"),
    ):
        if values.get(key) and not values.get(needed):
            return f"{key} needs {needed} too"
    if values.get("require_login") and values.get("anonymous_user"):
        return "require_login and anonymous_user contradict each other; give one of them"
    return None
