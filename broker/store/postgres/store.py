"""The store behind `--store postgresql://…`."""

from __future__ import annotations

import concurrent.futures
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Final

import asyncpg

from broker.store.interface import StoreError, Usage
from broker.store.postgres import schema
from broker.store.postgres.database import Database, Post
from broker.store.postgres.lease import Lease
from broker.store.postgres.shard import PostgresShard
from broker.store.roster import CATALOGUE, Card

if TYPE_CHECKING:
    from broker.store.postgres.database import Connection

log = logging.getLogger("triwire.cluster")

SCHEMA_LOCK: Final = 0x74726977_00000001  # "triw"
START_LOCK: Final = 0x74726977_00000002
# A node that hangs while starting holds up the others no longer than this.
START_WAIT_SECONDS: Final = 30
LAST_COMMITS_SECONDS: Final = 5

STANDBYS: Final = "SELECT current_setting('synchronous_standby_names')"
OWN_ADDRESS: Final = "SELECT coalesce(host(inet_client_addr()), '127.0.0.1')"
CLAIM: Final = "SELECT id, epoch FROM triwire.claim($1, $2)"
GET_SECRET: Final = "SELECT value FROM triwire.secrets WHERE name = $1"
PUT_SECRET: Final = "INSERT INTO triwire.secrets VALUES ($1, $2) ON CONFLICT DO NOTHING"


class PostgresStore:
    """Nodes start one at a time, from here until `started`, as each may write first records."""

    def __init__(
        self, url: str, post: Post, name: str, lease_ms: int, serving: bool = True
    ) -> None:
        """A tool that is not `serving` is given no shard but those that it opens."""
        self._database = Database(url, post)
        self._shards: dict[str, PostgresShard] = {}
        self._lease_seconds = lease_ms / 1000
        self._closed = False
        try:
            self._starting = self._database.wait(self._prepare())
            self.registry = Lease(self._database, name, lease_ms, Card(draining=not serving))
        except StoreError:
            self._database.close()
            raise

    def started(self) -> None:
        self._database.loop.call_soon_threadsafe(self._starting.terminate)

    def open(self, name: str) -> PostgresShard:
        life = None if name == CATALOGUE else self.registry.life
        claim = self._database.fetch(CLAIM, name, life)
        ((id, epoch),) = self._database.wait(claim, self._lease_seconds)
        self._shards = {key: each for key, each in self._shards.items() if not each.finished}
        shard = self._shards[name] = PostgresShard(self._database, id, epoch)
        return shard

    def secret(self, name: str, make: Callable[[], bytes]) -> bytes:
        """A value that all nodes share, made by the first to ask. Blocks."""
        database = self._database
        if not database.wait(database.fetch(GET_SECRET, name)):
            database.wait(database.fetch(PUT_SECRET, name, make()))
        return bytes(database.wait(database.fetch(GET_SECRET, name))[0][0])

    def own_address(self) -> str:
        """The address from which this node reaches the database, so one that its peers can too."""
        return str(self._database.wait(self._database.fetch(OWN_ADDRESS))[0][0])

    def usage(self) -> Usage:
        """The entries of the shards that are open here. PostgreSQL does not say what is free."""
        used = sum(shard.total_size() for shard in self._shards.values() if not shard.closed)
        return Usage(used, sys.maxsize, False)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        for shard in self._shards.values():
            shard.close()
        commits = [shard.under_way for shard in self._shards.values() if shard.under_way]
        concurrent.futures.wait(commits, LAST_COMMITS_SECONDS)
        self.started()
        self.registry.leave()
        self._database.close()

    async def _prepare(self) -> Connection:
        connection = await self._database.connect()
        try:
            await _check_schema(connection)
            if not await connection.fetchval(STANDBYS):
                log.warning(
                    "the database has no synchronous standby (synchronous_standby_names), "
                    "so its own failover could lose acknowledged messages"
                )
            await connection.execute(f"SET lock_timeout = '{START_WAIT_SECONDS}s'")
            with suppress(asyncpg.LockNotAvailableError):
                await connection.execute("SELECT pg_advisory_lock($1)", START_LOCK)
        except BaseException:
            connection.terminate()
            raise
        return connection


async def _check_schema(connection: Connection) -> None:
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock($1)", SCHEMA_LOCK)
        if await connection.fetchval("SELECT to_regclass('triwire.format')") is None:
            await connection.execute(schema.CREATE)
        found = await connection.fetchval("SELECT version FROM triwire.format")
    if found > schema.FORMAT:
        raise StoreError(
            f"the database holds format {found}, and this release reads up to {schema.FORMAT}; "
            "upgrade Triwire"
        )
