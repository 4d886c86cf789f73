"""Refusals as RFC 9457 problem documents, and the status that each of the core's errors gets."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Final

import msgspec

from broker import errors
from broker.errors import BrokerError, Invalid

MEDIA_TYPE: Final = "application/problem+json"
RETRY_SOON: Final = {"Retry-After": "1"}  # goes with `Busy`
# An `Invalid` of this kind names the field at fault.
FIELD: Final = "setting"

_STATUSES: Final[dict[type, HTTPStatus]] = {
    errors.TooLarge: HTTPStatus(413),
    errors.Invalid: HTTPStatus.BAD_REQUEST,
    errors.LoginFailed: HTTPStatus.UNAUTHORIZED,
    errors.Denied: HTTPStatus.FORBIDDEN,
    errors.NotFound: HTTPStatus.NOT_FOUND,
    errors.Conflict: HTTPStatus.CONFLICT,
    errors.Locked: HTTPStatus.CONFLICT,
    errors.Occupied: HTTPStatus.CONFLICT,
    errors.Throttled: HTTPStatus.TOO_MANY_REQUESTS,
    errors.LimitReached: HTTPStatus.CONFLICT,
    errors.Unavailable: HTTPStatus.SERVICE_UNAVAILABLE,
    BrokerError: HTTPStatus.BAD_REQUEST,
}


class Reception(msgspec.Struct):
    """How many of a request's messages one destination kept and refused, and why it refused.

    `name` is null for the destinations that the user may not see, which are counted together.
    """

    kind: str
    name: str | None
    kept: int = 0
    refused: int = 0
    reason: str | None = None


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request was refused. `field` is the path of the value at fault, where there is one.

    `refused` lists the messages, by index, that some destination refused, and `destinations` says
    what each destination did.
    """

    type: str
    title: str
    status: int
    detail: str
    field: str | None = None
    refused: list[int] | None = None
    destinations: list[Reception] | None = None


class Refusal(BrokerError):
    """An error with its own HTTP status, because the core has no error for it."""

    def __init__(
        self,
        status: HTTPStatus,
        text: str,
        headers: Mapping[str, str] | None = None,
        refused: list[int] | None = None,
        destinations: list[Reception] | None = None,
    ) -> None:
        super().__init__(text)
        self.status = status
        self.headers = headers or {}
        self.refused = refused
        self.destinations = destinations


def invalid(field: str, text: str) -> Invalid:
    return Invalid(text, FIELD, field)


@contextmanager
def about(field: str) -> Iterator[None]:
    """Blame a field for whatever the core finds invalid in the block."""
    try:
        yield
    except Invalid as error:
        if error.kind == FIELD:
            raise
        raise type(error)(f"{field}: {error}", FIELD, field) from None


def problem_of(error: BrokerError) -> Problem:
    refused = destinations = None
    if isinstance(error, Refusal):
        status, refused, destinations = error.status, error.refused, error.destinations
    else:
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    field = error.name if error.kind == FIELD else None
    detail = str(error).encode(errors="backslashreplace").decode()
    return Problem("about:blank", status.phrase, status.value, detail, field, refused, destinations)
