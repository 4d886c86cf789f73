"""Users' SCRAM verifiers as Kafka manages them: one digest at a time, salted by the client."""

import hashlib
import secrets
from typing import Final

from msgspec.structs import replace

from broker.access import passwords
from broker.access.audit_log import audit
from broker.access.caller import Caller
from broker.access.catalogue import Catalogue
from broker.access.definitions import UserDefinition
from broker.access.delegation import may_see_user, require_user
from broker.access.rights import CLUSTER, Right
from broker.access.users import Account, Users
from broker.errors import Conflict, Invalid, NotFound

KIND: Final = "credential"
ITERATIONS: Final = range(4096, 16_384 + 1)  # as Apache Kafka allows
MAX_SALT_BYTES: Final = 1024


class ScramCredentials:
    """A change leaves an open broker open. Follow it with `after_catalogue`."""

    def __init__(self, catalogue: Catalogue, users: Users) -> None:
        self._node = catalogue
        self._users = users

    def visible(self, by: Caller) -> dict[str, Account]:
        by.require(Right.DESCRIBE, CLUSTER, "")
        accounts = self._users.accounts.items()
        return {n: a for n, a in accounts if a.verifiers and may_see_user(by, self._users, n)}

    def upsert(
        self, by: Caller, name: str, digest: str, salt: bytes, iterations: int, salted: bytes
    ) -> None:
        """A new name becomes a user of the caller's namespace, with no rights but its ACLs.

        It replaces a password that was set in any other way, or that one would go on working.
        """
        users, account = self._users, self._users.accounts.get(name)
        by.require(Right.ALTER, CLUSTER, "")
        require_user(by, users, name)
        if account is None:
            account = Account(name, UserDefinition(namespace=by.shard.name), {}, "")
            try:
                users.check(name, account.definition, None)
            except Invalid as error:
                raise Invalid(str(error), KIND, name) from None
        _check(name, digest, salt, iterations, salted)
        verifiers = {each: kept for each, kept in account.verifiers.items() if kept.separate}
        verifier = passwords.verifier_of(digest, salted, salt, iterations)
        verifiers[digest] = replace(verifier, separate=True)
        self._save(by, replace(account, verifiers=verifiers, imported=None, imported_from=b""))

    def delete(self, by: Caller, name: str, digest: str) -> None:
        """A user who was nothing more than this credential goes with it."""
        users, account = self._users, self._users.accounts.get(name)
        by.require(Right.ALTER, CLUSTER, "")
        if account is None or digest not in account.verifiers:
            raise NotFound(f"user {name!r} has no such SCRAM credential", KIND, name)
        require_user(by, users, name)
        verifiers = {each: kept for each, kept in account.verifiers.items() if each != digest}
        if not verifiers and name == by.user.name and by.user.admin:
            raise Conflict("an admin cannot delete their own last credential", KIND, name)
        bare = account.definition == UserDefinition(namespace=account.definition.namespace)
        if bare and account.verifiers[digest].separate and not (verifiers or account.access_keys):
            self._node.require_catalogue()
            users.remove(name, by.user)
        else:
            self._save(by, replace(account, verifiers=verifiers))

    def _save(self, by: Caller, account: Account) -> None:
        self._node.require_catalogue()
        self._users.save(replace(account, stamp=secrets.token_hex(8)), closes=False)
        audit("user set", name=account.name, by=by.user.name, password_changed=True)


def _check(name: str, digest: str, salt: bytes, iterations: int, salted: bytes) -> None:
    size = hashlib.new(digest).digest_size
    if iterations not in ITERATIONS:
        fault = f"{iterations} iterations; it must have {ITERATIONS[0]} to {ITERATIONS[-1]}"
    elif not 0 < len(salt) <= MAX_SALT_BYTES:
        fault = f"a salt of {len(salt)} bytes; it must have 1 to {MAX_SALT_BYTES}"
    elif len(salted) != size:
        fault = f"a salted password of {len(salted)} bytes; it must have {size}"
    else:
        return
    raise Invalid(f"the credential has {fault}", KIND, name)
