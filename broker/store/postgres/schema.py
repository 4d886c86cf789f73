"""The tables in the schema `triwire`, and the steps that bring a database to today's format."""

from typing import Final

import asyncpg

from broker.store.interface import StoreError
from broker.store.postgres.connection import Connection
from broker.store.postgres.functions import FUNCTIONS

FORMAT: Final = 2
LOCK: Final = 0x74726977_00000001  # "triw"

FORMAT_1: Final = """
CREATE TABLE format (version int NOT NULL);
INSERT INTO format VALUES (1);

-- What all nodes need and only one may make: the certificate of their links.
CREATE TABLE secrets (name text PRIMARY KEY, value bytea NOT NULL);

-- `life` is new at each start. A node that has left cleanly has no lease.
CREATE TABLE nodes (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    life bigint NOT NULL UNIQUE,
    card bytea NOT NULL,
    renewed_at timestamptz NOT NULL,
    lease_until timestamptz
);

CREATE TABLE shards (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    holder bigint,
    epoch int NOT NULL DEFAULT 0,
    version bigint NOT NULL DEFAULT 0
);

CREATE TABLE logs (
    shard int, log bigint, start bigint NOT NULL, stop bigint NOT NULL, size bigint NOT NULL,
    PRIMARY KEY (shard, log)
) WITH (fillfactor = 50);

CREATE TABLE entries (
    shard int, log bigint, base bigint NOT NULL, stop bigint,
    arrival bigint NOT NULL, produced bigint NOT NULL, producer bigint NOT NULL,
    encoding smallint NOT NULL, flags smallint NOT NULL, data bytea NOT NULL,
    PRIMARY KEY (shard, log, stop)
) WITH (autovacuum_vacuum_scale_factor = 0.01, toast.autovacuum_vacuum_scale_factor = 0.01);
ALTER TABLE entries ALTER data SET STORAGE EXTERNAL;

-- An index row holds about 2,700 bytes and a key may be longer, so only its head is indexed.
CREATE TABLE keys (
    shard int, head bytea, digest bytea, key bytea NOT NULL, value bytea NOT NULL,
    PRIMARY KEY (shard, head, digest)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.01);

CREATE FUNCTION head(key bytea) RETURNS bytea IMMUTABLE LANGUAGE sql
AS 'SELECT substring(key FOR 1024)';

CREATE FUNCTION digest(key bytea) RETURNS bytea IMMUTABLE LANGUAGE sql
AS $$ SELECT CASE WHEN length(key) > 1024 THEN sha256(key) ELSE ''::bytea END $$;
"""

# No row of `entries`, `keys` or `logs` is read or rewritten, so it is quick at any size.
FORMAT_2: Final = """
-- Running nodes queue behind this wait. The order is that in which they take their own locks.
SET LOCAL lock_timeout = '10s';
LOCK TABLE shards, nodes, entries, logs, keys;

-- A node of format 1 that is still running can no longer renew its lease, claim, commit or read.
ALTER TABLE nodes ADD format int,
    ADD CONSTRAINT "the database has a newer format; upgrade Triwire on this node"
    CHECK (format IS NOT NULL OR lease_until IS NULL) NOT VALID;
UPDATE shards SET epoch = epoch + 1 WHERE epoch > 0;
DROP FUNCTION IF EXISTS claim, commit;
DROP TYPE IF EXISTS entry, span, cut, pair;
ALTER TABLE entries RENAME data TO inline;
ALTER TABLE keys RENAME value TO inline;

-- The claimant becomes the holder with its first commit, once it has loaded the shard.
ALTER TABLE shards ADD claimant bigint;
UPDATE shards SET claimant = holder;

-- Entries that end by `start` are never read. Those of them that end after `swept` have yet to be
-- deleted, and those that end after `counted` are still in `size`. NULL means that there are none.
ALTER TABLE logs ADD swept bigint, ADD counted bigint, ADD deleted boolean NOT NULL DEFAULT false;

-- Bytes that are large, or that several entries and keys share, are a body, and `inline` is empty.
ALTER TABLE entries ADD body bigint, ADD body_size int;
ALTER TABLE keys ADD body bigint, ADD body_size int;
CREATE TABLE bodies (
    shard int, id bigint, users bigint NOT NULL,
    PRIMARY KEY (shard, id)
) WITH (autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX unused_bodies ON bodies (shard) WHERE users = 0;
CREATE TABLE chunks (
    shard int, body bigint, number int, data bytea NOT NULL,
    PRIMARY KEY (shard, body, number)
) WITH (autovacuum_vacuum_scale_factor = 0.01, toast.autovacuum_vacuum_scale_factor = 0.01);
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;

UPDATE format SET version = 2;
"""

LIVE_NODES: Final = "SELECT name FROM triwire.nodes WHERE lease_until > clock_timestamp()"


async def prepare(connection: Connection, may_evict: bool) -> int:
    """Create or upgrade the schema in one transaction, and return the format that it had, or 0.

    An upgrade shuts out the running nodes of the older format, so it needs `may_evict`.
    """
    async with connection.transaction():
        await connection.execute(f"SELECT pg_advisory_xact_lock({LOCK})")
        # Even with IF NOT EXISTS, this would need the right to create schemas.
        if await connection.fetchval("SELECT to_regnamespace('triwire')") is None:
            await connection.execute("CREATE SCHEMA triwire")
        await connection.execute("SET LOCAL search_path = triwire")
        found = 0
        if await connection.fetchval("SELECT to_regclass('triwire.format')") is None:
            await connection.execute(FORMAT_1)
        else:
            found = await connection.fetchval("SELECT version FROM triwire.format")
        if found > FORMAT:
            raise StoreError(
                f"the database holds format {found}, and this release reads up to {FORMAT}; "
                "upgrade Triwire"
            )
        if found < FORMAT:
            if not may_evict and (name := await connection.fetchval(LIVE_NODES)):
                raise StoreError(f"the database already holds a cluster, in which {name!r} runs")
            try:
                await connection.execute(FORMAT_2 + FUNCTIONS)
            except asyncpg.LockNotAvailableError:
                raise StoreError(
                    "the database cannot be upgraded while another session, such as a backup, "
                    "keeps its tables locked; start this node again once that has ended"
                ) from None
    return found
