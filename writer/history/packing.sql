-- name: by_index
-- Any other plan would read the whole day again for each batch.
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;

-- name: pack
WITH picked AS MATERIALIZED (
    SELECT *
    FROM (SELECT *, sum(weight) OVER (ORDER BY key, at ROWS UNBOUNDED PRECEDING) - weight AS before
          FROM (SELECT tableoid AS part, ctid AS place, {key} AS key, {time} AS at, {weight} AS weight
                FROM {rows}
                WHERE {time} >= %(start)s AND {time} < %(end)s AND {choice}
                ORDER BY {key}, {time}
                LIMIT {batch_rows}) next_rows) weighed
    WHERE before < {batch_weight}
), deleted AS (
    DELETE FROM {rows}
    WHERE {time} >= %(start)s AND {time} < %(end)s AND ctid = ANY (ARRAY(SELECT place FROM picked))
      -- IS TRUE makes it a hash, whatever the estimates.
      AND ((tableoid, ctid) IN (SELECT part, place FROM picked)) IS TRUE
    RETURNING *, {message_id} / 1000000000000 AS log_id, {weight} AS weight
), packed AS (
    INSERT INTO {blocks} ({key}, starts_at, ends_at, row_count, ids, {names})
    SELECT {key}, min({time}), max({time}), count(*), int8range(min({message_id}), max({message_id}), '[]'), {values}
    FROM (SELECT *, (sum(weight) OVER (PARTITION BY {key}, log_id, own_hour ORDER BY {time}, {message_id}
                                       ROWS UNBOUNDED PRECEDING) - weight) / {block_weight} AS block
          FROM (SELECT *, {own_hour} AS own_hour FROM deleted) houred) numbered
    GROUP BY {key}, log_id, own_hour, block
    RETURNING row_count
)
SELECT key, at, (SELECT count(*) FROM deleted), (SELECT sum(row_count) FROM packed)
FROM picked
ORDER BY before DESC
LIMIT 1;

-- name: with_key
({key}, {time}) >= (%(from_key)s::integer, %(from_time)s) AND {key} IS NOT NULL

-- name: without_key
{key} IS NULL AND {time} >= %(from_time)s

-- name: own_hour
CASE WHEN count(*) OVER (PARTITION BY {key}, log_id, date_bin('1 hour', {time}, 'epoch')) >= {least}
     THEN date_bin('1 hour', {time}, 'epoch') END

-- name: array
CASE WHEN count({0}) > 0 THEN array_agg({0}::{1}) END

-- name: any_fates
bit_or(fates)

-- name: numbers
range_agg(numrange(stream_id * 1e19 + first_number, stream_id * 1e19 + last_number + 1))
    FILTER (WHERE stream_id IS NOT NULL)

-- name: rollup
SELECT store.rollup_expression(%s);
