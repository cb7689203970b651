-- name: devices
WITH named AS (
    SELECT n, 'controller-' || to_char(n, 'FM00000') AS name FROM generate_series(0, %(devices)s - 1) AS n
), registered AS (
    INSERT INTO registry.devices (name, labels)
    SELECT name, jsonb_build_object('site', (n / %(site_devices)s + %(first_site)s)::text) FROM named
), added AS (
    INSERT INTO store.devices (name) SELECT name FROM named ORDER BY n RETURNING id
)
INSERT INTO store.series (table_id, device_id, sensor, type)
SELECT 1, id, 'probe-' || turn %% 2, (%(types)s::text[])[turn %% 3 + 1] FROM added, generate_series(0, 5) AS turn
ORDER BY id;

-- name: logs
-- Ended ones, so that these messages' ids never meet the writer's.
INSERT INTO store.logs (kafka_topic, kafka_partition, first_offset, next_offset, ended_at)
SELECT 'history', n, 0, %(offsets)s, now() FROM generate_series(0, 7) AS n
RETURNING id;

-- name: day
-- The messages of workload.py: one reading each, with a random value, and times to the microsecond.
WITH sent AS MATERIALIZED (
    SELECT (%(first_log)s + n %% 8) * 1000000000000 + turn::bigint * (%(devices)s / 8 + 1) + n / 8 AS id,
           d.id AS device_id, name, s.id AS series_id, sensor, type,
           %(start)s + (turn - %(first_turn)s + (n + random()) / %(devices)s) * %(pause)s AS time,
           (10000 + floor(89000 * random()))::integer * 0.001 AS value
    FROM generate_series(%(first_turn)s::integer, %(last_turn)s::integer) AS turn,
         (SELECT *, right(name, 5)::integer AS n FROM store.devices) d
    JOIN store.series s ON s.device_id = d.id
    WHERE sensor = 'probe-' || turn %% 2 AND type = (%(types)s::text[])[turn %% 3 + 1]
    ORDER BY turn, n
), raw AS (
    INSERT INTO store.messages (id, received_at, device_id, fates, table_id, typed_rows, topic, payload)
    SELECT id, time + random() * interval '50 ms', device_id, 1, 1, 1, 'devices/' || name || '/telemetry',
           convert_to(format('{"type": "%%s", "value": %%s, "timestamp": "%%s+00:00", "sensor_id": "%%s"}',
                             type, value, to_char(time, 'YYYY-MM-DD"T"HH24:MI:SS.US'), sensor), 'UTF8')
    FROM sent
)
INSERT INTO store.typed_1 (time, message_id, series_id, line, device_time, c1)
SELECT time, id, series_id, 1, true, value FROM sent;

-- name: checksums
SELECT (SELECT count(*) FROM readings.measurements),
       (SELECT sum(hashtextextended(device || sensor || type || value, message_id)) FROM readings.measurements),
       (SELECT sum(hashtextextended(topic || md5(payload), id)) FROM ingest.messages);

-- name: bytes
SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relnamespace = 'store'::regnamespace AND relkind = 'r';

-- name: site
SELECT time, device, sensor, type, value
FROM readings.measurements JOIN fleet.devices USING (device)
WHERE labels ->> 'site' = '12' AND time BETWEEN %(at)s - interval '30 minutes' AND %(at)s + interval '30 minutes'
ORDER BY time;

-- name: fresh
CREATE OR REPLACE VIEW peer.fresh AS SELECT xmin FROM store.typed_1 WHERE time >= current_date - 1;

-- name: forget_writer
DELETE FROM store.logs WHERE kafka_topic <> 'history';
