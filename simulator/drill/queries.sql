-- name: newest
-- In this series the time rises with the serial number, so the index leads straight to the newest.
SELECT s.device, newest.value::bigint, newest.time
FROM fleet.series s,
LATERAL (
    SELECT * FROM readings.measurements WHERE series_id = s.id AND time >= %s ORDER BY time DESC LIMIT 1
) newest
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
SELECT format('%s line %s is a dead letter (%s; %s in all)', topic, line, detail, count(*) OVER ())
FROM ingest.dead_letters
LIMIT 5;
