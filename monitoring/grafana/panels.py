"""The few shapes of Grafana's dashboard JSON that our dashboards are made of."""

from collections.abc import Sequence
from typing import Any, Literal

Json = dict[str, Any]

PROMETHEUS: Json = {"type": "prometheus", "uid": "dropless-prometheus"}
POSTGRES: Json = {"type": "postgres", "uid": "dropless-postgres"}
_GRID_WIDTH = 24
_LINKS_TO_THE_OTHERS = {
    "type": "dashboards",
    "tags": ["dropless"],
    "title": "dropless",
    "icon": "dashboard",
    "tooltip": "",
    "keepTime": True,
    "asDropdown": False,
    "includeVars": False,
    "targetBlank": False,
}


def promql(expression: str, legend: str = "__auto") -> Json:
    return {"datasource": PROMETHEUS, "expr": expression, "legendFormat": legend}


def sql(query: str, shape: Literal["table", "time_series"] = "table") -> Json:
    return {"datasource": POSTGRES, "rawSql": query, "format": shape, "rawQuery": True, "editorMode": "code"}


def stat(title: str, query: Json, unit: str = "short", alarm: tuple[float, str] | None = None) -> Json:
    """The value now, never the last one before an outage. `alarm` is a value and the colour from there up."""
    steps: list[Json] = [{"color": "text", "value": None}]
    if alarm:
        steps.append({"value": alarm[0], "color": alarm[1]})
    defaults = {"unit": unit, "noValue": "unknown", "thresholds": {"mode": "absolute", "steps": steps}}
    options = {"graphMode": "none", "colorMode": "value", "reduceOptions": {"calcs": ["lastNotNull"]}}
    return _panel("stat", title, [query | {"instant": True, "range": False}], defaults, options, height=4)


def chart(title: str, *queries: Json, unit: str = "short") -> Json:
    defaults = {"unit": unit, "custom": {"drawStyle": "line", "fillOpacity": 8, "showPoints": "auto"}}
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return _panel("timeseries", title, queries, defaults, options, height=8)


def table(title: str, query: Json) -> Json:
    return _panel("table", title, [query], {}, {"showHeader": True}, height=9)


def _panel(
    kind: str, title: str, queries: Sequence[Json], defaults: Json, options: Json, height: int
) -> Json:
    return {
        "type": kind,
        "title": title,
        "datasource": queries[0]["datasource"],
        "targets": [query | {"refId": chr(ord("A") + index)} for index, query in enumerate(queries)],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": options,
        "gridPos": {"h": height},
    }


def variable(name: str, query: str) -> Json:
    return {
        "type": "query",
        "name": name,
        "label": name.title(),
        "datasource": POSTGRES,
        "query": query,
        "refresh": 1,  # When the dashboard loads.
    }


def dashboard(title: str, since: str, rows: Sequence[Sequence[Json]], variables: Sequence[Json] = ()) -> Json:
    """The panels of each row share its width equally."""
    panels: list[Json] = []
    top = 0
    for row in rows:
        width, height = _GRID_WIDTH // len(row), max(panel["gridPos"]["h"] for panel in row)
        for column, panel in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append(panel | {"id": len(panels) + 1, "gridPos": place})
        top += height
    return {
        "id": None,
        "uid": f"dropless-{title.lower()}",
        "title": title,
        "tags": ["dropless"],
        "schemaVersion": 39,
        "timezone": "browser",
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": f"now-{since}", "to": "now"},
        "annotations": {"list": []},
        "links": [_LINKS_TO_THE_OTHERS],
        "templating": {"list": list(variables)},
        "panels": panels,
    }
