"""The tables and functions in the schema `triwire`, which the first node to start creates."""

from __future__ import annotations

from typing import Final

FORMAT: Final = 1
CHANNEL: Final = "triwire"  # notified whenever the roster or the catalogue changes

CREATE: Final = f"""
CREATE SCHEMA IF NOT EXISTS triwire;
SET LOCAL search_path = triwire;

CREATE TABLE format (version int NOT NULL);
INSERT INTO format VALUES ({FORMAT});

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

CREATE TYPE entry AS (
    log bigint, base bigint, stop bigint, arrival bigint, produced bigint, producer bigint,
    encoding smallint, flags smallint, data bytea
);
CREATE TYPE span AS (log bigint, start bigint, stop bigint);
-- Entries that end after `past` and by `stop`, and begin at `start` or later.
CREATE TYPE cut AS (log bigint, past bigint, start bigint, stop bigint);
CREATE TYPE pair AS (key bytea, value bytea);

-- Locking the holder's row keeps its renewal and this takeover from passing each other.
CREATE FUNCTION claim(_name text, _life bigint) RETURNS shards LANGUAGE plpgsql
SET search_path = triwire AS $$
DECLARE
    shard shards;
    owner nodes;
BEGIN
    INSERT INTO shards (name) VALUES (_name) ON CONFLICT DO NOTHING;
    SELECT * INTO shard FROM shards WHERE name = _name FOR UPDATE;
    IF _life IS NULL THEN
        RETURN shard;
    END IF;
    SELECT * INTO owner FROM nodes WHERE life = shard.holder AND life <> _life FOR SHARE;
    IF owner.lease_until > clock_timestamp() THEN
        RAISE 'node % holds shard %', owner.name, _name;
    END IF;
    UPDATE shards SET holder = _life, epoch = epoch + 1 WHERE id = shard.id RETURNING * INTO shard;
    NOTIFY {CHANNEL};
    RETURN shard;
END $$;

-- One statement, so that a node paused in mid-commit holds no lock. Returns the changed logs.
-- Any node writes to the catalogue (epoch 0), but not over a value other than the one it has seen.
CREATE FUNCTION commit(
    _shard int, _epoch int, _spans span[], _appends entry[], _replaces entry[], _cuts cut[],
    _deleted bigint[], _erases pair[], _puts pair[], _seen pair[]
) RETURNS SETOF logs LANGUAGE plpgsql
SET search_path = triwire SET enable_seqscan = off AS $$
DECLARE
    e entry;
    c cut;
    p pair;
    bytes bigint;
BEGIN
    IF _epoch = 0 THEN
        UPDATE shards SET version = version + 1 WHERE id = _shard;
        PERFORM FROM unnest(_puts) put JOIN unnest(_seen) seen ON seen.key = put.key
        LEFT JOIN keys ON shard = _shard AND head = head(put.key) AND digest = digest(put.key)
        WHERE keys.value IS DISTINCT FROM seen.value AND keys.value IS DISTINCT FROM put.value;
        IF FOUND THEN
            RAISE 'another node changed the same user or namespace meanwhile; try again';
        END IF;
        NOTIFY {CHANNEL};
    ELSE
        PERFORM FROM shards WHERE id = _shard AND epoch = _epoch FOR SHARE;
        IF NOT FOUND THEN
            RAISE 'another node has taken the shard over';
        END IF;
    END IF;

    INSERT INTO entries SELECT _shard, * FROM unnest(_appends);
    INSERT INTO logs
    SELECT _shard, log, start, stop, coalesce(added, 0) FROM unnest(_spans) LEFT JOIN
        (SELECT log, sum(length(data)) AS added FROM unnest(_appends) GROUP BY log) a USING (log)
    ON CONFLICT (shard, log) DO UPDATE
    SET start = excluded.start, stop = excluded.stop, size = logs.size + excluded.size;

    FOREACH e IN ARRAY _replaces LOOP
        DELETE FROM entries WHERE shard = _shard AND log = e.log AND stop = e.stop AND base = e.base
        RETURNING length(data) INTO bytes;
        IF FOUND THEN
            INSERT INTO entries SELECT _shard, e.*;
            UPDATE logs SET size = size - bytes + length(e.data)
            WHERE shard = _shard AND log = e.log;
        END IF;
    END LOOP;
    FOREACH c IN ARRAY _cuts LOOP
        WITH gone AS (
            DELETE FROM entries WHERE shard = _shard AND log = c.log
            AND stop > c.past AND stop <= c.stop AND base >= c.start
            RETURNING length(data)
        )
        UPDATE logs SET size = size - (SELECT coalesce(sum(length), 0) FROM gone)
        WHERE shard = _shard AND log = c.log;
    END LOOP;
    IF cardinality(_deleted) > 0 THEN
        DELETE FROM entries WHERE shard = _shard AND log = ANY (_deleted);
        DELETE FROM logs WHERE shard = _shard AND log = ANY (_deleted);
    END IF;

    FOREACH p IN ARRAY _erases LOOP
        DELETE FROM keys WHERE shard = _shard AND head BETWEEN head(p.key) AND head(p.value)
        AND key >= p.key AND key < p.value;
    END LOOP;
    FOREACH p IN ARRAY _puts LOOP
        IF p.value IS NULL THEN
            DELETE FROM keys WHERE shard = _shard AND head = head(p.key) AND digest = digest(p.key);
        ELSE
            INSERT INTO keys VALUES (_shard, head(p.key), digest(p.key), p.key, p.value)
            ON CONFLICT (shard, head, digest) DO UPDATE SET value = excluded.value;
        END IF;
    END LOOP;

    RETURN QUERY SELECT * FROM logs
    WHERE shard = _shard AND log = ANY (ARRAY(SELECT log FROM unnest(_spans)));
END $$;
"""
