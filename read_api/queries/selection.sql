-- name: tables
SELECT name, columns FROM ingest.tables ORDER BY name

-- name: devices
SELECT device, labels @> %(labels)s
FROM fleet.devices
WHERE CASE WHEN %(devices)s::text[] IS NULL THEN labels @> %(labels)s ELSE device = ANY (%(devices)s) END

-- name: series
SELECT id, device, sensor, table_name, type
FROM fleet.series
WHERE id > %(after)s
  AND table_name = ANY (%(tables)s)
  AND (%(devices)s::text[] IS NULL OR device = ANY (%(devices)s))
  AND (%(sensors)s::text[] IS NULL OR sensor = ANY (%(sensors)s))
  AND (%(types)s::text[] IS NULL OR type = ANY (%(types)s))
  AND (%(series)s::integer[] IS NULL OR id = ANY (%(series)s))
ORDER BY id
LIMIT %(limit)s

-- name: of_few_series
series_id = ANY (%(series)s::integer[])

-- name: of_many_series
-- The subquery hides the ids from the planner, which would otherwise weigh each one in each partition.
series_id = ANY ((SELECT %(series)s::integer[])::integer[])
