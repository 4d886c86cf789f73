"""Conditional writes: `ETag`, `If-Match` and `If-None-Match` (RFC 9110, section 13).

Any path with a GET and a PUT has them. A tag covers the fields that the PUT can set, so that
traffic, which changes only the counts in a view, never spoils an edit.
"""

import asyncio
from collections.abc import Iterable
from hashlib import blake2b
from http import HTTPStatus
from typing import Any, Final, NamedTuple
from weakref import WeakValueDictionary

from msgspec import Struct, json

from broker.errors import NotFound
from protocols.http.call import Call
from protocols.http.declarations import shared_fields
from protocols.http.operation import Operation
from protocols.http.problems import Refusal
from protocols.http.request import Request
from protocols.http.validation import read_query

IF_MATCH: Final = "If-Match"
IF_NONE_MATCH: Final = "If-None-Match"
ANY: Final = "*"


class Resource(NamedTuple):
    get: Operation
    settings: type[Struct]

    def tag(self, view: Struct) -> str:
        encoded = json.encode(shared_fields(view, self.settings), order="deterministic")
        return f'"{blake2b(encoded, digest_size=12).hexdigest()}"'


def resources(operations: Iterable[Operation]) -> dict[str, Resource]:
    """Find, by path, the things whose view shows what their PUT sets."""
    by_request = {(each.method, each.path): each for each in operations}
    found = {}
    for (method, path), put in by_request.items():
        get = by_request.get(("GET", path))
        if method == "PUT" and get and _fields(put.body) & _fields(get.result):
            found[path] = Resource(get, put.body)  # type: ignore[arg-type]
    return {path: each for path, each in found.items() if path.startswith("/v1/")}


def _fields(kind: object) -> set[str]:
    return set(getattr(kind, "__struct_fields__", ()))


class Conditions:
    def __init__(self, operations: Iterable[Operation]) -> None:
        self._resources = resources(operations)
        # A write may wait before it takes effect, as for a password's hash.
        self._writing = WeakValueDictionary[tuple[str, ...], asyncio.Lock]()

    async def run(
        self, call: Call, request: Request, operation: Operation, arguments: dict[str, Any]
    ) -> Any:
        """Call an operation's handler, unless it is a write whose condition does not hold."""
        resource = self._resources.get(operation.path)
        wanted, unwanted = _tags(request, IF_MATCH), _tags(request, IF_NONE_MATCH)
        if resource is None or operation.method == "GET" or not (wanted or unwanted):
            return await operation.handler(call, **arguments)
        names = {name: arguments[name] for name in operation.parameters}
        async with self._writing.setdefault((operation.path, *names.values()), asyncio.Lock()):
            what = " of ".join(f"{kind} {name!r}" for kind, name in reversed(names.items()))
            current = await _current(call, resource, names)
            _check(current, wanted, unwanted, what.removeprefix("name ") or "it")
            call.leave()  # the write may be the one that deletes the namespace
            return await operation.handler(call, **arguments)

    def headers(self, operation: Operation, result: object) -> dict[str, str]:
        resource = self._resources.get(operation.path)
        if resource is None or not isinstance(result, Struct):
            return {}
        return {"ETag": resource.tag(result)} if operation.result is resource.get.result else {}


def _tags(request: Request, header: str) -> list[str]:
    """A proxy that compresses an answer marks its tag as weak, so that mark is ignored."""
    lines = request.headers(header)
    return [tag.strip().removeprefix("W/") for line in lines for tag in line.split(",")]


async def _current(call: Call, resource: Resource, names: dict[str, str]) -> str | None:
    query = {} if resource.get.query is None else {"query": read_query({}, resource.get.query)}
    try:
        return resource.tag(await resource.get.handler(call, **names, **query))
    except NotFound:
        return None


def _check(current: str | None, wanted: list[str], unwanted: list[str], what: str) -> None:
    if wanted and current is None:
        text = f"{what} does not exist; it may have been deleted since it was read ({IF_MATCH})"
    elif wanted and ANY not in wanted and current not in wanted:
        text = f"{what} has been changed since it was read ({IF_MATCH})"
    elif current is not None and (ANY in unwanted or current in unwanted):
        text = f"{what} exists already ({IF_NONE_MATCH})"
    else:
        return
    raise Refusal(HTTPStatus.PRECONDITION_FAILED, text)
