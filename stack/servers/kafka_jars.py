"""Apache Kafka's jars, fetched once by Maven into the user's cache."""

import fcntl
import os
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

from core import DroplessError
from stack.child import Say, program

KAFKA_VERSION = "4.3.2"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def jars_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "dropless" / f"kafka-{KAFKA_VERSION}"


def fetch_jars(say: Say) -> None:
    jars = jars_folder()
    if jars.exists():
        return
    maven = program("mvn", "maven")
    jars.parent.mkdir(parents=True, exist_ok=True)
    with (jars.parent / "fetching.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            say(f"Fetching Apache Kafka {KAFKA_VERSION} with Maven, once, into {jars}")
            _run_maven(maven, jars)


def _run_maven(maven: str, jars: Path) -> None:
    log = jars.parent / "maven.log"
    with tempfile.TemporaryDirectory(dir=jars.parent) as work, log.open("wb") as output:
        Path(work, "pom.xml").write_bytes((files(__package__) / "kafka-pom.xml").read_bytes())
        arguments = [
            *(maven, "--batch-mode", "--strict-checksums", COPY_JARS),
            *(f"-Dkafka.version={KAFKA_VERSION}", "-DincludeScope=runtime"),
            *("-Dmaven.repo.local=repository", "-DoutputDirectory=jars"),
        ]
        if subprocess.run(arguments, cwd=work, stdout=output, stderr=output).returncode != 0:
            raise DroplessError(
                f"Maven could not fetch Kafka (see {log})",
                hint="check the network, or name your mirror or proxy in ~/.m2/settings.xml",
            )
        Path(work, "jars").rename(jars)
