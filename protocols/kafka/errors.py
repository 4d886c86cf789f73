"""The one mapping from the core's errors to Kafka's codes."""

import re
from functools import cache
from typing import Final

from broker import errors
from broker.errors import BrokerError
from protocols.kafka.codes import Code

MAX_REASON: Final = 2000  # characters; a reason may quote a name of any length

# By class, then by the kind of thing or the name of the setting refused; "" is any other.
_CODES: Final[dict[type, dict[str, Code]]] = {
    errors.Invalid: {
        "topic": Code.INVALID_TOPIC_EXCEPTION,
        "partitions": Code.INVALID_PARTITIONS,
        "config": Code.INVALID_CONFIG,
        "credential": Code.UNACCEPTABLE_CREDENTIAL,
        "group": Code.INVALID_GROUP_ID,
        "": Code.INVALID_REQUEST,
    },
    errors.TooLarge: {"": Code.MESSAGE_TOO_LARGE},
    errors.NotFound: {
        "topic": Code.UNKNOWN_TOPIC_OR_PARTITION,
        "partition": Code.UNKNOWN_TOPIC_OR_PARTITION,
        "topic id": Code.UNKNOWN_TOPIC_ID,
        "group": Code.GROUP_ID_NOT_FOUND,
        "member": Code.UNKNOWN_MEMBER_ID,
        "transactional id": Code.TRANSACTIONAL_ID_NOT_FOUND,
        "": Code.RESOURCE_NOT_FOUND,
    },
    errors.Conflict: {
        "topic": Code.TOPIC_ALREADY_EXISTS,
        "group": Code.NON_EMPTY_GROUP,
        "": Code.INVALID_REQUEST,
    },
    errors.Occupied: {"": Code.GROUP_MAX_SIZE_REACHED},
    errors.Denied: {
        "topic": Code.TOPIC_AUTHORIZATION_FAILED,
        "subject": Code.TOPIC_AUTHORIZATION_FAILED,
        "group": Code.GROUP_AUTHORIZATION_FAILED,
        "transactional id": Code.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        "": Code.CLUSTER_AUTHORIZATION_FAILED,
    },
    errors.LoginFailed: {"": Code.SASL_AUTHENTICATION_FAILED},
    errors.LimitReached: {"": Code.POLICY_VIOLATION},
    errors.Unavailable: {"": Code.KAFKA_STORAGE_ERROR},
    BrokerError: {"": Code.INVALID_REQUEST},
}


class Refused(BrokerError):
    """An error that a handler raises with a Kafka code, because the core has no error for it."""

    def __init__(self, code: Code, text: str) -> None:
        super().__init__(text)
        self.code = code


def code_for(error: BrokerError) -> Code:
    if isinstance(error, Refused):
        return error.code
    if isinstance(error, errors.InjectedRefusal):
        return Code[error.name]
    error_class: type = type(error)
    by_kind = _codes_of(error_class)
    return by_kind.get(error.name if error.kind == "setting" else error.kind, by_kind[""])


def reason(error: BrokerError) -> str:
    """The text for a response's `error_message`."""
    return str(error)[:MAX_REASON]


@cache
def _codes_of(error_class: type) -> dict[str, Code]:
    """Groups and transactions name their errors as Kafka does: `ProducerFenced` is that code."""
    if error_class in _CODES:
        return _CODES[error_class]
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", error_class.__name__).upper()
    if name in Code.__members__:
        return {"": Code[name]}
    return _codes_of(error_class.__bases__[0])
