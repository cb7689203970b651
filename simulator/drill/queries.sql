-- name: newest
-- In this series the time rises with the serial number, so the index leads straight to the newest.
SELECT s.device,
       (SELECT value FROM readings.measurements WHERE series_id = s.id ORDER BY time DESC LIMIT 1)::bigint
FROM fleet.series s
WHERE s.type = %s AND s.sensor = 'unit-0';

-- name: rows
COPY (
    SELECT device, value, sensor, type, (extract(epoch FROM time) * 1000000)::bigint, NULL::float8
    FROM readings.measurements
    UNION ALL
    SELECT device, serial::float8, sensor, 'pump', NULL, flow
    FROM readings.pumps
) TO STDOUT (FORMAT binary);

-- name: dead_letters
SELECT reason, count(*) FROM ingest.dead_letters GROUP BY reason;
