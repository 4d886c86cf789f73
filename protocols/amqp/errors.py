"""AMQP's reply codes, and the core's errors in RabbitMQ's words, which clients match on."""

from enum import IntEnum
from typing import Final

from broker import errors
from broker.node import Client
from protocols.amqp.codec.errors import MalformedError, NestingError, UnknownMethodError
from protocols.amqp.codec.reader import clipped


class Code(IntEnum):
    NO_ROUTE = 312
    CONNECTION_FORCED = 320
    ACCESS_REFUSED = 403
    NOT_FOUND = 404
    RESOURCE_LOCKED = 405
    PRECONDITION_FAILED = 406
    FRAME_ERROR = 501
    COMMAND_INVALID = 503
    CHANNEL_ERROR = 504
    UNEXPECTED_FRAME = 505
    NOT_ALLOWED = 530
    NOT_IMPLEMENTED = 540


_CORE_CODES: Final = {
    errors.NotFound: Code.NOT_FOUND,
    errors.Locked: Code.RESOURCE_LOCKED,
    errors.Occupied: Code.ACCESS_REFUSED,
    errors.Denied: Code.ACCESS_REFUSED,
    errors.Unavailable: Code.CONNECTION_FORCED,
}


class Refusal(Exception):
    """Why a channel or a connection is being closed. The code says which."""

    def __init__(self, code: Code, explanation: str) -> None:
        self.code = code
        self.text = clipped(f"{code.name} - {explanation}")
        super().__init__(self.text)

    @property
    def ends_connection(self) -> bool:
        return not Code.ACCESS_REFUSED <= self.code <= Code.PRECONDITION_FAILED


def precondition(explanation: str) -> Refusal:
    return Refusal(Code.PRECONDITION_FAILED, explanation)


def access_refused(client: Client, explanation: str, kind: str, name: str) -> Refusal:
    """The audited refusal of a name that AMQP reserves."""
    return Refusal(Code.ACCESS_REFUSED, str(client.denied(explanation, kind, name)))


def resource(client: Client, kind: str, name: str) -> str:
    return f"{kind} '{name}' in vhost '{client.namespace.name}'"


def malformed(error: MalformedError) -> Refusal:
    if isinstance(error, UnknownMethodError):
        return Refusal(Code.COMMAND_INVALID, str(error))
    if isinstance(error, NestingError):
        return Refusal(Code.FRAME_ERROR, f"{error} (amqp_max_table_depth)")
    return Refusal(Code.FRAME_ERROR, str(error))


def refusal_of(error: errors.BrokerError, client: Client) -> Refusal:
    codes = (code for kind, code in _CORE_CODES.items() if isinstance(error, kind))
    return Refusal(next(codes, Code.PRECONDITION_FAILED), _reworded(error, client))


def _reworded(error: errors.BrokerError, client: Client) -> str:
    text, about = str(error), resource(client, error.kind, error.name)
    if isinstance(error, errors.NotFound):
        return f"no {about}"
    if isinstance(error, errors.Locked):
        return (
            f"cannot obtain exclusive access to locked {about}. It belongs to another connection, "
            "or was declared with another value of exclusive."
        )
    if isinstance(error, errors.Denied) and text.startswith("user "):
        return f"access to {about} refused for user '{client.user.name}': {text}"
    named = f"{error.kind} {error.name!r}"
    return text.replace(f"{named} is", named).replace(named, about)
