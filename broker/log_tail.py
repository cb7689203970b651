"""Follows a log that is rotated by copying it to NAME.1 and truncating it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


class LogTail:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._started = False
        self.rotations = 0

    def new_lines(self) -> Iterator[str]:
        """The first call gives everything that is kept. A line is given only once it is whole."""
        with suppress(FileNotFoundError):
            if not self._started or self._path.stat().st_size < self._offset:
                self._started = True
                with suppress(FileNotFoundError):
                    yield from self._read(self._path.with_name(self._path.name + ".1"))
                self._offset = 0
                self.rotations += 1
            yield from self._read(self._path)

    def _read(self, path: Path) -> Iterator[str]:
        with path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                yield line.decode(errors="replace")
