-- name: messages
SELECT received_at, id, device, topic, fate, typed_rows, kafka_topic, kafka_partition, kafka_offset,
       octet_length(payload) AS bytes,
       coalesce(substring(payload FOR %(bytes)s::integer), payload) AS payload
FROM {source}
WHERE received_at >= %(start)s AND received_at < %(end)s AND {condition}

-- name: dead_letters
SELECT received_at, message_id, coalesce(line, 0) AS line_or_0, device, reason, field, mapping, detail
FROM ingest.dead_letters
WHERE received_at >= %(start)s AND received_at < %(end)s AND {condition}

-- name: dead_letter_filter
(%(device)s::text IS NULL OR device = %(device)s)
AND (%(reason)s::text IS NULL OR reason = %(reason)s)
AND (%(mapping)s::text IS NULL OR mapping = %(mapping)s)

-- name: unmapped
SELECT received_at, message_id, device, topic,
       CASE WHEN topic LIKE 'devices/%%' OR topic LIKE 'outbox/%%' THEN payload END AS payload
FROM ingest.unmapped
WHERE received_at >= %(start)s AND received_at < %(end)s
