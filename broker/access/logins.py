"""Authentication, by every method. Every outcome is audited."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from typing import Final

from broker.access import tokens
from broker.access.attempts import Answer, Attempt, Identity, LoginOrigin
from broker.access.audit_log import audit
from broker.access.login_throttle import NAMES_PER_ADDRESS
from broker.access.password_checks import WRONG, PasswordChecks
from broker.access.passwords import Verifier
from broker.access.tokens import Bearer, Claims, IdentityProvider
from broker.access.user import User
from broker.access.users import Users
from broker.errors import BrokerError, Invalid, LoginFailed, Unavailable
from broker.settings import MINUTE, CoreSettings
from broker.time import Clock, date_of

GUEST: Final = "guest"


class Logins:
    """A method that takes `done` calls it, at once or later, with an identity or a refusal.

    The refusal is `LoginFailed`, or `Unavailable` if trying again may work. Cancel the attempt that
    is returned if its client leaves.
    """

    def __init__(
        self,
        users: Users,
        settings: CoreSettings,
        clock: Clock,
        log_refusal: Callable[[str, str, BrokerError], None],
    ) -> None:
        self.provider: IdentityProvider | None = None  # the server sets it if there is an issuer
        self._settings = settings
        self._clock = clock
        self._log_refusal = log_refusal
        self._users = users
        self._passwords = PasswordChecks(users, settings, clock, self._settle_password)
        self._minute = 0
        self._audited: set[tuple[LoginOrigin, str, str]] = set()
        self._audited_failures: Counter[str] = Counter()  # by address

    def anonymous(self, anonymous_user: str | None = None, required: bool = False) -> User:
        """The user for a client that gives no credentials."""
        if self._users.open and not required:
            return self._users.anonymous
        user = None if required else self._users.by_name.get(anonymous_user or "")
        if user is None:
            raise LoginFailed("this broker needs a login")
        return user

    def is_token(self, secret: bytes) -> bool:
        """Whether what was given as a password is to be taken as a token."""
        if self.provider is not None:
            return tokens.looks_like_token(secret)
        return tokens.own_claims(self._users, secret) is not None

    def password(
        self, origin: LoginOrigin, name: str, password: bytes, done: Answer, client_id: str = ""
    ) -> Attempt:
        """Log in with a password, or with a token in its place, beside which any name will do."""
        if self.is_token(password):
            return self.token(origin, password, done)
        attempt = Attempt(origin, name, password, done, client_id)
        if self._users.open and (name, password) == (GUEST, GUEST.encode()):
            attempt.answer(Identity(self._users.anonymous))
        elif self._settings.accept_any_login:
            attempt.answer(self._unchecked(name))
        else:
            self._passwords.check(attempt)
        return attempt

    def verifier(self, name: str, digest: str) -> Verifier:
        return self._passwords.verifier(name, digest)

    def proof(
        self, origin: LoginOrigin, name: str, prove: Callable[[], bool], done: Answer
    ) -> Attempt:
        """Log in by SCRAM. `prove` checks the client's proof against the user's verifier."""
        attempt = Attempt(origin, name, b"", done)
        self._passwords.check_proof(attempt, prove)
        return attempt

    def certificate(self, origin: LoginOrigin, common_name: str, role: str = "") -> User:
        """The user whom a verified client certificate names. With a role, none need be stored."""
        if role:
            return self._welcome(origin, "certificate", self._external(common_name, (role,)))
        if self._users.open:
            return self._users.anonymous
        return self._stored(origin, "certificate", common_name, True)

    def signed(self, origin: LoginOrigin, access_key: str, verify: Callable[[str], bool]) -> User:
        """The owner of an access key, if `verify` accepts the key's secret."""
        accounts = self._users.accounts.values()
        name = next((each.name for each in accounts if access_key in each.access_keys), "")
        proved = verify(self._users.signing_secret(access_key))
        return self._stored(origin, "signature", name or access_key, proved and bool(name))

    def issue_token(self, user: User, lifetime_ms: int) -> tuple[str, int]:
        """A JSON Web Token, and when it expires in Unix milliseconds."""
        if user.name not in self._users.accounts:
            text = f"only stored users are given tokens, and {user.name!r} is not one"
            raise user.denied(text, "get", "token")
        now = date_of(self._clock.now())
        expires = -(-(now + lifetime_ms) // 1000)
        claims = Claims(user.name, expires, now // 1000, self._users.find(user.name).stamp)
        audit("token issued", name=user.name, expires=expires)
        return tokens.issue(self._users, claims), expires * 1000

    def token(self, origin: LoginOrigin, token: bytes, done: Answer) -> Attempt:
        """Log in with a token of the broker's own, or of its identity provider's."""
        attempt = Attempt(origin, "", b"", done)
        claims = tokens.own_claims(self._users, token)
        if claims is None and self.provider is not None:
            self.provider.verify(token, partial(self._settle_provided, attempt))
            attempt.waited = attempt.pending
        elif claims is not None and claims.hold(self._users, date_of(self._clock.now())):
            user = self._welcome(origin, "token", self._users.by_name[claims.sub])
            attempt.answer(Identity(user, self._time_of(claims.exp * 1000)))
        else:
            attempt.name = "" if claims is None else claims.sub
            self._refuse(attempt, "token", LoginFailed(WRONG.format("token")))
        return attempt

    def _unchecked(self, name: str) -> Identity:
        """Under `accept_any_login`, a name that is no user's is an admin's."""
        users = self._users
        return Identity(users.anonymous if users.open else users.by_name.get(name, users.anonymous))

    def _settle_password(self, attempt: Attempt, error: BrokerError | None) -> None:
        if error is None and attempt.name == GUEST and not self._admits_guest(attempt.origin.host):
            error = LoginFailed("guest may log in only over loopback (remote_guest)")
        if error is None:
            user = self._welcome(attempt.origin, "password", self._users.by_name[attempt.name])
            attempt.answer(Identity(self._users.anonymous if self._users.open else user))
        else:
            self._refuse(attempt, "password", error)

    def _admits_guest(self, host: str) -> bool:
        """RabbitMQ's `guest` has a well-known password, and is safe only because it is local."""
        if self._settings.remote_guest or not self._users.find(GUEST).definition.from_rabbitmq():
            return True
        with suppress(ValueError):
            return ip_address(host.removeprefix("::ffff:")).is_loopback
        return False

    def _settle_provided(self, attempt: Attempt, bearer: Bearer | BrokerError) -> None:
        try:
            if isinstance(bearer, BrokerError):
                raise bearer
            attempt.name = bearer.name[:256]
            user = self._user_of(bearer)
        except BrokerError as error:
            self._refuse(attempt, "oidc", error, why=str(error))
        else:
            self._welcome(attempt.origin, "oidc", user)
            attempt.answer(Identity(user, self._time_of(bearer.expires)))

    def _user_of(self, bearer: Bearer) -> User:
        """People can often choose their own names at a provider, so no name makes them an admin."""
        name = bearer.name
        account = self._users.accounts.get(name)
        if account is not None and account.has_password and self._users.by_name[name].admin:
            raise LoginFailed(f"{name!r} is an admin with a password, whom no provider may name")
        return self._external(name, bearer.roles)

    def _external(self, name: str, roles: tuple[str, ...]) -> User:
        try:
            return self._users.external(name, roles)
        except Invalid as error:
            raise LoginFailed(str(error)) from None

    def _stored(self, origin: LoginOrigin, method: str, name: str, proved: bool) -> User:
        """The last step of the logins that cannot be guessed at, and so are never slowed."""
        user = self._users.by_name.get(name)
        if user is None or not proved:
            self._audit_failure(origin, method, name[:256])
            raise LoginFailed(WRONG.format(method))
        return self._welcome(origin, method, user)

    def _time_of(self, date: int) -> int:
        now = self._clock.now()
        return now + date - date_of(now)

    def _refuse(self, attempt: Attempt, method: str, error: BrokerError, **facts: str) -> None:
        if self._settings.accept_any_login and method != "password":
            attempt.answer(self._unchecked(attempt.name))
            return
        if isinstance(error, Unavailable):
            self._log_refusal(attempt.origin.protocol, attempt.origin.host, error)
        else:
            self._audit_failure(attempt.origin, method, attempt.name, **facts)
        attempt.answer(error)

    def _welcome(self, origin: LoginOrigin, method: str, user: User) -> User:
        """HTTP logs in with every request, and one line a minute says as much."""
        self._start_minute()
        if (origin, method, user.name) not in self._audited:
            self._audited.add((origin, method, user.name))
            audit("login", name=user.name, method=method, **origin._asdict())
        return user

    def _audit_failure(self, origin: LoginOrigin, method: str, name: str, **facts: str) -> None:
        self._start_minute()
        self._audited_failures[origin.host] += 1
        over = self._audited_failures[origin.host] - self._most_audited()
        if over <= 0:
            audit("login failed", name=name, method=method, **origin._asdict(), **facts)
        elif over == 1:
            audit("further failed logins are not logged this minute", host=origin.host)

    def _most_audited(self) -> int:
        return self._settings.max_failed_logins * NAMES_PER_ADDRESS

    def _start_minute(self) -> None:
        now = self._clock.now()
        if now - self._minute >= MINUTE:
            self._minute = now
            self._audited.clear()
            self._audited_failures.clear()
