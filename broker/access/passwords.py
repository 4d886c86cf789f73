"""The rules for a password, and the salted hashes that are kept in its place."""

import hashlib
import hmac
import secrets
from typing import Final

import msgspec

from broker.errors import Invalid

# Each hash is a SCRAM verifier (RFC 5802), so that one record serves every way of logging in.
DIGESTS: Final = ("sha256", "sha512")
ITERATIONS: Final = 16_384  # the most that Apache Kafka allows, so that its clients accept it
MAX_BYTES: Final = 32 * 4  # in UTF-8, the longest that the rules allow


class Verifier(msgspec.Struct, frozen=True):
    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes


def check_rules(user: str, password: str) -> None:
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
    for rule, kept in rules.items():
        if not kept:
            raise Invalid(f"a password must {rule}", "setting", "password")


def derive(digest: str, password: bytes, salt: bytes, iterations: int) -> Verifier:
    """Derive a verifier. This is slow on purpose: never call it on the loop."""
    salted = hashlib.pbkdf2_hmac(digest, password, salt, iterations)
    stored_key = hashlib.new(digest, hmac.digest(salted, b"Client Key", digest)).digest()
    return Verifier(salt, iterations, stored_key, hmac.digest(salted, b"Server Key", digest))


def hash_password(password: str) -> dict[str, Verifier]:
    """Derive a verifier for each digest. Never call it on the loop."""
    encoded = password.encode(errors="replace")
    return {each: derive(each, encoded, secrets.token_bytes(16), ITERATIONS) for each in DIGESTS}


def verify(digest: str, verifier: Verifier, password: bytes) -> bool:
    """Check a password against its verifier. Never call it on the loop."""
    offered = derive(digest, password, verifier.salt, verifier.iterations)
    return hmac.compare_digest(offered.stored_key, verifier.stored_key)
