"""Listings with RabbitMQ's parameters: a name filter, sorting, pages and `columns`."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from broker.access import Expression
from broker.node import Client
from protocols.http.management.call import Call
from protocols.http.management.gathering import from_vhosts
from protocols.http.management.routes import Row
from protocols.http.problems import about
from protocols.http.relaying import wants_part

T = TypeVar("T")
Listed = list[Row] | Row
# A row of this node's is made only once it is known to be on the page.
Entry = Row | Callable[[], Row]


class Columns(Struct):
    """`columns` are the fields wanted, separated by commas. A dot leads into a field."""

    columns: Annotated[str, Meta(max_length=4000)] = ""


class Filter(Columns):
    """With a `page`, the answer is a page of the items that `name` matches."""

    page: Annotated[int, Meta(ge=0, le=2**31)] = 0
    page_size: Annotated[int, Meta(ge=1, le=500)] = 100
    name: Annotated[str, Meta(max_length=1000)] = ""
    use_regex: bool = False
    sort: Annotated[str, Meta(max_length=200)] = ""
    sort_reverse: bool = False


async def in_vhosts(
    call: Call,
    query: Filter,
    vhost: str | None,
    things: Callable[[Client], Iterable[tuple[str, T]] | Awaitable[Iterable[tuple[str, T]]]],
    view: Callable[[Client, T], Row],
) -> Listed:
    """List what `things` gives, each with its name, in one vhost or in all."""
    matches = _matcher(query)

    async def collect(client: Client) -> tuple[int, list[Entry]]:
        found = things(client)
        named = list(await found if isinstance(found, Awaitable) else found)
        kept = await call.each(matches(name) for name, _ in named)
        entries: list[Entry] = [
            partial(view, client, each) for (_, each), keep in zip(named, kept, strict=True) if keep
        ]
        if vhost is None and wants_part(call.request):
            entries = await call.each(map(_row, entries))
        return len(named), entries

    parts = (await from_vhosts(call, collect, vhost)).values()
    entries = [entry for _, its in parts for entry in its]
    return await _arranged(call, query, entries, sum(total for total, _ in parts))


async def of_rows(call: Call, query: Filter, rows: list[Row]) -> Listed:
    matches = _matcher(query)
    kept = await call.each(matches(each.get("name", "")) for each in rows)
    entries: list[Entry] = [each for each, keep in zip(rows, kept, strict=True) if keep]
    return await _arranged(call, query, entries, len(rows))


def selected(row: Row, query: Columns) -> Row:
    return _select(row, _paths(query)) if query.columns else row


def _matcher(query: Filter) -> Callable[[str], bool]:
    """As on RabbitMQ, `name` is looked for in any case, and only for a page."""
    if query.page and query.use_regex:
        with about("name"):
            return Expression(query.name, caseless=True).search
    wanted = query.name.lower() if query.page else ""
    return lambda name: wanted in name.lower()


async def _arranged(call: Call, query: Filter, entries: list[Entry], total: int) -> Listed:
    if query.sort:
        path = query.sort.split(".")
        rows = await call.each(map(_row, entries))
        entries = [*sorted(rows, key=lambda row: _rank(row, path))]
    if query.sort_reverse:
        entries.reverse()
    size, paths = query.page_size, _paths(query)
    shown = entries[(query.page - 1) * size : query.page * size] if query.page else entries
    items = await call.each(_select(_row(each), paths) if paths else _row(each) for each in shown)
    if not query.page:
        return items
    return {
        "items": items,
        "page": query.page,
        "page_size": size,
        "page_count": -(-len(entries) // size),
        "item_count": len(items),
        "filtered_count": len(entries),
        "total_count": total,
    }


def _row(entry: Entry) -> Row:
    return entry if isinstance(entry, dict) else entry()


def _paths(query: Columns) -> list[list[str]]:
    return [each.strip().split(".") for each in query.columns.split(",") if each.strip()]


def _select(value: Any, paths: list[list[str]]) -> Any:
    if isinstance(value, list) and all(paths):
        return [_select(each, paths) for each in value]
    if not isinstance(value, dict) or not all(paths):
        return value
    inner: dict[str, list[list[str]]] = {}
    for first, *rest in paths:
        if first in value:
            inner.setdefault(first, []).append(rest)
    return {name: _select(value[name], rests) for name, rests in inner.items()}


def _rank(value: Any, path: list[str]) -> tuple[int, Any]:
    """What has no such field sorts first, then numbers, then text."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if isinstance(value, str):
        return 2, value
    return (1, value) if isinstance(value, int | float) else (0, 0)
