-- The store's schema. A read or a commit is one call of a function, so it is one round trip and keeps
-- its plans also behind a pooler. Each lookup names a whole key or one range of keys, and the functions
-- forbid scans: a plan made while a table was empty must still be right when it is large.

CREATE TABLE {schema}.checkpointd_format (format integer NOT NULL);
INSERT INTO {schema}.checkpointd_format VALUES (1);

-- The spare room lets a header be replaced within its page, with no change to the index.
CREATE TABLE {schema}.checkpointd_threads (
    thread bytea PRIMARY KEY,
    version bigint NOT NULL,
    header bytea NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE {schema}.checkpointd_records (
    thread bytea,
    key bytea,
    value bytea NOT NULL,
    PRIMARY KEY (thread, key)
);
-- Values arrive compressed.
ALTER TABLE {schema}.checkpointd_records ALTER value SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

-- Entries move with most writes, and a listing steps over the dead ones until they are vacuumed.
CREATE TABLE {schema}.checkpointd_entries (entry bytea PRIMARY KEY) WITH (autovacuum_vacuum_scale_factor = 0.02);

-- Ballast. A delete adds a few rows before it removes any, and on a full disk gets this room for them.
-- It has 64 pages of 8 rows. A wider type would bring a TOAST index, which TRUNCATE needs room to rebuild.
CREATE TABLE {schema}.checkpointd_reserve (filler name) WITH (fillfactor = 10, autovacuum_enabled = off);

CREATE FUNCTION {schema}.checkpointd_refill() RETURNS void LANGUAGE sql AS $$
    INSERT INTO {schema}.checkpointd_reserve SELECT ''
    FROM generate_series(1, 8 * (64 - pg_relation_size('{schema}.checkpointd_reserve') / 8192))
$$;
SELECT {schema}.checkpointd_refill();

-- Part -1 is the version, the time and the header; part 0 the keys; part n the nth span.
-- STABLE gives all the statements one snapshot.
CREATE FUNCTION {schema}.checkpointd_read(
    wanted bytea, keys bytea[], starts bytea[], ends bytea[], limits bigint[], reverses boolean[], bare boolean[]
) RETURNS TABLE (part integer, key bytea, value bytea) STABLE {settings} AS $$
DECLARE
    span record;
BEGIN
    SELECT int8send(t.version), t.header INTO key, value FROM {schema}.checkpointd_threads t WHERE t.thread = wanted;
    part := -1;
    key := coalesce(key, int8send(0)) || int8send((extract(epoch FROM clock_timestamp()) * 1000000)::bigint);
    RETURN NEXT;
    IF cardinality(keys) > 0 THEN
        RETURN QUERY SELECT 0, k, found.value FROM unnest(keys) k, LATERAL (
            SELECT r.value FROM {schema}.checkpointd_records r WHERE r.thread = wanted AND r.key = k LIMIT 1
        ) found;
    END IF;
    FOR span IN SELECT * FROM unnest(starts, ends, limits, reverses, bare)
        WITH ORDINALITY s (low, high, most, backward, keys_only, number)
    LOOP
        IF span.backward THEN
            RETURN QUERY SELECT span.number::integer, r.key, CASE WHEN span.keys_only THEN '' ELSE r.value END
            FROM {schema}.checkpointd_records r WHERE r.thread = wanted AND r.key >= span.low AND r.key < span.high
            ORDER BY r.key DESC LIMIT span.most;
        ELSE
            RETURN QUERY SELECT span.number::integer, r.key, CASE WHEN span.keys_only THEN '' ELSE r.value END
            FROM {schema}.checkpointd_records r WHERE r.thread = wanted AND r.key >= span.low AND r.key < span.high
            ORDER BY r.key LIMIT span.most;
        END IF;
    END LOOP;
END $$;

-- The first four arrays have an item for each commit, ordered by thread so that groups cannot deadlock.
-- Each `_of` array gives the positions of the commits that the items of the next belong to.
CREATE FUNCTION {schema}.checkpointd_commit(
    threads bytea[], if_versions bigint[], versions bigint[], headers bytea[],
    absent_of integer[], absent bytea[], deletes_of integer[], deletes bytea[],
    removed_of integer[], removed bytea[], added_of integer[], added bytea[],
    puts_of integer[], put_keys bytea[], put_values bytea[]
) RETURNS boolean[] {settings} AS $$
DECLARE
    applies boolean[] := array_fill(true, ARRAY[cardinality(threads)]);
    outcomes boolean[];
    item bytea;
    n integer;
BEGIN
    -- No lock is needed yet: records change only with the version, which is checked next.
    n := 0;
    FOREACH item IN ARRAY absent LOOP
        n := n + 1;
        IF EXISTS (SELECT FROM {schema}.checkpointd_records WHERE thread = threads[absent_of[n]] AND key = item) THEN
            applies[absent_of[n]] := false;
        END IF;
    END LOOP;

    FOR i IN 1 .. cardinality(threads) LOOP
        IF applies[i] THEN
            IF if_versions[i] = 0 AND headers[i] IS NULL THEN
                PERFORM WHERE NOT EXISTS (SELECT FROM {schema}.checkpointd_threads WHERE thread = threads[i]);
            ELSIF if_versions[i] = 0 THEN
                INSERT INTO {schema}.checkpointd_threads VALUES (threads[i], versions[i], headers[i])
                ON CONFLICT DO NOTHING;
            ELSIF headers[i] IS NULL THEN
                DELETE FROM {schema}.checkpointd_threads WHERE thread = threads[i] AND version = if_versions[i];
            ELSE
                UPDATE {schema}.checkpointd_threads SET version = versions[i], header = headers[i]
                WHERE thread = threads[i] AND version = if_versions[i];
            END IF;
            applies[i] := FOUND;
        END IF;
        outcomes[i] := applies[i];
        IF NOT applies[i] THEN
            outcomes[i] := EXISTS (
                SELECT FROM {schema}.checkpointd_threads WHERE thread = threads[i] AND version = versions[i]
            );
        END IF;
    END LOOP;

    n := 0;
    FOREACH item IN ARRAY deletes LOOP
        n := n + 1;
        CONTINUE WHEN NOT applies[deletes_of[n]];
        DELETE FROM {schema}.checkpointd_records WHERE thread = threads[deletes_of[n]] AND key = item;
    END LOOP;
    n := 0;
    FOREACH item IN ARRAY removed LOOP
        n := n + 1;
        CONTINUE WHEN NOT applies[removed_of[n]];
        DELETE FROM {schema}.checkpointd_entries WHERE entry = item;
    END LOOP;
    IF cardinality(added) > 0 THEN
        INSERT INTO {schema}.checkpointd_entries
        SELECT a.entry FROM unnest(added_of, added) a (owner, entry) WHERE applies[a.owner]
        ON CONFLICT DO NOTHING;
    END IF;
    IF cardinality(put_keys) > 0 THEN
        INSERT INTO {schema}.checkpointd_records
        SELECT threads[p.owner], p.key, p.value FROM unnest(puts_of, put_keys, put_values) p (owner, key, value)
        WHERE applies[p.owner]
        ON CONFLICT (thread, key) DO UPDATE SET value = excluded.value;
    END IF;
    RETURN outcomes;
END $$;

CREATE FUNCTION {schema}.checkpointd_find(low bytea, high bytea, most bigint)
RETURNS TABLE (entry bytea, header bytea) STABLE {settings} AS $$
BEGIN
    RETURN QUERY SELECT e.entry, coalesce((
        SELECT t.header FROM {schema}.checkpointd_threads t
        WHERE t.thread = substring(e.entry FROM length(e.entry) - {thread_bytes} + 1)
    ), '')
    FROM {schema}.checkpointd_entries e WHERE e.entry >= low AND e.entry < high ORDER BY e.entry LIMIT most;
END $$;
