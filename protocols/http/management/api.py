"""Finds a request's route, checks its login and its tag, and runs it."""

from http import HTTPStatus
from typing import Any, Final

from broker.access import audit
from broker.errors import Denied
from protocols.http.authentication import authenticate
from protocols.http.call import Service
from protocols.http.definitions.document import Definitions
from protocols.http.management import (
    bindings,
    connections,
    definitions,
    exchanges,
    health,
    limits,
    messages,
    nodes,
    permissions,
    policies,
    queues,
    users,
    vhosts,
)
from protocols.http.management.amqp import AmqpGateway
from protocols.http.management.call import Call
from protocols.http.management.gathering import Part
from protocols.http.management.routes import Reply, Route
from protocols.http.operation import segments_of
from protocols.http.problems import Refusal
from protocols.http.request import Request
from protocols.http.validation import read_body, read_query

_FILES: Final = (
    *(queues, exchanges, bindings, messages, policies, vhosts, users, permissions, limits),
    *(connections, nodes, health, definitions),
)
ROUTES: Final[list[Route]] = [each for file in _FILES for each in file.route.declared]
# The OpenAPI document has the routes that monitors poll. RabbitMQ's own reference has the rest.
DESCRIBED: Final = [
    each.operation for each in ROUTES if "rabbit_" in each.operation.handler.__name__
]


def serves(path: str) -> bool:
    return path == "/api" or path.startswith("/api/")


class ManagementApi:
    def __init__(self, service: Service, amqp: AmqpGateway | None) -> None:
        self._service = service
        self._amqp = amqp

    async def answer(self, request: Request) -> Reply:
        """The reply, once all that the request has changed or has seen is on disk."""
        found = _resolve(request.method, request.path)
        if found is None or self._amqp is None:
            # Not 404, which clients take to mean that what they wanted deleted is gone.
            what = f"{request.method} {request.path[:200]} of RabbitMQ's management API"
            raise Refusal(HTTPStatus.NOT_IMPLEMENTED, f"Triwire does not serve {what}")
        (route, arguments), identity = found, await authenticate(self._service, request)
        call = Call(self._service, identity, request, self._amqp)
        call.require_tag(route.needs)
        operation = route.operation
        if operation.query is not None:
            arguments["query"] = read_query(request.query(), operation.query)
        if operation.body is not None:
            data = await request.body()
            if operation.body is Definitions:
                data = definitions.uploaded(request.header("Content-Type"), data)
            arguments["body"] = read_body(data, operation.body)
        call.check_welcome()
        try:
            result = await operation.handler(call, **arguments)
        except Part as part:
            result = part.value
        except Denied as error:
            if not (call.user.tags or call.user.admin):  # 403, as on Triwire's other routes
                raise
            raise Refusal(HTTPStatus.UNAUTHORIZED, str(error)) from None
        if operation.audited:
            who = {"by": call.user.name, "host": call.host, "at": arguments.get("vhost", "")}
            audit("changed", request=f"{request.method} {request.path}", **who)
        await call.durable()
        if isinstance(result, Reply):
            return result
        return Reply(HTTPStatus.NO_CONTENT if result is None else HTTPStatus.OK, result)


def _resolve(method: str, raw_path: str) -> tuple[Route, dict[str, Any]] | None:
    segments = segments_of(raw_path.rstrip("/"))  # Flower asks for /api/queues//
    method = "GET" if method == "HEAD" else method
    for route in ROUTES:
        values = route.operation.match(segments) if route.operation.method == method else None
        if values is not None:
            return route, values
    return None
