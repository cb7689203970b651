-- Each "add" skips what exists before it inserts, since a conflict would use up an id.

-- name: add_devices
INSERT INTO store.devices (name)
SELECT name FROM unnest(%(name)s::text[]) AS wanted (name)
WHERE NOT EXISTS (SELECT FROM store.devices d WHERE d.name = wanted.name)
ORDER BY name
ON CONFLICT DO NOTHING;

-- name: devices
SELECT name, id FROM store.devices WHERE name = ANY (%(name)s::text[]);

-- name: add_series
WITH wanted AS (
    SELECT * FROM unnest(%(table)s::smallint[], %(device)s::integer[], %(sensor)s::text[], %(type)s::text[])
        AS wanted (table_id, device_id, sensor, type)
), present AS (
    SELECT table_id, device_id, sensor, type FROM store.series WHERE device_id = ANY (%(device)s::integer[])
), new AS (
    SELECT *, row_number() OVER (PARTITION BY device_id ORDER BY table_id, sensor, type) AS place
    FROM (TABLE wanted EXCEPT TABLE present) missing
)
INSERT INTO store.series (table_id, device_id, sensor, type)
SELECT table_id, device_id, sensor, type
FROM new
LEFT JOIN (SELECT device_id, count(*) FROM present GROUP BY device_id) counted USING (device_id)
WHERE coalesce(count, 0) + place <= %(most)s
ORDER BY device_id, table_id, sensor, type
ON CONFLICT DO NOTHING;

-- name: series
-- All of each device's, since the others are likely to follow.
SELECT t.name, d.name, s.sensor, s.type, s.id
FROM store.series s
JOIN store.tables t ON t.id = s.table_id
JOIN store.devices d ON d.id = s.device_id
WHERE s.device_id = ANY (%(device)s::integer[]);

-- name: add_streams
WITH new AS (
    SELECT *, row_number() OVER (PARTITION BY device_id ORDER BY received_at) AS place
    FROM unnest(%(device)s::integer[], %(channel)s::text[], %(name)s::text[], %(at)s::timestamptz[])
        AS wanted (device_id, channel, name, received_at)
    WHERE NOT EXISTS (SELECT FROM store.streams s
                      WHERE (s.device_id, s.channel, s.name) = (wanted.device_id, wanted.channel, wanted.name))
), recent AS (
    SELECT device_id, (SELECT count(*) FROM store.streams s
                       WHERE s.device_id = devices.device_id AND s.first_received_at > since - interval '1 hour')
    FROM (SELECT device_id, max(received_at) AS since FROM new GROUP BY device_id) devices
)
INSERT INTO store.streams (device_id, channel, name, first_received_at)
SELECT device_id, channel, name, received_at
FROM new JOIN recent USING (device_id)
WHERE count + place <= %(most)s
ORDER BY device_id, channel, name
ON CONFLICT DO NOTHING;

-- name: streams
SELECT d.name, s.channel, s.name, s.id
FROM unnest(%(device)s::integer[], %(channel)s::text[], %(name)s::text[]) AS wanted (device_id, channel, name)
JOIN store.streams s USING (device_id, channel, name)
JOIN store.devices d ON d.id = s.device_id;
