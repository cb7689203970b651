-- How many numbers a set of ranges holds, such as ingest.streams.stored.
CREATE FUNCTION ingest.count_numbers(numbers int8multirange) RETURNS numeric
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT coalesce(sum(upper(run) - lower(run)), 0) FROM unnest(numbers) AS run);

-- The rest lets a dashboard pick any field by a value that holds no name. It runs with the caller's rights.
-- A measurement's field is its type, which may have a number or a text.
CREATE VIEW fleet.fields AS
SELECT s.id || '.' || c.number AS id, s.device, s.sensor,
       CASE WHEN s.table_name = 'measurements' THEN s.type
            ELSE s.table_name || '.' || (c.spec ->> 'name') || coalesce(' (' || (c.spec ->> 'unit') || ')', '')
       END AS name,
       s.id AS series_id, s.table_name, c.spec ->> 'name' AS column_name, c.spec ->> 'type' AS column_type
FROM fleet.series s
JOIN ingest.tables t ON t.name = s.table_name
CROSS JOIN jsonb_array_elements(t.columns) WITH ORDINALITY AS c (spec, number)
WHERE s.table_name <> 'measurements' OR c.number = 1;

-- A query for the field's readings between $1 and $2. NULL if there is no such field.
CREATE FUNCTION fleet.field_query(field text) RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT format(
        'SELECT time, %s::float8 AS number, %s AS text, time_source, message_id FROM readings.%I '
        'WHERE series_id = %s AND time BETWEEN $1 AND $2',
        CASE column_type WHEN 'text' THEN 'NULL' WHEN 'boolean' THEN format('%I::integer', column_name)
                         ELSE quote_ident(column_name) END,
        CASE table_name WHEN 'measurements' THEN 'coalesce(text, value::text)'
                        ELSE format('%I::text', column_name) END,
        table_name, series_id)
    FROM fleet.fields
    WHERE series_id = substring(field FROM '^([0-9]{1,10})\.')::bigint AND id = field
$$;

CREATE FUNCTION fleet.field_buckets(field text, since timestamptz, until timestamptz, bucket interval)
RETURNS TABLE ("time" timestamptz, mean float8, lowest float8, highest float8)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT r.time, r.mean::float8, r.min::float8, r.max::float8
    FROM fleet.fields f, fleet.rollup(f.series_id, f.column_name, since, until + interval '1 microsecond', bucket) r
    WHERE f.series_id = substring(field FROM '^([0-9]{1,10})\.')::bigint AND f.id = field;
END $$;

-- It looks back in ever wider windows, so that a long range is not unpacked for its last few rows.
CREATE FUNCTION fleet.field_newest(field text, since timestamptz, until timestamptz, most integer)
RETURNS TABLE ("time" timestamptz, value text, time_source text, message_id bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    readings text := fleet.field_query(field);
    width interval := '1 hour';
    given integer;
BEGIN
    WHILE readings IS NOT NULL AND most > 0 AND until >= since LOOP
        RETURN QUERY EXECUTE format(
            'SELECT time, text, time_source, message_id FROM (%s) r '
            'WHERE text IS NOT NULL ORDER BY time DESC LIMIT $3', readings)
            USING greatest(since, least(until, now()) - width), until, most;
        GET DIAGNOSTICS given = ROW_COUNT;
        EXIT WHEN width > interval '100 years';
        most := most - given;
        until := least(until, now()) - width - interval '1 microsecond';
        width := width * 8;
    END LOOP;
END $$;
