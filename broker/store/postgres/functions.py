"""The functions in the schema `triwire`. Each does a bounded amount of work, and says what is left.

They are part of the stored format: a change to one needs a new format in `schema.py`.
"""

from typing import Final

CHANNEL: Final = "triwire"  # notified whenever the cluster view or the catalogue changes
TOO_MUCH: Final = "TW001"  # the SQLSTATE of a commit that needs more than one statement
# What one statement deletes of each kind of thing. It stops at the row that reaches either limit.
DELETE_ROWS: Final = 2000
DELETE_BYTES: Final = 4 * 1024 * 1024
# The entries whose sizes or times one statement looks at.
WALK_ROWS: Final = 5000

_TYPES: Final = """
CREATE TYPE entry AS (
    log bigint, base bigint, stop bigint, arrival bigint, produced bigint, producer bigint,
    encoding smallint, flags smallint, inline bytea, body bigint, body_size int
);
CREATE TYPE span AS (log bigint, start bigint, stop bigint, added bigint);
-- A log's start moves from `past` to `stop`.
CREATE TYPE trimming AS (log bigint, past bigint, stop bigint, deleted boolean);
-- Entries that end after `past` and by `stop`, and begin at `start` or later.
CREATE TYPE cut AS (log bigint, past bigint, start bigint, stop bigint);
CREATE TYPE pair AS (key bytea, value bytea);
CREATE TYPE put AS (key bytea, inline bytea, body bigint, body_size int);
CREATE TYPE chunk AS (body bigint, number int, data bytea);
CREATE TYPE body_use AS (body bigint, users int, fresh boolean);
-- What a statement has deleted so far, with the bodies that those rows used. `size` and `reached`
-- describe the last range of entries: its bytes, and the offset up to which it is gone.
CREATE TYPE removal AS (rows int, bytes bigint, bodies bigint[], size bigint, reached bigint);
"""

_OWNING: Final = f"""
-- Locking the owner's row keeps its renewal and this takeover from passing each other.
CREATE FUNCTION claim_shard(_name text, _life bigint) RETURNS shards LANGUAGE plpgsql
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
    SELECT * INTO owner FROM nodes WHERE life = shard.claimant AND life <> _life FOR SHARE;
    IF owner.lease_until > clock_timestamp() THEN
        RAISE 'node % holds shard %', owner.name, _name;
    END IF;
    UPDATE shards SET claimant = _life, holder = NULL, epoch = epoch + 1 WHERE id = shard.id
    RETURNING * INTO shard;
    NOTIFY {CHANNEL};
    RETURN shard;
END $$;

-- Keeps the shard from changing hands until the transaction ends.
CREATE FUNCTION fence(_shard int, _epoch int) RETURNS shards LANGUAGE plpgsql AS $$
DECLARE
    shard shards;
BEGIN
    SELECT * INTO shard FROM shards WHERE id = _shard AND epoch = _epoch FOR SHARE;
    IF NOT FOUND THEN
        RAISE 'another node has taken the shard over';
    END IF;
    RETURN shard;
END $$;
"""

_DELETING: Final = f"""
CREATE FUNCTION spent(r removal) RETURNS boolean IMMUTABLE LANGUAGE sql
AS 'SELECT r.rows >= {DELETE_ROWS} OR r.bytes >= {DELETE_BYTES}';

CREATE FUNCTION remove_entries(_shard int, c cut, r removal) RETURNS removal LANGUAGE plpgsql AS $$
DECLARE
    e record;
BEGIN
    r.size := 0;
    r.reached := c.past;
    FOR e IN
        SELECT ctid, stop, length(inline) AS bytes, body, body_size FROM entries
        WHERE shard = _shard AND log = c.log AND stop > c.past AND stop <= c.stop
        AND base >= c.start ORDER BY stop
    LOOP
        IF spent(r) THEN
            RETURN r;
        END IF;
        DELETE FROM entries WHERE ctid = e.ctid;
        r.rows := r.rows + 1;
        r.bytes := r.bytes + e.bytes;
        r.size := r.size + coalesce(e.body_size, e.bytes);
        r.reached := e.stop;
        IF e.body IS NOT NULL THEN
            r.bodies := r.bodies || e.body;
        END IF;
    END LOOP;
    r.reached := c.stop;
    RETURN r;
END $$;

-- Takes one user from a body for each time that it is listed. Returns those left with none.
CREATE FUNCTION release_bodies(_shard int, _bodies bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    b record;
    remaining bigint;
    unused bigint[] := '{{}}';
BEGIN
    FOR b IN SELECT body, count(*) AS times FROM unnest(_bodies) body GROUP BY body LOOP
        UPDATE bodies SET users = users - b.times WHERE shard = _shard AND id = b.body
        RETURNING users INTO remaining;
        IF remaining = 0 THEN
            unused := unused || b.body;
        END IF;
    END LOOP;
    RETURN unused;
END $$;

-- Deletes bodies that have no users. Returns whether any is left.
CREATE FUNCTION free_bodies(_shard int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    unused bigint;
    c record;
    r removal := (0, 0, NULL, 0, 0);
BEGIN
    FOR unused IN SELECT id FROM bodies WHERE shard = _shard AND users = 0 LOOP
        FOR c IN SELECT ctid, length(data) FROM chunks WHERE shard = _shard AND body = unused LOOP
            IF spent(r) THEN
                RETURN true;
            END IF;
            DELETE FROM chunks WHERE ctid = c.ctid;
            r.rows := r.rows + 1;
            r.bytes := r.bytes + c.length;
        END LOOP;
        DELETE FROM bodies WHERE shard = _shard AND id = unused;
    END LOOP;
    RETURN false;
END $$;

-- Deletes what commits have left for later. Returns the logs of those given that are now clean.
CREATE FUNCTION sweep(
    _shard int, _epoch int, _logs bigint[],
    OUT clean bigint[], OUT unused bigint[], OUT more boolean
) LANGUAGE plpgsql SET search_path = triwire AS $$
DECLARE
    id bigint;
    l logs;
    r removal := (0, 0, NULL, 0, 0);
BEGIN
    PERFORM fence(_shard, _epoch);
    clean := '{{}}';
    FOREACH id IN ARRAY _logs LOOP
        SELECT * INTO l FROM logs WHERE shard = _shard AND log = id;
        IF l.swept IS NOT NULL THEN
            r := remove_entries(_shard, (id, l.swept, 0, l.start), r);
            UPDATE logs SET swept = nullif(r.reached, start) WHERE shard = _shard AND log = id;
            EXIT WHEN r.reached < l.start;
            DELETE FROM logs WHERE shard = _shard AND log = id AND deleted;
        END IF;
        clean := clean || id;
    END LOOP;
    unused := release_bodies(_shard, r.bodies);
    more := free_bodies(_shard);
END $$;

-- Takes trimmed entries that have yet to be deleted out of their logs' sizes.
CREATE FUNCTION recount(_shard int, _epoch int, _logs bigint[]) RETURNS SETOF logs LANGUAGE plpgsql
SET search_path = triwire AS $$
DECLARE
    l logs;
    page record;
    allowed int := {WALK_ROWS};
BEGIN
    PERFORM fence(_shard, _epoch);
    FOR l IN SELECT * FROM logs WHERE shard = _shard AND log = ANY (_logs) LOOP
        SELECT count(*), max(stop), coalesce(sum(bytes), 0) AS bytes INTO page FROM (
            SELECT stop, coalesce(body_size, length(inline)) AS bytes FROM entries
            WHERE shard = _shard AND log = l.log AND stop > l.counted AND stop <= l.start
            ORDER BY stop LIMIT allowed
        ) trimmed;
        allowed := allowed - page.count;
        UPDATE logs SET size = size - page.bytes, counted = CASE allowed WHEN 0 THEN page.max END
        WHERE shard = _shard AND log = l.log RETURNING * INTO l;
        RETURN NEXT l;
        EXIT WHEN allowed = 0;
    END LOOP;
END $$;
"""

_COMMITTING: Final = f"""
-- Any node writes to the catalogue (epoch 0), but not over a value other than the one it has seen.
-- Trims that are too large are left to `sweep`. Drops and erases that are too large are returned,
-- or refused if this statement is the `_whole` commit. `more` says that unused bodies are left.
CREATE FUNCTION commit(
    _shard int, _epoch int, _whole boolean, _seen pair[], _chunks chunk[], _uses body_use[],
    _spans span[], _appends entry[], _replaces entry[], _trims trimming[], _drops cut[],
    _erases pair[], _puts put[],
    OUT changed logs[], OUT unused bigint[], OUT more boolean, OUT drops cut[], OUT erases pair[]
) LANGUAGE plpgsql SET search_path = triwire AS $$
DECLARE
    owned shards;
    u body_use;
    e entry;
    t trimming;
    c cut;
    range pair;
    p put;
    old record;
    r removal := (0, 0, NULL, 0, 0);
BEGIN
    IF _epoch = 0 THEN
        UPDATE shards SET version = version + 1 WHERE id = _shard;
        PERFORM FROM unnest(_puts) put JOIN unnest(_seen) seen ON seen.key = put.key
        LEFT JOIN keys ON shard = _shard AND head = head(put.key) AND digest = digest(put.key)
        WHERE keys.inline IS DISTINCT FROM seen.value AND keys.inline IS DISTINCT FROM put.inline;
        IF FOUND THEN
            RAISE 'another node changed the same user or namespace meanwhile; try again';
        END IF;
        NOTIFY {CHANNEL};
    ELSE
        owned := fence(_shard, _epoch);
        IF owned.holder IS DISTINCT FROM owned.claimant THEN
            UPDATE shards SET holder = claimant WHERE id = _shard;
            NOTIFY {CHANNEL};
        END IF;
    END IF;

    IF cardinality(_chunks) > 0 THEN
        INSERT INTO chunks SELECT _shard, * FROM unnest(_chunks);
    END IF;
    FOREACH u IN ARRAY _uses LOOP
        IF u.fresh THEN
            INSERT INTO bodies VALUES (_shard, u.body, u.users);
        ELSE
            UPDATE bodies SET users = users + u.users
            WHERE shard = _shard AND id = u.body AND users > 0;
            IF NOT FOUND THEN
                RAISE 'body % is no longer stored', u.body;
            END IF;
        END IF;
    END LOOP;

    INSERT INTO entries SELECT _shard, * FROM unnest(_appends);
    INSERT INTO logs (shard, log, start, stop, size) SELECT _shard, * FROM unnest(_spans)
    ON CONFLICT (shard, log) DO UPDATE
    SET start = excluded.start, stop = excluded.stop, size = logs.size + excluded.size;

    FOREACH e IN ARRAY _replaces LOOP
        DELETE FROM entries WHERE shard = _shard AND log = e.log AND stop = e.stop AND base = e.base
        RETURNING coalesce(body_size, length(inline)) AS bytes, body INTO old;
        IF FOUND THEN
            INSERT INTO entries SELECT _shard, e.*;
            UPDATE logs SET size = size - old.bytes + coalesce(e.body_size, length(e.inline))
            WHERE shard = _shard AND log = e.log;
            r.bodies := r.bodies || old.body;
        ELSE
            r.bodies := r.bodies || e.body;
        END IF;
    END LOOP;
    FOREACH c IN ARRAY _drops LOOP
        r := remove_entries(_shard, c, r);
        UPDATE logs SET size = size - r.size WHERE shard = _shard AND log = c.log AND r.size > 0;
        IF r.reached < c.stop THEN
            c.past := r.reached;
            drops := drops || c;
        END IF;
    END LOOP;
    FOREACH range IN ARRAY _erases LOOP
        FOR old IN
            SELECT ctid, head, length(key) + length(inline) AS bytes, body FROM keys
            WHERE shard = _shard AND head BETWEEN head(range.key) AND head(range.value)
            AND key >= range.key AND key < range.value ORDER BY head
        LOOP
            IF spent(r) THEN
                range.key := greatest(range.key, old.head);
                erases := erases || range;
                EXIT;
            END IF;
            DELETE FROM keys WHERE ctid = old.ctid;
            r.rows := r.rows + 1;
            r.bytes := r.bytes + old.bytes;
            IF old.body IS NOT NULL THEN
                r.bodies := r.bodies || old.body;
            END IF;
        END LOOP;
    END LOOP;
    IF _whole AND (drops IS NOT NULL OR erases IS NOT NULL) THEN
        RAISE 'this commit will be sent again in several statements' USING ERRCODE = '{TOO_MUCH}';
    END IF;

    FOREACH t IN ARRAY _trims LOOP
        r := remove_entries(_shard, (t.log, t.past, 0, t.stop), r);
        UPDATE logs SET
            size = CASE WHEN start < stop THEN size - r.size ELSE 0 END,
            counted = CASE WHEN start < stop THEN nullif(r.reached, start) END,
            swept = coalesce(swept, nullif(r.reached, start)),
            deleted = t.deleted
        WHERE shard = _shard AND log = t.log;
        IF t.deleted THEN
            DELETE FROM logs WHERE shard = _shard AND log = t.log AND swept IS NULL;
        END IF;
    END LOOP;

    FOREACH p IN ARRAY _puts LOOP
        IF p.inline IS NOT NULL THEN
            INSERT INTO keys VALUES (
                _shard, head(p.key), digest(p.key), p.key, p.inline, p.body, p.body_size
            ) ON CONFLICT (shard, head, digest) DO UPDATE
            SET inline = excluded.inline, body = excluded.body, body_size = excluded.body_size
            WHERE keys.body IS NULL;
            CONTINUE WHEN FOUND;
        END IF;
        DELETE FROM keys WHERE shard = _shard AND head = head(p.key) AND digest = digest(p.key)
        RETURNING body INTO old;
        IF old.body IS NOT NULL THEN
            r.bodies := r.bodies || old.body;
        END IF;
        IF p.inline IS NOT NULL THEN
            INSERT INTO keys VALUES (
                _shard, head(p.key), digest(p.key), p.key, p.inline, p.body, p.body_size
            );
        END IF;
    END LOOP;

    IF r.bodies IS NOT NULL THEN
        unused := release_bodies(_shard, r.bodies);
        more := cardinality(unused) > 0 AND free_bodies(_shard);
    END IF;
    changed := ARRAY(
        SELECT logs FROM logs
        WHERE shard = _shard AND log = ANY (ARRAY(SELECT log FROM unnest(_spans)))
    );
END $$;
"""

_FINDING: Final = f"""
-- Looks at the entries that end after `_past`, for the first that ends after `_start` and meets the
-- one bound that is not NULL. `_passed` is the bytes of the log's entries up to `_past`. If there
-- are more to look at, `reached` is where to go on from, and the rest describes those it has seen.
CREATE FUNCTION find(
    _shard int, _log bigint, _past bigint, _start bigint, _passed bigint,
    _arrival bigint, _produced bigint, _size bigint,
    OUT hit bigint, OUT reached bigint, OUT passed bigint,
    OUT last_arrival bigint, OUT last_produced bigint
) STABLE LANGUAGE plpgsql SET search_path = triwire AS $$
DECLARE
    l logs;
    e record;
    seen int := 0;
BEGIN
    SELECT * INTO l FROM logs WHERE shard = _shard AND log = _log;
    IF _size IS NOT NULL AND l.counted IS NOT NULL THEN
        reached := _past;  -- its size is not known until `recount` has finished
        RETURN;
    END IF;
    passed := _passed;
    FOR e IN
        SELECT base, stop, arrival, produced, coalesce(body_size, length(inline)) AS bytes
        FROM entries WHERE shard = _shard AND log = _log AND stop > greatest(_past, l.start)
        ORDER BY stop
    LOOP
        IF e.stop > _start
        AND (e.arrival >= _arrival OR e.produced >= _produced OR l.size - passed <= _size) THEN
            hit := e.base;
            RETURN;
        END IF;
        passed := passed + e.bytes;
        last_arrival := greatest(last_arrival, e.arrival);
        last_produced := greatest(last_produced, e.produced);
        seen := seen + 1;
        IF seen = {WALK_ROWS} THEN
            reached := e.stop;
            RETURN;
        END IF;
    END LOOP;
END $$;
"""

FUNCTIONS: Final = _TYPES + _OWNING + _DELETING + _COMMITTING + _FINDING
