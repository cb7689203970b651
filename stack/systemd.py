"""A systemd unit that runs the stack from boot."""

import os
from importlib.resources import files

from core import DroplessError
from core.settings import Settings
from stack.child import OPEN_FILES_MAX
from stack.services import PYTHON

# What `up` finds its programs and Kafka's jars by.
KEPT_VARIABLES = ("PATH", "JAVA_HOME", "XDG_CACHE_HOME")


def unit_text(settings: Settings) -> str:
    command = [*PYTHON, "-m", "dropless", "up", "--dir", str(settings.folder)]
    variables = [f"{name}={os.environ[name]}" for name in KEPT_VARIABLES if os.environ.get(name)]
    if unprintable := [word for word in (*command, *variables) if not word.isprintable()]:
        raise DroplessError(f"a unit cannot hold {unprintable[0]!r}", hint="use a plainer name")
    template = (files(__package__) / "dropless.service").read_text(encoding="utf-8")
    return template.format(
        folder=_quoted(str(settings.folder)),
        user=settings.folder.owner(),
        variables=" ".join(map(_quoted, variables)),
        command=" ".join(map(_quoted, command)),
        open_files=OPEN_FILES_MAX,
    )


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
