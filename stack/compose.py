"""The two one-off steps of compose.yaml, from the code that `up` uses: `configure`, then `migrate`."""

import os
import shlex
import sys
from pathlib import Path

from core import DroplessError
from core.settings import Settings, load_settings
from core.settings.files import write_private
from monitoring import grafana, prometheus
from stack.database import prepare_database
from stack.folder import init_folder
from stack.servers import kafka, postgres

START_FILE = "start"


def configure(folder: Path) -> None:
    """Each server's files go in its own folder, which is all that its container sees."""
    settings = init_folder(folder)
    bind = settings.monitor.metrics_bind  # Inside compose's network, every listener uses this address.

    kafka.write_properties(settings, bind)
    java = f'{shlex.join(["java", *kafka.JAVA_OPTIONS, "-Dlog4j2.level=WARN"])} -cp "$CLASSPATH"'
    _write_start(
        settings,
        "kafka",
        f"[ -f {kafka.FORMATTED_FILE} ] || {java} {shlex.join(kafka.format_arguments())}",
        f"exec {java} {shlex.join(kafka.SERVER_ARGUMENTS)}",
    )

    own = settings.data_folder("postgres")
    write_private(own / "password", settings.postgres.admin_password)
    listening = {"listen_addresses": bind, "port": str(settings.postgres.port)}
    postgres.write_configuration(own / "postgresql.conf", listening | postgres.LZ4)

    _write_start(settings, "prometheus", f"exec {shlex.join(['prometheus', *prometheus.prepare(settings)])}")
    server = ["grafana", "server", "--homepath=/usr/share/grafana", *grafana.prepare(settings)]
    _write_start(settings, "grafana", f"exec {shlex.join(server)}")


def migrate(folder: Path) -> None:
    prepare_database(load_settings(folder))


def _write_start(settings: Settings, server: str, *lines: str) -> None:
    script = ["set -e", 'cd "$(dirname "$0")"', *lines, ""]
    write_private(settings.data_folder(server) / START_FILE, "\n".join(script))


if __name__ == "__main__":
    try:
        {"configure": configure, "migrate": migrate}[sys.argv[1]](Path(os.environ["DROPLESS_DIR"]))
    except DroplessError as error:
        sys.exit(f"dropless: {error}")
