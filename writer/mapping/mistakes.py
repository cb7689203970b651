"""What is wrong with a mapping's file."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Mistake(Exception):
    def __init__(self, problem: str, *, hint: str, key: str = "") -> None:
        self.problem, self.hint, self.key = problem, hint, key


@contextmanager
def at(key: str) -> Iterator[None]:
    """Names the key that is being compiled in any mistake found meanwhile."""
    try:
        yield
    except Mistake as mistake:
        mistake.key = ".".join(filter(None, (key, mistake.key)))
        raise


def suggestion(wrong: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(wrong, list(known), n=1)
    return f"did you mean {close[0]}?" if close else otherwise
