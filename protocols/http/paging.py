"""Listings: searched by name, sorted by any plain field, and given a page at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from protocols.http.problems import invalid

T = TypeVar("T")
V = TypeVar("V", bound=Struct)


class Listing(Struct, kw_only=True):
    search: Annotated[str, Meta(description="Only names that hold this, in any case.")] = ""
    sort: Annotated[str, Meta(description="A field to sort by; `-` before it descends.")] = ""
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0
    limit: Annotated[int, Meta(ge=0, le=10_000)] = 1000


class Page(Struct, Generic[V]):
    """Part of a listing. `total` counts all that the search matched."""

    items: list[V]
    total: int


def page(
    things: Iterable[T],
    query: Listing,
    name: Callable[[T], str],
    view: Callable[[T], V],
    by_name: bool = True,
) -> Page[V]:
    wanted = query.search.casefold()
    found = [each for each in things if wanted in name(each).casefold()]
    if by_name:
        found.sort(key=name)
    window = slice(query.offset, query.offset + query.limit)
    if not query.sort:
        return Page([view(each) for each in found[window]], len(found))
    field = query.sort.removeprefix("-")
    views = sorted(
        map(view, found), key=lambda each: _rank(each, field), reverse=field != query.sort
    )
    return Page(views[window], len(found))


def _rank(view: Struct, field: str) -> tuple[bool, Any]:
    if field not in view.__struct_fields__ or isinstance(
        value := getattr(view, field), list | tuple | dict | Struct
    ):
        raise invalid("sort", f"sort is {field!r}, which is not a plain field of these items")
    plain = isinstance(value, str | int | float)
    return plain, value if plain else 0
