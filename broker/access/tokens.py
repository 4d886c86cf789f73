"""JSON Web Tokens: those that the broker issues, and what it asks of an identity provider."""

import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Final, NamedTuple, Protocol

import msgspec

from broker.access.users import Users
from broker.errors import BrokerError
from broker.settings import MINUTE

# A token dated further ahead was issued by a wrong clock, and would outlive its lifetime.
CLOCK_SKEW_MS: Final = 15 * MINUTE
_HEADER: Final = b'{"alg":"HS256","typ":"JWT"}'
# Three parts in base64, of which the first starts with a brace.
_SHAPE: Final = re.compile(rb"e[wy][\w-]{8,}+=*\.[\w-]++=*\.[\w-]*+=*")


class Bearer(NamedTuple):
    """What a verified token says. It expires at a date, in Unix milliseconds."""

    name: str
    roles: tuple[str, ...]
    expires: int


class IdentityProvider(Protocol):
    def verify(self, token: bytes, done: Callable[[Bearer | BrokerError], None]) -> None:
        """Call `done`, at once or when the provider's keys have come."""

    def fetch_keys(self) -> None:
        """Begin to fetch its keys, so that the first login need not wait for them."""


class Claims(msgspec.Struct):
    sub: str
    exp: int  # Unix seconds, as is `iat`
    iat: int
    stamp: str

    def hold(self, users: Users, date: int) -> bool:
        account = users.accounts.get(self.sub)
        current = account is not None and account.stamp == self.stamp
        return current and self.iat * 1000 - CLOCK_SKEW_MS < date < self.exp * 1000


def looks_like_token(secret: bytes) -> bool:
    return _SHAPE.fullmatch(secret) is not None


def issue(users: Users, claims: Claims) -> str:
    signed = _base64(_HEADER) + b"." + _base64(msgspec.json.encode(claims))
    return (signed + b"." + _sign(users, signed)).decode()


def own_claims(users: Users, token: bytes) -> Claims | None:
    """The claims of a token, if this broker has signed it."""
    signed, _, signature = token.rpartition(b".")
    if not token.startswith(_base64(_HEADER)) or not hmac.compare_digest(
        signature, _sign(users, signed)
    ):
        return None
    return msgspec.json.decode(urlsafe_b64decode(signed.partition(b".")[2] + b"=="), type=Claims)


def _sign(users: Users, signed: bytes) -> bytes:
    return _base64(hmac.digest(users.secret("token"), signed, "sha256"))


def _base64(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")
