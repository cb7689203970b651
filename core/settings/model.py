from pathlib import Path
from typing import Literal

from pydantic import Field

from core.settings.database import Postgres
from core.settings.field import Broker, Ingest, Mqtt, Network
from core.settings.history import History
from core.settings.pipeline import Bridge, Kafka, Writer
from core.settings.reading import Api
from core.settings.section import Section
from core.settings.watching import Grafana, Monitor, Prometheus


class Settings(Section):
    folder: Path
    network: Network = Field(default_factory=Network)
    mqtt: Mqtt = Field(default_factory=Mqtt)
    broker: Broker = Field(default_factory=Broker)
    bridge: Bridge = Field(default_factory=Bridge)
    ingest: Ingest = Field(default_factory=Ingest)
    kafka: Kafka = Field(default_factory=Kafka)
    writer: Writer = Field(default_factory=Writer)
    postgres: Postgres = Field(default_factory=Postgres)
    history: History = Field(default_factory=History)
    api: Api = Field(default_factory=Api)
    monitor: Monitor = Field(default_factory=Monitor)
    prometheus: Prometheus = Field(default_factory=Prometheus)
    grafana: Grafana = Field(default_factory=Grafana)

    def data_folder(self, service: str) -> Path:
        return self.folder / "data" / service

    def managed_disk(self, server: Literal["kafka", "postgres"]) -> Path | None:
        """A folder on the disk of a managed server, as far as this process can see it."""
        if self.kafka.servers if server == "kafka" else self.postgres.url:
            return None
        return self.data_folder(server) if self.data_folder(server).exists() else self.folder

    def log_file(self, service: str) -> Path:
        return self.folder / "logs" / f"{service}.log"


SECTIONS: dict[str, type[Section]] = {
    name: field.annotation
    for name, field in Settings.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
}
