-- name: extent
SELECT starts_at, ends_at FROM api.extents WHERE view_name = %(view)s

-- name: count
SELECT count(*), coalesce(sum(size), 0)::bigint
FROM (SELECT {size} AS size FROM ({rows}) AS source LIMIT %(limit)s) AS capped

-- name: read
SELECT * FROM ({rows}) AS source WHERE {condition} ORDER BY {order} LIMIT %(limit)s
