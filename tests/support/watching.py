"""What a service says of itself."""

import json
from urllib.error import HTTPError
from urllib.request import urlopen


def _get(stack, service, path):
    try:
        with urlopen(
            f"http://127.0.0.1:{getattr(stack.settings, service).metrics_port}{path}", timeout=30
        ) as answer:
            return answer.read().decode()
    except HTTPError as unhealthy:
        with unhealthy:
            return unhealthy.read().decode()


def metrics(stack, service):
    samples = (
        line.rpartition(" ") for line in _get(stack, service, "/metrics").splitlines() if line[0] != "#"
    )
    return {name: float(value) for name, _, value in samples}


def health(stack, service):
    try:
        return json.loads(_get(stack, service, "/health"))
    except OSError:
        return {"ok": False, "problem": "not listening"}
