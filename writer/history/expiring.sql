-- name: raw
WITH gone AS (
    DELETE FROM {partition}
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM {partition} WHERE ends_at < %(before)s LIMIT %(count)s))
    RETURNING device_id, ids, numbers, row_count
), marked AS (
    INSERT INTO store.expired AS e
    SELECT 'raw', device_id, lower(ids) / 1000000000000, max(upper(ids)) - 1 FROM gone GROUP BY 2, 3
    ON CONFLICT (kind, log_id, device_id) DO UPDATE SET last_id = greatest(e.last_id, excluded.last_id)
), numbered AS (
    INSERT INTO store.expired_numbers AS e
    SELECT div(lower(run), 1e19), range_agg(int8range(mod(lower(run), 1e19)::bigint, mod(upper(run), 1e19)::bigint))
    FROM gone, unnest(numbers) AS run
    GROUP BY 1
    ON CONFLICT (stream_id) DO UPDATE SET numbers = e.numbers + excluded.numbers
)
SELECT sum(row_count) FROM gone;

-- name: typed
WITH gone AS (
    DELETE FROM {partition}
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM {partition} WHERE ends_at < %(before)s LIMIT %(count)s))
    RETURNING series_id, ids, row_count
), marked AS (
    INSERT INTO store.expired AS e
    SELECT 'typed', CASE WHEN %(by_device)s THEN device_id END, lower(ids) / 1000000000000, max(upper(ids)) - 1
    FROM gone JOIN store.series ON id = series_id
    GROUP BY 2, 3
    ON CONFLICT (kind, log_id, device_id) DO UPDATE SET last_id = greatest(e.last_id, excluded.last_id)
)
SELECT sum(row_count) FROM gone;

-- name: last_raw
SELECT coalesce(max(last_id), -1) FROM store.expired WHERE kind = 'raw' AND log_id = %s;

-- name: any_raw
SELECT FROM store.expired WHERE kind = 'raw' LIMIT 1;

-- name: last_typed
SELECT name, last_id FROM store.expired LEFT JOIN store.devices ON id = device_id
WHERE kind = 'typed' AND log_id = %s;
