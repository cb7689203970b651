"""The stack that a command works on."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from core import DroplessError
from core.postgres import Connection, Role, connect
from core.settings import Settings, load_settings
from core.settings.loading import SETTINGS_FILE
from dropless.options import stack_folder


def stack_settings() -> Settings:
    folder = stack_folder()
    if not (folder / SETTINGS_FILE).exists():
        raise DroplessError(f"{folder} is not a stack's folder", hint="pass --dir, or run: dropless init")
    return load_settings(folder)


@contextmanager
def database(settings: Settings, role: Role = "owner") -> Iterator[Connection]:
    """A connection whose loss, or absence, reaches the user as one line."""
    try:
        with connect(settings, role) as connection:
            yield connection
    except psycopg.OperationalError as error:
        reason = str(error).splitlines()[0]
        raise DroplessError(
            f"PostgreSQL: {reason}", hint="see `dropless status`, or run: dropless up"
        ) from None
