"""Checks passwords: from memory where it can, and otherwise by a slow hash off the loop."""

import hmac
import secrets
from collections.abc import Callable
from functools import partial
from typing import Final

from broker.access import passwords
from broker.access.attempts import Attempt
from broker.access.hashing import HashQueue
from broker.access.imported_hashes import ImportedHash
from broker.access.login_throttle import PAUSE_MS, LoginThrottle
from broker.access.passwords import Verifier
from broker.access.users import Users
from broker.errors import BrokerError, Busy, LoginFailed
from broker.settings import CoreSettings
from broker.time import Clock

# Any more would take processors from the loop, and threads from the store's commits.
HASHES_AT_ONCE: Final = 2
WRONG: Final = "the {} is wrong or has expired, or there is no such user"


class PasswordChecks:
    def __init__(
        self,
        users: Users,
        settings: CoreSettings,
        clock: Clock,
        settle: Callable[[Attempt, BrokerError | None], None],
    ) -> None:
        """`settle` gets each attempt with its refusal, or with None if its password is right."""
        self._users = users
        self._settings = settings
        self._clock = clock
        self._settle = settle
        self._throttle = LoginThrottle(settings, clock)
        # Each user's stamp and a digest of their last good password, which needs no second hash.
        self._known: dict[str, tuple[str, bytes]] = {}
        self._pepper = secrets.token_bytes(32)
        self._waiting = HashQueue(settings.max_waiting_logins)
        self._hashing = 0

    def verifier(self, name: str, digest: str) -> Verifier:
        """A user's SCRAM verifier. An unknown name gets a stable fake, to prevent probing."""
        account = self._users.accounts.get(name)
        if account is not None and digest in account.verifiers:
            return account.verifiers[digest]
        false = self._users.secret(f"verifier {digest}", name)
        key = hmac.digest(false, b"", digest)
        return Verifier(false[:16], passwords.ITERATIONS, key, key)

    def check(self, attempt: Attempt) -> None:
        if attempt.pending:
            (self._without_hash(attempt) or partial(self._enqueue, attempt))()

    def check_proof(self, attempt: Attempt, prove: Callable[[], bool]) -> None:
        """As `check`, where the client has done the hashing itself, as in SCRAM."""
        if self._throttle.must_wait(attempt):
            self._wait_turn(attempt, partial(self.check_proof, attempt, prove))
        else:
            self._conclude(attempt, prove(), None)

    def _without_hash(self, attempt: Attempt) -> Callable[[], object] | None:
        """The next step for an attempt, unless that is the slow hash."""
        name, digest = attempt.name, self._digest(attempt)
        refuse = partial(self._conclude, attempt, False, digest)
        if self._throttle.is_stale(attempt, digest):
            return partial(self._refuse_stale, attempt, refuse)
        if self._throttle.must_wait(attempt):
            return partial(self._wait_turn, attempt, partial(self.check, attempt))
        if hmac.compare_digest(self._known_digest(name), digest):
            return partial(self._conclude, attempt, True, digest)
        no_such_user = self._users.open and name not in self._users.accounts
        return refuse if no_such_user or len(attempt.password) > passwords.MAX_BYTES else None

    def _refuse_stale(self, attempt: Attempt, refuse: Callable[[], None]) -> None:
        self._throttle.skip_pause(attempt)
        self._clock.after(PAUSE_MS, refuse)

    def _known_digest(self, name: str) -> bytes:
        """The digest of a user's present password, or nothing until that has been proved."""
        stamp, digest = self._known.get(name, ("", b""))
        return digest if stamp == self._stamp(name) else b""

    def _stamp(self, name: str) -> str:
        account = self._users.accounts.get(name)
        return "" if account is None else account.stamp

    def _digest(self, attempt: Attempt) -> bytes:
        """It changes with the stored password, so what was known of an earlier one is void."""
        whose = repr((attempt.name, self._stamp(attempt.name))).encode()
        return hmac.digest(self._pepper, whose + attempt.password, "sha256")

    def _wait_turn(self, attempt: Attempt, check: Callable[[], None]) -> None:
        if not self._throttle.wait_turn(attempt, check):
            self._turn_away(attempt)

    def _turn_away(self, attempt: Attempt) -> None:
        why = f"{self._settings.max_waiting_logins} passwords are waiting to be checked"
        self._settle(attempt, Busy("max_waiting_logins", why))

    def _enqueue(self, attempt: Attempt) -> None:
        if self._known_digest(attempt.name):
            # The right one would have been answered at once, so a guesser need not wait to know.
            self._throttle.guessed(attempt, self._digest(attempt))
        user = self._users.by_name.get(attempt.name)
        if self._waiting.add(attempt, user is not None and user.admin):
            self._hash_next()
            attempt.waited = attempt.waited or attempt.queued
        else:
            self._turn_away(attempt)

    def _hash_next(self) -> None:
        while self._hashing < HASHES_AT_ONCE and (attempt := self._waiting.take()):
            self._hashing += 1
            if self._without_hash(attempt) is None:
                self._hash(attempt)
            else:
                # While it waited, its address was slowed or its password became known. So may
                # those of thousands, which are answered a few in each turn.
                self._clock.soon(partial(self._free_thread, partial(self.check, attempt)))

    def _free_thread(self, last_step: Callable[[], None]) -> None:
        try:
            last_step()
        finally:
            self._hashing -= 1
            self._hash_next()

    def _hash(self, attempt: Attempt) -> None:
        name, password, digest = attempt.name, attempt.password, self._digest(attempt)
        account = self._users.accounts.get(name)
        verifiers = {} if account is None else account.verifiers
        verifiers = verifiers or {"sha256": self.verifier(name, "sha256")}
        imported = None if account is None else account.imported

        def hashed(outcome: dict[str, Verifier] | bool) -> None:
            if self._digest(attempt) != digest:  # the user's password has changed meanwhile
                self.check(attempt)
                return
            if isinstance(outcome, dict) and self._users.accounts[name].imported is not None:
                self._users.replace_imported_hash(name, outcome)
            if outcome:
                self._known[name] = self._stamp(name), digest
            self._conclude(attempt, bool(outcome), digest)

        work = partial(_verify, verifiers, imported, password)
        self._clock.run_in_executor(work, lambda got: self._free_thread(partial(hashed, got)))

    def _conclude(self, attempt: Attempt, proved: bool, digest: bytes | None) -> None:
        if proved:
            self._throttle.succeeded(attempt)
            self._settle(attempt, None)
            return
        text = WRONG.format("password")
        if self._throttle.over_limit(attempt):
            limit = self._settings.max_failed_logins
            text += f"; after {limit} failures in a minute, logins are slowed (max_failed_logins)"
        self._throttle.failed(attempt, digest)
        self._settle(attempt, LoginFailed(text))


def _verify(
    verifiers: dict[str, Verifier], imported: ImportedHash | None, password: bytes
) -> dict[str, Verifier] | bool:
    """Whether a password is right; if it matches an imported hash, the verifiers to replace that.

    An unknown name, and a wrong guess at a cheap imported hash, cost as much as any other guess.
    """
    if imported is not None and imported.verify(password):
        return passwords.hash_password(password)
    # Verifiers of one password need one check. Kafka's calls give each mechanism its own password.
    distinct = [each for each in verifiers.items() if each[1].separate] or [min(verifiers.items())]
    return any(passwords.verify(*each, password) for each in distinct)
