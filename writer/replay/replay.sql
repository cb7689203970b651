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

-- name: reach_in_blocks
-- How far one chunk may look without unpacking much more than it can take.
WITH coming AS (
    SELECT ids, id FROM store.packed_messages b
    WHERE lower(ids) > %(first)s AND lower(ids) < %(end)s AND {blocks}
    ORDER BY lower(ids)
    LIMIT 200
), begun AS (
    SELECT id FROM store.packed_messages b WHERE ids @> %(first)s::bigint AND {blocks}
)
SELECT least(%(end)s::bigint,
             (SELECT max(lower(ids)) FROM coming HAVING count(*) = 200),
             (SELECT id FROM (SELECT unnest(id) FROM begun UNION ALL SELECT unnest(id) FROM coming) held (id)
              WHERE id >= %(first)s ORDER BY id OFFSET %(count)s LIMIT 1));

-- name: raw
-- The next messages of the selection, up to a count and a size.
SELECT id, device, fates, table_id, typed_rows, stream_id, repeated_lines, received_at, topic, payload
FROM (
    SELECT m.*, sum(octet_length(payload)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - octet_length(payload) AS before,
           (SELECT name FROM store.devices d WHERE d.id = m.device_id) AS device
    FROM ((SELECT id, device_id, fates, table_id, typed_rows, stream_id, repeated_lines, received_at, topic, payload
           FROM store.messages m
           WHERE id >= %(first)s AND id < %(end)s AND {chosen}
           ORDER BY id LIMIT %(count)s)
          UNION ALL
          SELECT id, device_id, fates, table_id, typed_rows, stream_id, repeated_lines, received_at, topic, payload
          FROM store.unpacked_messages m
          WHERE ids && int8range(%(first)s, %(end)s) AND {blocks} AND id >= %(first)s AND id < %(end)s AND {chosen}
          ORDER BY id LIMIT %(count)s) m
) sized
WHERE before < %(size)s
ORDER BY id;

-- name: stored
SELECT m.id, (SELECT name FROM store.devices d WHERE d.id = m.device_id), fates, table_id, typed_rows, stream_id, repeated_lines
FROM store.messages_between(%(first)s, %(last)s::bigint + 1) m
WHERE received_at BETWEEN %(earliest)s AND %(latest)s;

-- name: has_dead_letter
m.fates & 12 <> 0 AND EXISTS (SELECT FROM store.dead_letters x WHERE x.message_id = m.id AND x.received_at = m.received_at AND {})
