-- name: tables
VALUES ('ingest.messages', 'messages', true), ('ingest.dead_letters', 'dead_letters', false)
UNION ALL
(SELECT 'readings.' || name, 'typed_' || id, true FROM store.tables ORDER BY name);

-- name: bytes
SELECT count(*), coalesce(sum(pg_total_relation_size(inhrelid)), 0)::bigint
FROM pg_inherits
WHERE inhparent = %s::regclass;

-- name: rows
SELECT coalesce(sum(row_count), 0) FROM {};
