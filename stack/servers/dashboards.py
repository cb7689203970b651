"""Prometheus and Grafana, which run only where they are installed."""

import os
import subprocess
from pathlib import Path
from typing import BinaryIO

from core import DroplessError
from stack.child import Child, find_program, http_problem, program, spawn


class Prometheus(Child):
    name = "prometheus"

    @property
    def host(self) -> str:
        return self.settings.prometheus.bind

    @property
    def ports(self) -> dict[str, int]:
        return {"prometheus.port": self.settings.prometheus.port}

    @property
    def wanted(self) -> bool:
        return self.settings.prometheus.enabled and find_program("prometheus") is not None

    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]:
        from monitoring.prometheus import prepare

        folder = self.own_folder()
        return spawn([program("prometheus", "prometheus"), *prepare(self.settings)], output, cwd=folder)

    def problem(self) -> str | None:
        return http_problem(self.host, self.port, "/-/ready")


class Grafana(Child):
    name = "grafana"

    @property
    def host(self) -> str:
        return self.settings.grafana.bind

    @property
    def ports(self) -> dict[str, int]:
        return {"grafana.port": self.settings.grafana.port}

    @property
    def wanted(self) -> bool:
        return self.settings.grafana.enabled and _grafana() is not None

    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]:
        from monitoring.grafana import prepare

        if (home := _grafana()) is None:
            raise DroplessError("Grafana is no longer installed", hint="run: dropless restart")
        folder = self.own_folder()
        arguments = [str(home / "bin" / "grafana"), "server", f"--homepath={home}", *prepare(self.settings)]
        return spawn(arguments, output, cwd=folder)

    def problem(self) -> str | None:
        return http_problem(self.host, self.port, "/api/health")


def _grafana() -> Path | None:
    """Its home folder: an unpacked release on the path, or the package's.

    The package's own wrapper in /usr/sbin would force /etc/grafana's files on it.
    """
    on_path = find_program("grafana")
    homes = [*([Path(on_path).resolve().parents[1]] if on_path else []), Path("/usr/share/grafana")]
    usable = (home for home in homes if (home / "conf" / "defaults.ini").exists())
    return next((home for home in usable if os.access(home / "bin" / "grafana", os.X_OK)), None)
