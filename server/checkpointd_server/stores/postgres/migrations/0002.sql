-- Format 2 changes no table or function. It changes what headers and records may hold.
UPDATE {schema}.checkpointd_format SET format = 2;
