-- name: raise_version
-- The row's lock makes changes take turns, so that each one's checks see the one before.
WITH raised AS (UPDATE registry.version SET number = number + 1 RETURNING number)
SELECT pg_notify('dropless_registry', '') FROM raised;

-- name: version
SELECT number FROM registry.version;

-- name: watch
UPDATE registry.version SET watch_until = greatest(watch_until, now() + %s);

-- name: snapshot
SELECT json_build_object(
    'version', (SELECT number FROM registry.version),
    'watch_until', (SELECT watch_until FROM registry.version),
    'devices', (SELECT coalesce(json_agg(d ORDER BY name), '[]') FROM registry.devices d),
    'logins', (SELECT coalesce(json_agg(l ORDER BY username), '[]') FROM registry.logins l),
    'grants', (SELECT coalesce(json_agg(g ORDER BY device, action, topic_filter, valid_from), '[]')
               FROM registry.grants g))::text;

-- name: states
SELECT name, revoked_at IS NULL FROM registry.devices WHERE name IN (SELECT unnest(%s::text[]));

-- name: add_devices
INSERT INTO registry.devices AS d (name, labels)
SELECT name, labels FROM jsonb_to_recordset(%s::jsonb) AS new (name text, labels jsonb)
ON CONFLICT (name) DO UPDATE SET revoked_at = NULL, labels = d.labels || excluded.labels;

-- name: add_logins
INSERT INTO registry.logins (username, device, password_hash, replaces, issued_at)
SELECT *, %s, clock_timestamp() FROM unnest(%s::text[], %s::text[], %s::text[]);

-- name: publish_grants
SELECT device, topic_filter FROM registry.grants WHERE action = 'publish' AND valid_until IS NULL;

-- name: add_grants
INSERT INTO registry.grants (device, action, topic_filter, valid_from)
SELECT *, statement_timestamp() FROM (
    SELECT * FROM unnest(%s::text[], %s::text[], %s::text[])
    EXCEPT SELECT device, action, topic_filter FROM registry.grants WHERE valid_until IS NULL) AS new;

-- name: end_grant
UPDATE registry.grants SET valid_until = statement_timestamp()
WHERE device = %s AND topic_filter = %s AND valid_until IS NULL;

-- name: set_labels
UPDATE registry.devices SET labels = jsonb_strip_nulls(labels || %s::jsonb) WHERE name = %s;

-- name: revoke_logins
UPDATE registry.logins SET revoked_at = statement_timestamp()
WHERE device IN (SELECT unnest(%s::text[])) AND revoked_at IS NULL;

-- name: revoke_replaced_logins
UPDATE registry.logins old SET revoked_at = statement_timestamp()
FROM registry.logins new
WHERE new.username = ANY (%s) AND new.replaces AND new.revoked_at IS NULL
  AND old.device = new.device AND old.issued_at < new.issued_at AND old.revoked_at IS NULL;

-- name: settle_devices
-- A device is revoked exactly when all its logins are, and its grants end with it.
WITH settled AS (
    UPDATE registry.devices d SET revoked_at = l.revoked_at
    FROM (SELECT device, CASE WHEN every(revoked_at IS NOT NULL) THEN max(revoked_at) END AS revoked_at
          FROM registry.logins GROUP BY device) l
    WHERE l.device = d.name AND d.revoked_at IS DISTINCT FROM l.revoked_at
    RETURNING d.name, d.revoked_at)
UPDATE registry.grants g SET valid_until = s.revoked_at
FROM settled s WHERE g.device = s.name AND g.valid_until IS NULL;

-- name: put_back_devices
INSERT INTO registry.devices (name, labels, added_at)
SELECT name, labels, added_at FROM jsonb_populate_recordset(NULL::registry.devices, %s::jsonb)
ON CONFLICT DO NOTHING;

-- name: put_back_logins
-- A revocation also covers what was issued before it, but was missing from the database at the time.
INSERT INTO registry.logins AS l (username, device, password_hash, replaces, issued_at, revoked_at)
SELECT username, device, password_hash, replaces, issued_at,
       coalesce(saved.revoked_at, CASE WHEN issued_at < d.revoked_at THEN d.revoked_at END)
FROM jsonb_populate_recordset(NULL::registry.logins, %s::jsonb) AS saved
JOIN registry.devices d ON d.name = saved.device
ON CONFLICT (username) DO UPDATE SET revoked_at = coalesce(l.revoked_at, excluded.revoked_at);

-- name: put_back_grants
INSERT INTO registry.grants AS g (device, action, topic_filter, valid_from, valid_until)
SELECT device, action, topic_filter, valid_from,
       coalesce(valid_until, CASE WHEN valid_from < d.revoked_at THEN d.revoked_at END)
FROM jsonb_populate_recordset(NULL::registry.grants, %s::jsonb) AS saved
JOIN registry.devices d ON d.name = saved.device
ON CONFLICT (device, action, topic_filter, valid_from)
DO UPDATE SET valid_until = coalesce(g.valid_until, excluded.valid_until);

-- name: list_devices
SELECT d.name AS device, f.state, f.labels, f.last_heard_at,
       ARRAY(SELECT username FROM registry.logins l
             WHERE l.device = d.name AND l.revoked_at IS NULL ORDER BY issued_at) AS logins,
       ARRAY(SELECT topic_filter FROM registry.grants g
             WHERE g.device = d.name AND action = 'publish' AND valid_until IS NULL ORDER BY 1) AS publish,
       ARRAY(SELECT topic_filter FROM registry.grants g
             WHERE g.device = d.name AND action = 'subscribe' AND valid_until IS NULL ORDER BY 1) AS subscribe,
       d.added_at, d.revoked_at
FROM registry.devices d JOIN fleet.devices f ON f.device = d.name
WHERE d.labels @> %(labels)s::jsonb AND (%(name)s::text IS NULL OR d.name = %(name)s)
ORDER BY d.name;

-- name: report
INSERT INTO registry.followers (kind, name, version) VALUES (%s, %s, %s)
ON CONFLICT (kind, name) DO UPDATE SET version = excluded.version, seen_at = now()
RETURNING (SELECT number FROM registry.version);

-- name: forget_followers
DELETE FROM registry.followers WHERE seen_at < now() - interval '1 day' OR (kind, name) = (%s, %s);

-- name: followers
SELECT kind, name, version, seen_at > now() - interval '10 seconds' FROM registry.followers
WHERE seen_at > now() - interval '1 day' ORDER BY 1, 2;

-- name: record_events
INSERT INTO registry.events AS e (follower, device, kind, detail, at)
SELECT %s, * FROM unnest(%s::text[], %s::text[], %s::text[], %s::timestamptz[])
ON CONFLICT (device, follower, kind) DO UPDATE SET detail = excluded.detail, at = excluded.at
WHERE e.at <= excluded.at;
