"""The keys of one shard, in pages by key range. Setting a key reads nothing."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Final

import msgspec

from broker.store.interface import Pairs
from broker.store.local.blocks import Blocks
from broker.store.local.checkpoint import KeyPage
from broker.store.local.geometry import Geometry

Changes = dict[bytes, bytes | None]

# Loading asks for a few kinds of key for each queue in turn, so a few pages are kept decoded.
SORTED_PAGES: Final = 4

_encode: Final = msgspec.msgpack.Encoder().encode
_decode: Final = msgspec.msgpack.Decoder(Changes).decode


class KeyIndex:
    def __init__(self, blocks: Blocks, geometry: Geometry, pages: list[KeyPage]) -> None:
        self._blocks = blocks
        self._geometry = geometry
        # Three lists in step: each page, its floor, and what has changed since it was frozen.
        self._pages = list(pages)
        self._floors = [page.floor for page in pages]
        self._changes: list[Changes] = [{} for _ in pages]
        self._sorted: dict[bytes, Pairs] = {}  # by floor; the least recently used first

    def put(self, key: bytes, value: bytes | None) -> None:
        at = bisect_right(self._floors, key) - 1
        changes = self._changes[at]
        changes[key] = value
        self._sorted.pop(self._floors[at], None)
        if len(changes) > self._geometry.page_changes:
            self._rewrite(at, at + 1, self._pairs(at))

    def erase(self, start: bytes, stop: bytes) -> None:
        covered = self._covering(start, stop)
        for at in {*covered[:1], *covered[-1:]}:
            pairs = self._pairs(at)
            doomed = _within(pairs, start, stop)
            self._changes[at].update((key, None) for key, _ in pairs[doomed])
            del pairs[doomed]  # They are remembered, and the next erasure may be nearby.
        if len(covered) > 2:
            self._rewrite(covered[1], covered[-1], [])

    def between(self, start: bytes, stop: bytes, limit: int) -> Pairs:
        """The first so many pairs in `[start, stop)`."""
        found: Pairs = []
        emptied: list[int] = []
        for at in self._covering(start, stop):
            if len(found) >= limit:
                break
            pairs = self._pairs(at)
            found += pairs[_within(pairs, start, stop)]
            if not pairs:
                emptied.append(at)
        # Keys that are deleted in order would leave each scan more dead pages to walk through.
        for at in reversed(emptied):
            self._rewrite(at, at + 1, [])
        return found[:limit]

    def everything(self) -> Iterator[tuple[bytes, bytes]]:
        for at in range(len(self._pages)):
            yield from self._pairs(at)

    def fold(self, page: KeyPage) -> None:
        """Work a page's deltas into its base, unless it has been rewritten meanwhile."""
        at = bisect_right(self._floors, page.floor) - 1
        if self._pages[at] is page:
            self._rewrite(at, at + 1, self._pairs(at))

    def freeze(self) -> list[KeyPage]:
        for at, changes in enumerate(self._changes):
            if changes:
                page = self._pages[at]
                delta = self._blocks.add(_encode(changes))
                self._pages[at] = KeyPage(page.floor, page.base, (*page.deltas, delta))
                changes.clear()
        self._sorted.clear()  # Or an idle shard would hold on to them, large values and all.
        return list(self._pages)

    def _covering(self, start: bytes, stop: bytes) -> range:
        if start >= stop:
            return range(0)
        return range(bisect_right(self._floors, start) - 1, bisect_left(self._floors, stop))

    def _pairs(self, at: int) -> Pairs:
        page = self._pages[at]
        pairs = self._sorted.pop(page.floor, None)
        if pairs is None:
            merged: Changes = {}
            for data in self._blocks.load(page.blocks):
                merged.update(_decode(data))
            merged.update(self._changes[at])
            pairs = [(key, value) for key in sorted(merged) if (value := merged[key]) is not None]
        self._sorted[page.floor] = pairs
        if len(self._sorted) > SORTED_PAGES:
            del self._sorted[next(iter(self._sorted))]
        return pairs

    def _rewrite(self, low: int, high: int, pairs: Pairs) -> None:
        """Put the pairs in place of some pages. With none, the page before takes their range."""
        for old in self._pages[low:high]:
            self._sorted.pop(old.floor, None)
            for block in old.blocks:
                self._blocks.retire(block)
        floor = self._floors[low]
        pages = [
            KeyPage(run[0][0] if number else floor, self._blocks.add(_encode(dict(run))))
            for number, run in enumerate(self._split(pairs))
        ]
        if not pages and not low:
            pages = [KeyPage(floor)]
        self._pages[low:high] = pages
        self._floors[low:high] = [page.floor for page in pages]
        self._changes[low:high] = [{} for _ in pages]

    def _split(self, pairs: Pairs) -> Iterator[Pairs]:
        """Halving leaves room in every page, and ends with a large value in a page of its own."""
        size = sum([len(key) + len(value) for key, value in pairs])
        if len(pairs) > 1 and size > self._geometry.page_bytes:
            yield from self._split(pairs[: len(pairs) // 2])
            yield from self._split(pairs[len(pairs) // 2 :])
        elif pairs:
            yield pairs


def _within(pairs: Pairs, start: bytes, stop: bytes) -> slice:
    return slice(bisect_left(pairs, (start,)), bisect_left(pairs, (stop,)))
