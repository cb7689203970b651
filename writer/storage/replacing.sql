-- name: delete_raw
DELETE FROM store.messages WHERE id = ANY (%s::bigint[]);

-- name: restate
UPDATE store.messages m
SET fates = n.fates, table_id = n.table_id, typed_rows = n.typed_rows, device_id = nullif(n.device_id, 0)
FROM unnest(%s::bigint[], %s::bigint[], %s::smallint[], %s::smallint[], %s::integer[], %s::integer[])
     AS n (id, received_at, fates, table_id, typed_rows, device_id)
WHERE m.id = n.id AND m.received_at = 'epoch'::timestamptz + n.received_at * interval '1 microsecond';

-- name: series
SELECT device, sensor, type FROM fleet.series WHERE id = %s;
