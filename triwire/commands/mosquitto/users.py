"""Makes users of a Mosquitto broker's files, and lists what they leave out."""

from pathlib import Path
from typing import Any, Final, NamedTuple

import click

from protocols.http.definitions.report import Omission, Report
from protocols.http.definitions.users import MOSQUITTO_TAG
from triwire.commands.mosquitto import files
from triwire.commands.mosquitto.files import AclFile, Config, Rule, Settings, is_on
from triwire.commands.mosquitto.rules import USER_NAME, patterns_for

ANONYMOUS: Final = "anonymous"
CERTIFICATE_ROLE: Final = "mosquitto"
_EVERYTHING: Final = [Rule("readwrite", "#", False), Rule("read", "$SYS/#", False)]
_PLUGINS: Final = ("auth_plugin", "global_plugin", "plugin", "plugin_use")
# Each of these may hold a client to less than the ACL file says, or than having none does.
_LIMITING: Final = (*_PLUGINS, "mount_point")
_LEFT_OUT: Final = {
    **dict.fromkeys(_PLUGINS, "a plugin's users and rules cannot be read"),
    "mount_point": "clients must put this before their topics themselves",
    "psk_file": "there are no pre-shared keys; use passwords or certificates",
    "use_subject_as_username": "a certificate's user is its common name",
}


class Choices(NamedTuple):
    """The options of the command, which win over what the config file says."""

    listener: str | None
    password_file: Path | None
    acl_file: Path | None


class MosquittoUsers:
    """Gives the `sections` of a definitions file, and a `report` of what is not in them."""

    def __init__(self, path: Path, choices: Choices, namespace: str) -> None:
        config = files.read_config(path)
        self.report = Report({}, [])
        self.sections: dict[str, list[Any]] = {"users": []}
        self._namespace = namespace
        self._settings = settings = _listener_settings(config, choices.listener)
        password_file = choices.password_file or _named_file(path, settings, "password_file")
        acl_file = choices.acl_file or _named_file(path, settings, "acl_file")
        if not password_file and not acl_file:
            raise click.ClickException(f"{path} has no password_file and no acl_file to import")
        self._acl = files.read_acl(acl_file) if acl_file else None
        self._add_users(files.read_passwords(password_file) if password_file else {})
        self._add_anonymous()
        self._add_certificate_role()
        self._report_settings(config, bool(password_file))

    def _add_users(self, hashes: dict[str, str]) -> None:
        """A name that only the ACL file has is a user with no password, as a certificate's is."""
        named = [name for name in (self._acl or AclFile()).by_user if name is not None]
        for name in dict.fromkeys([*hashes, *named]):
            record = self._record(name, name)
            self.sections["users"].append(record | {"mosquitto_hash": hashes.get(name, "")})
            if not hashes.get(name):
                self._omit(name, "it has no password")

    def _add_anonymous(self) -> None:
        if is_on(self._settings.get("allow_anonymous")):
            name, taken = ANONYMOUS, {each["name"] for each in self.sections["users"]}
            while name in taken:
                name += "_"
            self.sections["users"].append(self._record(name, None) | {"mosquitto_hash": ""})
            note = f'to let clients in with no login, give their listener anonymous_user = "{name}"'
            self.report.notes.append(note)
        elif self._acl and self._acl.by_user.get(None):
            why = "the rules before the first user are for anonymous clients, who are not allowed"
            self.report.left_out("users", None, ANONYMOUS, why)

    def _add_certificate_role(self) -> None:
        if is_on(self._settings.get("use_identity_as_username")):
            record = self._record(CERTIFICATE_ROLE, USER_NAME)
            settings = {field: record[field] for field in ("namespace", "read", "write")}
            self.sections["roles"] = [{"name": CERTIFICATE_ROLE, "settings": settings}]
            self.report.notes.append(
                "to let in certificates that name no user, give their listener "
                f'certificate_role = "{CERTIFICATE_ROLE}"'
            )

    def _record(self, name: str, user: str | None) -> dict[str, Any]:
        if self._acl is not None:
            own, shared = self._acl.by_user.get(user, []), self._acl.patterns
        else:
            own, shared = [] if self._limited() else _EVERYTHING, []
        id_is_name = is_on(self._settings.get("use_username_as_clientid"))
        read, write, omissions = patterns_for(user, own, shared, id_is_name)
        for why in omissions:
            self._omit(name, why)
        home = {"name": name, "tags": [MOSQUITTO_TAG], "namespace": self._namespace}
        return home | {"read": read, "write": write}

    def _limited(self) -> bool:
        return any(name in self._settings for name in _LIMITING)

    def _omit(self, name: str, why: str) -> None:
        self.report.skipped.append(Omission("users", None, name, f"imported, but {why}"))

    def _report_settings(self, config: Config, has_passwords: bool) -> None:
        for name, why in _LEFT_OUT.items():
            if self._settings.get(name, "false") != "false":
                self.report.left_out("settings", None, name, why)
        if config.others:
            names = ", ".join(config.others)
            self.report.left_out("settings", None, names, "only users and their rules are")
        if self._acl is None and self._limited():
            self.report.notes.append("with no acl_file beside that, the users have no rights yet")
        if not has_passwords:
            self.report.notes.append("Mosquitto took any user name unproved; Triwire does not")


def _listener_settings(config: Config, port: str | None) -> Settings:
    """The settings of the listener asked for, or else of all if they agree on the rules."""
    ports = ", ".join(config.listeners)
    if port is not None:
        if port not in config.listeners:
            raise click.ClickException(f"there is no listener {port}; there are {ports}")
        return config.listeners[port]
    listeners = config.listeners.values()
    rules = {(each.get("password_file"), each.get("acl_file")) for each in listeners}
    if len(rules) > 1:
        why = "a user here has the same rights on every listener"
        raise click.ClickException(
            f"the listeners' files differ, and {why}; give --listener: {ports}"
        )
    merged = Settings()
    for each in listeners:
        merged |= {name: value for name, value in each.items() if not is_on(merged.get(name))}
    return merged


def _named_file(config: Path, settings: Settings, name: str) -> Path | None:
    if name not in settings:
        return None
    path = files.located(settings[name], config)
    if not path.is_file():
        flag = "--" + name.replace("_", "-")
        raise click.ClickException(f"there is no {name} {path}; say where it is with {flag}")
    return path
