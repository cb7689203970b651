-- name: logs
SELECT id, kafka_topic, kafka_partition, kafka_topic_id, first_offset, next_offset, ended_at IS NOT NULL
FROM store.logs
WHERE next_offset > first_offset
ORDER BY id;

-- name: begin
-- An unfinished run of the same request keeps its place. Those under older mappings are void.
WITH void AS (DELETE FROM store.replays WHERE mapping_version < %(version)s)
SELECT log_id, next_offset FROM store.replays WHERE mapping_version = %(version)s AND request = %(request)s;

-- name: reach
INSERT INTO store.replays VALUES (%(version)s, %(request)s, %(log)s, %(offset)s)
ON CONFLICT (mapping_version, request, log_id) DO UPDATE SET next_offset = excluded.next_offset;

-- name: end
DELETE FROM store.replays WHERE mapping_version = %(version)s AND request = %(request)s;

-- name: lock
SELECT pg_advisory_lock(hashtext('dropless replay'), %s);

-- name: unlock
SELECT pg_advisory_unlock(hashtext('dropless replay'), %s);

-- name: raw
-- The next messages of the selection, up to a count and a size.
SELECT id, device, fates, table_id, typed_rows, stream_id, repeated_lines, received_at, topic, payload
FROM (
    SELECT m.*, sum(octet_length(payload)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - octet_length(payload) AS before,
           (SELECT name FROM store.devices d WHERE d.id = m.device_id) AS device
    FROM (SELECT * FROM store.messages m WHERE id >= %(first)s AND id < %(end)s AND {chosen} ORDER BY id LIMIT %(count)s) m
) sized
WHERE before < %(size)s
ORDER BY id;

-- name: stored
SELECT m.id, (SELECT name FROM store.devices d WHERE d.id = m.device_id), fates, table_id, typed_rows, stream_id, repeated_lines
FROM store.messages m
WHERE m.id BETWEEN %(first)s AND %(last)s AND received_at BETWEEN %(earliest)s AND %(latest)s;

-- name: has_dead_letter
m.fates & 12 <> 0 AND EXISTS (SELECT FROM store.dead_letters x WHERE x.message_id = m.id AND x.received_at = m.received_at AND {})
