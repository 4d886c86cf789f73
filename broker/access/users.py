"""The users of a broker, kept in the catalogue."""

import hmac
import logging
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Final
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import asdict, replace

from broker.access import passwords
from broker.access.acl_registry import Acls
from broker.access.audit_log import audit
from broker.access.authorizer import Authorizer
from broker.access.catalogue import Catalogue
from broker.access.definitions import RoleDefinition, UserDefinition
from broker.access.imported_hashes import ImportedHash
from broker.access.passwords import Password, Verifier
from broker.access.permissions import Permissions
from broker.access.profile import Profile, merge
from broker.access.roles import Roles
from broker.access.user import SEPARATOR, User
from broker.access.validation import check_definition, check_principal_name, log_warnings
from broker.errors import BrokerError, Conflict, LimitReached, missing
from broker.shard import keys

log = logging.getLogger("triwire.users")

KIND: Final = "user"
CLOSED_KEY: Final = keys.key("closed")  # there since the first user was defined
SEED_KEY: Final = keys.key("seed")
MAX_ACCESS_KEYS: Final = 100
CACHED_OWNERS: Final = 32_768
CACHED_PROFILES: Final = 1024
NO_ACCESS: Final = UserDefinition(namespace="")
NO_RULES: Final = UserDefinition()


class Account(msgspec.Struct, frozen=True):
    """A user's stored record."""

    name: str
    definition: UserDefinition
    verifiers: dict[str, Verifier]  # by digest; empty for a user who has no password
    stamp: str  # changes with the password, which ends the user's tokens
    access_keys: tuple[str, ...] = ()
    imported: ImportedHash | None = None  # until a login replaces it with verifiers
    imported_from: bytes = b""  # its fingerprint, so that importing it again changes nothing

    @property
    def has_password(self) -> bool:
        return bool(self.verifiers) or self.imported is not None


class Users:
    def __init__(self, catalogue: Catalogue) -> None:
        self.open = True  # until a user is defined
        self.authorizer = Authorizer(catalogue.clock, catalogue.has_keyed_topic)
        self.anonymous = User("", True, self.authorizer)  # everyone, while the broker is open
        self.nobody = User("", False, self.authorizer)  # stands in for a deleted user
        self.nobody.define(merge(NO_ACCESS, {}))
        self.by_name: dict[str, User] = {}
        self.accounts: dict[str, Account] = {}
        self.roles = Roles(catalogue, self)
        self.acls = Acls(catalogue, self.authorizer)
        self._node = catalogue
        self._seed = b""
        self._external: WeakValueDictionary[tuple[str, tuple[str, ...]], User]
        self._external = WeakValueDictionary()
        self._profiles: dict[tuple[str, ...], Profile] = {}  # of unstored users, by their roles
        self._owners: dict[tuple[str, str], Permissions] = {}

    def external(self, name: str, roles: Iterable[str]) -> User:
        """The user of a token or a certificate, who lasts only while something refers to it.

        It also has the definition of the stored user of that name, if there is one.
        """
        identity = (name, tuple(dict.fromkeys(roles)))
        user = self._external.get(identity)
        if user is None:
            check_principal_name(KIND, name)
            user = self._external[identity] = User(name, False, self.authorizer)
            user.given_roles = identity[1]
            self._define(user)
        return user

    def by_key(self, key: str) -> User:
        """The user whom `User.key` or `Caller.key` stands for, or `nobody`."""
        name, login, *_ = *key.split(SEPARATOR, 2), ""
        if key in self.by_name or not login:
            return self.by_name.get(key) or self.by_name.get(name, self.nobody)
        return self.external(name, msgspec.json.decode(login, type=list[str]))

    def owner_in(self, namespace: str, key: str | None) -> Permissions:
        """The current rights of a stored `Caller.key`. What was made while open has them all."""
        if not key:
            return (self.nobody if key is None else self.anonymous).permissions(namespace)
        permissions = self._owners.get((namespace, key))
        if permissions is None or not permissions.revision.current:
            _, _, host, client_id, *_ = *key.split(SEPARATOR, 3), "", "", ""
            permissions = self.by_key(key).permissions(namespace, client_id, host)
            if len(self._owners) >= CACHED_OWNERS:
                self._owners.clear()
            self._owners[namespace, key] = permissions
        return permissions

    def changed(self) -> None:
        """Drop every cached verdict."""
        self.authorizer.changed()
        self._owners.clear()

    def load(self) -> None:
        """Load the users, or bring them up to date with a catalogue that has changed."""
        journal = self._node.catalogue
        self.open = journal.get(CLOSED_KEY) is None and not self._node.settings.oidc_issuer
        self._seed = journal.get(SEED_KEY) or b""
        if not self._seed:
            self._seed = secrets.token_bytes(32)
            journal.put(SEED_KEY, self._seed)
        stored = [keys.unpack(value, Account) for _, value in journal.load(keys.under(KIND))]
        before = self.roles.by_name
        self.roles.load()
        self.acls.load()
        if self.roles.by_name != before:
            self._define_all()
        for name in self.accounts.keys() - {account.name for account in stored}:
            self._forget(name)
        for account in stored:
            if account != self.accounts.get(account.name):
                self._adopt(account)

    def find(self, name: str) -> Account:
        if name not in self.accounts:
            raise missing("user", name)
        return self.accounts[name]

    def check(self, name: str, definition: UserDefinition, password: Password | None) -> None:
        if name not in self.accounts:
            check_principal_name(KIND, name)
        levels = self._node.settings.max_subject_levels
        check_definition(definition, self._node.known, self.roles.by_name, levels)
        if password is not None:
            passwords.check(self._node.settings.password_policy, name, password)

    def visible(self, user: User) -> list[Account]:
        """An admin sees every account, and any other user their own."""
        return [each for each in self.accounts.values() if user.admin or each.name == user.name]

    def put(
        self,
        by: User,
        name: str,
        definition: UserDefinition,
        password: Password | None,
        done: Callable[[BrokerError | None], None],
    ) -> None:
        """Make or change a user; None keeps the password. `done` follows once that is durable.

        A refusal is raised, or if things changed while the password was hashed, given to `done`.
        """
        self._put(by, name, definition, password, done, partial(self._node.require_admin, by))

    def change_password(
        self, user: User, password: str, done: Callable[[BrokerError | None], None]
    ) -> None:
        """Give a user, who has just proved the old password, a new one. Otherwise as `put`."""
        account = self.find(user.name)

        def check_unchanged() -> None:
            if self.accounts.get(user.name) is not account:
                raise Conflict(f"user {user.name!r} has just been changed; try again")

        self._put(user, user.name, account.definition, password, done, check_unchanged)

    def _put(
        self,
        by: User,
        name: str,
        definition: UserDefinition,
        password: Password | None,
        done: Callable[[BrokerError | None], None],
        check_allowed: Callable[[], None],
    ) -> None:
        check_allowed()
        self.check(name, definition, password)
        self._keep_an_admin(by, name, definition, self.roles.by_name)
        if password is passwords.NO_PASSWORD and by is self.by_name.get(name):
            self._keep_an_admins_password(name)
        before = self.accounts.get(name)

        def hash_if_new() -> dict[str, Any]:
            had = ({}, b"") if before is None else (before.verifiers, before.imported_from)
            return {} if password is None else passwords.changes(password, *had)

        def store(credentials: dict[str, Any]) -> None:
            try:
                check_allowed()
                account = self._changed(name, before, definition)
                self.check(name, account.definition, None)
                self._keep_an_admin(by, name, account.definition, self.roles.by_name)
            except BrokerError as error:
                done(error)
                return
            self.save(replace(account, **credentials))
            log_warnings(KIND, name, account.definition)
            audit("user set", name=name, by=by.name, password_changed=bool(credentials))
            self._node.after_catalogue(done)

        if password is None:  # at once, so that parallel changes to one user build on each other
            store({})
        else:
            self._node.clock.run_in_executor(hash_if_new, store)

    def replace_imported_hash(self, name: str, verifiers: dict[str, Verifier]) -> None:
        """Store the verifiers of the password that matched the hash. No right changes."""
        account = self.accounts[name] = replace(self.find(name), verifiers=verifiers, imported=None)
        self._node.catalogue.put(keys.key(KIND, name), keys.pack(account))
        audit("imported hash replaced", name=name)

    def delete(self, by: User, name: str) -> None:
        self._node.require_admin(by)
        self.find(name)
        self._keep_an_admin(by, name, NO_ACCESS, self.roles.by_name)
        self.remove(name, by)

    def remove(self, name: str, by: User) -> None:
        """Delete an account with no checks."""
        self._node.catalogue.delete(keys.key(KIND, name))
        self._forget(name)
        audit("user deleted", name=name, by=by.name)
        self._node.rights_changed()

    def add_access_key(self, by: User, name: str) -> tuple[str, str]:
        """A new access key and its secret, which is derived when needed and never stored."""
        account = self._own(by, name)
        if len(account.access_keys) >= MAX_ACCESS_KEYS:
            raise LimitReached(f"user {name!r} has the limit of {MAX_ACCESS_KEYS} access keys")
        access_key = "TW" + secrets.token_hex(9).upper()
        self.save(replace(account, access_keys=(*account.access_keys, access_key)))
        audit("access key added", name=name, by=by.name, access_key=access_key)
        if not self._node.settings.secret_key:
            log.warning(
                "secret_key is not set, so whoever has a copy of the data can work out the secret "
                "of access key %s, and can make tokens for any user",
                access_key,
            )
        return access_key, self.signing_secret(access_key)

    def delete_access_key(self, by: User, name: str, access_key: str) -> None:
        account = self._own(by, name)
        if access_key not in account.access_keys:
            raise missing("access key", access_key)
        kept = tuple(each for each in account.access_keys if each != access_key)
        self.save(replace(account, access_keys=kept))
        audit("access key deleted", name=name, by=by.name, access_key=access_key)

    def signing_secret(self, access_key: str) -> str:
        return urlsafe_b64encode(self.secret("signing", access_key)[:30]).decode()

    def secret(self, purpose: str, subject: str = "") -> bytes:
        """32 bytes that only a broker with this catalogue and this `secret_key` can work out."""
        key = self._seed + self._node.settings.secret_key.encode()
        return hmac.digest(key, f"{purpose}\0{subject}".encode(errors="replace"), "sha256")

    def _changed(self, name: str, before: Account | None, wanted: UserDefinition) -> Account:
        """Apply only what differs from `before`, so that no change made since then is undone."""
        account = self.accounts.get(name)
        if account is None:
            if before is not None:
                raise Conflict(f"user {name!r} was deleted meanwhile", KIND, name)
            return Account(name, wanted, {}, secrets.token_hex(8))
        old = asdict(UserDefinition() if before is None else before.definition)
        changes = {field: value for field, value in asdict(wanted).items() if value != old[field]}
        return replace(account, definition=replace(account.definition, **changes))

    def _own(self, by: User, name: str) -> Account:
        if by.name != name:
            self._node.require_admin(by)
        return self.find(name)

    def save(self, account: Account, closes: bool = True) -> None:
        """Store an account with no checks. Unless it `closes`, an open broker stays open."""
        self._store(account)
        if closes:
            self._node.catalogue.put(CLOSED_KEY, b"1")
            self.open = False
        self._node.rights_changed()

    def has_admin(self) -> bool:
        """Whether some stored user can administer the broker."""
        return any(_administers(name, user.admin) for name, user in self.by_name.items())

    def forget_role(self, role: str) -> None:
        for account in list(self.accounts.values()):
            if role in account.definition.roles:
                self._store(replace(account, definition=account.definition.without_role(role)))
        self.roles_changed()

    def check_roles(self, by: User, roles: Mapping[str, RoleDefinition]) -> None:
        self._keep_an_admin(by, "", NO_ACCESS, roles)

    def roles_changed(self) -> None:
        self._define_all()
        self._node.rights_changed()

    def forget_namespace(self, namespace: str) -> None:
        """Take a namespace out of every rule, so that one made later under its name has none."""
        self.acls.forget_namespace(namespace)
        self.roles.forget_namespace(namespace)
        for account in list(self.accounts.values()):
            if namespace in account.definition.by_namespace():
                kept = account.definition.with_rights(namespace, None)
                self._store(replace(account, definition=kept))
        self.roles_changed()

    def _keep_an_admin(
        self, by: User, name: str, wanted: UserDefinition, roles: Mapping[str, RoleDefinition]
    ) -> None:
        """Refuse to give a user this definition, or the roles these, if none could administer."""

        def stays_admin(user: User) -> bool:
            own = wanted if user.name == name else self._definition(user.name)
            return merge(own, roles, user.given_roles or ()).admin

        known = by.external or by is self.by_name.get(by.name)
        if known and by.admin and not stays_admin(by):
            why = f"user {by.name!r} is the only admin; make another first"
        elif not known and ":" in name and wanted.admin and not self._is_admin(name):
            why = f"the first admin cannot be {name!r}: HTTP's Basic login takes no ':' in a name"
        else:
            return
        if not any(_administers(n, u.admin) and stays_admin(u) for n, u in self.by_name.items()):
            raise Conflict(why, KIND, name)

    def _keep_an_admins_password(self, name: str) -> None:
        admins = (each for each, user in self.by_name.items() if _administers(each, user.admin))
        if [each for each in admins if self.accounts[each].has_password] == [name]:
            text = f"user {name!r} is the only admin with a password, and cannot remove it"
            raise Conflict(text, KIND, name)

    def _is_admin(self, name: str) -> bool:
        return name in self.by_name and self.by_name[name].admin

    def _definition(self, name: str) -> UserDefinition:
        return self.accounts[name].definition if name in self.accounts else NO_RULES

    def _define(self, user: User) -> None:
        """The devices of a fleet share one profile."""
        own, given = self._definition(user.name), user.given_roles or ()
        profile = self._profiles.get(given) if own is NO_RULES else None
        if profile is None:
            profile = merge(own, self.roles.by_name, given)
            if own is NO_RULES and len(self._profiles) < CACHED_PROFILES:
                self._profiles[given] = profile
        user.define(profile)

    def _define_all(self) -> None:
        self._profiles.clear()
        for user in (*self.by_name.values(), *self._external.values()):
            self._define(user)

    def _define_heirs(self, name: str) -> None:
        for user in [each for each in self._external.values() if each.name == name]:
            self._define(user)

    def _store(self, account: Account) -> None:
        self._node.catalogue.put(keys.key(KIND, account.name), keys.pack(account))
        self._adopt(account)

    def _adopt(self, account: Account) -> None:
        name = account.name
        self.accounts[name] = account
        if name not in self.by_name:
            self.by_name[name] = User(name, False, self.authorizer)
        self._define(self.by_name[name])
        self._define_heirs(name)

    def _forget(self, name: str) -> None:
        del self.accounts[name]
        self.by_name.pop(name).define(merge(NO_ACCESS, {}))
        self._define_heirs(name)


def _administers(name: str, admin: bool) -> bool:
    """Users are managed over HTTP, whose Basic login ends a name at its first colon."""
    return admin and ":" not in name
