-- Format 2 changes what headers and records may hold, and no function.

-- Calls would wait behind the lock that this asks for, so it gives up if a backup or a query is in the way.
SET LOCAL lock_timeout = '5s';

-- ANALYZE copies samples of each column into pg_stats, where they would outlive a delete. No query compares these
-- two. Setting a column's type, even to the same, drops the samples that were taken so far, and rewrites no row.
ALTER TABLE {schema}.checkpointd_threads ALTER header TYPE bytea, ALTER header SET STATISTICS 0;
ALTER TABLE {schema}.checkpointd_records
    ALTER value TYPE bytea, ALTER value SET STATISTICS 0, ALTER value SET STORAGE EXTERNAL;

UPDATE {schema}.checkpointd_format SET format = 2;
