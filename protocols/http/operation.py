"""How a route is declared: its handler's annotations validate requests and describe it too.

A handler takes `call`, then its path's parameters by name, and `query` and `body` if it has any.
"""

import inspect
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any, Final, TypeVar, get_type_hints
from urllib.parse import unquote

from broker.errors import Invalid, NotFound
from protocols.http.problems import Refusal

# The tag of the routes that wait for no commit, so that they answer while a disk is stuck.
MONITORING: Final = "Monitoring"
# The tag of the routes whose bodies count against the memory budget until they are on disk.
SEND: Final = "Send"
# The tag of the routes that exist only with the setting `testing`.
TESTING: Final = "Test kit"
JSON: Final = "application/json"
JSON_LINES: Final = "application/x-ndjson"  # the handler is an asynchronous generator of bytes

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Operation:
    def __init__(
        self, tag: str, request: str, handler: Callable[..., Any], media_type: str, audited: bool
    ) -> None:
        self.tag = tag
        self.method, self.path = request.split()
        self.handler = handler
        self.media_type = media_type
        self.audited = audited
        self.segments = self.path.split("/")[1:]
        self.parameters = [each[1:-1] for each in self.segments if each.startswith("{")]
        about_topics = self.path.startswith(("/v1/topics", "/v1/groups"))
        self.shows_topics = about_topics and tag != SEND and not self.path.endswith("/ack")
        self.summary, _, self.description = (inspect.getdoc(handler) or "").partition("\n\n")
        hints = get_type_hints(handler)
        self.query = hints.get("query")
        self.body = hints.get("body")
        self.result = None if hints["return"] is type(None) else hints["return"]

    def match(self, segments: list[str]) -> dict[str, str] | None:
        if len(segments) != len(self.segments):
            return None
        values: dict[str, str] = {}
        for wanted, given in zip(self.segments, segments, strict=True):
            if wanted.startswith("{") and given:
                values[wanted[1:-1]] = given
            elif wanted != given:
                return None
        return values


class Routes:
    """The operations of one file, which the OpenAPI document groups under a tag."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.operations: list[Operation] = []

    def __call__(
        self, request: str, *, media_type: str = JSON, audited: bool = False
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.operations.append(Operation(self.tag, request, handler, media_type, audited))
            return handler

        return register


def segments_of(raw_path: str) -> list[str]:
    """The path is split before it is decoded, so that a name may hold `%2F`."""
    try:
        return [unquote(each, errors="strict") for each in raw_path.split("/")[1:]]
    except UnicodeError:
        raise Invalid("the path is not UTF-8") from None


def resolve(
    operations: Iterable[Operation], method: str, raw_path: str
) -> tuple[Operation, dict[str, str]]:
    segments, allowed = segments_of(raw_path), []
    for operation in operations:
        values = operation.match(segments)
        if values is not None:
            if operation.method == ("GET" if method == "HEAD" else method):
                return operation, values
            allowed.append(operation.method)
    if not allowed:
        raise NotFound(f"nothing is at {raw_path!r}; /v1/openapi.json lists what there is")
    methods = ", ".join(allowed)
    text = f"{raw_path!r} takes {methods}, not {method}"
    raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, text, {"Allow": methods})
