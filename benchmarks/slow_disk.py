"""Slows fsync in every process that is started meanwhile. It needs a C compiler."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

_SHIM = """
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int descriptor) { usleep(10000); return syscall(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { usleep(10000); return syscall(SYS_fdatasync, descriptor); }
"""


@contextmanager
def slowed_disk():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # Under root, the servers have users of their own.
        library = f"{folder}/slow.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-"], input=_SHIM, text=True, check=True
        )
        os.environ["LD_PRELOAD"] = library
        try:
            yield
        finally:
            del os.environ["LD_PRELOAD"]
