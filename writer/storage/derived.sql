-- name: rows
SELECT {columns} FROM {table} WHERE {of_messages}

-- name: packed_rows
UNION ALL
SELECT {columns} FROM {unpacked}
WHERE ids && (SELECT range_agg(int8range(id, id + 1)) FROM unnest(%(ids)s::bigint[]) AS id) AND {close_together}

-- name: delete_rows
DELETE FROM {table} WHERE {of_messages};

-- name: close_together
-- One look into each partition, in place of one for each id. IS TRUE makes the list a hash.
message_id BETWEEN %(first)s AND %(last)s AND (message_id IN (SELECT unnest(%(ids)s::bigint[]))) IS TRUE

-- name: far_apart
message_id = ANY (%(ids)s::bigint[])
