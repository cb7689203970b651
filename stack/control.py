"""Starts, stops and waits for a stack, from any process."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable

from core import DroplessError
from core.settings import Settings
from stack.catalog import SERVERS, child_named, children
from stack.child import Child, Say, spawn
from stack.logs import last_lines, open_log
from stack.ports import is_free
from stack.processes import STOP_SECONDS_MAX, Process
from stack.records import SUPERVISOR, Record, Records
from stack.supervisor import RELOAD_SIGNAL, Supervisor, log_to_file, stop_children, supervisor_command

READY_SECONDS_MAX = 120
POLL_SECONDS = 0.05


class NotReady(DroplessError):
    """The stack is running, and still trying."""


def up(settings: Settings, say: Say = lambda _: None) -> None:
    """Start the stack in the background, or release what is held, and return once all of it is ready."""
    records = Records(settings)
    was_down = not any(records.read(name).running for name in (SUPERVISOR, *records.names()))
    if not records.read(SUPERVISOR).running:
        _prepare(settings, say)
        with open_log(settings, SUPERVISOR) as output:
            supervisor = spawn(supervisor_command(settings), output, cwd=settings.folder)
        threading.Thread(target=supervisor.wait, daemon=True).start()
        while not records.read(SUPERVISOR).running and supervisor.returncode is None:
            time.sleep(POLL_SECONDS)
    records.release()
    try:
        wait_ready(settings)
    except NotReady:
        raise
    except BaseException:
        if was_down:
            down(settings)
        raise


def up_in_foreground(settings: Settings, say: Say, on_ready: Callable[[], None]) -> None:
    """Be the supervisor, until a signal. What fails to start is reported, and tried again."""
    _prepare(settings, say)
    log_to_file(settings)
    records = Records(settings)
    supervisor = Supervisor(settings)

    def announce() -> None:
        while not records.read(SUPERVISOR).running:
            time.sleep(POLL_SECONDS)
        said = None
        while not supervisor.stop.is_set():
            try:
                wait_ready(settings)
            except DroplessError as error:
                if not supervisor.stop.wait(1) and str(error) != said:
                    say(f"dropless: {(said := str(error))}")
            else:
                on_ready()
                return

    threading.Thread(target=announce, daemon=True).start()
    supervisor.run()


def down(settings: Settings) -> None:
    records = Records(settings)
    if supervisor := records.read(SUPERVISOR).running:
        supervisor.stop(patience=3 * STOP_SECONDS_MAX)
    stop_children(records, records.names())
    records.release()


def hold(settings: Settings, name: str) -> None:
    """Stop one service, and keep it down until `release`."""
    child_named(settings, name)
    records = Records(settings)
    records.hold(name)
    records.read(name).stop()


def release(settings: Settings, name: str, *, wait: bool = True) -> None:
    child_named(settings, name)
    records = Records(settings)
    _supervisor(settings)
    if records.held(name):
        _forget_failures(records, [name])
        records.release(name)
    if wait:
        wait_ready(settings, [name])


def restart(settings: Settings, names: Collection[str] = (), say: Say = lambda _: None) -> None:
    """With no names: our own services and the supervisor, as installed and set now. The servers stay up."""
    supervisor = _supervisor(settings)
    records = Records(settings)
    chosen = [child_named(settings, name) for name in names] or [
        child for child in children(settings).values() if child.name not in SERVERS
    ]
    everything_ours = not names or len(chosen) == len(children(settings))
    for child in chosen:
        child.install(say)
    held = [child.name for child in chosen]
    try:
        for name in held:
            records.hold(name)
        stop_children(records, held)
        time.sleep(0.3)  # Lets a keeper that is backing off notice the hold.
        _forget_failures(records, held)
        if everything_ours:
            _reload(records, supervisor)
    finally:
        for name in held:
            records.release(name)
    wait_ready(settings, () if everything_ours else held)


def wait_ready(settings: Settings, names: Collection[str] = (), timeout: float = READY_SECONDS_MAX) -> None:
    """Until each named service, or each that is not held, passes its health check."""
    records = Records(settings)
    deadline = time.monotonic() + timeout
    waiting = [
        child
        for name, child in children(settings).items()
        if name in names or not (names or records.held(name))
    ]
    while True:
        supervisor = records.read(SUPERVISOR)
        if not supervisor.running:
            said = "".join(last_lines(settings.log_file(SUPERVISOR), 1))
            raise DroplessError(f"the stack has stopped ({said})", hint="see: dropless logs")
        if supervisor.problem and not names:
            raise DroplessError(f"the database: {supervisor.problem}", hint="see: dropless logs supervisor")
        found = {child.name: records.read(child.name) for child in waiting}
        for name, record in found.items():
            if record.problem:
                raise DroplessError(
                    f"{name} cannot start: {record.problem}", hint=f"see: dropless logs {name}"
                )
        waiting = [
            child
            for child in waiting
            if not (found[child.name].ready and found[child.name].running) or child.problem()
        ]
        if not waiting and (names or supervisor.ready or records.held("postgres")):
            return
        if time.monotonic() > deadline:
            problems = ", ".join(f"{child.name} ({child.problem() or 'starting'})" for child in waiting)
            raise NotReady(
                f"not ready after {timeout:.0f} s: {problems or 'the migrations'}",
                hint="it keeps trying: see `dropless logs`, or run `dropless down`",
            )
        time.sleep(POLL_SECONDS)


def refuse_busy_ports(settings: Settings, wanted: Iterable[Child]) -> None:
    records = Records(settings)
    taken: dict[int, str] = {}
    for child in wanted:
        for key, port in child.ports.items():
            if port in taken:
                raise DroplessError(
                    f"{taken[port]} and {key} both use port {port}", hint="change one of them"
                )
            taken[port] = key
            if not records.read(child.name).running and not is_free(port):
                raise DroplessError(
                    f"port {port}, for {child.name}, is in use",
                    hint=f"stop what holds it, or change {key} in {settings.folder / 'dropless.toml'}",
                )


def _prepare(settings: Settings, say: Say) -> None:
    """Refuse in one line, before anything has started."""
    records = Records(settings)
    if records.folder.exists() and records.folder.stat().st_uid != os.geteuid():
        raise DroplessError(  # Its files would end up with two owners, and neither could start it.
            f"{settings.folder} is run by another user", hint=f"run dropless as {records.folder.owner()}"
        )
    refuse_busy_ports(settings, children(settings).values())
    for child in children(settings).values():
        child.install(say)
    records.release()
    _forget_failures(records, records.names())


def _forget_failures(records: Records, names: Collection[str]) -> None:
    for name in names:
        if not records.read(name).running:
            records.forget(name)


def _supervisor(settings: Settings) -> Process:
    if process := Records(settings).read(SUPERVISOR).running:
        return process
    raise DroplessError("the stack is not running", hint="run: dropless up")


def _reload(records: Records, supervisor: Process) -> None:
    """It runs the installed release in its own place, which adopts the servers and migrates the database."""
    records.write(SUPERVISOR, asked := Record(supervisor, problem="reloading"))
    supervisor.send(RELOAD_SIGNAL)
    while supervisor.alive() and records.read(SUPERVISOR) == asked:
        time.sleep(POLL_SECONDS)
