-- name: mappings
SELECT name, version, applied_at, columns, unread_fields FROM ingest.tables WHERE source IS NOT NULL ORDER BY name;

-- name: waiting
SELECT topic, count(*) AS messages, max(received_at) AS last_received_at
FROM (SELECT regexp_replace(topic, '^(outbox/[^/]*/[^/]*)/.*', '\1/#') AS topic, received_at
      FROM ingest.unmapped ORDER BY received_at DESC LIMIT 10000) latest
GROUP BY topic
ORDER BY messages DESC, topic
LIMIT 50;

-- name: dead_letter_groups
SELECT reason, mapping, field, count(*) AS count, count(DISTINCT device) AS devices,
       max(received_at) AS last_received_at, max(message_id) AS example, min(detail) AS detail
FROM ingest.dead_letters
WHERE (%(device)s::text IS NULL OR device = %(device)s)
  AND (%(mapping)s::text IS NULL OR mapping = %(mapping)s)
  AND (%(reason)s::text IS NULL OR reason = %(reason)s)
GROUP BY reason, mapping, field
ORDER BY count DESC, reason, mapping, field
LIMIT 200;

-- name: message
SELECT id AS message_id, device, topic, received_at, fate, payload FROM ingest.message(%(id)s);

-- name: dead_letters
SELECT line, reason, field, mapping, detail FROM ingest.dead_letters WHERE message_id = %(id)s ORDER BY line, field;

-- name: ends
SELECT id, id * 1000000000000 + next_offset FROM store.logs;

-- name: between
SELECT m.id AS message_id, d.name AS device, topic, received_at, store.fate(fates), payload
FROM store.messages_between(%(first)s, %(end)s) m
LEFT JOIN store.devices d ON d.id = m.device_id
WHERE %(device)s::text IS NULL OR d.name = %(device)s
ORDER BY m.id;

-- name: latest
-- The last N packed messages are all in the N blocks that end last.
WITH recent AS (
    SELECT id, device_id, topic, received_at, fates, payload FROM store.messages
    WHERE id >= %(first)s AND id < %(end)s
      AND (%(device)s::text IS NULL OR device_id = (SELECT id FROM store.devices WHERE name = %(device)s))
    ORDER BY id DESC
    LIMIT %(count)s
), blocks AS (
    SELECT * FROM store.packed_messages
    WHERE ids && int8range(coalesce((SELECT min(id) FROM recent HAVING count(*) = %(count)s), %(first)s), %(end)s)
      AND (%(device)s::text IS NULL OR device_id = (SELECT id FROM store.devices WHERE name = %(device)s))
    ORDER BY upper(ids) DESC
    LIMIT %(count)s
)
SELECT m.id AS message_id, d.name AS device, topic, received_at, store.fate(fates), payload
FROM (TABLE recent
      UNION ALL
      SELECT unnest(id), device_id, unnest(topic), unnest(received_at), unnest(fates), unnest(payload) FROM blocks) m
LEFT JOIN store.devices d ON d.id = m.device_id
WHERE m.id < %(end)s
ORDER BY m.id DESC
LIMIT %(count)s;
