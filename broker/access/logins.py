"""Authentication, by every method. Failures are counted, and every outcome is audited."""

import hmac
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from functools import partial
from typing import Final

import msgspec

from broker.access import passwords
from broker.access.audit_log import audit
from broker.access.hashing import Attempt, HashQueue, LoginOrigin
from broker.access.imported_hashes import ImportedHash
from broker.access.passwords import Verifier
from broker.access.permissions import User
from broker.access.users import Users
from broker.errors import BrokerError, Busy, LoginFailed
from broker.settings import MINUTE, CoreSettings
from broker.time import Clock, date_of

GUEST: Final = "guest"
# However many names it tries, one address may fail only so many times `max_failed_logins`.
NAMES_PER_ADDRESS: Final = 10
# Any more would take processors from the loop, and threads from the store's commits.
HASHES_AT_ONCE: Final = 2
# A token dated further ahead was issued by a wrong clock, and would outlive its lifetime.
CLOCK_SKEW_MS: Final = 15 * MINUTE
_TOKEN_HEADER: Final = b'{"alg":"HS256","typ":"JWT"}'


class Claims(msgspec.Struct):
    sub: str
    exp: int  # Unix seconds, as is `iat`
    iat: int
    stamp: str


class Logins:
    def __init__(
        self,
        users: Users,
        settings: CoreSettings,
        clock: Clock,
        log_refusal: Callable[[str, str, BrokerError], None],
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._log_refusal = log_refusal
        self._users = users
        self._minute = 0
        self._failures: dict[tuple[str, str | None], int] = {}  # this minute's, by host and name
        self._audited: set[tuple[LoginOrigin, str, str]] = set()
        # A keyed digest of each user's last good password, so that a repeat needs no slow hash.
        self._known: dict[str, tuple[Verifier, bytes]] = {}
        self._pepper = secrets.token_bytes(32)
        self._waiting = HashQueue(settings.max_waiting_logins)
        self._hashing = 0

    def anonymous(self, anonymous_user: str | None = None, required: bool = False) -> User:
        """The user for a client that gives no credentials."""
        if self._users.open and not required:
            return self._users.anonymous
        user = None if required else self._users.by_name.get(anonymous_user or "")
        if user is None:
            raise LoginFailed("this broker needs a login")
        return user

    def password(
        self,
        origin: LoginOrigin,
        name: str,
        password: bytes,
        done: Callable[[User | BrokerError], None],
    ) -> Attempt:
        """Calls `done` at once or later, with the user, `LoginFailed` or `Busy`.

        Cancel the attempt if its client leaves. While the broker is open, only guest/guest works.
        """
        attempt = Attempt(origin, name[:256], password, done)
        if self._users.open and (name, password) == (GUEST, GUEST.encode()):
            attempt.answer(self._users.anonymous)
        elif not self._settled_unhashed(attempt):
            self._enqueue(attempt)
        return attempt

    def verifier(self, name: str, digest: str) -> Verifier:
        """A user's SCRAM verifier. An unknown name gets a stable fake, to prevent probing."""
        account = self._users.accounts.get(name)
        if account is not None and digest in account.verifiers:
            return account.verifiers[digest]
        false = self._users.secret(f"verifier {digest}", name)
        key = hmac.digest(false, b"", digest)
        return Verifier(false[:16], passwords.ITERATIONS, key, key)

    def certificate(self, origin: LoginOrigin, common_name: str) -> User:
        """The user whom a verified client certificate names."""
        if self._users.open:
            return self._users.anonymous
        return self.conclude(origin, "certificate", common_name, True)

    def signed(self, origin: LoginOrigin, access_key: str, verify: Callable[[str], bool]) -> User:
        """The owner of an access key, if `verify` accepts the key's secret."""
        accounts = self._users.accounts.values()
        name = next((each.name for each in accounts if access_key in each.access_keys), "")
        proved = verify(self._users.signing_secret(access_key))
        return self.conclude(origin, "signature", name or access_key, proved and bool(name))

    def issue_token(self, user: User, lifetime_ms: int) -> tuple[str, int]:
        """A JSON Web Token, and when it expires in Unix milliseconds."""
        now = date_of(self._clock.now())
        expires = -(-(now + lifetime_ms) // 1000)
        claims = Claims(user.name, expires, now // 1000, self._users.find(user.name).stamp)
        signed = _base64(_TOKEN_HEADER) + b"." + _base64(msgspec.json.encode(claims))
        audit("token issued", name=user.name, expires=expires)
        return (signed + b"." + self._sign(signed)).decode(), expires * 1000

    def token(self, origin: LoginOrigin, token: str) -> tuple[User, int]:
        """The bearer of a token, and the broker's time at which it expires."""
        signed, _, signature = token.encode(errors="replace").rpartition(b".")
        claims = Claims("", 0, 0, "")
        if hmac.compare_digest(signature, self._sign(signed)):
            payload = urlsafe_b64decode(signed.partition(b".")[2] + b"==")
            claims = msgspec.json.decode(payload, type=Claims)
        account = self._users.accounts.get(claims.sub)
        current = account is not None and account.stamp == claims.stamp
        now = self._clock.now()
        age_ms, left_ms = date_of(now) - claims.iat * 1000, claims.exp * 1000 - date_of(now)
        proved = current and left_ms > 0 and age_ms > -CLOCK_SKEW_MS
        return self.conclude(origin, "token", claims.sub, proved), now + left_ms

    def conclude(self, origin: LoginOrigin, method: str, name: str, proved: bool) -> User:
        """The last step of every login: returns the user, or raises `LoginFailed`."""
        name = name[:256]
        if self._locked_out(origin, name):
            limit = self._settings.max_failed_logins
            raise LoginFailed(f"over {limit} failed logins this minute (max_failed_logins); wait")
        user = self._users.by_name.get(name)
        if user is None or not proved:
            self._fail(origin, method, name)
            raise LoginFailed(f"the {method} is wrong or has expired, or there is no such user")
        # HTTP logs in with every request; once a minute says as much.
        if (origin, method, name) not in self._audited:
            self._audited.add((origin, method, name))
            audit("login", name=name, method=method, **origin._asdict())
        return user

    def _fail(self, origin: LoginOrigin, method: str, name: str) -> None:
        for counted in (origin.host, name), (origin.host, None):
            self._failures[counted] = self._failures.get(counted, 0) + 1
        audit("login failed", name=name, method=method, **origin._asdict())

    def _settled_unhashed(self, attempt: Attempt) -> bool:
        """Answer an attempt that needs no slow hash, and say whether it was one."""
        correct = self._check_unhashed(attempt)
        if correct is not None:
            self._settle(attempt, correct)
        return correct is not None

    def _check_unhashed(self, attempt: Attempt) -> bool | None:
        """Whether the password is right, or None if only the slow hash can tell."""
        hopeless = self._users.open or len(attempt.password) > passwords.MAX_BYTES
        if hopeless or self._locked_out(attempt.origin, attempt.name):
            return False
        known = self._known_password(attempt.name)
        return True if hmac.compare_digest(known, self._digest(attempt)) else None

    def _known_password(self, name: str) -> bytes:
        """The digest of a user's present password, or nothing until that has been proved."""
        verifier, digest = self._known.get(name, (None, b""))
        return digest if verifier == self.verifier(name, "sha256") else b""

    def _enqueue(self, attempt: Attempt) -> None:
        if self._known_password(attempt.name):
            # The right one would have been answered at once, so a guesser need not wait to know.
            attempt.on_abandon = partial(self._fail, attempt.origin, "password", attempt.name)
        user = self._users.by_name.get(attempt.name)
        if self._waiting.add(attempt, user is not None and user.admin):
            self._hash_next()
            attempt.waited = attempt.queued
            return
        if attempt.on_abandon is not None:
            attempt.on_abandon()
        limit = self._settings.max_waiting_logins
        error = Busy("max_waiting_logins", f"{limit} passwords are waiting to be checked")
        self._log_refusal(attempt.origin.protocol, attempt.origin.host, error)
        attempt.answer(error)

    def _hash_next(self) -> None:
        while self._hashing < HASHES_AT_ONCE and (attempt := self._waiting.take()):
            self._hashing += 1
            if self._check_unhashed(attempt) is None:
                self._hash(attempt)
            else:
                # While it waited, its address was locked out or its password became known. So
                # may those of thousands, which are answered a few in each turn.
                self._clock.soon(partial(self._answer_unhashed, attempt))

    def _answer_unhashed(self, attempt: Attempt) -> None:
        try:
            if attempt.pending and not self._settled_unhashed(attempt):
                self._enqueue(attempt)
        finally:
            self._hashing -= 1
            self._hash_next()

    def _hash(self, attempt: Attempt) -> None:
        name, password = attempt.name, attempt.password
        verifier, imported = self.verifier(name, "sha256"), self._imported(name)

        def verify() -> dict[str, Verifier] | bool:
            if imported is not None and imported.verify(password):
                return passwords.hash_password(password)
            return passwords.verify("sha256", verifier, password)

        def hashed(outcome: dict[str, Verifier] | bool) -> None:
            try:
                if isinstance(outcome, dict) and self._imported(name) == imported:
                    self._users.replace_imported_hash(name, outcome)
                elif self.verifier(name, "sha256") != verifier or self._imported(name) != imported:
                    self._enqueue(attempt)
                    return
                if outcome:
                    self._known[name] = self.verifier(name, "sha256"), self._digest(attempt)
                self._settle(attempt, bool(outcome))
            finally:
                self._hashing -= 1
                self._hash_next()

        self._clock.run_in_executor(verify, hashed)

    def _imported(self, name: str) -> ImportedHash | None:
        account = self._users.accounts.get(name)
        return None if account is None else account.imported

    def _digest(self, attempt: Attempt) -> bytes:
        stored_key = self.verifier(attempt.name, "sha256").stored_key
        return hmac.digest(self._pepper, stored_key + attempt.password, "sha256")

    def _settle(self, attempt: Attempt, proved: bool) -> None:
        try:
            user = self.conclude(attempt.origin, "password", attempt.name, proved)
        except LoginFailed as error:
            attempt.answer(error)
        else:
            attempt.answer(user)

    def _locked_out(self, origin: LoginOrigin, name: str) -> bool:
        now = self._clock.now()
        if now - self._minute >= MINUTE:
            self._minute = now
            self._failures.clear()
            self._audited.clear()
        limit = self._settings.max_failed_logins
        return (
            self._failures.get((origin.host, name), 0) >= limit
            or self._failures.get((origin.host, None), 0) >= limit * NAMES_PER_ADDRESS
        )

    def _sign(self, signed: bytes) -> bytes:
        return _base64(hmac.digest(self._users.secret("token"), signed, "sha256"))


def _base64(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")
