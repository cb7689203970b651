-- Packed history, and the views that show rows and blocks as one.
--
-- A block is up to about a thousand rows of one device or series, from one log and one period, with an
-- array for each column, which PostgreSQL compresses. An array that is NULL stands for a column of NULLs.
-- Rows move into a block in one transaction, so every snapshot sees each of them in exactly one place.

-- A period is a day, or sixteen where a day holds little. Each is a partition with one row.
CREATE TABLE store.periods (
    starts_at timestamptz NOT NULL,
    first_day integer NOT NULL,  -- Counted from 1970, in UTC.
    end_day   integer NOT NULL
) PARTITION BY RANGE (starts_at);

-- How a query's time range reaches the blocks. A condition on a time that comes out of an array prunes
-- nothing, but PostgreSQL applies it to every branch of a UNION ALL. So each view has a branch over
-- store.periods, just before the branch over blocks. Partition pruning keeps the periods that the condition
-- can match, be it on literals, parameters or now(); the branch notes them and returns no row; and the next
-- branch reads their blocks. Noting too much only costs time, since the condition still tests every row.
--
-- So that nothing is ever left out:
-- * note_period costs less than any operator, and so runs before the condition can reject the period's row;
-- * that branch's other columns are unnest(NULL), which keeps conditions on them out of its scan;
-- * both functions are volatile and not parallel safe, so branches run in order, and anew at each rescan;
-- * notes only widen during a statement, so one scan cannot spoil another's.
CREATE FUNCTION store.note_period(first_day integer, end_day integer) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE COST 0.0001 AS $$
DECLARE
    this_statement bigint := date_part('epoch', statement_timestamp()) * 1e6;
    noted bigint[] := nullif(current_setting('dropless.periods', true), '');
BEGIN
    IF noted[1] = this_statement THEN
        IF noted[2] <= first_day AND end_day <= noted[3] THEN
            RETURN false;
        END IF;
        first_day := least(first_day, noted[2]);
        end_day := greatest(end_day, noted[3]);
    END IF;
    RETURN set_config('dropless.periods', ARRAY[this_statement, first_day, end_day]::text, true) IS NULL;
END $$;

CREATE FUNCTION store.noted_periods() RETURNS tstzrange
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    this_statement bigint := date_part('epoch', statement_timestamp()) * 1e6;
    noted bigint[] := nullif(current_setting('dropless.periods', true), '');
BEGIN
    RETURN CASE WHEN noted[1] = this_statement
                THEN tstzrange(to_timestamp(noted[2] * 86400), to_timestamp(noted[3] * 86400)) END;
END $$;

CREATE TABLE store.packed_messages (
    starts_at      timestamptz NOT NULL,  -- Its earliest and latest rows' times.
    ends_at        timestamptz NOT NULL,
    device_id      integer,
    row_count      integer NOT NULL,
    any_fates      smallint NOT NULL,
    ids            int8range NOT NULL,  -- It holds no message outside these.
    numbers        nummultirange,  -- Its outbox lines, each as stream id * 10^19 + number.
    id             bigint[],
    received_at    timestamptz[],
    fates          smallint[],
    table_id       smallint[],
    typed_rows     integer[],
    stream_id      bigint[],
    first_number   bigint[],
    last_number    bigint[],
    repeated_lines text[],  -- An array cannot hold arrays of different lengths.
    topic          text[] COMPRESSION pglz,  -- Slower than lz4, and smaller.
    payload        bytea[] COMPRESSION pglz
) PARTITION BY RANGE (starts_at);
CREATE INDEX ON store.packed_messages (device_id, starts_at);
CREATE INDEX ON store.packed_messages USING gist (ids);
CREATE INDEX ON store.packed_messages (lower(ids));
CREATE INDEX ON store.packed_messages (lower(ids)) WHERE any_fates & 12 <> 0;

-- Every packed row, after its block's own columns. Only conditions on those choose blocks.
CREATE VIEW store.unpacked_messages AS
SELECT starts_at, ends_at, any_fates, ids, numbers,
       unnest(id) AS id, unnest(received_at) AS received_at, device_id, unnest(fates) AS fates,
       unnest(table_id) AS table_id, unnest(typed_rows) AS typed_rows, unnest(stream_id) AS stream_id,
       unnest(first_number) AS first_number, unnest(last_number) AS last_number,
       unnest(repeated_lines)::smallint[] AS repeated_lines, unnest(topic) AS topic, unnest(payload) AS payload
FROM store.packed_messages;

-- Messages by id, wherever they are.
CREATE FUNCTION store.messages_between(first_id bigint, end_id bigint) RETURNS SETOF store.messages
LANGUAGE sql STABLE AS $$
    SELECT * FROM store.messages WHERE id >= first_id AND id < end_id
    UNION ALL
    SELECT id, received_at, device_id, fates, table_id, typed_rows, stream_id, first_number, last_number,
           repeated_lines, topic, payload
    FROM store.unpacked_messages
    WHERE ids && int8range(first_id, greatest(first_id, end_id)) AND id >= first_id AND id < end_id
$$;

CREATE VIEW store.all_messages AS
SELECT received_at, m.id, d.name AS device, fates AS any_fates, fates, typed_rows, stream_id, first_number,
       last_number, repeated_lines, topic, payload
FROM store.messages m
LEFT JOIN store.devices d ON d.id = m.device_id
UNION ALL
SELECT starts_at, unnest(NULL::bigint[]), unnest(NULL::text[]), unnest(NULL::smallint[]), unnest(NULL::smallint[]),
       unnest(NULL::integer[]), unnest(NULL::bigint[]), unnest(NULL::bigint[]), unnest(NULL::bigint[]),
       unnest(NULL::text[])::smallint[], unnest(NULL::text[]), unnest(NULL::bytea[])
FROM store.periods
WHERE store.note_period(first_day, end_day)
UNION ALL
SELECT packed.*
FROM (SELECT store.noted_periods()) AS noted (span),
LATERAL (
    SELECT unnest(received_at), unnest(b.id), d.name, any_fates, unnest(fates), unnest(typed_rows),
           unnest(stream_id), unnest(first_number), unnest(last_number), unnest(repeated_lines)::smallint[],
           unnest(topic), unnest(payload)
    FROM store.packed_messages b
    LEFT JOIN store.devices d ON d.id = b.device_id
    WHERE starts_at >= lower(span) AND starts_at < upper(span)
) packed;

-- The fate that most needs attention, where a message's readings differ.
CREATE FUNCTION store.fate(fates smallint) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN fates & 8 <> 0 THEN 'dead_letter'
            WHEN fates & 4 <> 0 THEN 'unmapped'
            WHEN fates & 1 <> 0 THEN 'typed'
            WHEN fates & 16 <> 0 THEN 'repeat'
            ELSE 'empty' END;

CREATE VIEW ingest.messages AS
SELECT m.id, device, topic, payload, ingest.payload_json(payload, starts_with(topic, 'outbox/')) AS payload_json,
       received_at, kafka_topic, kafka_partition, m.id % 1000000000000 AS kafka_offset, store.fate(fates),
       typed_rows, stream_id, first_number, last_number, repeated_lines
FROM store.all_messages m
LEFT JOIN store.logs l ON l.id = m.id / 1000000000000;

-- A condition on the view's id cannot choose blocks. This reads only those that may hold the message.
CREATE FUNCTION ingest.message(message_id bigint) RETURNS SETOF ingest.messages
LANGUAGE sql STABLE STRICT SECURITY DEFINER ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT m.id, d.name, topic, payload, ingest.payload_json(payload, starts_with(topic, 'outbox/')),
           received_at, kafka_topic, kafka_partition, m.id % 1000000000000, store.fate(fates),
           typed_rows, stream_id, first_number, last_number, repeated_lines
    FROM store.messages_between(message_id, least(message_id, 9223372036854775805) + 1) m
    LEFT JOIN store.devices d ON d.id = m.device_id
    LEFT JOIN store.logs l ON l.id = m.id / 1000000000000
$$;

CREATE VIEW ingest.unmapped AS
SELECT id AS message_id, device, topic, payload, received_at
FROM store.all_messages
WHERE any_fates & 12 <> 0 AND any_fates & 4 <> 0 AND fates & 4 <> 0;

CREATE VIEW ingest.dead_letters AS
SELECT x.message_id, x.line, x.reason, x.field, x.detail, x.mapping, d.name AS device,
       coalesce((SELECT topic FROM store.messages WHERE id = x.message_id AND received_at = x.received_at),
                (SELECT topic[array_position(id, x.message_id)] FROM store.packed_messages
                 WHERE starts_at BETWEEN x.received_at - interval '384 hours' AND x.received_at
                   AND ids @> x.message_id AND device_id IS NOT DISTINCT FROM x.device_id
                   AND x.message_id = ANY (id))) AS topic,
       x.received_at
FROM store.dead_letters x
LEFT JOIN store.devices d ON d.id = x.device_id;

-- Gives store.typed_N its packed_, unpacked_ and all_ companions, or brings them up to its columns.
-- all_typed_N starts from the series, since a join's conditions could not enter its branches.
CREATE PROCEDURE store.shape_history(table_id integer)
LANGUAGE plpgsql AS $$
DECLARE
    typed text := 'typed_' || table_id;
    field record;
    names text := '';
    nothing text := '';
    unnested text := '';
BEGIN
    IF to_regclass('store.packed_' || typed) IS NULL THEN
        EXECUTE format($sql$
            CREATE TABLE store.packed_%1$s (
                starts_at timestamptz NOT NULL,
                ends_at   timestamptz NOT NULL,
                series_id integer NOT NULL,
                row_count integer NOT NULL,
                ids       int8range NOT NULL,
                rollup    numeric[]
            ) PARTITION BY RANGE (starts_at);
            CREATE INDEX ON store.packed_%1$s (series_id, starts_at);
            CREATE INDEX ON store.packed_%1$s USING gist (ids)$sql$, typed);
    END IF;
    FOR field IN
        SELECT attname AS name, format_type(atttypid, NULL) AS type,
               NOT EXISTS (SELECT FROM pg_attribute p
                           WHERE p.attrelid = ('store.packed_' || typed)::regclass AND p.attname = a.attname) AS is_new
        FROM pg_attribute a
        WHERE attrelid = ('store.' || typed)::regclass AND attnum > 0 AND NOT attisdropped AND attname <> 'series_id'
        ORDER BY attnum
    LOOP
        IF field.is_new THEN
            EXECUTE format('ALTER TABLE store.packed_%s ADD %I %s[]', typed, field.name, field.type);
        END IF;
        unnested := unnested || format(', unnest(%1$I) AS %1$I', field.name);
        IF field.name <> 'time' THEN
            names := names || format(', %I', field.name);
            nothing := nothing || format(', unnest(NULL::%s[])', field.type);
        END IF;
    END LOOP;
    EXECUTE format($sql$
        CREATE OR REPLACE VIEW store.unpacked_%1$s AS
        SELECT starts_at, ends_at, ids, series_id %2$s FROM store.packed_%1$s;

        CREATE OR REPLACE VIEW store.all_%1$s AS
        SELECT s.id AS series_id, d.name AS device, s.sensor, s.type, r.*
        FROM store.series s
        JOIN store.devices d ON d.id = s.device_id,
        LATERAL (
            SELECT time %3$s FROM store.%1$s WHERE series_id = s.id
            UNION ALL
            SELECT starts_at %4$s FROM store.periods WHERE store.note_period(first_day, end_day)
            UNION ALL
            SELECT packed.*
            FROM (SELECT store.noted_periods()) AS noted (span),
            LATERAL (SELECT time %3$s FROM store.unpacked_%1$s
                     WHERE series_id = s.id AND starts_at >= lower(span) AND starts_at < upper(span)
                     OFFSET 0) packed
        ) r
        WHERE s.table_id = %5$s$sql$, typed, unnested, names, nothing, table_id);
END $$;

CALL store.shape_history(1);

CREATE VIEW readings.measurements AS
SELECT time, device, sensor, type, c1 AS value, c2 AS text,
       CASE WHEN device_time THEN 'device' ELSE 'arrival' END AS time_source, message_id, line, series_id
FROM store.all_typed_1;

-- A message's typed rows, each as its view has it.
CREATE FUNCTION ingest.readings_of(message_id bigint) RETURNS TABLE (table_name text, reading jsonb)
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    table_id integer;
    found_at record;
BEGIN
    FOR table_id, table_name IN SELECT id, name FROM store.tables ORDER BY name LOOP
        FOR found_at IN EXECUTE format(
            'SELECT array_agg(DISTINCT series_id) AS series, min(time) AS since, max(time) AS until
             FROM (SELECT series_id, time FROM store.typed_%1$s WHERE message_id = $1
                   UNION ALL
                   SELECT series_id, time FROM store.unpacked_typed_%1$s WHERE ids @> $1 AND message_id = $1) r
             HAVING count(*) > 0', table_id) USING message_id
        LOOP
            RETURN QUERY EXECUTE format(
                'SELECT $1, to_jsonb(r.*) FROM readings.%I r
                 WHERE series_id = ANY ($2) AND time BETWEEN $3 AND $4 AND message_id = $5
                 ORDER BY line, time, series_id', table_name)
                USING table_name, found_at.series, found_at.since, found_at.until, message_id;
        END LOOP;
    END LOOP;
END $$;

-- What retention has deleted, so that the audit can tell it from a loss.
-- For each device and log, the last message whose raw row, or any of whose typed rows, expired.
-- For typed rows, no device stands for all of them.
CREATE TABLE store.expired (
    kind      text NOT NULL CHECK (kind IN ('raw', 'typed')),
    device_id integer,
    log_id    integer NOT NULL,
    last_id   bigint NOT NULL,
    UNIQUE NULLS NOT DISTINCT (kind, log_id, device_id)
);

CREATE TABLE store.expired_numbers (
    stream_id bigint PRIMARY KEY,
    numbers   int8multirange NOT NULL
);

CREATE VIEW ingest.expired AS
SELECT kind, d.name AS device, int8range(log_id * 1000000000000, last_id, '[]') AS message_ids
FROM store.expired e
LEFT JOIN store.devices d ON d.id = e.device_id;

CREATE VIEW ingest.expired_numbers AS
SELECT stream_id, numbers FROM store.expired_numbers;
