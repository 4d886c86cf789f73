"""How a route of the management API is declared, with the tag that its caller needs."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any, Final, NamedTuple

from msgspec import Struct

from protocols.http.management.call import MANAGEMENT
from protocols.http.operation import JSON, Handler, Operation

TITLE: Final = "RabbitMQ's management API"

Row = dict[str, Any]
# Erlang writes an empty table as an empty list, and clients send back what they were given.
Table = dict[str, Any] | tuple[()] | None
Tags = str | list[str]


class Body(Struct):
    """A request's body. As on RabbitMQ, a number or a boolean may be given as text."""

    @staticmethod
    def tidied(value: Any) -> Any:
        return value


class Reply(NamedTuple):
    """What a handler returns if its status is not the usual 200, or 204 for None."""

    status: HTTPStatus
    value: Any = None
    headers: Mapping[str, str] = {}


class Route(NamedTuple):
    operation: Operation
    needs: str


class ManagementRoutes:
    """The routes of one file. A handler may serve several, and by default each `needs` one tag."""

    def __init__(self, needs: str = MANAGEMENT) -> None:
        self.declared: list[Route] = []
        self._needs = needs

    def __call__(
        self, *requests: str, needs: str | None = None, audited: bool = False
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            operations = (Operation(TITLE, each, handler, JSON, audited) for each in requests)
            self.declared += [Route(each, needs or self._needs) for each in operations]
            return handler

        return register


def made(new: bool) -> Reply:
    return Reply(HTTPStatus.CREATED if new else HTTPStatus.NO_CONTENT)


def split_tags(tags: Tags) -> tuple[str, ...]:
    words = tags.split(",") if isinstance(tags, str) else tags
    return tuple(dict.fromkeys(filter(None, map(str.strip, words))))
