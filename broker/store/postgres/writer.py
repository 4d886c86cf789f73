"""Sends a shard's commits in bounded statements, and deletes what they leave for later.

Everything here runs on the database's thread.
"""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Final

import asyncpg

from broker.store.changes import Change, Erase
from broker.store.interface import Span, overlap
from broker.store.postgres.bodies import Bodies
from broker.store.postgres.connection import Connection, explain
from broker.store.postgres.database import Database
from broker.store.postgres.functions import TOO_MUCH, WALK_ROWS
from broker.store.postgres.statement import STATEMENT_BYTES, Arguments, Commit, Statement

log = logging.getLogger("triwire.cluster")

LOGS_AT_ONCE: Final = 500
SWEEP_AGAIN_SECONDS: Final = 5
NO_LOG: Final = Span(0, 0, 0)

LOGS: Final = f"""
SELECT * FROM triwire.logs WHERE shard = $1 AND log > $2 ORDER BY log LIMIT {WALK_ROWS}
"""
UNUSED_BODY: Final = "SELECT FROM triwire.bodies WHERE shard = $1 AND users = 0 LIMIT 1"
COMMIT: Final = """
SELECT * FROM triwire.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
"""
RECOUNT: Final = "SELECT * FROM triwire.recount($1, $2, $3)"
SWEEP: Final = "SELECT * FROM triwire.sweep($1, $2, $3)"

Seen = Mapping[bytes, bytes | None] | None


class Writer:
    def __init__(self, database: Database, bodies: Bodies, shard: int, epoch: int) -> None:
        self.logs: dict[int, Span] = {}
        self.lock = asyncio.Lock()  # while it is held, nothing else changes the shard
        self._database = database
        self._bodies = bodies
        self._shard = shard
        self._epoch = epoch
        self._changed: dict[int, Span | None] = {}  # by the commit under way; None if deleted
        self._uncounted: set[int] = set()
        self._unswept: set[int] = set()
        self._unused_bodies = False
        self._sweeper: asyncio.Task[None] | None = None
        self._closed = False

    async def load(self) -> None:
        """Read the logs, and take up what an earlier opening left unfinished."""
        last = -1
        while True:
            rows = await self._database.read(LOGS, self._shard, last)
            self._note(rows)
            if len(rows) < WALK_ROWS:
                break
            last = rows[-1]["log"]
        self._unused_bodies = bool(await self._database.read(UNUSED_BODY, self._shard))
        await self._recount()
        self._sweep_soon()

    async def commit(self, changes: list[Change], seen: Seen) -> dict[int, Span | None]:
        """Returns the logs that have changed, with None for those deleted."""
        async with self.lock:
            refusal = overlap(changes, lambda id: self.logs.get(id, NO_LOG).end)
            if refusal is not None:
                raise refusal
            self._changed = {}
            async with self._database.connection() as connection:
                commit = await self._send(connection, changes, seen)
            for body, data in commit.used.values():
                self._bodies.keep(body, data)
            await self._recount()
            # Nobody opens a shard again to finish what its wipe has left.
            if any(map(_wipes, changes)):
                while self._untidy:
                    await self._sweep_once()
            self._sweep_soon()
            return self._changed

    def close(self) -> None:
        self._closed = True
        self._bodies.forget_all()

    @property
    def _untidy(self) -> bool:
        return bool(self._unswept) or self._unused_bodies

    async def _send(self, connection: Connection, changes: list[Change], seen: Seen) -> Commit:
        """Send a commit, as one statement if possible, so that a paused node holds no lock."""
        bodies = self._bodies if self._epoch else None
        commit = Commit(changes, bodies)
        statement = Statement(commit, self.logs)
        arguments = statement.arguments(seen)
        if commit.finished and sum(map(_chunk_size, arguments.chunks)) <= STATEMENT_BYTES:
            try:
                await self._call(connection, commit, arguments, whole=True)
            except asyncpg.PostgresError as error:
                if getattr(error, "sqlstate", None) != TOO_MUCH:
                    raise
            else:
                self._forget_logs(statement.deleted)
                return commit
        await connection.execute("BEGIN")
        while True:
            await self._send_in_steps(connection, commit, arguments)
            self._forget_logs(statement.deleted)
            if commit.finished:
                break
            statement = Statement(commit, self.logs)
            arguments = statement.arguments(seen)
        await connection.run("COMMIT")
        self._bodies.forget(commit.freed)  # until now, a reader could still fetch them
        return commit

    async def _send_in_steps(self, connection: Connection, commit: Commit, rest: Arguments) -> None:
        *early, last = _in_batches(rest.chunks)
        for chunks in early:
            await self._call(connection, commit, Arguments(chunks=chunks))
        # The uses come first, or an erase could free a body that this statement goes on to use.
        if rest.erases:
            first = Arguments(chunks=last, uses=rest.uses, erases=rest.erases)
            while erases := (await self._call(connection, commit, first))["erases"]:
                first = Arguments(erases=list(map(tuple, erases)))
            rest, last = rest._replace(uses=(), erases=()), []
        rest = rest._replace(chunks=last)
        while drops := (await self._call(connection, commit, rest))["drops"]:
            spans = [(id, *self.logs[id][:2], 0) for id in {drop["log"] for drop in drops}]
            rest = Arguments(spans=spans, drops=list(map(tuple, drops)))

    async def _call(
        self, connection: Connection, commit: Commit, arguments: Arguments, whole: bool = False
    ) -> asyncpg.Record:
        (outcome,) = await connection.run(COMMIT, self._shard, self._epoch, whole, *arguments)
        self._note(outcome["changed"])
        if unused := outcome["unused"]:
            self._bodies.forget(unused)
            commit.forget(set(unused))
            self._unused_bodies = outcome["more"]
        return outcome

    def _note(self, rows: Iterable[asyncpg.Record]) -> None:
        for _, id, start, stop, size, swept, counted, deleted in rows:
            if not deleted:
                self.logs[id] = self._changed[id] = Span(start, stop, size)
            if swept is not None:
                self._unswept.add(id)
            if counted is None:
                self._uncounted.discard(id)
            else:
                self._uncounted.add(id)

    def _forget_logs(self, deleted: Iterable[int]) -> None:
        for id in deleted:
            self.logs.pop(id, None)
            self._uncounted.discard(id)
            self._changed[id] = None

    async def _recount(self) -> None:
        while logs := list(islice(self._uncounted, LOGS_AT_ONCE)):
            self._note(await self._database.write(RECOUNT, self._shard, self._epoch, logs))

    def _sweep_soon(self) -> None:
        if self._untidy and (self._sweeper is None or self._sweeper.done()):
            self._sweeper = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        """Delete removed entries and unused bodies, taking turns with the commits."""
        while True:
            try:
                async with self.lock:
                    if self._closed or not self._untidy or self._uncounted:
                        return
                    await self._sweep_once()
            except Exception as error:  # the rows stay marked, so nothing is lost by waiting
                self._bodies.forget_all()  # it may have freed any of them
                self._unused_bodies = True
                if not self._closed:
                    log.warning("removed entries cannot be deleted yet: %s", explain(error))
                    await asyncio.sleep(SWEEP_AGAIN_SECONDS)

    async def _sweep_once(self) -> None:
        logs = list(islice(self._unswept, LOGS_AT_ONCE))
        ((clean, unused, more),) = await self._database.write(SWEEP, self._shard, self._epoch, logs)
        self._unswept.difference_update(clean)
        self._bodies.forget(unused)
        self._unused_bodies = more


def _wipes(change: Change) -> bool:
    return isinstance(change, Erase) and not change.start and change.stop >= b"\xff"


def _chunk_size(chunk: tuple[Any, ...]) -> int:
    return len(chunk[2])


def _in_batches(chunks: Iterable[tuple[object, ...]]) -> Iterator[list[tuple[object, ...]]]:
    """At least one list, each of which one statement may carry."""
    batch: list[tuple[object, ...]] = []
    total = 0
    for chunk in chunks:
        if total + _chunk_size(chunk) > STATEMENT_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(chunk)
        total += _chunk_size(chunk)
    yield batch
