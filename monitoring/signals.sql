-- name: flow
-- The last 60 seconds are this minute so far, and the share of the one before that they cover.
WITH recent AS (
    SELECT *, least(greatest(2 - extract(epoch FROM now() - minute) / 60, 0), 1) AS share
    FROM ingest.activity
    WHERE minute > now() - interval '1 hour'
)
SELECT coalesce(ceil(sum(typed_rows * share)), 0)::bigint,
       coalesce(ceil(sum(messages * share)), 0)::bigint,
       coalesce(ceil(sum(dead_letters * share)), 0)::bigint,
       coalesce(sum(dead_letters), 0)::bigint,
       coalesce(sum(unmapped), 0)::bigint,
       (SELECT count(*) FROM ingest.gaps),
       (SELECT count(*) FROM ingest.gaps WHERE found_at > now() - interval '1 day')
FROM recent;

-- name: fleet
SELECT count(*),
       count(*) FILTER (WHERE last_heard_at >= silent_before),
       count(*) FILTER (WHERE last_heard_at < silent_before),
       count(*) FILTER (WHERE last_heard_at IS NULL),
       greatest(extract(epoch FROM now() - min(last_heard_at)), 0)::float8,
       least(coalesce(sum(backlog), 0), 1e18)::bigint,
       count(*) FILTER (WHERE backlog > 0)
FROM fleet.devices, (SELECT now() - %s * interval '1 minute') AS limits (silent_before)
WHERE state <> 'revoked';

-- name: minutes
WITH span AS NOT MATERIALIZED (SELECT date_trunc('minute', now()) - (%s - 1) * interval '1 minute' AS first)
SELECT minute, coalesce(messages, 0), coalesce(typed_rows, 0), coalesce(dead_letters, 0),
       coalesce(repeats, 0), coalesce(unmapped, 0)
FROM generate_series((SELECT first FROM span), now(), interval '1 minute') AS minute
LEFT JOIN (SELECT * FROM ingest.activity WHERE minute >= (SELECT first FROM span)) activity USING (minute)
ORDER BY minute;
