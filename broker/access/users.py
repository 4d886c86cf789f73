"""The users of a broker, kept in the catalogue."""

import hmac
import logging
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Callable
from typing import Any, Final, Protocol

import msgspec
from msgspec.structs import asdict, replace

from broker.access import passwords
from broker.access.audit_log import audit
from broker.access.imported_hashes import ImportedHash
from broker.access.passwords import Password, Verifier
from broker.access.permissions import Right, User
from broker.errors import BrokerError, Conflict, Invalid, LimitReached, missing
from broker.messages import check_depth, check_name
from broker.settings import CoreSettings
from broker.shard import Journal, keys
from broker.time import Clock

log = logging.getLogger("triwire.users")

KIND: Final = "user"
CLOSED_KEY: Final = keys.key("closed")  # there since the first user was defined
SEED_KEY: Final = keys.key("seed")
MAX_PATTERNS: Final = 1000
MAX_ACCESS_KEYS: Final = 100


class UserDefinition(msgspec.Struct, frozen=True, omit_defaults=True):
    admin: bool = False
    namespace: str = "/"
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    manage: tuple[str, ...] = ()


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


class Catalogue(Protocol):
    """What `Users` needs of the node, which stores the records that belong to no namespace."""

    settings: CoreSettings
    clock: Clock
    catalogue: Journal
    known: dict[str, Any]  # the namespaces, by name

    def require_admin(self, user: User) -> None: ...

    def after_catalogue(self, done: Callable[[BrokerError | None], None]) -> None: ...

    def rights_changed(self) -> None: ...


class Users:
    def __init__(self, catalogue: Catalogue) -> None:
        self.open = True  # until a user is defined
        self.anonymous = User("", admin=True)  # everyone, while the broker is open
        self.nobody = User("")  # stands in for a user who has been deleted
        self.by_name: dict[str, User] = {}
        self.accounts: dict[str, Account] = {}
        self._node = catalogue
        self._seed = b""

    def owner_in(self, namespace: str, name: str | None) -> User:
        """The user that a stored name stands for. What was made while open has every right."""
        user = None if name is None else self.by_name.get(name) if name else self.anonymous
        return user if user and (user.admin or user.namespace == namespace) else self.nobody

    def load(self) -> None:
        """Load the users, or bring them up to date with a catalogue that has changed."""
        journal = self._node.catalogue
        self.open = journal.get(CLOSED_KEY) is None and not self._node.settings.oidc_issuer
        self._seed = journal.get(SEED_KEY) or b""
        if not self._seed:
            self._seed = secrets.token_bytes(32)
            journal.put(SEED_KEY, self._seed)
        stored = [keys.unpack(value, Account) for _, value in journal.load(keys.under(KIND))]
        for name in self.accounts.keys() - {account.name for account in stored}:
            self._forget(name)
        for account in stored:
            self._adopt(account)

    def find(self, name: str) -> Account:
        if name not in self.accounts:
            raise missing("user", name)
        return self.accounts[name]

    def check(self, name: str, definition: UserDefinition, password: Password | None) -> None:
        check_name("user", name)
        if definition.namespace not in self._node.known:
            text = f"there is no namespace {definition.namespace!r}"
            raise Invalid(text, "setting", "namespace")
        for right, patterns in _patterns(definition).items():
            if len(patterns) > MAX_PATTERNS:
                text = f"{right.value} has {len(patterns)} patterns; the limit is {MAX_PATTERNS}"
                raise Invalid(text, "setting", right.value)
            for pattern in patterns:
                check_depth(pattern, self._node.settings.max_subject_levels)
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
        self._node.require_admin(by)
        self.check(name, definition, password)
        before = self.accounts.get(name)

        def hash_if_new() -> dict[str, Any]:
            had = ({}, b"") if before is None else (before.verifiers, before.imported_from)
            return {} if password is None else passwords.changes(password, *had)

        def store(credentials: dict[str, Any]) -> None:
            try:
                self._node.require_admin(by)
                account = self._changed(name, before, definition)
                self.check(name, account.definition, None)
            except BrokerError as error:
                done(error)
                return
            self._save(replace(account, **credentials))
            audit("user set", name=name, by=by.name, password_changed=bool(credentials))
            self._node.after_catalogue(done)

        self._node.clock.run_in_executor(hash_if_new, store)

    def replace_imported_hash(self, name: str, verifiers: dict[str, Verifier]) -> None:
        """Store the verifiers of the password that matched the hash. No right changes."""
        account = self.accounts[name] = replace(self.find(name), verifiers=verifiers, imported=None)
        self._node.catalogue.put(keys.key(KIND, name), keys.pack(account))
        audit("imported hash replaced", name=name)

    def delete(self, by: User, name: str) -> None:
        self._node.require_admin(by)
        self.find(name)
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
        self._save(replace(account, access_keys=(*account.access_keys, access_key)))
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
        self._save(replace(account, access_keys=kept))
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

    def _save(self, account: Account) -> None:
        journal = self._node.catalogue
        journal.put(keys.key(KIND, account.name), keys.pack(account))
        journal.put(CLOSED_KEY, b"1")
        self.open = False
        self._adopt(account)
        self._node.rights_changed()

    def _adopt(self, account: Account) -> None:
        self.accounts[account.name] = account
        user = self.by_name.setdefault(account.name, User(account.name))
        user.admin, user.namespace = account.definition.admin, account.definition.namespace
        user.grant(_patterns(account.definition))

    def _forget(self, name: str) -> None:
        del self.accounts[name]
        user = self.by_name.pop(name)
        user.admin = False
        user.grant({})


def _patterns(definition: UserDefinition) -> dict[Right, tuple[str, ...]]:
    return {right: getattr(definition, right.value) for right in Right}
