-- name: evict
-- A writer that froze inside a transaction has lost its partitions, but would keep its locks.
SELECT pg_terminate_backend(l.pid)
FROM pg_locks l
JOIN store.logs ON logs.id = l.objid::integer AND (kafka_topic, kafka_partition) IN (SELECT * FROM unnest(%s::text[], %s::integer[]))
WHERE l.locktype = 'advisory' AND l.classid = 1685221232 AND l.objsubid = 2 AND l.pid <> pg_backend_pid()
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database());

-- name: occupy
-- The first number marks these locks as ours: it spells "drop".
SELECT pg_advisory_xact_lock_shared(1685221232, id) FROM unnest(%s::integer[]) AS id;

-- name: current
SELECT kafka_topic, kafka_partition, id, kafka_topic_id, next_offset, last_fingerprint, last_appended_ms
FROM store.logs
WHERE ended_at IS NULL;

-- name: move
UPDATE store.logs
SET next_offset = CASE WHEN %(ended)s THEN next_offset ELSE %(offset)s END,
    last_fingerprint = NULL,
    ended_at = CASE WHEN %(ended)s THEN now() END
WHERE id = %(id)s AND next_offset = %(from)s AND ended_at IS NULL;

-- name: gap
INSERT INTO store.gaps (log_id, first_offset, last_offset, reason)
VALUES (%(id)s, %(from)s, CASE WHEN NOT %(ended)s THEN %(offset)s::bigint - 1 END, %(reason)s)
ON CONFLICT DO NOTHING;

-- name: begin
INSERT INTO store.logs (kafka_topic, kafka_partition, kafka_topic_id, first_offset, next_offset)
VALUES (%(topic)s, %(partition)s, %(topic_id)s, %(offset)s, %(offset)s)
RETURNING id;

-- name: advance
-- The fence: it moves an offset only from where this writer last left it.
UPDATE store.logs l
SET next_offset = a.next, last_fingerprint = a.fingerprint, last_appended_ms = a.appended_ms,
    last_received_at = 'epoch'::timestamptz + a.received_at * interval '1 microsecond'
FROM unnest(%s::integer[], %s::bigint[], %s::bigint[], %s::bigint[], %s::bigint[], %s::bigint[])
     AS a (id, expected, next, fingerprint, appended_ms, received_at)
WHERE l.id = a.id AND l.next_offset = a.expected AND l.ended_at IS NULL;
