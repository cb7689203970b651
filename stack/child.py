"""What the supervisor needs to know of each thing that it runs."""

import os
import pwd
import resource
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from core import DroplessError
from core.settings import Settings
from stack.ports import answers

Say = Callable[[str], None]
LOOPBACK = "127.0.0.1"
OPEN_FILES_MAX = 262_144  # One for each connected device. The usual limit is 1,024.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Child(ABC):
    name: str
    stop_signal = signal.SIGTERM

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def ports(self) -> dict[str, int]:
        """Each port under its setting's name. The first is the one that users connect to."""

    @property
    def port(self) -> int:
        return next(iter(self.ports.values()))

    @property
    def host(self) -> str:
        return LOOPBACK

    @property
    def address(self) -> str:
        return address(self.host, self.port)

    def install(self, say: Say) -> None:  # noqa: B027
        """Find or fetch its programs, or raise an error that says how."""

    @abstractmethod
    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]: ...

    def problem(self) -> str | None:
        """Why it is not ready, or None if it is."""
        return None if answers(self.port) else f"nothing answers on port {self.port}"

    def own_folder(self, user: str | None = None) -> Path:
        folder = self.settings.data_folder(self.name)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        identity = unprivileged(user) if user else {}
        # It is new, or root has copied something back into it.
        if identity and any(
            path.lstat().st_uid != identity["user"] for path in (folder, *folder.glob("[!.]*"))
        ):
            for path in (folder, *folder.rglob("*")):
                os.lchown(path, identity["user"], identity["group"])
        return folder


def spawn(arguments: list[str], output: BinaryIO | None, **options: Any) -> subprocess.Popen[bytes]:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, OPEN_FILES_MAX), hard))  # The child inherits it.
    # In a session of its own, Ctrl-C does not reach it: the supervisor stops things in order.
    return subprocess.Popen(
        arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
    )


def unprivileged(user: str) -> dict[str, Any]:
    """Popen's options for running as that user, if we are root."""
    if os.geteuid() != 0:
        return {}
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def find_program(name: str, *folders: str | Path) -> str | None:
    """`folders` are tried first. Ordinary users often lack sbin on their path."""
    search = [*map(str, folders), *os.get_exec_path(), "/usr/local/sbin", "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(search))


def program(name: str, package: str, *folders: str | Path) -> str:
    if found := find_program(name, *folders):
        return found
    raise DroplessError(f"{name} is not installed", hint=f"run: sudo apt-get install {package}")


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def http_problem(host: str, port: int, path: str) -> str | None:
    reachable = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    try:
        _DIRECT.open(f"http://{address(reachable, port)}{path}", timeout=5).close()
    except urllib.error.HTTPError as refusal:
        with refusal, suppress(OSError, msgspec.DecodeError, KeyError):
            return str(msgspec.json.decode(refusal.read())["problem"])
        return f"{path} answers {refusal.code}"
    except OSError:
        return f"nothing answers on port {port}"
    return None
