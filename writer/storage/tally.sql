-- name: heard
INSERT INTO store.heard AS h (device_id, received_at)
SELECT id, 'epoch'::timestamptz + at * interval '1 microsecond'
FROM unnest(%s::integer[], %s::bigint[]) AS arrivals (id, at)
ORDER BY id
ON CONFLICT (device_id) DO UPDATE SET received_at = excluded.received_at WHERE excluded.received_at > h.received_at;

-- name: activity
INSERT INTO store.activity AS a VALUES (date_trunc('minute', now()), %s, %s, %s, %s, %s, %s)
ON CONFLICT (minute, log_id) DO UPDATE
SET messages = a.messages + excluded.messages,
    typed_rows = a.typed_rows + excluded.typed_rows,
    dead_letters = a.dead_letters + excluded.dead_letters,
    repeats = a.repeats + excluded.repeats,
    unmapped = a.unmapped + excluded.unmapped;

-- name: unread
INSERT INTO store.unread_fields (table_id, path, message_id)
SELECT * FROM unnest(%(table)s::smallint[], %(path)s::text[], %(message)s::bigint[]) AS seen (table_id, path, message_id)
WHERE (SELECT count(*) FROM store.unread_fields u WHERE u.table_id = seen.table_id) < %(most)s
ORDER BY table_id, path
ON CONFLICT DO NOTHING;
