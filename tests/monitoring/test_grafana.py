import configparser
import enum
import json
import re
import typing

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from core import DroplessError
from core.settings import Settings
from monitoring import grafana
from monitoring.grafana.dashboards import dashboards

register_default_plugins()
pytestmark = pytest.mark.filterwarnings(
    "ignore:Prefer using dashboardv2"
)  # Grafana 10 and 11 cannot read it.


def provision(folder, **sections):
    settings = Settings(folder=folder, grafana={"password": "pa$$#word"}, **sections)
    grafana.prepare(settings)
    made = settings.data_folder("grafana")
    sources = yaml.safe_load((made / "provisioning/datasources/dropless.yml").read_text())["datasources"]
    return made, {source["type"]: source for source in sources}


def schema_faults(dashboard):
    """Grafana generates these classes from its schema. They drop unknown keys, and annotate the rest."""
    model = Dashboard.from_json(dashboard)
    return [*_dropped(dashboard, json.loads(json.dumps(model, cls=JSONEncoder)), ""), *_mistyped(model)]


def _dropped(given, kept, path):
    if isinstance(given, dict):
        for key, value in given.items():
            if key in kept:
                yield from _dropped(value, kept[key], f"{path}.{key}")
            elif value is not None:
                yield f"{path}.{key} is unknown"
    elif isinstance(given, list):
        for item, kept_item in zip(given, kept, strict=True):
            yield from _dropped(item, kept_item, path)


def _mistyped(model):
    if isinstance(model, list):
        for item in model:
            yield from _mistyped(item)
    elif hasattr(model, "to_json"):
        for name, hint in typing.get_type_hints(type(model)).items():
            value = getattr(model, name)
            if not _fits(value, hint):
                yield f"{type(model).__name__}.{name} cannot be {value!r}"
            yield from _mistyped(value)


def _fits(value, hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union:
        return any(_fits(value, argument) for argument in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if isinstance(hint, enum.EnumType):
        return value in [member.value for member in hint]
    return isinstance(value, (int, float) if hint is float else origin or hint)


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["title"])
def test_dashboards_fit_grafanas_schema(dashboard):
    assert schema_faults(dashboard) == []


def test_the_schema_check_notices_a_wrong_key_type_or_choice():
    dashboard = dashboards()[0]
    dashboard["panels"][0]["options"] |= {"colourMode": "value", "graphMode": "wavy"}
    dashboard["panels"][0]["gridPos"]["w"] = "wide"
    assert len(schema_faults(dashboard)) == 3


def test_every_query_uses_a_data_source_that_is_provisioned(tmp_path):
    made, sources = provision(tmp_path)
    files = sorted((made / "dashboards").iterdir())
    assert [json.loads(file.read_text())["title"] for file in files] == ["Fleet", "Pipeline", "Readings"]
    used = {
        uid for file in files for uid in re.findall(r'"type": "(\w+)",\s+"uid": "(.+)"', file.read_text())
    }
    assert used == {(kind, source["uid"]) for kind, source in sources.items()}


def test_every_variable_is_quoted_where_sql_uses_it():
    used = set(re.findall(r"\$(?!__)\{?[\w:]+\}?|\[\[.*?\]\]", json.dumps(dashboards())))
    assert used == {"${device:sqlstring}", "${sensor:sqlstring}", "${field:sqlstring}"}


def test_grafana_reads_postgres_as_the_reader_with_its_password_unexpanded(tmp_path):
    _, sources = provision(tmp_path, postgres={"password": "owner's", "reader_password": "a$HOME"})
    source = sources["postgres"]
    assert (source["user"], source["secureJsonData"]) == ("dropless_reader", {"password": "a$$HOME"})


def test_under_compose_grafana_reaches_the_servers_by_name(tmp_path):
    _, sources = provision(tmp_path, postgres={"host": "postgres"}, monitor={"services_by_name": True})
    assert sources["prometheus"]["url"] == "http://prometheus:9475"
    assert (sources["postgres"]["url"], sources["postgres"]["jsonData"]["sslmode"]) == (
        "postgres:5442",
        "disable",
    )


def test_grafana_never_gets_the_role_that_writes(tmp_path):
    url = "postgresql://owner:secret@db.example/iot"
    assert list(provision(tmp_path, postgres={"url": url})[1]) == ["prometheus"]
    _, sources = provision(
        tmp_path, postgres={"url": url, "reader_url": "postgresql://viewer@db.example/iot"}
    )
    assert (sources["postgres"]["user"], sources["postgres"]["jsonData"]["sslmode"]) == ("viewer", "require")


def test_grafana_stays_on_loopback_behind_a_private_password(tmp_path):
    made, _ = provision(tmp_path, network={"host": "hub.example"})
    ini = configparser.ConfigParser(interpolation=None)
    ini.read(made / "grafana.ini")
    assert ini["server"]["http_addr"].strip('"') == "127.0.0.1"
    assert ini["security"]["admin_password"].strip('"') == f"$__file{{{made / 'password'}}}"
    assert (made / "password").read_text() == "pa$$#word"
    assert {file.stat().st_mode & 0o077 for file in made.rglob("*") if file.is_file()} == {0}


def test_grafana_is_not_set_up_with_its_well_known_password(tmp_path):
    with pytest.raises(DroplessError, match=r"grafana\.password"):
        grafana.prepare(Settings(folder=tmp_path))
