-- name: hold_registry
-- A revocation then comes wholly before the new command, or cancels it.
SELECT FROM registry.version FOR SHARE;

-- name: count_open
SELECT count(*) FROM registry.open_commands WHERE device = %s;

-- name: queue
WITH queued AS (
    INSERT INTO registry.commands (id, device, command, once, expires_at)
    VALUES (%s, %s, %s::json, %s, now() + %s::interval) RETURNING id)
SELECT pg_notify('dropless_registry', '') FROM queued;

-- name: list
SELECT * FROM (
    SELECT id, device, state, command::text, created_at, expires_at, attempts, sent_at, delivered_at
    FROM fleet.commands
    WHERE (%(device)s::text IS NULL OR device = %(device)s) AND (%(id)s::text IS NULL OR id = %(id)s)
    ORDER BY created_at DESC LIMIT %(limit)s) AS latest
ORDER BY created_at;

-- name: acknowledge
UPDATE registry.commands c SET delivered_at = now()
FROM unnest(%s::text[], %s::text[]) AS ack (device, id)
WHERE c.id = ack.id AND c.device = ack.device AND c.delivered_at IS NULL;

-- name: open
SELECT id, device, once, queued_at IS NOT NULL, attempts, extract(epoch FROM now() - sent_at)::float8
FROM registry.open_commands ORDER BY created_at;

-- name: take
-- Of two brokers that both chose a command, one gets it.
WITH taken AS (
    UPDATE registry.open_commands c
    SET queued_at = coalesce(queued_at, now()),
        attempts = c.attempts + chosen.connected::int,
        sent_at = CASE WHEN chosen.connected THEN now() ELSE sent_at END
    FROM unnest(%s::text[], %s::int[], %s::bool[]) AS chosen (id, attempts, connected)
    WHERE c.id = chosen.id AND c.attempts = chosen.attempts AND (chosen.connected OR queued_at IS NULL)
    RETURNING c.*, chosen.connected)
SELECT id, device, command::text, expires_at, extract(epoch FROM expires_at - now())::float8,
       attempts, connected
FROM taken ORDER BY created_at;

-- name: forget_old
DELETE FROM registry.commands
WHERE created_at < now() - interval '90 days' AND id NOT IN (SELECT id FROM registry.open_commands);
