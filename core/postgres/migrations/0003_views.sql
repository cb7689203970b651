-- What users, the audit and the read API see. docs/reference/schema.md describes each.
-- The views of messages and readings also read packed history, and so come with it, in 0007.
CREATE SCHEMA ingest;
CREATE SCHEMA readings;
CREATE SCHEMA fleet;
CREATE SCHEMA api;

CREATE FUNCTION ingest.payload_json(payload bytea, as_lines boolean) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    body text;
BEGIN
    body := ltrim(convert_from(rtrim(payload, '\x00'::bytea), 'UTF8'), U&'\FEFF');
    IF as_lines THEN
        RETURN (SELECT jsonb_agg(ingest.payload_json(convert_to(line, 'UTF8'), false) ORDER BY number)
                FROM regexp_split_to_table(body, '[\r\n]') WITH ORDINALITY AS lines (line, number)
                WHERE line ~ '\S');
    END IF;
    RETURN body::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN NULL;
END $$;

CREATE VIEW ingest.streams AS
SELECT s.id, d.name AS device, s.channel, s.name AS stream, s.stored, s.first_received_at,
       s.reported_last, s.released, s.discarded, s.reported_at
FROM store.streams s
JOIN store.devices d ON d.id = s.device_id;

CREATE VIEW ingest.offsets AS
SELECT kafka_topic, kafka_partition, next_offset, last_received_at,
       id * 1000000000000 + next_offset AS next_message_id
FROM store.logs
WHERE ended_at IS NULL;

CREATE VIEW ingest.gaps AS
SELECT l.kafka_topic, l.kafka_partition, g.first_offset, g.last_offset, g.reason, g.found_at
FROM store.gaps g
JOIN store.logs l ON l.id = g.log_id;

CREATE VIEW ingest.activity AS
SELECT minute, sum(messages)::bigint AS messages, sum(typed_rows)::bigint AS typed_rows,
       sum(dead_letters)::bigint AS dead_letters, sum(repeats)::bigint AS repeats,
       sum(unmapped)::bigint AS unmapped
FROM store.activity
GROUP BY minute;

-- One row for each view in the readings schema.
CREATE VIEW ingest.tables AS
SELECT t.name, t.columns, m.version, m.source, m.applied_at,
       ARRAY(SELECT path FROM store.unread_fields WHERE table_id = t.id ORDER BY path) AS unread_fields
FROM store.tables t
LEFT JOIN LATERAL (
    SELECT * FROM store.mappings WHERE table_id = t.id ORDER BY version DESC LIMIT 1
) m ON true;

CREATE VIEW fleet.series AS
SELECT s.id, t.name AS table_name, d.name AS device, s.sensor, s.type
FROM store.series s
JOIN store.tables t ON t.id = s.table_id
JOIN store.devices d ON d.id = s.device_id;

-- On a broker that dropless does not manage, devices are heard without ever being added.
CREATE VIEW fleet.devices AS
SELECT named.device,
       coalesce(r.labels, '{}') AS labels,
       CASE WHEN r.name IS NULL THEN 'unregistered' WHEN r.revoked_at IS NULL THEN 'active'
            ELSE 'revoked' END AS state,
       h.received_at AS last_heard_at,
       b.readings AS backlog,
       b.reported_at AS backlog_at,
       r.added_at,
       r.revoked_at
FROM (SELECT name FROM registry.devices
      UNION ALL
      SELECT name FROM store.devices d
      WHERE NOT EXISTS (SELECT FROM registry.devices r WHERE r.name = d.name)) AS named (device)
LEFT JOIN registry.devices r ON r.name = named.device
LEFT JOIN store.devices d ON d.name = named.device
LEFT JOIN store.heard h ON h.device_id = d.id
LEFT JOIN store.backlogs b ON b.device_id = d.id;
