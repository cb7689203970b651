-- name: unmapped
SELECT topic, payload, received_at, device
FROM ingest.unmapped
WHERE topic ~ %(topic)s AND position(%(fragment)s IN payload) > 0
ORDER BY received_at DESC
LIMIT %(limit)s;

-- name: outside_contract
SELECT m.topic, m.payload, m.received_at, m.device
FROM ingest.dead_letters x, ingest.message(x.message_id) m
WHERE x.reason = 'breaks_contract' AND m.topic ~ %(topic)s AND position(%(fragment)s IN m.payload) > 0
ORDER BY x.received_at DESC
LIMIT %(limit)s;
