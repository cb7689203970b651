-- name: lock
-- In key order, so that two writers cannot wait for each other.
-- Returns those with too many holes. Most are too small to need counting.
WITH locked AS MATERIALIZED (
    SELECT id, stored FROM store.streams WHERE id = ANY (%(ids)s::bigint[]) ORDER BY id FOR UPDATE
)
SELECT id FROM locked
WHERE CASE WHEN pg_column_size(stored) > 64 THEN (SELECT count(*) FROM unnest(stored)) > %(holes)s::integer + 1 END;

-- name: claim
-- Adds the numbers to each stream, and returns those that it already had.
WITH claimed AS (
    SELECT id, range_agg(int8range(first, last, '[]')) AS numbers, max(last - first + 1) AS longest, min(at) AS at
    FROM unnest(%(id)s::bigint[], %(first)s::bigint[], %(last)s::bigint[]) AS spans (id, first, last),
         (VALUES (%(at)s::timestamptz)) AS earliest (at)
    GROUP BY id
), moved AS (
    UPDATE store.streams s
    SET stored = s.stored + numbers,
        longest_message = greatest(s.longest_message, longest),
        first_received_at = least(s.first_received_at, at)
    FROM claimed WHERE s.id = claimed.id
)
SELECT id, lower(known), upper(known) - 1, s.longest_message, s.first_received_at
FROM claimed JOIN store.streams s USING (id), unnest(s.stored * numbers) AS known;

-- name: first_copies
SELECT DISTINCT ON (m.id) m.stream_id, m.first_number, m.repeated_lines, m.payload
FROM unnest(%(id)s::bigint[], %(first)s::bigint[], %(last)s::bigint[], %(longest)s::integer[])
     AS known (id, first, last, longest),
LATERAL (
    SELECT * FROM store.messages
    WHERE stream_id = known.id AND received_at >= %(since)s
      AND last_number >= known.first AND last_number < known.last + known.longest AND first_number <= known.last
      AND coalesce(cardinality(repeated_lines), 0) <= last_number - first_number
    OFFSET 0
) m;

-- name: packed_first_copies
-- It looks among the rows again, since a replay may have unpacked a block after they were searched.
SELECT DISTINCT ON (m.id) m.stream_id, m.first_number, m.repeated_lines, m.payload
FROM unnest(%(id)s::bigint[], %(first)s::bigint[], %(last)s::bigint[], %(longest)s::integer[])
     AS known (id, first, last, longest)
JOIN store.streams s USING (id),
LATERAL (
    SELECT *
    FROM (SELECT id, stream_id, first_number, last_number, repeated_lines, payload FROM store.messages
          WHERE received_at >= %(since)s
          UNION ALL
          SELECT id, stream_id, first_number, last_number, repeated_lines, payload FROM store.unpacked_messages
          WHERE device_id = s.device_id AND starts_at > %(since)s::timestamptz - interval '384 hours'
            AND numbers && numrange(known.id * 1e19 + known.first, known.id * 1e19 + known.last + 1)) m
    WHERE stream_id = known.id
      AND last_number >= known.first AND last_number < known.last + known.longest AND first_number <= known.last
      AND coalesce(cardinality(repeated_lines), 0) <= last_number - first_number
    OFFSET 0
) m;

-- name: report
UPDATE store.streams s
SET reported_last = greatest(s.reported_last, r.last),
    released = s.released + r.released,
    discarded = s.discarded + r.discarded,
    reported_at = greatest(s.reported_at, r.at)
FROM (
    SELECT id, max(last) AS last, max(at) AS at,
           range_agg(multirange(int8range(1, last + 1)) - held) AS released,
           range_agg(discarded) AS discarded
    FROM json_to_recordset(%s) AS r (id bigint, last bigint, held int8multirange, discarded int8multirange, at timestamptz)
    GROUP BY id
) r
WHERE s.id = r.id;

-- name: backlog
INSERT INTO store.backlogs AS b (device_id, readings, reported_at)
SELECT * FROM json_to_recordset(%s) AS r (device integer, readings bigint, at timestamptz) ORDER BY device
ON CONFLICT (device_id) DO UPDATE SET readings = excluded.readings, reported_at = excluded.reported_at
WHERE excluded.reported_at >= b.reported_at;
