-- name: typed_tables
SELECT id FROM store.tables ORDER BY id;

-- name: partitions
SELECT relname, to_date(right(relname, 8), 'YYYYMMDD') - date '1970-01-01', coalesce(pg_relation_size(oid), 0)
FROM pg_inherits JOIN pg_class ON oid = inhrelid
WHERE inhparent = %s::regclass
ORDER BY relname;

-- name: hold_columns
LOCK TABLE ONLY {rows} IN ROW EXCLUSIVE MODE;

-- name: fields
-- A column with no array in the blocks gets no type here, which fails the statement that would lose it.
SELECT a.attname, format_type(a.atttypid, NULL), format_type(t.typelem, NULL)
FROM pg_attribute a
LEFT JOIN pg_attribute p ON p.attrelid = %(blocks)s::regclass AND p.attname = a.attname
LEFT JOIN pg_type t ON t.oid = p.atttypid
WHERE a.attrelid = %(rows)s::regclass AND a.attnum > 0 AND NOT a.attisdropped AND a.attname <> %(key)s
ORDER BY a.attnum;

-- name: lock_briefly
SET LOCAL lock_timeout = '200ms';
LOCK TABLE ONLY {} IN ACCESS EXCLUSIVE MODE;

-- name: exclude_replays
SELECT pg_advisory_xact_lock(hashtext('dropless history'));

-- name: hold_still
SELECT pg_advisory_lock_shared(hashtext('dropless history'));

-- name: let_move
SELECT pg_advisory_unlock_shared(hashtext('dropless history'));
