-- name: length
SELECT end_day - first_day FROM store.periods
WHERE starts_at >= to_timestamp(%s * 86400.0) AND starts_at < to_timestamp(%s * 86400.0)
LIMIT 1;

-- name: busy
SELECT FROM {day} GROUP BY {key} HAVING count(*) > %s LIMIT 1;

-- name: partition
CREATE TABLE {child} PARTITION OF {parent} FOR VALUES FROM ({start}) TO ({end});

-- name: add
INSERT INTO store.periods VALUES (%s, %s, %s);
