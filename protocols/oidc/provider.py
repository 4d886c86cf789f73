"""Verifies a provider's token, and reads its bearer's name and roles. PyJWT checks signatures."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, Final

import jwt

from broker.access import Bearer
from broker.errors import BrokerError, LoginFailed, Unavailable
from broker.settings import KB, MINUTE, CoreSettings
from broker.time import Clock, date_of
from protocols.oidc.keys import KEY_TYPES, KeyCache

MAX_TOKEN_BYTES: Final = 32 * KB  # PyJWT reads about 6 KB in a millisecond, on the loop
MAX_ROLES: Final = 1000
MOST_KEYS_TRIED: Final = 4  # for a token that names none
REMEMBERED: Final = 4096  # verified tokens, since HTTP sends one with every request
EARLY_MS: Final = MINUTE  # by so much the provider's clock may be ahead of the broker's
LAST_DATE: Final = 253_402_300_799  # the end of the year 9999, in Unix seconds
# Times are checked here, by the broker's clock.
_OPTIONS: Final[Any] = {
    "require": ["iss", "aud", "exp"],
    **{f"verify_{claim}": False for claim in ("exp", "nbf", "iat", "sub", "jti")},
}

Done = Callable[[Bearer | BrokerError], None]


class _NoKey(LoginFailed):
    """None of the keys at hand has signed the token. One that is newer may have."""


class Provider:
    def __init__(self, settings: CoreSettings, clock: Clock, keys: KeyCache) -> None:
        self._settings = settings
        self._clock = clock
        self._keys = keys
        self._verified: dict[bytes, Bearer] = {}  # by digest
        self._verified_with = keys.keys

    def fetch_keys(self) -> None:
        self._keys.refresh()

    def verify(self, token: bytes, done: Done, may_fetch: bool = True) -> None:
        outcome: Bearer | BrokerError
        try:
            outcome = self._verify(token)
        except _NoKey as error:
            if may_fetch and self._keys.await_new(partial(self.verify, token, done, False)):
                return
            failure = self._keys.failure
            outcome = error if failure is None else Unavailable(str(failure), name=failure.name)
        except LoginFailed as error:
            outcome = error
        done(outcome)

    def _verify(self, token: bytes) -> Bearer:
        if self._verified_with is not self._keys.keys or len(self._verified) >= REMEMBERED:
            self._verified, self._verified_with = {}, self._keys.keys
        digest = hashlib.sha256(token).digest()
        bearer = self._verified.get(digest)
        if bearer is None:
            bearer = self._verified[digest] = self._bearer(self._claims(token))
        late_ms = date_of(self._clock.now()) - bearer.expires
        if late_ms >= 0:
            raise _refused(f"expired {late_ms // 1000} s ago")
        return bearer

    def _claims(self, token: bytes) -> dict[str, Any]:
        if len(token) > MAX_TOKEN_BYTES:
            raise _refused(f"has {len(token)} bytes; the limit is {MAX_TOKEN_BYTES}")
        settings = self._settings
        try:
            return self._decode(token)
        except jwt.InvalidIssuerError:
            raise _refused(f"is not from {settings.oidc_issuer} (oidc_issuer)") from None
        except jwt.InvalidAudienceError:
            audience = " or ".join(map(repr, settings.oidc_audience))
            raise _refused(f"is not for the audience {audience} (oidc_audience)") from None
        except jwt.MissingRequiredClaimError as error:
            raise _refused(f"has no claim {error.claim!r}") from None
        except (jwt.PyJWTError, RecursionError, TypeError, ValueError):
            raise _refused("is not a well-formed JWT") from None

    def _decode(self, token: bytes) -> dict[str, Any]:
        header = jwt.get_unverified_header(token.partition(b".")[0] + b"..")
        algorithm, key_id = str(header.get("alg")), header.get("kid")
        if algorithm not in KEY_TYPES:
            raise _refused(f"is signed with {algorithm[:20]!r}, not one of {', '.join(KEY_TYPES)}")
        fitting = [key for key in self._keys.keys if key.fits(key_id, algorithm)]
        issuer, audience = self._settings.oidc_issuer, self._settings.oidc_audience
        for key in fitting[:MOST_KEYS_TRIED]:
            try:
                return jwt.decode(
                    token, key.public, [algorithm], _OPTIONS, issuer=issuer, audience=audience
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
        if jwt.decode(token, options={"verify_signature": False}).get("iss") != issuer:
            raise jwt.InvalidIssuerError
        if fitting and key_id is not None and self._keys.failure is not None:
            raise _refused("has a wrong signature")
        fault = "has a wrong signature" if fitting else f"names the unknown key {key_id!r:.80}"
        raise _NoKey(f"the token {fault}")

    def _bearer(self, claims: dict[str, Any]) -> Bearer:
        now, expires = date_of(self._clock.now()), _date(claims, "exp")
        if claims.get("nbf") is not None and _date(claims, "nbf") > now + EARLY_MS:
            raise _refused("is not valid yet (nbf)")
        name = _claim(claims, self._settings.oidc_user_claim)
        if type(name) not in (str, int) or name == "":
            claim = self._settings.oidc_user_claim
            raise _refused(f"has no name in the claim {claim!r} (oidc_user_claim)")
        return Bearer(str(name), self._roles(claims), expires)

    def _roles(self, claims: dict[str, Any]) -> tuple[str, ...]:
        """A list, or one text with spaces between the names, as `scope` is."""
        claim = self._settings.oidc_roles_claim
        found = _claim(claims, claim) or []
        names = found.split() if isinstance(found, str) else found
        if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
            raise _refused(f"has no list of names in the claim {claim!r} (oidc_roles_claim)")
        if len(names) > MAX_ROLES:
            raise _refused(f"has {len(names)} roles; the limit is {MAX_ROLES}")
        return tuple(sorted({name for name in names if name.isprintable()}))


def _claim(claims: object, path: str) -> object:
    """Dots lead into nested claims, unless they are part of a name, as they are in a URL."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    outer = (name for name in claims if path.startswith(f"{name}."))
    inner = (_claim(claims[name], path[len(name) + 1 :]) for name in outer)
    return next((each for each in inner if each is not None), None)


def _date(claims: dict[str, Any], name: str) -> int:
    """A claim's date, in Unix milliseconds."""
    seconds = claims[name]
    if type(seconds) not in (int, float) or not 0 <= seconds <= LAST_DATE:
        raise _refused(f"has no date in the claim {name!r}")
    return int(seconds * 1000)


def _refused(fault: str) -> LoginFailed:
    return LoginFailed(f"the token {fault}")
