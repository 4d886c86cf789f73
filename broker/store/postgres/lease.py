"""A node's lease: taken at start-up, renewed on a thread of its own, given up at the end."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from time import monotonic
from typing import Final

import msgspec

from broker.store.cluster import (
    CATALOGUE,
    ClusterView,
    Member,
    NodeInfo,
    ShardAssignment,
    lease_time,
)
from broker.store.interface import StoreError
from broker.store.postgres.connection import Connection, explain
from broker.store.postgres.database import Database, LoopThread
from broker.store.postgres.functions import CHANNEL
from broker.store.postgres.schema import FORMAT

log = logging.getLogger("triwire.cluster")

RENEWALS: Final = 10  # in the time of one lease
# The node trusts its lease for this share of it, which leaves room for clocks that differ in pace.
TRUSTED: Final = 0.9
# A core that has not read the cluster view for this many leases is stuck, and loses its lease.
STUCK_LEASES: Final = 12

JOIN: Final = f"""
INSERT INTO triwire.nodes (name, life, card, renewed_at, lease_until, format)
VALUES ($1, $2, $3, clock_timestamp(), clock_timestamp() + $4, {FORMAT})
ON CONFLICT (name) DO UPDATE
SET life = $2, card = $3, renewed_at = excluded.renewed_at, lease_until = excluded.lease_until,
    format = excluded.format
WHERE nodes.lease_until IS NULL OR nodes.lease_until < clock_timestamp()
RETURNING id
"""
RENEW: Final = """
UPDATE triwire.nodes
SET card = $2, renewed_at = clock_timestamp(), lease_until = clock_timestamp() + $3
WHERE life = $1 RETURNING id
"""
# Waiting for a shard's last commit would hold up the renewals, so it returns those to try again.
RELEASE: Final = """
WITH held AS (
    SELECT id, name, epoch FROM triwire.shards
    JOIN unnest($1::text[], $2::int[]) given (name, epoch) USING (name, epoch)
), released AS (
    UPDATE triwire.shards SET claimant = NULL, holder = NULL WHERE id IN (
        SELECT id FROM triwire.shards WHERE (id, epoch) IN (SELECT id, epoch FROM held)
        FOR UPDATE SKIP LOCKED
    ) RETURNING id
)
SELECT name, epoch FROM held WHERE id NOT IN (SELECT id FROM released)
"""
LEAVE: Final = "UPDATE triwire.nodes SET lease_until = NULL WHERE life = $1"
# A node that has been missing for a day is taken to be gone for good.
MEMBERS: Final = """
SELECT id, name, card, lease_until > clock_timestamp(),
    (extract(epoch FROM clock_timestamp() - renewed_at) * 1000)::bigint
FROM triwire.nodes WHERE lease_until > clock_timestamp() - interval '1 day'
"""
SHARDS: Final = """
SELECT shards.name, nodes.id, epoch, holder IS NULL, version FROM triwire.shards
LEFT JOIN triwire.nodes ON life = claimant AND lease_until > clock_timestamp()
"""
NOTIFY: Final = f"NOTIFY {CHANNEL}"


class Lease:
    """The `Registry` of a PostgreSQL store. It shares no thread or connection with commits."""

    def __init__(self, database: Database, name: str, lease_ms: int, info: NodeInfo) -> None:
        self.life = secrets.randbits(62)
        self._database = database
        self._name = name
        self._length = timedelta(milliseconds=lease_ms)
        self._seconds = lease_ms / 1000
        self._info = self._shown = info
        self._releases: set[tuple[str, int]] = set()
        self._changed: Callable[[], None] = lambda: None
        self._unseen_since: float | None = None  # since when a view has waited for the core
        self._wake = asyncio.Event()
        self._connection: Connection | None = None
        self.id = database.wait(self._join())
        self._thread = LoopThread("lease")
        try:
            self.view = self._thread.wait(self._renew())
        except StoreError:
            self._thread.close(self._disconnect)
            raise
        self._thread.start(self._keep_renewing())

    def now(self) -> float:
        return monotonic()

    def watch(self, changed: Callable[[], None]) -> None:
        self._changed = changed

    def show(self, info: NodeInfo) -> None:
        self._info = info
        self._thread.loop.call_soon_threadsafe(self._wake.set)

    def release(self, shard: str, epoch: int) -> None:
        self._releases.add((shard, epoch))
        self.show(self._info)

    def leave(self) -> None:
        """Free everything at once. If the database is away, the lease runs out instead."""

        async def leave() -> None:
            await self._database.write(LEAVE, self.life)
            await self._database.write(NOTIFY)

        self._thread.close(self._disconnect)
        with suppress(StoreError):
            self._database.wait(leave(), self._seconds / 2)

    async def _join(self) -> int:
        """A node that was killed and started again waits for its old lease to run out."""
        info = msgspec.msgpack.encode(self._info)
        for _ in range(2 * RENEWALS):
            rows = await self._database.write(JOIN, self._name, self.life, info, self._length)
            if rows:
                return int(rows[0][0])
            await asyncio.sleep(self._seconds / RENEWALS)
        raise StoreError(f"a node named {self._name!r} is running; give this one its own node_name")

    async def _keep_renewing(self) -> None:
        trouble = ""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._seconds / RENEWALS):
                    await self._wake.wait()
            self._wake.clear()
            unseen_since = self._unseen_since
            if unseen_since and lease_time() - unseen_since > STUCK_LEASES * self._seconds:
                continue
            try:
                async with asyncio.timeout(self._seconds * TRUSTED):
                    self.view = await self._renew()
            except Exception as error:  # nothing may end the renewals
                self._disconnect()
                if self.view.lease_left_ms() <= 0:
                    self._database.drop_connections()
                if not trouble:
                    trouble = str(explain(error))
                    log.error("cannot renew this node's lease: %s", trouble)
            else:
                if trouble:
                    log.warning("this node has its lease again")
                trouble = ""
            if self._unseen_since is None:
                self._unseen_since = lease_time()
                self._database.post(self._tell)

    def _tell(self) -> None:
        self._unseen_since = None
        self._changed()

    async def _renew(self) -> ClusterView:
        if self._connection is None:
            self._connection = await self._database.connector.connect()
            await self._connection.add_listener(CHANNEL, lambda *_: self._wake.set())
        connection, info, asked_at = self._connection, self._info, monotonic()
        valid_until = lease_time() + self._seconds * TRUSTED
        if not await connection.run(RENEW, self.life, msgspec.msgpack.encode(info), self._length):
            raise StoreError(f"another node has taken the name {self._name!r}")
        if releases := set(self._releases):
            locked = await connection.run(RELEASE, *zip(*releases, strict=True))
            releases -= {(name, epoch) for name, epoch in locked}
            self._releases.difference_update(releases)
        if releases or info != self._shown:
            await connection.execute(NOTIFY)
        self._shown = info
        members = {
            id: Member(id, name, msgspec.msgpack.decode(encoded, type=NodeInfo), live, silent_ms)
            for id, name, encoded, live, silent_ms in await connection.fetch(MEMBERS)
        }
        rows = await connection.fetch(SHARDS)
        version = next((row["version"] for row in rows if row[0] == CATALOGUE), 0)
        shards = {
            name: ShardAssignment(owner, epoch, loading) for name, owner, epoch, loading, _ in rows
        }
        return ClusterView(members, shards, version, asked_at, valid_until)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._database.connector.abandon(self._connection)
            self._connection = None
