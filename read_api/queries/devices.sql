-- name: matching
SELECT device, labels, state,
       CASE WHEN state = 'revoked' THEN 'revoked'
            WHEN last_heard_at IS NULL THEN 'never_heard'
            WHEN last_heard_at < now() - %(silent_after)s THEN 'silent'
            ELSE 'live' END AS liveness,
       last_heard_at, date_part('epoch', now() - last_heard_at) AS silent_seconds, backlog
FROM fleet.devices
WHERE labels @> %(labels)s AND (%(name)s::text IS NULL OR device = %(name)s) {words}

-- name: has_word
AND (strpos(lower(device), {word}) > 0
     OR EXISTS (SELECT FROM jsonb_each_text(labels)
                WHERE strpos(lower(value), {word}) > 0 OR lower(key || '=' || value) = {word}))

-- name: page
SELECT * FROM ({matching}) AS matching
WHERE device COLLATE "C" > %(after)s AND (%(liveness)s::text IS NULL OR liveness = %(liveness)s)
ORDER BY device COLLATE "C"
LIMIT %(limit)s

-- name: counts
SELECT liveness, count(*) FROM ({matching}) AS matching GROUP BY liveness
