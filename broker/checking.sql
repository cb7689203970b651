-- name: probe_stored
SELECT WHERE %s = (
    SELECT topic FROM ingest.offsets o, ingest.message(next_message_id - next_offset + %s)
    WHERE o.kafka_topic = %s AND o.kafka_partition = %s);

-- name: events
SELECT at, follower AS "where", kind, detail FROM registry.events
WHERE device = %s AND (kind = 'connection' OR at > now() - %s::interval)
ORDER BY at DESC;

-- name: dead_letters
SELECT received_at, message_id, line, topic, reason, field, detail FROM ingest.dead_letters
WHERE device = %s AND received_at > now() - %s::interval
ORDER BY received_at DESC LIMIT 10;

-- name: latest_message
SELECT received_at, topic, fate FROM ingest.messages
WHERE device = %s AND received_at >= %s::timestamptz - interval '1 minute' AND topic NOT LIKE 'outbox/%%/\_audit/%%'
ORDER BY received_at DESC LIMIT 1;
