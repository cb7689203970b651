"""Half an hour under a light, steady fleet: does any process's memory or count of descriptors grow?

`python -m benchmarks.soak [SCALE]` also prints every sample.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from statistics import median

import psutil

from core.postgres import connect
from core.settings import Settings
from stack.records import SUPERVISOR, Records
from stack.services import PYTHON
from stack.throwaway import throwaway_stack

SECONDS, SAMPLES = 1800, 180
FLEETS = {"mqtt": ["--devices=40", "--units=3"], "http": ["--devices=5", "--http"], "plain": ["--plain"]}
# Between the two halves of what follows the first third, which is the warm-up.
GROWTH_MAX, GROWTH_MB_FREE, DESCRIPTORS_FREE = 0.05, 1, 2
# It holds each file that it writes open until its checkpoint ends, so its lowest count is judged.
CHECKPOINTER = "postgres checkpointer"

Sample = tuple[float, int]  # Megabytes and descriptors.


def run(scale: float, show: Callable[[str], object] = lambda _: None) -> list[dict]:
    seconds = SECONDS * scale
    with throwaway_stack({"writer.processes": 2}) as settings, ExitStack() as cleanup:
        fleets = {}
        for kind, flags in FLEETS.items():
            command = [
                "-m",
                "dropless",
                "simulate",
                "--json",
                f"--prefix={kind}",
                f"--duration={seconds + 5}",
            ]
            fleets[f"{kind} devices"] = fleet = cleanup.enter_context(
                subprocess.Popen(
                    [*PYTHON, *command, *flags, f"--dir={settings.folder}"], stdout=subprocess.PIPE
                )
            )
            cleanup.callback(fleet.kill)
        records = Records(settings)
        pids = {name: records.read(name).process.pid for name in (SUPERVISOR, *records.names())}
        pids |= {name: fleet.pid for name, fleet in fleets.items()}
        processes = {name: psutil.Process(pid) for name, pid in pids.items()}  # One that ends is an error.
        [processes[CHECKPOINTER]] = filter(_is_checkpointer, processes["postgres"].children())
        samples: dict[str, list[Sample]] = {name: [] for name in processes}
        start = time.monotonic()
        for number in range(SAMPLES):
            time.sleep(max(start + seconds * number / SAMPLES - time.monotonic(), 0))
            for name, process in processes.items():
                samples[name].append(_sample(name, process))
            latest = {name: taken[-1] for name, taken in samples.items()}
            show(json.dumps({"second": round(time.monotonic() - start), **latest}))
        recorded = sum(json.loads(fleet.communicate()[0])["recorded"] for fleet in fleets.values())
        stored = _stored(settings, recorded)
    counted = {
        "work": f"Soak: {seconds / 60:g} minutes",
        "measured": f"{stored:,} rows of {recorded:,} readings",
        "mark": "each once",
        "met": stored == recorded,
    }
    return [counted, *(_judge(name, taken) for name, taken in samples.items())]


def _sample(name: str, process: psutil.Process) -> Sample:
    memory, descriptors = _own(process)
    for child in process.children() if name == "postgres" else ():
        with suppress(psutil.NoSuchProcess):
            if not _is_checkpointer(child):
                more_memory, more_descriptors = _own(child)
                memory, descriptors = memory + more_memory, descriptors + more_descriptors
    return round(memory, 1), descriptors


def _own(process: psutil.Process) -> Sample:
    """Without shared pages: the kernel takes those back when it likes, which could hide a leak."""
    used = process.memory_info()
    return (used.rss - used.shared) / 1e6, process.num_fds()


def _is_checkpointer(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return "checkpointer" in " ".join(process.cmdline())
    return False


def _stored(settings: Settings, expected: int) -> int:
    with connect(settings) as connection:
        for _ in range(60):
            time.sleep(1)
            (count,) = connection.execute("SELECT count(*) FROM readings.measurements").fetchone()
            if count >= expected:
                break
    return count


def _judge(name: str, samples: Sequence[Sample]) -> dict:
    third, typical = len(samples) // 3, min if name == CHECKPOINTER else median
    (memory, descriptors), (memory_later, descriptors_later) = (
        map(typical, zip(*part, strict=True)) for part in (samples[third : 2 * third], samples[2 * third :])
    )
    return {
        "work": f"Soak: {name}, from the middle third to the last",
        "measured": f"{memory:.1f} to {memory_later:.1f} MB, "
        f"{descriptors:g} to {descriptors_later:g} descriptors",
        "mark": f"under {GROWTH_MAX:.0%} more, or {GROWTH_MB_FREE} MB and {DESCRIPTORS_FREE} descriptors",
        "met": memory_later - memory <= max(memory * GROWTH_MAX, GROWTH_MB_FREE)
        and descriptors_later - descriptors <= max(descriptors * GROWTH_MAX, DESCRIPTORS_FREE),
    }


if __name__ == "__main__":
    results = run(float(sys.argv[1]) if sys.argv[1:] else 1, lambda line: print(line, flush=True))
    print(*map(json.dumps, results), sep="\n")
    sys.exit(not all(result["met"] for result in results))
