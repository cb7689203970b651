-- name: take_turn
SELECT pg_try_advisory_lock(hashtext('dropless housekeeping'));

-- name: forget_activity
DELETE FROM store.activity WHERE minute < now() - interval '8 days';

-- name: forget_ids
-- Counted from the oldest arrival still to be stored, so that a long backlog still finds its first copies.
DELETE FROM store.reading_ids
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM store.reading_ids
    WHERE received_at < (SELECT least(now(), min(coalesce(last_received_at, 'epoch')))
                         FROM store.logs WHERE id = ANY (%(behind)s::integer[])) - make_interval(days => %(days)s + 1)
    LIMIT 50000
));
