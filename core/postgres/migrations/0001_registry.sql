-- Who may connect, and as which device.
CREATE SCHEMA registry;

-- Raised by every change, so that followers know when to read again.
CREATE TABLE registry.version (
    number      bigint NOT NULL,
    watch_until timestamptz  -- Until then, brokers log the publishes that they deny.
);
INSERT INTO registry.version (number) VALUES (0);

CREATE TABLE registry.devices (
    name       text PRIMARY KEY,
    labels     jsonb NOT NULL DEFAULT '{}',
    added_at   timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- Vendor topics. Publish grants that hold at the same time never overlap.
CREATE TABLE registry.grants (
    device       text NOT NULL REFERENCES registry.devices,
    action       text NOT NULL CHECK (action IN ('publish', 'subscribe')),
    topic_filter text NOT NULL,
    valid_from   timestamptz NOT NULL DEFAULT now(),
    valid_until  timestamptz
);
CREATE UNIQUE INDEX ON registry.grants (device, action, topic_filter, valid_from);

-- A username is never issued twice, and a revoked login stays revoked.
CREATE TABLE registry.logins (
    username      text PRIMARY KEY,
    device        text NOT NULL REFERENCES registry.devices,
    password_hash text NOT NULL,
    replaces      boolean NOT NULL,  -- Its first use revokes the device's earlier logins.
    issued_at     timestamptz NOT NULL DEFAULT now(),
    revoked_at    timestamptz
);
CREATE INDEX ON registry.logins (device);

-- Each broker and HTTP ingest, and the version that it enforces.
CREATE TABLE registry.followers (
    kind    text NOT NULL,
    name    text NOT NULL,
    version bigint NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (kind, name)
);

-- The latest time that each kind of thing happened to a device at each follower.
CREATE TABLE registry.events (
    device   text NOT NULL,  -- Empty for a client that was refused before it was known.
    follower text NOT NULL,
    kind     text NOT NULL,
    detail   text NOT NULL,
    at       timestamptz NOT NULL,
    PRIMARY KEY (device, follower, kind)
);
