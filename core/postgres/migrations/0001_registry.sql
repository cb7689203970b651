-- Who may connect, and as which device.
CREATE SCHEMA registry;

-- Raised by every change, so that followers know when to read again.
CREATE TABLE registry.version (number bigint NOT NULL);
INSERT INTO registry.version VALUES (0);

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
