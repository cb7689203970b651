"""A full disk for one program alone: the kernel refuses its writes past a file size (RLIMIT_FSIZE)."""

import os
import resource
import subprocess
import time
from contextlib import suppress

import psutil

from simulator.drill.rig import Rig
from stack.processes import Process


def fill_disk(rig: Rig, name: str, file_bytes: int, seconds: float) -> bool:
    """A successor gets the limit too, a moment after it starts. False if nothing ran to be limited."""
    limited: set[Process] = set()
    deadline = time.monotonic() + seconds
    try:
        while time.monotonic() < deadline:
            if rig.process(name) not in limited:  # Children that are yet to come inherit it.
                limited |= {process for process in rig.processes(name) if _limit(process, file_bytes)}
            time.sleep(0.02)
    finally:
        for process in rig.processes(name):
            _limit(process, resource.getrlimit(resource.RLIMIT_FSIZE)[0])
    return bool(limited)


def _limit(process: Process, file_bytes: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        running = psutil.Process(process.pid)
        # Under root the stack runs PostgreSQL as its own user, and that user may always set its limits.
        user, group = (running.uids().real, running.gids().real) if os.geteuid() == 0 else (None, None)
        size = "unlimited" if file_bytes == resource.RLIM_INFINITY else file_bytes
        command = ["prlimit", f"--pid={process.pid}", f"--fsize={size}:"]
        if process.alive():
            return subprocess.run(command, user=user, group=group, capture_output=True).returncode == 0
    return False
