-- name: migrated
SELECT FROM pg_namespace WHERE nspname = 'store';

-- name: in_use
SELECT WHERE EXISTS (SELECT FROM fleet.devices)
          OR EXISTS (SELECT FROM ingest.messages)
          OR EXISTS (SELECT FROM ingest.tables WHERE version IS NOT NULL)
          OR EXISTS (SELECT FROM pg_class WHERE relnamespace = to_regnamespace('public'));

-- name: drop_staging
DROP DATABASE IF EXISTS {staging} WITH (FORCE);

-- name: create_staging
CREATE DATABASE {staging} OWNER {owner};

-- name: close
ALTER DATABASE {present} ALLOW_CONNECTIONS false;

-- name: disconnect
SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = ANY(%s);

-- name: swap
-- Statements sent together are one transaction.
ALTER DATABASE {present} RENAME TO {replaced};
ALTER DATABASE {staging} RENAME TO {present};

-- name: open
ALTER DATABASE {present} ALLOW_CONNECTIONS true;

-- name: open_replaced
ALTER DATABASE {replaced} ALLOW_CONNECTIONS true;

-- name: drop_replaced
DROP DATABASE {replaced};

-- name: live_keys
SELECT digest FROM api.keys WHERE revoked_at IS NULL;

-- name: revoke_other_keys
UPDATE api.keys SET revoked_at = now() WHERE revoked_at IS NULL AND digest <> ALL(%s::bytea[]);

-- name: registry
SELECT number, ARRAY(SELECT username FROM registry.logins) FROM registry.version;
