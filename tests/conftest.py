"""Fixtures for real stacks: Mosquitto, Kafka, PostgreSQL and our services, on free ports."""

import os
import shutil
import signal
from contextlib import ExitStack, contextmanager, suppress

import pytest

from core import DroplessError
from stack.folder import init_folder
from stack.throwaway import disposable
from tests.support.stack import Stack

QUIET = {"prometheus.enabled": False, "grafana.enabled": False}
_live_stacks = []

# The developer's own stack must never be the one under test.
for _name in [name for name in os.environ if name.startswith("DROPLESS_")]:
    del os.environ[_name]

# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _factory(tmp_path_factory):
    with ExitStack() as cleanup:

        def make(settings=None, *, flags=(), start=True):
            made = Stack(tmp_path_factory.mktemp("stack"))
            values = QUIET | (settings or {})
            if flags:
                assignments = [f"--set={key}={value}" for key, value in values.items()]
                made.cli("init", "--free-ports", *flags, *assignments)
            else:
                init_folder(made.folder, values, free_ports=True)
            cleanup.callback(shutil.rmtree, made.folder / "data", ignore_errors=True)
            cleanup.enter_context(disposable(made.settings))
            _live_stacks.append(made)
            cleanup.callback(_live_stacks.remove, made)
            if start:
                made.up()
            return made

        yield make


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """Shared by the whole run: use your own device names, and leave it running."""
    with _factory(tmp_path_factory) as make:
        yield make()


@pytest.fixture
def make_stack(tmp_path_factory):
    """make_stack({"writer.processes": 2}, flags=["--host", "localhost"], start=True), for one test."""
    with _factory(tmp_path_factory) as make:
        yield make


@pytest.fixture(scope="module")
def make_module_stack(tmp_path_factory):
    """The same, for a module's own fixture."""
    with _factory(tmp_path_factory) as make:
        yield make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for live in _live_stacks:
            with suppress(DroplessError):
                report.sections.append((f"logs of {live.folder}", live.log_tails()))
    return report
