"""Connections to PostgreSQL, and its migrations."""

from core.postgres.connections import Connection, Role, connect, conninfo, load_queries
from core.postgres.migrating import migrate

__all__ = ["Connection", "Role", "connect", "conninfo", "load_queries", "migrate"]
