"""What the core refuses, and why. Each adapter maps these to its wire codes in one table."""


class BrokerError(Exception):
    """A refused request, which changed nothing. The text is a sentence for the user.

    `kind` and `name` say what the request was about ("queue", "orders"), where that is one thing.
    """

    def __init__(self, text: str, kind: str = "", name: str = "") -> None:
        super().__init__(text)
        self.kind = kind
        self.name = name


class Invalid(BrokerError):
    """A name, pattern or value can never be right."""


class TooLarge(Invalid):
    """A message is over its size limit."""


class NotFound(BrokerError):
    """The thing named does not exist."""


class Conflict(BrokerError):
    """The request contradicts what exists: the name is taken, or the thing is not in that state."""


class Locked(BrokerError):
    """The thing belongs to another connection."""


class Occupied(BrokerError):
    """There is no room for one more consumer."""


class Denied(BrokerError):
    """The user has no right to do this."""


class LoginFailed(BrokerError):
    """The credentials are missing, wrong or expired."""


class TokenExpired(LoginFailed):
    """The token that a connection logged in with has expired, and was not renewed."""


class LimitReached(BrokerError):
    """A quota or a stated limit is used up."""


class Throttled(LimitReached):
    """A quota on a rate is overdrawn, and will not be after `wait_ms`."""

    def __init__(self, text: str, wait_ms: int) -> None:
        super().__init__(text, "quota")
        self.wait_ms = wait_ms


class Unavailable(BrokerError):
    """The broker cannot serve now; trying again later may work."""


class ClosedByOperator(Unavailable):
    """An operator has ended the connection. The broker itself goes on."""


class InjectedRefusal(Unavailable):
    """The test kit has refused a message. `name` is the Kafka error that it asks for."""


class Busy(Unavailable):
    """The node is short of something that a new client needs. `name` is the limit reached."""

    def __init__(self, limit: str, why: str) -> None:
        super().__init__(f"the broker is busy: {why} ({limit}); try again later", "limit", limit)


def missing(kind: str, name: str) -> NotFound:
    return NotFound(f"no {kind} {name!r}", kind, name)
