"""The server's side of each SASL mechanism. The core holds the users and their credentials."""

import binascii
import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple, Protocol

from broker.access import Attempt, Identity, LoginOrigin, Logins
from broker.errors import BrokerError, LoginFailed

# RFC 5801: no channel binding, then the identity to act as, if any.
_GS2: Final = rb"(?P<header>[ny],(?:a=(?P<authzid>[^,]*))?,)"
_SCRAM_FIRST: Final = _GS2 + rb"(?P<bare>n=(?P<name>[^,]+),r=(?P<nonce>[!-+\--~]+)(?:,.*)?)"
_SCRAM_FINAL: Final = (
    rb"(?P<proven>c=(?P<header>[^,]+),r=(?P<nonce>[^,]+)(?:,.*)?),p=(?P<proof>[^,]+)"
)
_BEARER: Final = _GS2 + rb"\x01(?:[^\x01]+\x01)*?auth=(?i:bearer) +(?P<token>[!-~]+)\x01.*"
_PLAIN: Final = rb"(?P<authzid>[^\0]*)\0(?P<name>[^\0]+)\0(?P<password>[^\0]+)"
NOT_ITSELF: Final = "a user cannot act as another: the authorization id must be its own name"


class Step(NamedTuple):
    """The reply to one SASL message. The last step also says who has logged in."""

    reply: bytes
    identity: Identity | None = None


Done = Callable[[Step | BrokerError], None]


class Exchange(Protocol):
    def step(self, token: bytes, done: Done) -> Attempt | None:
        """Call `done`, or raise `LoginFailed`. If an attempt is returned, `done` may come later."""


class Plain:
    """RFC 4616."""

    def __init__(self, logins: Logins, origin: LoginOrigin) -> None:
        self._logins = logins
        self._origin = origin

    def step(self, token: bytes, done: Done) -> Attempt:
        parts = _parse(_PLAIN, token, "PLAIN")
        name = parts["name"].decode(errors="replace")
        _check_authzid(parts["authzid"].decode(errors="replace"), name)
        return self._logins.password(
            self._origin, name, parts["password"], partial(_end, done, b"")
        )


class Bearer:
    """RFC 7628."""

    def __init__(self, logins: Logins, origin: LoginOrigin) -> None:
        self._logins = logins
        self._origin = origin

    def step(self, token: bytes, done: Done) -> Attempt:
        def checked(outcome: Identity | BrokerError) -> None:
            name = outcome.user.name if isinstance(outcome, Identity) else ""
            other = name and _unescape(parts["authzid"]) not in ("", name)
            _end(done, b"", LoginFailed(NOT_ITSELF) if other else outcome)

        parts = _parse(_BEARER, token, "OAUTHBEARER")
        return self._logins.token(self._origin, parts["token"], checked)


class Scram:
    """RFC 5802."""

    def __init__(self, digest: str, logins: Logins, origin: LoginOrigin) -> None:
        self._digest = digest
        self._logins = logins
        self._origin = origin
        self._name = ""
        self._header = self._nonce = self._transcript = b""

    def step(self, token: bytes, done: Done) -> Attempt | None:
        if self._transcript:
            return self._verify(token, done)
        done(self._challenge(token))
        return None

    def _challenge(self, token: bytes) -> Step:
        parts = _parse(_SCRAM_FIRST, token, "first SCRAM")
        self._name = _unescape(parts["name"])
        _check_authzid(_unescape(parts["authzid"]), self._name)
        verifier = self._logins.verifier(self._name, self._digest)
        self._header = b64encode(parts["header"])
        self._nonce = parts["nonce"] + secrets.token_urlsafe(24).encode()
        challenge = b"r=%b,s=%b,i=%d" % (self._nonce, b64encode(verifier.salt), verifier.iterations)
        self._transcript = parts["bare"] + b"," + challenge
        return Step(challenge)

    def _verify(self, token: bytes, done: Done) -> Attempt:
        parts = _parse(_SCRAM_FINAL, token, "final SCRAM")
        try:
            proof = b64decode(parts["proof"], validate=True)
        except binascii.Error:
            raise LoginFailed("the SCRAM proof is not base64") from None
        verifier = self._logins.verifier(self._name, self._digest)
        transcript = self._transcript + b"," + parts["proven"]
        signature = hmac.digest(verifier.stored_key, transcript, self._digest)
        client_key = bytes(a ^ b for a, b in zip(proof, signature, strict=False))
        proved = (
            hmac.compare_digest(hashlib.new(self._digest, client_key).digest(), verifier.stored_key)
            and parts["header"] == self._header
            # librdkafka before 2.6.1 repeats its own part of the nonce in front.
            and parts["nonce"].endswith(self._nonce)
        )
        reply = b"v=" + b64encode(hmac.digest(verifier.server_key, transcript, self._digest))

        def still_proved() -> bool:
            return proved and self._logins.verifier(self._name, self._digest) == verifier

        ending = partial(_end, done, reply)
        return self._logins.proof(self._origin, self._name, still_proved, ending)


MECHANISMS: Final[dict[str, Callable[[Logins, LoginOrigin], Exchange]]] = {
    "PLAIN": Plain,
    "SCRAM-SHA-256": partial(Scram, "sha256"),
    "SCRAM-SHA-512": partial(Scram, "sha512"),
    "OAUTHBEARER": Bearer,
}


def _end(done: Done, reply: bytes, outcome: Identity | BrokerError) -> None:
    done(outcome if isinstance(outcome, BrokerError) else Step(reply, outcome))


def _parse(pattern: bytes, token: bytes, what: str) -> dict[str, bytes]:
    found = re.fullmatch(pattern, token, re.DOTALL)
    if found is None:
        raise LoginFailed(f"the {what} message is malformed")
    return found.groupdict(b"")


def _unescape(name: bytes) -> str:
    return name.decode(errors="replace").replace("=2C", ",").replace("=3D", "=")


def _check_authzid(authzid: str, name: str) -> None:
    if authzid not in ("", name):
        raise LoginFailed(NOT_ITSELF)
