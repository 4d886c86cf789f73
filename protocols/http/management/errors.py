"""Refusals with RabbitMQ's statuses, and its `error` and `reason` beside the problem's fields."""

from http import HTTPStatus
from typing import Final

from msgspec.structs import asdict

from broker.errors import BrokerError, LoginFailed
from protocols.http import problems
from protocols.http.problems import Problem, Refusal

_ERRORS: Final = {
    HTTPStatus.UNAUTHORIZED: "not_authorised",
    HTTPStatus.FORBIDDEN: "not_authorised",
    HTTPStatus.NOT_FOUND: "Object Not Found",
}


class RabbitProblem(Problem, kw_only=True):
    error: str
    reason: str


def problem_of(error: BrokerError, method: str) -> Problem:
    problem = problems.problem_of(error)
    status = HTTPStatus(problem.status)
    if status is HTTPStatus.CONFLICT:
        status = HTTPStatus.BAD_REQUEST
    word = _ERRORS.get(status, status.name.lower())
    if status is HTTPStatus.NOT_FOUND and method in ("PUT", "POST"):
        word = "not_found"
    elif problem.field in ("page", "page_size"):
        word = "invalid_pagination_parameters"
    elif isinstance(error, LoginFailed):
        word = "not_authorized"
    reason = "Not Found" if word == _ERRORS[HTTPStatus.NOT_FOUND] else problem.detail
    fields = asdict(problem)
    fields.update(status=status.value, title=status.phrase)
    return RabbitProblem(**fields, error=word, reason=reason)


def not_served(what: str) -> Refusal:
    return Refusal(HTTPStatus.NOT_IMPLEMENTED, f"Triwire has no {what}")
