-- name: add
-- A revoked key's name can be used again.
INSERT INTO api.keys AS old (name, digest, is_link) VALUES (%s, %s, %s)
ON CONFLICT (name) DO UPDATE
SET digest = excluded.digest, is_link = excluded.is_link, added_at = excluded.added_at, revoked_at = NULL
WHERE old.revoked_at IS NOT NULL;

-- name: revoke
UPDATE api.keys SET revoked_at = coalesce(revoked_at, now()) WHERE name = %s;

-- name: list
SELECT name, CASE WHEN revoked_at IS NULL THEN 'active' ELSE 'revoked' END AS state, added_at, revoked_at
FROM api.keys
ORDER BY added_at;

-- name: forget_old_links
DELETE FROM api.keys
WHERE name IN (SELECT name FROM api.keys WHERE is_link ORDER BY added_at DESC OFFSET %s);

-- name: check
SELECT name FROM api.keys WHERE digest = %(digest)s AND revoked_at IS NULL;
