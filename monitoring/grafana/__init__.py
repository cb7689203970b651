"""Grafana's configuration, data sources and dashboards."""

import json
import logging
from typing import Any

import yaml
from psycopg.conninfo import conninfo_to_dict

from core import DroplessError
from core.postgres import conninfo
from core.settings import Settings
from core.settings.files import write_private
from monitoring import prometheus
from monitoring.grafana.dashboards import dashboards
from monitoring.grafana.panels import POSTGRES, PROMETHEUS

log = logging.getLogger(__name__)

_TLS_MODES = ("disable", "require", "verify-ca", "verify-full")  # Grafana has none that falls back.


def prepare(settings: Settings) -> list[str]:
    """Write Grafana's files, and return the arguments for `grafana server`, all but `--homepath`."""
    if not settings.grafana.password:
        raise DroplessError("Grafana has no password", hint="set grafana.password in secrets.toml")
    folder = settings.data_folder("grafana")
    provider = {"name": "dropless", "type": "file", "options": {"path": _literal(str(folder / "dashboards"))}}
    contents = {
        "password": settings.grafana.password,
        "grafana.ini": _configuration(settings),
        "provisioning/datasources/dropless.yml": _yaml(datasources=_data_sources(settings)),
        "provisioning/dashboards/dropless.yml": _yaml(providers=[provider]),
        **{f"dashboards/{each['uid']}.json": json.dumps(each, indent=2) for each in dashboards()},
    }
    for name, content in contents.items():
        write_private(folder / name, content)
    return [f"--config={folder / 'grafana.ini'}"]


def _configuration(settings: Settings) -> str:
    folder = settings.data_folder("grafana")
    sections: dict[str, dict[str, object]] = {
        "paths": {name: folder / name for name in ("data", "logs", "plugins", "provisioning")},
        "server": {"http_addr": settings.grafana.bind, "http_port": settings.grafana.port},
        "security": {"admin_password": f"$__file{{{folder / 'password'}}}", "disable_gravatar": "true"},
        "users": {"allow_sign_up": "false"},
        "auth.anonymous": {"enabled": "false"},
        "analytics": dict.fromkeys(
            ("reporting_enabled", "check_for_updates", "check_for_plugin_updates"), "false"
        ),
        "log": {"mode": "console"},
        "dashboards": {"default_home_dashboard_path": folder / "dashboards" / "dropless-pipeline.json"},
    }
    # Outside triple quotes, a # or ; in a path would begin a comment.
    return "\n".join(
        f"[{section}]\n" + "".join(f'{key} = """{value}"""\n' for key, value in values.items())
        for section, values in sections.items()
    )


def _data_sources(settings: Settings) -> list[dict[str, Any]]:
    metrics = PROMETHEUS | {
        "name": "dropless metrics",
        "access": "proxy",
        "url": prometheus.url(settings),
        "jsonData": {"timeInterval": prometheus.scrape_interval(settings)},
    }
    if settings.postgres.url and not settings.postgres.reader_url:
        # Any viewer can send any SQL through a data source, so it never gets the role that writes.
        log.warning("Grafana gets no access to PostgreSQL; set postgres.reader_url to a read-only role")
        return [metrics]
    reader = {
        key: _literal(str(value)) for key, value in conninfo_to_dict(conninfo(settings, "reader")).items()
    }
    # Grafana takes one address, so of several hosts it gets the first.
    host, port = reader.get("host", "localhost").split(",")[0], reader.get("port", "").split(",")[0] or 5432
    is_local = not settings.postgres.url or host in ("localhost", "127.0.0.1", "::1") or host.startswith("/")
    tls = reader["sslmode"] if reader.get("sslmode") in _TLS_MODES else "disable" if is_local else "require"
    database = POSTGRES | {
        "name": "dropless readings",
        "access": "proxy",
        "url": f"{f'[{host}]' if ':' in host else host}:{port}",
        "user": reader.get("user", ""),
        "secureJsonData": {"password": reader.get("password", "")},
        "jsonData": {
            "database": reader.get("dbname", ""),
            "sslmode": tls,
            "sslRootCertFile": reader.get("sslrootcert", ""),
            "postgresVersion": 1500,
            "maxOpenConns": 5,  # Dashboards must not use up the connections that writers need.
        },
    }
    return [metrics, database]


def _literal(text: str) -> str:
    """In provisioning files, a lone $ expands an environment variable."""
    return text.replace("$", "$$")


def _yaml(**lists: object) -> str:
    return yaml.safe_dump({"apiVersion": 1, **lists}, sort_keys=False)
