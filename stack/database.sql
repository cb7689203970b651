-- name: create_role
CREATE ROLE {role} LOGIN;

-- name: set_password
ALTER ROLE {role} PASSWORD {password};

-- name: create_database
CREATE DATABASE {database} OWNER {role};

-- name: limit_reader
-- Readers together cannot take the writer's connections, locks or disk.
REVOKE ALL ON DATABASE {database} FROM PUBLIC;
GRANT CONNECT ON DATABASE {database} TO {role};
ALTER ROLE {role} CONNECTION LIMIT 25;
ALTER ROLE {role} SET default_transaction_read_only = on;
ALTER ROLE {role} SET statement_timeout = '30s';
ALTER ROLE {role} SET lock_timeout = '10s';
ALTER ROLE {role} SET idle_in_transaction_session_timeout = '60s';
ALTER ROLE {role} SET temp_file_limit = '1GB';
