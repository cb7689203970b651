-- The read API's own schema. Its role may only read here: keys are made and revoked by the owner.
CREATE TABLE api.keys (
    name       text PRIMARY KEY,
    digest     bytea NOT NULL UNIQUE,  -- SHA-256 of the key, which is random, so nothing slower is needed.
    is_link    boolean NOT NULL,  -- Made for a console link. Only the newest few of these are kept.
    added_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    revoked_at timestamptz
);

-- The times that each view can have rows for. It reads the catalog alone, and so locks no partition.
CREATE VIEW api.extents AS
SELECT parent.view_name,
       min(split_part(bound, '''', 2)::timestamptz) AS starts_at,
       max(split_part(bound, '''', 4)::timestamptz) AS ends_at
FROM (SELECT 'readings.' || name, 'store.typed_' || id FROM store.tables
      UNION ALL
      VALUES ('ingest.messages', 'store.messages'), ('ingest.unmapped', 'store.messages'),
             ('ingest.dead_letters', 'store.dead_letters')) AS parent (view_name, table_name)
JOIN pg_class p ON p.relnamespace = 'store'::regnamespace
     AND p.relname IN (split_part(parent.table_name, '.', 2)::name, 'periods')  -- Those are the packed times.
JOIN pg_inherits i ON i.inhparent = p.oid
JOIN pg_class c ON c.oid = i.inhrelid,
LATERAL pg_get_expr(c.relpartbound, 0) AS bound
GROUP BY parent.view_name;
