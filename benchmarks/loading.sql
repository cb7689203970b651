-- name: devices
WITH named AS (
    SELECT n, format('unit-%%s', to_char(n, 'FM00000')) AS name FROM generate_series(0, %(devices)s - 1) AS n
), registered AS (
    INSERT INTO registry.devices (name, labels)
    SELECT name, jsonb_build_object('site', (n / %(site_devices)s)::text) FROM named
), added AS (
    INSERT INTO store.devices (name) SELECT name FROM named ORDER BY n RETURNING id
), heard AS (
    INSERT INTO store.heard SELECT id, now() FROM added
)
INSERT INTO store.series (table_id, device_id, type)
SELECT 1, id, type FROM added, unnest(%(types)s::text[]) AS type ORDER BY id;

-- name: log
-- An ended log of its own, so that these messages' ids never meet the writer's.
INSERT INTO store.logs (kafka_topic, kafka_partition, first_offset, next_offset, ended_at)
VALUES ('history', 0, 0, 0, now())
RETURNING id;

-- name: messages
-- Each message has one reading of each of its device's series.
WITH devices AS (
    SELECT id, name, row_number() OVER (ORDER BY name) - 1 AS n
    FROM store.devices WHERE name BETWEEN %(first_device)s AND %(last_device)s
), sent AS MATERIALIZED (
    SELECT %(first_id)s + round::bigint * %(devices)s + n AS id, devices.id AS device_id, name,
           %(start)s + (round + n::float8 / %(devices)s) * %(pause)s AS time,
           round(2000 + 500 * sin(round / 200.0 + n) + 50 * random()) / 100 AS value
    FROM generate_series(0, %(rounds)s - 1) AS round, devices
    ORDER BY 1
), raw AS (
    INSERT INTO store.messages (id, received_at, device_id, fates, table_id, typed_rows, topic, payload)
    SELECT id, time, device_id, 1, 1, cardinality(%(types)s::text[]), 'devices/' || name || '/telemetry',
           convert_to(replace(%(payload)s, '?', value::text), 'UTF8')
    FROM sent
)
INSERT INTO store.typed_1 (time, message_id, series_id, line, device_time, c1)
SELECT sent.time, sent.id, series.id, array_position(%(types)s::text[], series.type), false, sent.value
FROM sent JOIN store.series ON series.device_id = sent.device_id AND series.table_id = 1;

-- name: end_log
UPDATE store.logs SET next_offset = %(messages)s WHERE id = %(log)s;
