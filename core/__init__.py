"""What every part shares: settings, the contract, Kafka access, PostgreSQL access and the registry."""


class DroplessError(Exception):
    """A problem that the user can fix. The command line prints it on one line, with no traceback."""

    def __init__(self, problem: str, *, hint: str) -> None:
        super().__init__(f"{problem}; {hint}")
