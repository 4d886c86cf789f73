"""Listings: searched by name, sorted by any plain field, and given a page at a time."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from protocols.http.call import Call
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


async def page(
    call: Call,
    things: Iterable[T],
    query: Listing,
    name: Callable[[T], str],
    view: Callable[[T], V],
    by_name: bool = True,
    also: Callable[[T], str] = lambda _: "",
) -> Page[V]:
    """`also` gives the text, besides its name, in which `search` looks."""
    wanted = query.search.casefold()
    named = await call.each((name(each), each) for each in list(things))
    if by_name:
        named.sort(key=itemgetter(0))
    found = [each for _, each in named]
    if wanted:
        texts = await call.each(f"{text}\n{also(each)}".casefold() for text, each in named)
        found = [each for text, each in zip(texts, found, strict=True) if wanted in text]
    window = slice(query.offset, query.offset + query.limit)
    if not query.sort:
        return Page(await call.each(map(view, found[window])), len(found))
    field = query.sort.removeprefix("-")
    ranked = await call.each((_rank(each, field), each) for each in map(view, found))
    ranked.sort(key=itemgetter(0), reverse=field != query.sort)
    return Page([each for _, each in ranked[window]], len(found))


def _rank(view: Struct, field: str) -> tuple[bool, Any]:
    if field not in view.__struct_fields__ or isinstance(
        value := getattr(view, field), list | tuple | dict | Struct
    ):
        raise invalid("sort", f"sort is {field!r}, which is not a plain field of these items")
    plain = isinstance(value, str | int | float)
    return plain, value if plain else 0
