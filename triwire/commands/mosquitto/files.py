"""The syntax of Mosquitto 2's three files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, NamedTuple

import click

from broker.errors import Invalid
from broker.messages import mqtt_filter

# With `per_listener_settings`, each of these belongs to the listener that it follows.
_SECURITY: Final = (
    "acl_file",
    "allow_anonymous",
    "auth_plugin",
    "global_plugin",
    "password_file",
    "plugin",
    "plugin_use",
    "psk_file",
)
# These always do.
_OF_LISTENER: Final = (
    "mount_point",
    "use_identity_as_username",
    "use_subject_as_username",
    "use_username_as_clientid",
)
_ACCESS: Final = ("read", "write", "readwrite", "deny")

Settings = dict[str, str]


@dataclass
class Config:
    """`listeners` has, by port, the settings that decide who may do what there."""

    listeners: dict[str, Settings] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)  # the names of all other settings


class Rule(NamedTuple):
    access: str
    topic: str
    is_pattern: bool  # it is for every client, and `%u` and `%c` are filled in

    def __str__(self) -> str:
        return f"{'pattern' if self.is_pattern else 'topic'} {self.access} {self.topic}"


@dataclass
class AclFile:
    by_user: dict[str | None, list[Rule]] = field(default_factory=dict)  # None is anonymous
    patterns: list[Rule] = field(default_factory=list)


def read_config(path: Path) -> Config:
    config, shared = Config(), Settings()
    current = config.listeners["1883"] = Settings()
    has_default_listener = per_listener = False
    for name, value in _settings(path, path):
        if name == "listener":
            if not has_default_listener and list(config.listeners) == ["1883"]:
                shared |= {} if per_listener else config.listeners["1883"]
                config.listeners.clear()
            has_default_listener = True
            current = config.listeners[_unique(value, config.listeners)] = Settings()
        elif name == "per_listener_settings":
            per_listener = is_on(value)
        elif name in _OF_LISTENER or name in _SECURITY:
            (current if per_listener or name in _OF_LISTENER else shared)[name] = value
        else:
            has_default_listener |= name in ("port", "bind_address")
            config.others += [name] * (name not in config.others)
    shared = {name: value for name, value in shared.items() if name in _SECURITY}
    config.listeners = {port: shared | own for port, own in config.listeners.items()}
    return config


def read_passwords(path: Path) -> dict[str, str]:
    """Each user's hash. As in Mosquitto, a line with no colon is passed over."""
    hashes: dict[str, str] = {}
    for _, line in _lines(path):
        name, colon, rest = line.partition(":")
        if colon and name.strip():
            hashes[name.strip()] = rest.partition(":")[0].strip()
    return hashes


def read_acl(path: Path) -> AclFile:
    """A line that would stop Mosquitto from starting stops the import."""
    acl, user = AclFile(), None
    for number, line in _lines(path):
        word, rest = _split(line)
        access, topic = _split(rest)
        access, topic = (access, topic) if topic else ("readwrite", access)
        if word == "user" and rest:
            user = rest
            acl.by_user.setdefault(user, [])
        elif word not in ("topic", "pattern") or access not in _ACCESS:
            expected = f"user NAME, or topic or pattern, one of {', '.join(_ACCESS)}, and a topic"
            raise click.ClickException(f"{path}, line {number}: expected {expected}")
        else:
            try:
                mqtt_filter(topic)
            except Invalid as error:
                raise click.ClickException(f"{path}, line {number}: {error}") from None
            rules = acl.patterns if word == "pattern" else acl.by_user.setdefault(user, [])
            rules.append(Rule(access, topic, word == "pattern"))
    return acl


def located(written: str, config: Path) -> Path:
    """A relative path is beside the config file, or else where Mosquitto looks: here."""
    beside = config.parent / written
    return Path(written) if Path(written).exists() and not beside.exists() else beside


def is_on(value: str | None) -> bool:
    return _split(value or "")[0] in ("true", "1")


def _settings(path: Path, main: Path) -> Iterator[tuple[str, str]]:
    """Only the main file includes others: those that end in `.conf`, in order of name."""
    for number, line in _lines(path):
        name, value = _split(line)
        if name != "include_dir":
            yield name, value
        elif path is main:
            folder = located(value, main)
            if not folder.is_dir():
                raise click.ClickException(f"{path}, line {number}: there is no folder {folder}")
            files = (each for each in folder.glob("*.conf") if each.is_file())
            for each in sorted(files, key=lambda each: (each.name.lower(), each.name)):
                yield from _settings(each, main)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines, less blank ones and comments, which may be in any encoding."""
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise click.ClickException(f"cannot read {path}: {error.strerror}") from None
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip(" \t\f\v")
        if line and not line.startswith("#"):
            if "\0" in line or "\ufffd" in line:
                raise click.ClickException(f"{path}, line {number}: save the file as UTF-8")
            yield number, line


def _split(line: str) -> tuple[str, str]:
    first, *rest = re.split(r"[ \t]+", line, maxsplit=1)
    return first, "".join(rest)


def _unique(listener: str, listeners: dict[str, Settings]) -> str:
    """A listener's port, or if another has that port too, its port and address."""
    port = _split(listener)[0]
    return listener if port in listeners else port
