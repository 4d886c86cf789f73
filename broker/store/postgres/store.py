"""The store behind `--store postgresql://…`."""

import asyncio
import concurrent.futures
import logging
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Final

import asyncpg

from broker.store.cluster import CATALOGUE, Bulk, NodeInfo
from broker.store.interface import ShardStore, StoreError, Usage
from broker.store.postgres import schema
from broker.store.postgres.bodies import BodyCache
from broker.store.postgres.connection import IDLE_TRANSACTION_SECONDS
from broker.store.postgres.database import Database, Post
from broker.store.postgres.lease import Lease
from broker.store.postgres.shard import PostgresShard
from broker.store.tier import POINTERS

log = logging.getLogger("triwire.cluster")

START_LOCK: Final = 0x74726977_00000002  # "triw"
# A node that hangs while starting holds up the others no longer than this.
START_WAIT_SECONDS: Final = 30
LAST_COMMITS_SECONDS: Final = 5
CLEAN_UP_SECONDS: Final = 1

STANDBYS: Final = "SELECT current_setting('synchronous_standby_names')"
# It writes, so once it has returned, all that the shard holds is replicated.
CLAIM: Final = "SELECT id, epoch FROM triwire.claim_shard($1, $2)"
DATE: Final = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint"
IDENTITY: Final = """
SELECT oid || ':' || 'triwire.shards'::regclass::oid FROM pg_database
WHERE datname = current_database()
"""
HAS_POINTERS: Final = f"SELECT FROM triwire.logs WHERE log & {POINTERS} > 0 AND size > 0 LIMIT 1"
GET_SECRET: Final = "SELECT value FROM triwire.secrets WHERE name = $1"
PUT_SECRET: Final = "INSERT INTO triwire.secrets VALUES ($1, $2) ON CONFLICT DO NOTHING"


class PostgresStore:
    """Nodes start one at a time, from here until `started`, as each may write first records."""

    def __init__(
        self, url: str, post: Post, name: str, lease_ms: int, serving: bool = True
    ) -> None:
        """A tool that is not `serving` is given no shard but those that it opens."""
        self._database = Database(url, post)
        self._cache = BodyCache()
        self._shards: list[PostgresShard] = []
        self._lease_seconds = lease_ms / 1000
        self._starting = AsyncExitStack()
        self._closed = False
        try:
            self._database.wait(self._prepare(serving))
            self.registry = Lease(self._database, name, lease_ms, NodeInfo(draining=not serving))
        except StoreError:
            self._disconnect()
            raise

    def started(self) -> None:
        self._database.start(self._starting.aclose())

    def open(self, name: str, bulk: Sequence[Bulk] | None = None) -> PostgresShard:
        return self._keep(self._database.wait(self._open(name, bulk, self._lease_seconds), None))

    def open_soon(
        self,
        name: str,
        bulk: Sequence[Bulk] | None,
        done: Callable[[ShardStore | StoreError], None],
    ) -> None:
        def opened() -> None:
            if not self._closed:
                outcome = future.result()
                done(outcome if isinstance(outcome, StoreError) else self._keep(outcome))

        timeout = self._lease_seconds + IDLE_TRANSACTION_SECONDS
        future = self._database.start(self._open(name, bulk, timeout))
        future.add_done_callback(lambda _: self._closed or self._database.post(opened))

    def secret(self, name: str, make: Callable[[], bytes]) -> bytes:
        """A value that all nodes share, made by the first to ask. Blocks."""
        database = self._database
        if not database.wait(database.read(GET_SECRET, name)):
            database.wait(database.write(PUT_SECRET, name, make()))
        return bytes(database.wait(database.read(GET_SECRET, name))[0][0])

    def date(self) -> int:
        """The database's clock, in Unix milliseconds. Blocks."""
        return int(self._database.wait(self._database.read(DATE))[0][0])

    def identity(self) -> str:
        """What tells this database from a restored dump or a copy of it. Blocks."""
        return str(self._database.wait(self._database.read(IDENTITY))[0][0])

    def has_pointers(self) -> bool:
        """Whether any shard has entries in an object store. Blocks."""
        return bool(self._database.wait(self._database.read(HAS_POINTERS)))

    def own_address(self) -> str:
        """This machine's end of a connection to the database, or to its pooler. Blocks."""

        async def address() -> str:
            async with self._database.connection() as connection:
                local = connection.socket.family == socket.AF_UNIX
                return "127.0.0.1" if local else str(connection.socket.getsockname()[0])

        return self._database.wait(address())

    def usage(self) -> Usage:
        """The entries of the shards that are open here. PostgreSQL does not say what is free."""
        used = sum(shard.total_size for shard in self._shards if not shard.closed)
        return Usage(used, sys.maxsize, False)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        for shard in self._shards:
            shard.close()
        commits = [shard.under_way for shard in self._shards if shard.under_way]
        concurrent.futures.wait(commits, LAST_COMMITS_SECONDS)
        self.registry.leave()
        self._disconnect()

    async def _open(self, name: str, bulk: Sequence[Bulk] | None, seconds: float) -> PostgresShard:
        life = None if name == CATALOGUE else self.registry.life
        async with asyncio.timeout(seconds):
            ((id, epoch),) = await self._database.write(CLAIM, name, life)
        shard = PostgresShard(self._database, self._cache, id, epoch)
        await shard.prepare(bulk)
        return shard

    def _keep(self, shard: PostgresShard) -> PostgresShard:
        self._shards = [*(each for each in self._shards if not each.finished), shard]
        return shard

    def _disconnect(self) -> None:
        connector = self._database.connector

        async def end_backends() -> None:
            await self._starting.aclose()
            if connector.abandoned:
                (await connector.connect()).terminate()

        self._database.drop_connections()
        with suppress(StoreError):
            self._database.wait(end_backends(), CLEAN_UP_SECONDS)
        self._database.drop_connections()
        self._database.close()

    async def _prepare(self, serving: bool) -> None:
        async with self._database.connection() as connection:
            found = await schema.prepare(connection, may_evict=serving)
            if 0 < found < schema.FORMAT:
                log.warning("the database is upgraded from format %d to %d", found, schema.FORMAT)
            if not await connection.fetchval(STANDBYS):
                log.warning(
                    "the database has no synchronous standby (synchronous_standby_names), "
                    "so its own failover could lose acknowledged messages"
                )
        connection = await self._starting.enter_async_context(self._database.connection())
        self._starting.callback(connection.terminate)  # which frees the lock
        await connection.execute(f"SET lock_timeout = '{START_WAIT_SECONDS}s'")
        with suppress(asyncpg.LockNotAvailableError):
            await connection.execute("SELECT pg_advisory_lock($1)", START_LOCK)
