"""The rules for a password, and the salted hashes that are kept in its place."""

import hashlib
import hmac
import secrets
from typing import Any, Final

import msgspec

from broker.access.imported_hashes import ImportedHash
from broker.errors import Invalid

# Each hash is a SCRAM verifier (RFC 5802), so that one record serves every way of logging in.
DIGESTS: Final = ("sha256", "sha512")
ITERATIONS: Final = 16_384  # the most that Apache Kafka allows, so that its clients accept it
MAX_BYTES: Final = 16 * 1024  # under any policy, since thousands may wait to be hashed
LONG: Final = range(24, 1024 + 1)  # the lengths at which the standard policy takes any password


class Verifier(msgspec.Struct, frozen=True):
    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes
    separate: bool = False  # set through Kafka, so the other digest's password may differ


class ImportedPassword(msgspec.Struct, frozen=True):
    """A password that another broker has accepted, so that the policy does not apply to it."""

    text: str


class NoPassword:
    """Given in place of a password, it removes the one that the user has."""


NO_PASSWORD: Final = NoPassword()
Password = str | ImportedPassword | ImportedHash | NoPassword


def check(policy: str, user: str, password: Password) -> None:
    """Raise `Invalid` unless the `password_policy` lets the user have this password."""
    text = password.text if isinstance(password, ImportedPassword) else password
    if not isinstance(text, str):
        return
    if isinstance(password, str) and policy != "off":
        rule = _broken_rule(user, text)
        if rule and (policy == "strict" or len(text) not in LONG):
            if policy != "strict":
                rule += f", or else have {LONG[0]} to {LONG[-1]:,} characters"
            raise Invalid(f"a password must {rule} (password_policy)", "setting", "password")
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise Invalid(f"a password must have at most {MAX_BYTES} bytes", "setting", "password")


def changes(
    password: Password, verifiers: dict[str, Verifier], imported_from: bytes
) -> dict[str, Any]:
    """The fields of an account that a password changes, if it is new. Never call it on the loop."""
    fields: dict[str, Any] = {"verifiers": {}, "imported": None, "imported_from": b""}
    if isinstance(password, ImportedHash):
        if password.fingerprint() == imported_from:
            return {}
        fields |= {"imported": password, "imported_from": password.fingerprint()}
    elif isinstance(password, NoPassword):
        if not verifiers and not imported_from:
            return {}
    else:
        text = password if isinstance(password, str) else password.text
        encoded = text.encode(errors="replace")
        whole = len(verifiers) == len(DIGESTS) and not any(v.separate for v in verifiers.values())
        if whole and verify("sha256", verifiers["sha256"], encoded):
            return {}
        fields["verifiers"] = hash_password(encoded)
    return fields | {"stamp": secrets.token_hex(8)}


def _broken_rule(user: str, password: str) -> str | None:
    # A character is at most one of these three, and a special one is none of them.
    kinds = {(char.islower(), char.isupper(), char.isdigit()) for char in password}
    rules = {
        "have 8 to 32 characters": 8 <= len(password) <= 32,
        "have at least three of lower case, upper case, digits and special characters": (
            len(kinds) >= 3
        ),
        "not start with a hyphen": not password.startswith("-"),
        "not be the user name, forwards or backwards": (
            password.lower() not in (user.lower(), user.lower()[::-1])
        ),
    }
    return next((rule for rule, kept in rules.items() if not kept), None)


def derive(digest: str, password: bytes, salt: bytes, iterations: int) -> Verifier:
    """Derive a verifier. This is slow on purpose: never call it on the loop."""
    salted = hashlib.pbkdf2_hmac(digest, password, salt, iterations)
    return verifier_of(digest, salted, salt, iterations)


def verifier_of(digest: str, salted: bytes, salt: bytes, iterations: int) -> Verifier:
    stored_key = hashlib.new(digest, hmac.digest(salted, b"Client Key", digest)).digest()
    return Verifier(salt, iterations, stored_key, hmac.digest(salted, b"Server Key", digest))


def hash_password(password: bytes) -> dict[str, Verifier]:
    """Derive a verifier for each digest. Never call it on the loop."""
    return {each: derive(each, password, secrets.token_bytes(16), ITERATIONS) for each in DIGESTS}


def verify(digest: str, verifier: Verifier, password: bytes) -> bool:
    """Check a password against its verifier. Never call it on the loop."""
    offered = derive(digest, password, verifier.salt, verifier.iterations)
    return hmac.compare_digest(offered.stored_key, verifier.stored_key)
