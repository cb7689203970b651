"""Prometheus's configuration, with the alert rules."""

from importlib.resources import files
from typing import Any

import yaml

from core.settings import Settings
from core.settings.files import write_private

RULES = files(__package__) / "alerts.yml"


def prepare(settings: Settings) -> list[str]:
    """Write Prometheus's files, and return the arguments to start it with."""
    folder, prometheus = settings.data_folder("prometheus"), settings.prometheus
    write_private(folder / RULES.name, RULES.read_bytes())
    write_private(folder / "prometheus.yml", yaml.safe_dump(_configuration(settings), sort_keys=False))
    host = f"[{prometheus.bind}]" if ":" in prometheus.bind else prometheus.bind
    return [
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--storage.tsdb.retention.time={prometheus.retention_days}d",
        f"--web.listen-address={host}:{prometheus.port}",
    ]


def url(settings: Settings) -> str:
    host = settings.monitor.host_of("prometheus", settings.prometheus.bind)
    return f"http://{host}:{settings.prometheus.port}"


def scrape_interval(settings: Settings) -> str:
    # At most a minute, so that the rules' windows always hold several samples.
    return f"{round(min(max(settings.monitor.interval_seconds, 1), 60))}s"


def _configuration(settings: Settings) -> dict[str, Any]:
    alertmanagers = list(settings.prometheus.alertmanagers)
    return {
        "global": {"scrape_interval": scrape_interval(settings), "evaluation_interval": "15s"},
        "rule_files": [RULES.name],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
        "scrape_configs": [{"job_name": "dropless", **_targets(settings)}],
    }


def _targets(settings: Settings) -> dict[str, Any]:
    ports = {
        "bridge": [settings.bridge.metrics_port],
        "writer": [settings.writer.metrics_port + index for index in range(settings.writer.processes)],
        "api": [settings.api.metrics_port],
        "monitor": [settings.monitor.metrics_port],
    }
    if not settings.mqtt.url:
        ports |= {"broker": [settings.broker.metrics_port], "ingest": [settings.ingest.metrics_port]}
    discovered: dict[str, Any] = {}
    if settings.monitor.services_by_name:
        # Compose gives all of a scaled service's containers one name.
        port = ports.pop("writer")[0]
        discovered["dns_sd_configs"] = [{"names": ["writer"], "type": "A", "port": port}]
        discovered["relabel_configs"] = [
            {"source_labels": ["__meta_dns_name"], "regex": "(.+)", "target_label": "service"}
        ]
    static = [
        {"targets": [f"{settings.monitor.host_of(name)}:{port}" for port in own], "labels": {"service": name}}
        for name, own in ports.items()
    ]
    return {"static_configs": static, **discovered}
