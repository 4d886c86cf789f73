"""Merges the small blocks that checkpoints leave, starting with the cheapest merges."""

from collections.abc import Iterator
from typing import Final

import msgspec

from broker.store.local.blocks import Block
from broker.store.local.checkpoint import Checkpoint, KeyPage, RowPage
from broker.store.local.geometry import Geometry
from broker.store.local.index import Index
from broker.store.local.rows import ROW

# Merging at every chance would rewrite a growing page at every checkpoint.
SHORTEST_RUN: Final = 4


class Candidate(msgspec.Struct, gc=False):
    """A possible merge. Each log may have one, so the garbage collector does not track them."""

    shard: str
    count: int  # of blocks
    cost: int  # their bytes


class Fold(Candidate):
    page: KeyPage

    def blocks(self) -> list[Block]:
        return list(self.page.blocks)

    def perform(self, index: Index) -> None:
        index.shards[self.shard].keys.fold(self.page)


class Run(Candidate):
    log: int
    pages: list[RowPage]  # all of the log's
    start: int

    def blocks(self) -> list[Block]:
        return [page.block for page in self.pages[self.start : self.start + self.count]]

    def perform(self, index: Index) -> None:
        if found := index.log(self.shard, self.log):
            found.merge(self.pages[self.start : self.start + self.count])


def merge_blocks(index: Index, checkpoint: Checkpoint, geometry: Geometry) -> None:
    """Do one bounded round of merges. The next checkpoint saves the merged blocks."""
    chosen: list[Fold | Run] = []
    budget = geometry.round_bytes
    for candidate in sorted(_candidates(checkpoint, geometry), key=lambda c: c.cost / c.count):
        if budget <= 0:
            break
        chosen.append(candidate)
        budget -= candidate.cost
    index.blocks.prefetch([block for candidate in chosen for block in candidate.blocks()])
    for candidate in chosen:
        with index:
            candidate.perform(index)


def _candidates(checkpoint: Checkpoint, geometry: Geometry) -> Iterator[Fold | Run]:
    for name, shard in checkpoint.shards.items():
        for page in shard.keys:
            if page.deltas:
                yield Fold(name, len(page.blocks), sum(b.length for b in page.blocks), page)
    full = geometry.page_rows * ROW.size
    for name, log, record in checkpoint.logs():
        if len(record.pages) >= SHORTEST_RUN:
            # Tiny pages can join each other without the cost of rewriting a large neighbour.
            yield from _runs(name, log, record.pages, full // 16)
            yield from _runs(name, log, record.pages, full)


def _runs(shard: str, log: int, pages: list[RowPage], capacity: int) -> Iterator[Run]:
    """Runs of neighbours that fit in one page."""
    start = cost = 0
    for at, page in enumerate(pages):
        if cost + page.block.length > capacity:
            if at - start >= SHORTEST_RUN:
                yield Run(shard, at - start, cost, log, pages, start)
            start, cost = at, 0
        cost += page.block.length
    if len(pages) - start >= SHORTEST_RUN:
        yield Run(shard, len(pages) - start, cost, log, pages, start)
