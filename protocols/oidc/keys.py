"""A provider's public keys (RFC 7517): read, kept, and fetched again when they may have changed."""

import logging
from collections.abc import Callable
from typing import Any, Final, NamedTuple

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from broker.errors import Unavailable
from broker.settings import MINUTE, SECOND
from broker.time import Clock, Timer

log = logging.getLogger("triwire.oidc")

# No symmetric algorithm is here: with one, a public key would be the secret that signs.
KEY_TYPES: Final = {
    **dict.fromkeys(("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"), "RSA"),
    **dict.fromkeys(("ES256", "ES384", "ES512"), "EC"),
    "EdDSA": "OKP",
}
PUBLIC_MEMBERS: Final[tuple[str, ...]] = ("kty", "n", "e", "crv", "x", "y")
LEAST_RSA_BITS: Final = 2048
MAX_KEYS: Final = 100
REFRESH_MS: Final = 5 * MINUTE  # so long a withdrawn key may go on being trusted
# Anyone can send a token with an unknown key, so those cause a few fetches and then one at a time.
REFETCH_MS: Final = 5 * SECOND
REFETCH_BURST: Final = 3


class ProviderError(Exception):
    """The provider's keys cannot be had. The text says why."""


class Key(NamedTuple):
    id: object
    type: str
    algorithm: object  # if it is for only one
    public: Any

    def fits(self, key_id: object, algorithm: str) -> bool:
        named = key_id is None or self.id in (None, key_id)
        return named and self.type == KEY_TYPES[algorithm] and self.algorithm in (None, algorithm)


Fetch = Callable[[Callable[[list[Key] | ProviderError], None]], None]


def read_keys(document: object, source: str) -> list[Key]:
    """The signing keys of a key set. Others, such as those for encryption, are passed over."""
    members = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(members, list):
        raise ProviderError(f'{source} is not a JSON Web Key Set, {{"keys": [...]}}')
    if len(members) > MAX_KEYS:
        raise ProviderError(f"{source} has {len(members)} keys; the limit is {MAX_KEYS}")
    keys = [key for each in members if isinstance(each, dict) and (key := _signing_key(each))]
    if not keys:
        kinds = f"RSA of {LEAST_RSA_BITS} bits or more, EC or OKP"
        raise ProviderError(f"{source} has no public key for signatures ({kinds})")
    return keys


def _signing_key(member: dict[str, Any]) -> Key | None:
    if member.get("use", "sig") != "sig" or member.get("kty") not in KEY_TYPES.values():
        return None
    public = {name: member[name] for name in PUBLIC_MEMBERS if name in member}
    try:
        key = jwt.PyJWK(public, "EdDSA" if member["kty"] == "OKP" else None).key
    except (jwt.PyJWTError, ValueError, TypeError):
        return None
    if isinstance(key, RSAPublicKey) and key.key_size < LEAST_RSA_BITS:
        return None
    return Key(member.get("kid"), member["kty"], member.get("alg"), key)


class KeyCache:
    """While the provider cannot be reached, the keys that it last gave stay in use."""

    def __init__(self, clock: Clock, fetch: Fetch) -> None:
        self.keys: list[Key] = []
        self.failure: Unavailable | None = None  # of the latest fetch
        self._clock = clock
        self._fetch = fetch
        self._waiting: list[Callable[[], None]] | None = None  # while a fetch is under way
        self._refetched_until = 0  # when the fetches that tokens have caused will be made up for
        self._timer = Timer(clock, self.refresh)

    def refresh(self) -> None:
        if self._waiting is None:
            self._waiting = []
            self._fetch(self._fetched)

    def await_new(self, then: Callable[[], None]) -> bool:
        """Call `then` after a fetch, or return False if there have been too many of late."""
        if self._waiting is not None:
            self._waiting.append(then)
            return True
        now = self._clock.now()
        if self._refetched_until - now > (REFETCH_BURST - 1) * REFETCH_MS:
            return False
        self._refetched_until = max(self._refetched_until, now) + REFETCH_MS
        self._waiting = [then]
        self._fetch(self._fetched)
        return True

    def close(self) -> None:
        self._timer.close()

    def _fetched(self, outcome: list[Key] | ProviderError) -> None:
        if isinstance(outcome, ProviderError):
            text = f"the identity provider's keys cannot be had: {outcome}"
            if str(self.failure) != text:
                log.warning("%s", text)
            self.failure = Unavailable(text, "setting", "oidc_jwks")
        else:
            if self.failure or [key.id for key in outcome] != [key.id for key in self.keys]:
                log.info("the identity provider's keys are %.500r", [key.id for key in outcome])
            self.keys, self.failure = outcome, None
        self._timer.at(self._clock.now() + (REFETCH_MS if self.failure else REFRESH_MS))
        waiting, self._waiting = self._waiting or [], None
        for then in waiting:
            self._clock.soon(then)
