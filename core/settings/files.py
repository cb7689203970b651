"""Writing files in the stack's folder, and whether there is room to."""

import os
import shutil
import tempfile
from pathlib import Path


def disk_problem(folder: Path | None, free_megabytes_min: int) -> str | None:
    if folder is None or shutil.disk_usage(folder).free >> 20 >= free_megabytes_min:
        return None
    return f"the disk of {folder} has under {free_megabytes_min} MB free; free some, and the flow resumes"


def write_private(path: Path, content: str | bytes) -> None:
    """Replace the file whole, durably, readable only by the owner of its folder."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            if os.geteuid() == 0:  # Under root, each server has its own user, who owns its folder.
                owner = path.parent.stat()
                os.fchown(descriptor, owner.st_uid, owner.st_gid)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
