"""Which handler serves which API. ApiVersions lists exactly what is registered here."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Final, TypeVar

from broker.shard import Sliced, Task
from protocols.kafka import apis
from protocols.kafka.call import Call
from protocols.kafka.codec import Api, Struct
from protocols.kafka.codes import Code

Request = TypeVar("Request", bound=Struct)
Response = TypeVar("Response", bound=Struct)

Serve = Callable[[Call[Response], Request], Response | Task[Response] | None]
Refuse = Callable[[Request, Code, str], Response]


@dataclass(frozen=True)
class ApiHandler:
    api: Api[Any, Any]
    serve: Serve[Any, Any]
    refuse: Refuse[Any, Any]
    before_login: bool


_HANDLERS: Final[dict[int, ApiHandler]] = {}


def serves(
    api: Api[Request, Response],
    *,
    refuse: Refuse[Request, Response] | None = None,
    before_login: bool = False,
) -> Callable[[Serve[Response, Request]], Serve[Response, Request]]:
    """Register a handler. It returns its response, or None and answers through the call.

    A handler whose work grows with the request is a coroutine, and awaits `call.pace`.

    `refuse` builds the response when the handler raises. Without it the response must have an
    `error_code`, and defaults for everything else.
    """

    def register(serve: Serve[Response, Request]) -> Serve[Response, Request]:
        _HANDLERS[api.key] = ApiHandler(api, serve, refuse or _plain_refusal(api), before_login)
        return serve

    return register


@cache
def handlers() -> dict[int, ApiHandler]:
    """Every handler by API key."""
    for _ in loading():
        pass
    return _HANDLERS


def loaded() -> bool:
    """Whether the handlers are imported yet. They load on first use, to keep start-up quick."""
    return handlers.cache_info().currsize > 0


def loading() -> Sliced[None]:
    """Import the handlers, a module in each slice."""
    for module in pkgutil.iter_modules(apis.__path__):
        importlib.import_module(f"{apis.__name__}.{module.name}")
        yield


def _plain_refusal(api: Api[Any, Any]) -> Refuse[Any, Any]:
    fields = api.response.__struct_fields__
    if "error_code" not in fields:
        raise TypeError(f"{api.name} has no error code of its own, so it needs `refuse`")

    def refuse(request: Struct, code: Code, text: str) -> Any:
        explained = {"error_message": text} if "error_message" in fields else {}
        return api.response(error_code=code, **explained)

    return refuse
