-- Grafana pastes a variable into the query, then expands macros, inside quotes too. So besides being quoted,
-- a variable's value is a hash or a number: a name that a device chose is only ever shown.

-- name: dead_letters
SELECT received_at AS "time", device, topic, reason, field, detail, message_id::text
FROM ingest.dead_letters
WHERE $__timeFilter(received_at)
ORDER BY received_at DESC
LIMIT 200

-- name: longest_silent
SELECT device, date_trunc('second', now() - last_heard_at)::text AS silent_for, last_heard_at, labels::text
FROM fleet.devices
WHERE state <> 'revoked'
ORDER BY last_heard_at NULLS LAST, device
LIMIT 500

-- name: largest_backlogs
SELECT device, backlog AS readings, backlog_at AS reported_at
FROM fleet.devices
WHERE state <> 'revoked' AND backlog IS NOT NULL
ORDER BY backlog DESC, device
LIMIT 500

-- name: device_choices
SELECT device AS __text, md5(device) AS __value
FROM fleet.series
GROUP BY device
ORDER BY device

-- name: sensor_choices
SELECT DISTINCT coalesce(sensor, '(none)') AS __text, md5(coalesce(sensor, '')) AS __value
FROM fleet.series
WHERE md5(device) = ${device:sqlstring}
ORDER BY 1

-- name: field_choices
SELECT name AS __text, id AS __value
FROM fleet.fields
WHERE md5(device) = ${device:sqlstring} AND md5(coalesce(sensor, '')) = ${sensor:sqlstring}
ORDER BY name

-- name: field_chart
SELECT "time", mean, lowest, highest
FROM fleet.field_buckets(${field:sqlstring}, $__timeFrom(), $__timeTo(), $__interval_ms * interval '1 ms')
ORDER BY "time"

-- name: field_newest
SELECT "time", value, time_source, message_id::text
FROM fleet.field_newest(${field:sqlstring}, $__timeFrom(), $__timeTo(), 200)

-- name: device_messages
SELECT received_at AS "time", topic, fate, encode(substr(payload, 1, 500), 'escape') AS payload, id::text
FROM ingest.messages
WHERE device = (SELECT device FROM fleet.series WHERE md5(device) = ${device:sqlstring} LIMIT 1)
  AND $__timeFilter(received_at)
  -- Its last week in the range, so that months are not unpacked for 200 rows.
  AND received_at > (SELECT least(last_heard_at, $__timeTo()) - interval '7 days'
                     FROM fleet.devices WHERE md5(device) = ${device:sqlstring})
ORDER BY received_at DESC
LIMIT 200
