"""The password hashes of RabbitMQ and Mosquitto, which serve until their user's next login."""

import hashlib
import hmac
import re
from base64 import b64decode, b64encode
from typing import Final

import msgspec

from broker.errors import Invalid

RABBITMQ: Final = "rabbitmq"  # digest(salt + password)
MOSQUITTO: Final = "mosquitto"  # digest(password + salt)
PBKDF2: Final = "pbkdf2"

RABBITMQ_PREFIX: Final = "rabbit_password_hashing_"
RABBITMQ_SALT_BYTES: Final = 4
DIGEST_BYTES: Final = {"sha256": 32, "sha512": 64, "md5": 16}
# A hash holds one of the few threads that every login shares. This many take about a second.
MAX_ITERATIONS: Final = 1_000_000
_MOSQUITTO_HASH: Final = r"\$(?:6|7\$(?P<rounds>[0-9]{1,10}))\$(?P<salt>[^$]+)\$(?P<hash>[^$]+)"


class ImportedHash(msgspec.Struct, frozen=True):
    scheme: str
    digest: str
    salt: bytes
    hash: bytes
    iterations: int = 1

    def verify(self, password: bytes) -> bool:
        """Check a password. Never call it on the loop."""
        if self.scheme == PBKDF2:
            offered = hashlib.pbkdf2_hmac(self.digest, password, self.salt, self.iterations)
        else:
            salted = self.salt + password if self.scheme == RABBITMQ else password + self.salt
            offered = hashlib.new(self.digest, salted).digest()
        return hmac.compare_digest(offered, self.hash)

    def fingerprint(self) -> bytes:
        """Recognises the hash later. It is no help in guessing the password without the salt."""
        return hashlib.sha256(self.salt + self.hash).digest()

    def for_rabbitmq(self) -> tuple[str, str] | None:
        """Its `password_hash` and `hashing_algorithm`, if RabbitMQ can use it."""
        if self.scheme != RABBITMQ:
            return None
        return b64encode(self.salt + self.hash).decode(), RABBITMQ_PREFIX + self.digest


def rabbitmq_hash(password_hash: str, hashing_algorithm: str | None = None) -> ImportedHash:
    """Read a hash from RabbitMQ. Old exports name no algorithm, so then its length decides."""
    named = {RABBITMQ_PREFIX + digest: digest for digest in DIGEST_BYTES}
    if hashing_algorithm and hashing_algorithm not in named:
        text = f"hashing_algorithm is {hashing_algorithm!r}, not one of {', '.join(named)}"
        raise Invalid(text, "setting", "hashing_algorithm")
    data = _decoded(password_hash)
    salt, hashed = data[:RABBITMQ_SALT_BYTES], data[RABBITMQ_SALT_BYTES:]
    digests = [named[hashing_algorithm]] if hashing_algorithm else list(DIGEST_BYTES)
    for digest in digests:
        if len(hashed) == DIGEST_BYTES[digest]:
            return ImportedHash(RABBITMQ, digest, salt, hashed)
    raise _invalid(f"has {len(data)} bytes, which is not a salt and a {' or '.join(digests)} hash")


def mosquitto_hash(text: str) -> ImportedHash:
    """Read what follows the user's name in a line of Mosquitto's password file."""
    if text.startswith("$argon2"):
        raise _invalid("is Argon2, which Triwire cannot check, so the user needs a new password")
    found = re.fullmatch(_MOSQUITTO_HASH, text)
    if found is None:
        raise _invalid("is not $6$salt$hash or $7$iterations$salt$hash")
    salt, hashed = _decoded(found["salt"]), _decoded(found["hash"])
    if len(hashed) != DIGEST_BYTES["sha512"]:
        raise _invalid(f"has {len(hashed)} bytes, which is not a sha512 hash")
    if found["rounds"] is None:
        return ImportedHash(MOSQUITTO, "sha512", salt, hashed)
    iterations = int(found["rounds"])
    if not 1 <= iterations <= MAX_ITERATIONS:
        raise _invalid(f"has {iterations} iterations, outside 1 to {MAX_ITERATIONS}")
    return ImportedHash(PBKDF2, "sha512", salt, hashed, iterations)


def _decoded(text: str) -> bytes:
    """The `base64` command breaks a long hash over lines, and RabbitMQ takes that."""
    try:
        return b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise _invalid("is not base64") from None


def _invalid(fault: str) -> Invalid:
    return Invalid(f"the password hash {fault}", "setting", "password_hash")
