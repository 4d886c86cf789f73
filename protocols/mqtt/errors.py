"""Maps each of the core's errors to MQTT's reason codes."""

from typing import Final

from broker import errors
from broker.sessions import TakenOver
from protocols.mqtt.codec import reasons
from protocols.mqtt.codec.reasons import ADMINISTRATIVE_ACTION

# By error: the code in a CONNACK, in a SUBACK, and in a DISCONNECT. The first that fits counts.
_CODES: Final[list[tuple[type[errors.BrokerError], int, int, int]]] = [
    (TakenOver, reasons.FAILURE, reasons.FAILURE, reasons.SESSION_TAKEN_OVER),
    (errors.TokenExpired, reasons.BAD_CREDENTIALS, reasons.FAILURE, reasons.MAXIMUM_CONNECT_TIME),
    (errors.LoginFailed, reasons.BAD_CREDENTIALS, reasons.NOT_AUTHORIZED, reasons.NOT_AUTHORIZED),
    (errors.Denied, reasons.NOT_AUTHORIZED, reasons.NOT_AUTHORIZED, reasons.NOT_AUTHORIZED),
    (errors.Locked, reasons.NOT_AUTHORIZED, reasons.NOT_AUTHORIZED, reasons.NOT_AUTHORIZED),
    (errors.Invalid, reasons.INVALID_TOPIC, reasons.INVALID_FILTER, reasons.INVALID_TOPIC),
    (errors.NotFound, reasons.NOT_AUTHORIZED, reasons.INVALID_FILTER, ADMINISTRATIVE_ACTION),
    (errors.Occupied, reasons.QUOTA_EXCEEDED, reasons.QUOTA_EXCEEDED, reasons.QUOTA_EXCEEDED),
    (errors.LimitReached, reasons.QUOTA_EXCEEDED, reasons.QUOTA_EXCEEDED, reasons.QUOTA_EXCEEDED),
    (errors.ClosedByOperator, reasons.SERVER_UNAVAILABLE, reasons.FAILURE, ADMINISTRATIVE_ACTION),
    (errors.Unavailable, reasons.SERVER_UNAVAILABLE, reasons.FAILURE, reasons.SHUTTING_DOWN),
    (errors.BrokerError, reasons.FAILURE, reasons.FAILURE, ADMINISTRATIVE_ACTION),
]


def connack_code(error: errors.BrokerError) -> int:
    return _row(error)[0]


def suback_code(error: errors.BrokerError) -> int:
    return _row(error)[1]


def disconnect_code(error: errors.BrokerError) -> int:
    return _row(error)[2]


def _row(error: errors.BrokerError) -> tuple[int, int, int]:
    return next(row[1:] for row in _CODES if isinstance(error, row[0]))
