-- Commands for devices. This is their durable copy: Mosquitto's may be lost at any time.
CREATE TABLE registry.commands (
    id           text PRIMARY KEY,
    device       text NOT NULL REFERENCES registry.devices,
    command      json NOT NULL,
    once         boolean NOT NULL,  -- For firmware that never acknowledges.
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at   timestamptz,
    queued_at    timestamptz,  -- When the first copy went to Mosquitto, whether or not the device was there.
    attempts     integer NOT NULL DEFAULT 0,  -- Copies sent while it was connected.
    sent_at      timestamptz,
    delivered_at timestamptz,
    cancelled_at timestamptz
);
CREATE INDEX ON registry.commands (device, created_at);
CREATE INDEX ON registry.commands (coalesce(expires_at, 'infinity'))
WHERE delivered_at IS NULL AND cancelled_at IS NULL AND NOT (once AND attempts > 0);

CREATE VIEW registry.open_commands AS
SELECT * FROM registry.commands
WHERE delivered_at IS NULL AND cancelled_at IS NULL AND NOT (once AND attempts > 0)
  AND coalesce(expires_at, 'infinity') > now();

-- Whoever is given a revoked device's name must not be given its commands.
CREATE FUNCTION registry.cancel_commands() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE registry.open_commands SET cancelled_at = NEW.revoked_at WHERE device = NEW.name;
    RETURN NULL;
END $$;
CREATE TRIGGER cancel_commands AFTER UPDATE OF revoked_at ON registry.devices
FOR EACH ROW WHEN (NEW.revoked_at IS NOT NULL) EXECUTE FUNCTION registry.cancel_commands();

CREATE VIEW fleet.commands AS
SELECT id, device,
       CASE WHEN delivered_at IS NOT NULL THEN 'delivered'
            WHEN cancelled_at IS NOT NULL THEN 'cancelled'
            WHEN once AND attempts > 0 THEN 'sent'
            WHEN expires_at <= now() THEN 'expired'
            WHEN attempts > 0 THEN 'sent'
            ELSE 'queued' END AS state,
       command, created_at, expires_at, attempts, sent_at, delivered_at
FROM registry.commands;
