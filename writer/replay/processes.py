"""Shares jobs among processes, which end with this one, even if it is killed."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import TypeVar

from core import DroplessError

Job = TypeVar("Job")
Result = TypeVar("Result")

_WANTS_JOB, _RESULT, _FAILED, _DONE = range(4)


def in_processes(
    work: Callable[[Iterable[Job]], Iterable[Result]], jobs: Iterable[Job], count: int
) -> Generator[Result, None, None]:
    """Each process runs `work` on the jobs that it gets to first. The first error ends them all."""
    os.environ["PYTHONSAFEPATH"] = "1"  # Or they would import from the working folder.
    context, waiting = multiprocessing.get_context("spawn"), iter(jobs)  # A fork would copy held locks.
    with ExitStack() as cleanup:
        pipes: dict[object, Connection] = {}
        for _ in range(count):
            ours, theirs = context.Pipe()
            pipes[ours] = cleanup.enter_context(ours)
            with theirs, _ignoring_ctrl_c():  # The process inherits that, and leaves Ctrl-C to this one.
                process = context.Process(target=_serve, args=[work, theirs], daemon=True)
                process.start()
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
        while pipes:
            pipe = pipes[wait(list(pipes.values()))[0]]
            try:
                kind, value = pipe.recv()
                if kind == _WANTS_JOB:
                    pipe.send(next(waiting, None))
            except (EOFError, OSError):
                raise DroplessError(
                    "one of the replay's processes was killed", hint="run it again, and it goes on from there"
                ) from None
            if kind == _RESULT:
                yield value
            elif kind == _FAILED:
                raise value
            elif kind == _DONE:
                del pipes[pipe]


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _serve(work: Callable[[Iterable[Job]], Iterable[Result]], pipe: Connection) -> None:
    def jobs() -> Iterator[Job]:
        while True:
            pipe.send((_WANTS_JOB, None))
            if (job := pipe.recv()) is None:
                return
            yield job

    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        for result in work(jobs()):
            pipe.send((_RESULT, result))
        pipe.send((_DONE, None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        with suppress(ConnectionError):  # The error may be that the parent is gone.
            pipe.send((_FAILED, error))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
