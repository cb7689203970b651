"""The section for PostgreSQL."""

import re

from pydantic import Field, field_validator

from core.settings.section import Port, Section


class Postgres(Section):
    url: str | None = None
    """A PostgreSQL that you run yourself, as a libpq URL. Its role must own the database."""
    reader_url: str | None = None
    """With `url`: a role for Grafana and other readers. It is granted the views."""
    api_url: str | None = None
    """With `url`: a role for the read API. It is granted the views and the api schema."""
    host: str = "127.0.0.1"
    """Where the managed PostgreSQL is reached. Only compose changes it."""
    port: Port = 5442
    """The managed PostgreSQL's port on loopback. Debian's own cluster usually holds 5432."""
    free_megabytes_min: int = Field(default=256, ge=0)
    """With less free on the managed PostgreSQL's disk, the writers wait."""
    admin_password: str = ""
    """The managed PostgreSQL's password for its superuser, postgres."""
    password: str = ""
    """Its password for the role dropless, which owns the data."""
    reader_password: str = ""
    """Its password for dropless_reader, which Grafana and other readers use."""
    api_password: str = ""
    """Its password for dropless_api, which the read API uses."""

    @field_validator("url", "reader_url", "api_url")
    @classmethod
    def _is_libpq_url(cls, url: str | None) -> str | None:
        if url and not _reads_as_meant(url):
            raise ValueError(
                "write it as postgresql://user:password@host/database, "
                "with any @ / % or space in the password as %40 %2F %25 %20"
            )
        return url or None


def _reads_as_meant(url: str) -> bool:
    """libpq's own errors quote the URL. It also takes part of a password with @ or / for an address."""
    import psycopg.conninfo  # Slow to load, and most stacks have no URL.

    try:
        parts = {key: str(value) for key, value in psycopg.conninfo.conninfo_to_dict(url).items()}
    except psycopg.Error:
        return False
    address = parts.get("host", "") + parts.get("dbname", "")
    return "@" not in address and re.fullmatch(r"[\d,]*", parts.get("port", "")) is not None
