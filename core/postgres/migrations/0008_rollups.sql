-- Rollups. Each block of typed rows carries its own, and a busy series has a block for each hour. A rollup
-- is made and deleted with its rows, so late data and replay cannot leave one out of date.
--
-- rollup[N] is of the column cN: its count, min, max and sum, and its last value with that value's time.
-- All are numeric, which holds every float and integer exactly. A boolean counts as 0 or 1.

-- The aggregate expression that makes one. A text column, or one that is not wanted, is all NULLs.
CREATE FUNCTION store.rollup_expression(table_id integer, wanted text[] DEFAULT NULL, with_last boolean DEFAULT true)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'ARRAY[' || coalesce(string_agg(CASE
        WHEN type = 'text' OR column_name <> ALL (wanted) THEN 'array_fill(NULL::numeric, ARRAY[6])'
        ELSE format('ARRAY[count(%1$s), min(%1$s)%2$s, max(%1$s)%2$s, '
                    -- Some sensors report a fault as the largest float, and a sum of two would overflow.
                    || CASE type WHEN 'float'
                       THEN 'coalesce(sum(%1$s) FILTER (WHERE abs(%1$s) < 1e290)%2$s, 0)'
                            ' + coalesce(sum(%1$s%2$s) FILTER (WHERE abs(%1$s) >= 1e290), 0), '
                       ELSE 'sum(%1$s), ' END
                    || CASE WHEN with_last
                       THEN '(array_agg(%1$s ORDER BY time DESC, %1$s DESC) FILTER (WHERE %1$s IS NOT NULL))[1]%2$s, '
                            'extract(epoch FROM max(time) FILTER (WHERE %1$s IS NOT NULL))]'
                       ELSE 'NULL, NULL]' END,
                    'c' || place || CASE type WHEN 'boolean' THEN '::integer' ELSE '' END,
                    -- A direct cast would round a float to 15 digits.
                    CASE type WHEN 'float' THEN '::text::numeric' ELSE '::numeric' END)
        END, ', ' ORDER BY place), '') || ']::numeric[]'
    FROM store.tables,
         ROWS FROM (jsonb_to_recordset(columns) AS (name text, type text)) WITH ORDINALITY AS c (column_name, type, place)
    WHERE id = table_id
$$;

-- Readings from `since` up to `until`, for each series and bucket. Bucket N begins at edges[N].
-- summaries[N] is of column_names[N]: its count, min, max, mean and, if asked for, its last value.
-- A block that lies within one bucket gives its rollup; the others, and rows not yet packed, are read.
CREATE FUNCTION fleet.summarize(
    table_name text, column_names text[], series integer[], edges timestamptz[], since timestamptz,
    until timestamptz, with_last boolean DEFAULT false
) RETURNS TABLE (bucket integer, series_id integer, readings bigint, summaries numeric[])
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET extra_float_digits = 1 AS $$
DECLARE
    chosen store.tables := (SELECT t FROM store.tables t WHERE name = table_name);
    places integer[] := ARRAY(
        SELECT place
        FROM unnest(column_names) WITH ORDINALITY AS wanted (name, number)
        JOIN jsonb_array_elements(chosen.columns) WITH ORDINALITY AS c (spec, place) ON spec ->> 'name' = name
        ORDER BY number);
BEGIN
    IF chosen.id IS NULL OR cardinality(places) <> cardinality(column_names) THEN
        RAISE undefined_column USING MESSAGE = format('readings.%I with the columns %s does not exist', table_name, column_names),
            HINT = 'See ingest.tables.';
    END IF;
    RETURN QUERY EXECUTE format($sql$
        WITH blocks AS NOT MATERIALIZED (
            SELECT *, starts_at >= $3 AND ends_at < $4 AND width_bucket(starts_at, $2) = width_bucket(ends_at, $2) AS whole
            FROM store.packed_typed_%1$s
            WHERE series_id = ANY ((SELECT $1)::integer[])
              AND starts_at > $3 - interval '384 hours' AND starts_at < $4 AND ends_at >= $3
        ), parts (bucket, series_id, readings, rollup) AS (
            SELECT width_bucket(starts_at, $2), series_id, row_count, rollup FROM blocks WHERE whole
            UNION ALL
            SELECT width_bucket(time, $2), series_id, count(*), %2$s
            FROM (SELECT series_id, time %3$s FROM store.typed_%1$s WHERE series_id = ANY ((SELECT $1)::integer[])
                  UNION ALL
                  SELECT series_id, unnest(time) %4$s FROM blocks WHERE NOT whole) AS every_row
            WHERE time >= $3 AND time < $4
            GROUP BY 1, 2
        )
        SELECT bucket, series_id, sum(readings)::bigint, ARRAY[%5$s]::numeric[] FROM parts GROUP BY 1, 2$sql$,
        chosen.id,
        store.rollup_expression(chosen.id, column_names, with_last),
        (SELECT string_agg(format(', c%s', place), '') FROM unnest(places) place),
        (SELECT string_agg(format(', unnest(c%s)', place), '') FROM unnest(places) place),
        (SELECT string_agg(format(
            'ARRAY[coalesce(sum(%1$s[1]), 0), min(%1$s[2]), max(%1$s[3]), sum(%1$s[4]) / nullif(sum(%1$s[1]), 0), '
            || CASE WHEN with_last THEN '(max(ARRAY[%1$s[6], %1$s[5]]) FILTER (WHERE %1$s[1] > 0))[2]]' ELSE 'NULL]' END,
            format('rollup[%s]', place)), ', ' ORDER BY number)
         FROM unnest(places) WITH ORDINALITY AS p (place, number)))
    USING series, edges, since, until;
END $$;

-- One column of one series in buckets of one width, which are counted from 1970 in UTC.
-- A series without that column gives no rows, since a join may try series that its WHERE rules out later.
CREATE FUNCTION fleet.rollup(series integer, column_name text, since timestamptz, until timestamptz, width interval)
RETURNS TABLE ("time" timestamptz, count bigint, min numeric, max numeric, mean numeric, last numeric)
LANGUAGE sql STABLE STRICT SET timezone = 'UTC' AS $$
    SELECT edges[bucket], summaries[1][1]::bigint, summaries[1][2], summaries[1][3], trim_scale(summaries[1][4]),
           summaries[1][5]
    FROM (SELECT ARRAY(SELECT generate_series(date_bin(width, since, 'epoch'), until, width))) AS cut (edges),
         fleet.summarize(
             (SELECT name FROM fleet.series s JOIN ingest.tables t ON t.name = s.table_name
              WHERE s.id = series AND columns @> jsonb_build_array(jsonb_build_object('name', column_name))),
             ARRAY[column_name], ARRAY[series], edges, since, until, true)
    WHERE summaries[1][1] > 0
    ORDER BY bucket
$$;
