"""Joins the small blocks that checkpoints leave, those first that save most for least work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final, NamedTuple

from broker.store.local.blocks import Block
from broker.store.local.checkpoint import Checkpoint, RowPage
from broker.store.local.geometry import Geometry
from broker.store.local.index import Index
from broker.store.local.rows import ROW

# Merging at every chance would rewrite a growing page at every checkpoint.
SHORTEST_RUN: Final = 4


class Merge(NamedTuple):
    blocks: Sequence[Block]
    perform: Callable[[], None]

    @property
    def cost(self) -> int:
        return sum(block.length for block in self.blocks)


def merge_blocks(index: Index, checkpoint: Checkpoint, geometry: Geometry) -> None:
    """The merged blocks are saved by the next checkpoint."""
    merges = sorted(_merges(index, checkpoint, geometry), key=lambda m: m.cost / len(m.blocks))
    chosen: list[Merge] = []
    budget = geometry.upkeep
    for merge in merges:
        if budget <= 0:
            break
        chosen.append(merge)
        budget -= merge.cost
    index.blocks.prefetch([block for merge in chosen for block in merge.blocks])
    for merge in chosen:
        with index:
            merge.perform()


def _merges(index: Index, checkpoint: Checkpoint, geometry: Geometry) -> Iterator[Merge]:
    def merge_rows(shard: str, log: int, run: list[RowPage]) -> None:
        if found := index.log(shard, log):
            found.merge(run)

    for name, shard in checkpoint.shards.items():
        for page in shard.keys:
            if page.deltas:
                yield Merge(page.blocks, partial(index.shards[name].keys.fold, page))
    full = geometry.page_rows * ROW.size
    for name, log, record in checkpoint.logs():
        if len(record.pages) >= SHORTEST_RUN:
            # Tiny pages can join each other without the cost of rewriting a large neighbour.
            for run in (*_runs(record.pages, full // 16), *_runs(record.pages, full)):
                yield Merge([page.block for page in run], partial(merge_rows, name, log, run))


def _runs(pages: list[RowPage], capacity: int) -> Iterator[list[RowPage]]:
    """Runs of neighbours that fit in one page."""
    start = length = 0
    for at, page in enumerate(pages):
        length += page.block.length
        if length > capacity:
            if at - start >= SHORTEST_RUN:
                yield pages[start:at]
            start, length = at, page.block.length
    if len(pages) - start >= SHORTEST_RUN:
        yield pages[start:]
