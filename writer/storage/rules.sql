-- name: share
SELECT pg_advisory_xact_lock_shared(hashtext('dropless mappings'));

-- name: own
SELECT pg_advisory_xact_lock(hashtext('dropless mappings'));

-- name: versions
SELECT (SELECT coalesce(max(version), 0) FROM store.mappings), (SELECT number FROM registry.version);

-- name: tables
SELECT t.id, t.name, t.columns, v.source FROM store.tables t JOIN ingest.tables v USING (name) ORDER BY t.id;

-- name: grants
SELECT topic_filter, device, (extract(epoch FROM valid_from) * 1000000)::bigint
FROM registry.grants
WHERE action = 'publish';

-- name: add_version
WITH outdated AS (DELETE FROM store.unread_fields WHERE table_id = %(table)s)
INSERT INTO store.mappings (table_id, source) VALUES (%(table)s, %(source)s);

-- name: contract_types
SELECT DISTINCT type FROM store.series WHERE type IS NOT NULL;
