"""A stored message as JSON, in the form that `mapping infer` and `mapping test` read."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any


def message_json(message: Mapping[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in message.items() if key != "payload"}
    try:
        return rest | {"payload": message["payload"].decode()}
    except UnicodeDecodeError:
        return rest | {"payload_base64": b64encode(message["payload"]).decode()}
