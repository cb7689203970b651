-- name: range
SELECT time, series_id, message_id, line, time_source {columns}
FROM {view}
WHERE {of_series} AND time >= %(start)s AND time < %(end)s

-- name: latest
SELECT newest.*
FROM unnest(%(series)s::integer[]) AS wanted (id),
LATERAL (
    SELECT *
    FROM (SELECT time, series_id, message_id, line, time_source {columns}
          FROM {view} AS stored
          WHERE series_id = wanted.id AND time >= %(start)s AND time < %(end)s
          ORDER BY time DESC
          FETCH FIRST ROW WITH TIES) AS at_last_time
    ORDER BY message_id DESC, line DESC
    LIMIT 1
) AS newest

-- name: buckets
SELECT bucket, series_id, readings {summaries}
FROM fleet.summarize(%(table)s, %(columns)s::text[], %(series)s::integer[], %(edges)s::timestamptz[],
                     %(start)s, %(end)s, %(last)s)
ORDER BY 1, 2
