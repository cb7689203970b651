"""The services' log files: appended to by the children themselves, so they outlive the supervisor."""

import os
import shutil
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from core.settings import Settings

LOG_BYTES_MAX = 10_000_000  # Then it is copied to NAME.log.1, in place of the last copy, and emptied.


def open_log(settings: Settings, name: str) -> BinaryIO:
    path = settings.log_file(name)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    return path.open("ab", buffering=0)


def log_files(settings: Settings) -> dict[str, Path]:
    pattern = settings.log_file("*")
    return {path.stem: path for path in sorted(pattern.parent.glob(pattern.name))}


def rotate(settings: Settings) -> None:
    for path in log_files(settings).values():
        if path.stat().st_size > LOG_BYTES_MAX:
            shutil.copyfile(path, f"{path}.1")
            os.truncate(path, 0)


def last_lines(path: Path, count: int) -> list[str]:
    lines: deque[bytes] = deque(maxlen=count)
    for part in (Path(f"{path}.1"), path):
        if part.exists():
            with part.open("rb") as file:
                lines.extend(file)
    return [line.decode(errors="replace").rstrip() for line in lines]


def follow(paths: Mapping[str, Path]) -> Iterator[tuple[str, str]]:
    """Each line written from now on, with its service's name."""
    offsets = {name: path.stat().st_size for name, path in paths.items()}
    while True:
        for name, path in paths.items():
            with path.open("rb") as file:
                file.seek(offsets[name] if offsets[name] <= path.stat().st_size else 0)
                start, written = file.tell(), file.read()
            whole = written[: written.rfind(b"\n") + 1]
            offsets[name] = start + len(whole)
            for line in whole.splitlines():
                yield name, line.decode(errors="replace")
        time.sleep(0.2)
