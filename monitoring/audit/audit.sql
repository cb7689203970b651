-- name: unstored
-- Numbers that an outbox has let go of and the database lacks. They may still be in Kafka.
SELECT id, ((released + discarded) - stored)::text, channel = %(alarm_channel)s, reported_at
FROM ingest.streams
WHERE NOT stored @> (released + discarded) AND channel <> %(audit_channel)s
  AND (%(devices)s::text[] IS NULL OR device = ANY(%(devices)s));

-- name: trusted_streams
SELECT *, stored AS found, 0 AS doubled FROM ingest.streams

-- name: recounted_streams
-- Ranges are merged in blocks first, so that no aggregate holds a long stream's every message.
SELECT s.*, coalesce(r.found, '{}') + coalesce(e.numbers, '{}') AS found,
       coalesce(r.copies - ingest.count_numbers(r.found), 0) AS doubled
FROM ingest.streams s
LEFT JOIN ingest.expired_numbers e ON e.stream_id = s.id
LEFT JOIN (
    SELECT stream_id, range_agg(found) AS found, sum(copies) AS copies
    FROM (
        SELECT stream_id,
               range_agg(CASE WHEN coalesce(cardinality(repeated_lines), 0) = 0
                   THEN int8multirange(int8range(first_number, last_number + 1))
                   ELSE int8multirange(int8range(first_number, last_number + 1))
                        - (SELECT range_agg(int8range(first_number + line - 1, first_number + line))
                           FROM unnest(repeated_lines) AS line) END) AS found,
               sum(last_number - first_number + 1 - coalesce(cardinality(repeated_lines), 0)) AS copies
        FROM ingest.messages
        WHERE stream_id IS NOT NULL AND (%(devices)s::text[] IS NULL OR device = ANY(%(devices)s))
        GROUP BY stream_id, first_number / 65536
    ) blocks
    GROUP BY stream_id
) r ON r.stream_id = s.id

-- name: devices
WITH streams AS (
    SELECT s.device, s.channel, s.stream, s.reported_at, s.found, s.doubled, s.discarded, e.numbers AS expired,
           greatest(s.reported_last, upper(s.stored + s.found + s.released + s.discarded) - 1) AS recorded,
           s.reported_last, s.released + s.discarded AS released,
           -- What ought to be in the database by now, and is not.
           (s.stored + coalesce(o.numbers::int8multirange, '{{}}')) - s.found AS lost
    FROM ({streams}) s
    LEFT JOIN unnest(%(overdue_streams)s::bigint[], %(overdue_numbers)s::text[]) AS o (id, numbers) USING (id)
    LEFT JOIN ingest.expired_numbers e ON e.stream_id = s.id
    WHERE s.channel <> %(audit_channel)s AND (%(devices)s::text[] IS NULL OR s.device = ANY(%(devices)s))
), counted AS (
    -- The filters spare a stream with nothing amiss, which is nearly every one, the calls.
    SELECT device, max(reported_at) AS reported_at, sum(recorded) AS recorded, sum(doubled) AS doubled,
           sum(ingest.count_numbers(expired)) AS expired,
           sum(ingest.count_numbers(int8multirange(int8range(1, recorded + 1)) - found))
               FILTER (WHERE NOT found @> int8range(1, recorded + 1)) AS absent,
           sum(ingest.count_numbers(lost - discarded)) FILTER (WHERE NOT isempty(lost)) AS missing,
           sum(ingest.count_numbers(lost * discarded)) FILTER (WHERE NOT isempty(lost)) AS discarded,
           sum(ingest.count_numbers(int8multirange(int8range(1, reported_last + 1)) - released))
               FILTER (WHERE NOT released @> int8range(1, reported_last + 1)) AS held,
           jsonb_path_query_array(jsonb_agg((
               SELECT jsonb_agg(run) FROM (
                   SELECT channel, stream, lower(run) AS first, upper(run) - 1 AS last,
                          streams.discarded @> run AS discarded
                   FROM (SELECT unnest(lost - discarded) UNION ALL SELECT unnest(lost * discarded)) runs (run)
                   ORDER BY first LIMIT %(listed_max)s
               ) run
           ) ORDER BY channel, stream) FILTER (WHERE NOT isempty(lost)), '$[*][*]') AS runs
    FROM streams
    GROUP BY device
)
SELECT d.device, c.device IS NOT NULL OR d.backlog_at IS NOT NULL, greatest(c.reported_at, d.backlog_at),
       coalesce(c.recorded, 0), coalesce(c.absent, 0), coalesce(c.missing, 0), coalesce(c.discarded, 0),
       coalesce(c.doubled, 0), coalesce(c.expired, 0),
       -- A backlog larger than the reported streams explain holds readings whose numbers are still to come.
       greatest(d.backlog - coalesce(c.held, 0), 0),
       jsonb_path_query_array(c.runs, '$[0 to $last]', jsonb_build_object('last', %(listed_max)s - 1))
FROM fleet.devices d
LEFT JOIN counted c USING (device)
WHERE %(devices)s::text[] IS NULL OR d.device = ANY(%(devices)s)
ORDER BY d.device COLLATE "C";

-- name: tables
SELECT name FROM ingest.tables;

-- name: rows_of_table
SELECT message_id, device, {line} AS line FROM {view}

-- name: damaged_messages
-- Rows come with their line only where a line makes one row at most, so that a copy cannot hide a loss.
WITH messages AS NOT MATERIALIZED (
    SELECT id, device, typed_rows, stream_id FROM ingest.messages
    WHERE %(devices)s::text[] IS NULL OR device = ANY(%(devices)s)
), found AS (
    SELECT message_id, count(*) AS rows, count(*) - count(line) + count(DISTINCT line) AS different
    FROM ({rows}) typed WHERE {of_chosen_messages}
    GROUP BY message_id
), compared AS (
    SELECT m.id, m.device, m.stream_id, coalesce(f.rows, 0) AS rows,
           least(coalesce(f.different, 0), m.typed_rows) AS kept,
           -- Where retention has been, too few rows are no loss. Too many are still doubles.
           CASE WHEN e.message_ids @> m.id OR (SELECT range_agg(message_ids) FROM ingest.expired
                                               WHERE kind = 'typed' AND device IS NULL) @> m.id
                THEN least(coalesce(f.different, 0), m.typed_rows)
                ELSE m.typed_rows END AS typed_rows
    FROM messages m
    LEFT JOIN found f ON f.message_id = m.id
    LEFT JOIN (SELECT device, range_agg(message_ids) AS message_ids FROM ingest.expired
               WHERE kind = 'typed' GROUP BY device) e ON e.device = m.device
)
SELECT device, sum(typed_rows - kept), coalesce(sum(typed_rows - kept) FILTER (WHERE stream_id IS NOT NULL), 0),
       sum(rows - kept), array_agg(id ORDER BY id) FILTER (WHERE position <= %(listed_max)s)
FROM (SELECT *, row_number() OVER (PARTITION BY device ORDER BY id) AS position
      FROM compared WHERE kept <> typed_rows OR kept <> rows) damaged
GROUP BY device;

-- name: orphaned_rows
SELECT device, count(*)
FROM ({rows}) typed
WHERE NOT EXISTS (SELECT FROM ingest.messages WHERE id = message_id AND {of_chosen_rows})
  AND NOT (SELECT coalesce(range_agg(message_ids), '{{}}') FROM ingest.expired WHERE kind = 'raw') @> message_id
  AND (%(devices)s::text[] IS NULL OR device = ANY(%(devices)s))
GROUP BY device;

-- name: gaps
SELECT kafka_topic, kafka_partition, first_offset, last_offset, reason, found_at
FROM ingest.gaps
ORDER BY found_at, kafka_topic, kafka_partition;
