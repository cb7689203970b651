-- The base tables. Only the writer touches them; everyone else reads the views of the next migration.

-- One row for each life of a Kafka partition. A topic that is made again, or loses its tail, starts a new one.
CREATE TABLE store.logs (
    id               integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kafka_topic      text NOT NULL,
    kafka_partition  integer NOT NULL,
    kafka_topic_id   text,
    first_offset     bigint NOT NULL,
    next_offset      bigint NOT NULL,  -- The fence: it moves in the transaction that stores the rows.
    last_fingerprint bigint,
    last_appended_ms bigint,
    last_received_at timestamptz,
    ended_at         timestamptz
) WITH (fillfactor = 20);
CREATE UNIQUE INDEX ON store.logs (kafka_topic, kafka_partition) WHERE ended_at IS NULL;

-- Records that Kafka no longer had when the writer came for them. Kept for good.
CREATE TABLE store.gaps (
    log_id       integer NOT NULL REFERENCES store.logs,
    first_offset bigint NOT NULL,
    last_offset  bigint,  -- NULL when it cannot be known how many there were, if any.
    reason       text NOT NULL,
    found_at     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (log_id, first_offset)
);

CREATE TABLE store.devices (
    id   integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE
);

CREATE TABLE store.heard (
    device_id   integer PRIMARY KEY,
    received_at timestamptz NOT NULL
) WITH (fillfactor = 40);

CREATE TABLE store.streams (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_id         integer NOT NULL,
    channel           text NOT NULL,
    name              text NOT NULL,
    stored            int8multirange NOT NULL DEFAULT '{}',
    longest_message   integer NOT NULL DEFAULT 0,  -- In lines. With the next, it bounds a search by number.
    first_received_at timestamptz NOT NULL,
    -- From the outbox's reports. Each only grows, so their order does not matter.
    reported_last     bigint NOT NULL DEFAULT 0,
    released          int8multirange NOT NULL DEFAULT '{}',  -- No longer in the outbox.
    discarded         int8multirange NOT NULL DEFAULT '{}',
    reported_at       timestamptz,
    UNIQUE (device_id, channel, name)
) WITH (fillfactor = 40);

CREATE TABLE store.backlogs (
    device_id   integer PRIMARY KEY,
    readings    bigint NOT NULL,
    reported_at timestamptz NOT NULL
) WITH (fillfactor = 40);

-- One row for each Kafka record, partitioned by UTC day. The writer attaches partitions as it needs them.
CREATE TABLE store.messages (
    id             bigint NOT NULL,  -- log id * 10^12 + Kafka offset
    received_at    timestamptz NOT NULL,
    device_id      integer,
    fates          smallint NOT NULL,  -- Bits: 1 typed, 2 empty, 4 unmapped, 8 dead letter, 16 repeat.
    table_id       smallint NOT NULL,  -- Where its typed rows and dead letters came from: 0 none, -1 several.
    typed_rows     integer NOT NULL,
    stream_id      bigint,
    first_number   bigint,
    last_number    bigint,
    repeated_lines smallint[],  -- Lines, from 1, whose numbers were already stored.
    topic          text NOT NULL,
    payload        bytea NOT NULL
) PARTITION BY RANGE (received_at);
CREATE INDEX ON store.messages (id);
CREATE INDEX ON store.messages (device_id, received_at);
CREATE INDEX ON store.messages (stream_id, last_number) WHERE stream_id IS NOT NULL;
CREATE INDEX ON store.messages (received_at) WHERE fates & 4 <> 0;
CREATE INDEX ON store.messages (id) WHERE fates & 12 <> 0;

CREATE TABLE store.dead_letters (
    message_id  bigint NOT NULL,
    received_at timestamptz NOT NULL,
    device_id   integer,
    line        integer,
    reason      text NOT NULL,
    field       text,
    mapping     text,
    detail      text NOT NULL
) PARTITION BY RANGE (received_at);
CREATE INDEX ON store.dead_letters (message_id);
CREATE INDEX ON store.dead_letters (received_at);
CREATE INDEX ON store.dead_letters (device_id, received_at);

-- Each typed table is store.typed_<id>, behind the view readings.<name>.
CREATE TABLE store.tables (
    id      smallint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name    text NOT NULL UNIQUE,
    columns jsonb NOT NULL  -- [{name, type, unit}]: every column that it ever had. The Nth is stored as cN.
);
INSERT INTO store.tables (name, columns)
VALUES ('measurements', '[{"name": "value", "type": "float"}, {"name": "text", "type": "text"}]');

-- Every version of every mapping. The highest version is the one that each batch checks.
CREATE TABLE store.mappings (
    version    integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_id   smallint NOT NULL REFERENCES store.tables,
    source     text,  -- NULL removes the mapping.
    applied_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE store.unread_fields (
    table_id   smallint NOT NULL,
    path       text NOT NULL,
    message_id bigint NOT NULL,
    seen_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (table_id, path)
);

CREATE TABLE store.series (
    id        integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_id  smallint NOT NULL,
    device_id integer NOT NULL,
    sensor    text,
    type      text,
    UNIQUE NULLS NOT DISTINCT (device_id, table_id, sensor, type)
);

CREATE TABLE store.typed_1 (
    time        timestamptz NOT NULL,
    message_id  bigint NOT NULL,
    series_id   integer NOT NULL,
    line        smallint NOT NULL,
    device_time boolean NOT NULL,
    c1          double precision,
    c2          text
) PARTITION BY RANGE (time);
CREATE INDEX ON store.typed_1 (series_id, time);
CREATE INDEX ON store.typed_1 (message_id);

-- The first reading that carried each id.
CREATE TABLE store.reading_ids (
    key         bytea PRIMARY KEY,  -- A 128-bit hash of device, table, sensor, type and id.
    message_id  bigint NOT NULL,
    received_at timestamptz NOT NULL,
    content     bigint NOT NULL  -- A hash of what was sent.
);
CREATE INDEX ON store.reading_ids USING brin (received_at);

-- The later ones, so that a replay still knows them when the id is forgotten.
CREATE TABLE store.repeated_ids (
    message_id bigint NOT NULL,
    key        bytea NOT NULL,
    content    bigint NOT NULL,  -- The first copy's.
    PRIMARY KEY (message_id, key)
);

-- What the writers stored in each minute of the last week.
CREATE TABLE store.activity (
    minute       timestamptz NOT NULL,
    log_id       integer NOT NULL,
    messages     bigint NOT NULL,
    typed_rows   bigint NOT NULL,
    dead_letters bigint NOT NULL,
    repeats      bigint NOT NULL,
    unmapped     bigint NOT NULL,
    PRIMARY KEY (minute, log_id)
) WITH (fillfactor = 70);

-- Where each unfinished replay has got to.
CREATE TABLE store.replays (
    mapping_version integer,
    request         text,
    log_id          integer,
    next_offset     bigint NOT NULL,
    PRIMARY KEY (mapping_version, request, log_id)
);
