-- name: blocks
-- Those that hold any of the messages, each with the days of its rows.
SELECT tableoid, ctid::text,
       ARRAY(SELECT DISTINCT (at AT TIME ZONE 'UTC')::date - date '1970-01-01' FROM unnest({time}) AS at)
FROM {blocks}
WHERE ids && (SELECT range_agg(int8range(id, id + 1)) FROM unnest(%(ids)s::bigint[]) AS id)
  AND EXISTS (SELECT FROM unnest({message_id}) AS held WHERE (held IN (SELECT unnest(%(ids)s::bigint[]))) IS TRUE);

-- name: unpack
WITH gone AS (
    DELETE FROM {blocks}
    WHERE ctid = ANY (%(places)s::tid[])
      AND (tableoid, ctid) IN (SELECT * FROM unnest(%(parts)s::oid[], %(places)s::tid[]))
    RETURNING *
)
INSERT INTO {rows} ({key}, {names}) SELECT {key}, {values} FROM gone;
