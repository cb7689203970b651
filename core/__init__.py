"""What every part shares: settings, the contract, Kafka access, PostgreSQL access and the registry."""

from typing import Any


class DroplessError(Exception):
    """A problem that the user can fix. The command line prints it on one line, with no traceback."""

    def __init__(self, problem: str, *, hint: str) -> None:
        super().__init__(f"{problem}; {hint}")

    def __reduce__(self) -> tuple[Any, ...]:
        """To cross between processes. Pickle's own way would call `__init__`, with the wrong arguments."""
        return Exception.__new__, (type(self), *self.args)
