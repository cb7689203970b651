"""The device client: readings go to a SQLite outbox, and leave it only on the server's receipt."""

from typing import TYPE_CHECKING

from edge_sensor.errors import InvalidReading, OutboxBusy, OutboxFull, SensorError

if TYPE_CHECKING:
    from edge_sensor.sensor import Sensor

__all__ = ["InvalidReading", "OutboxBusy", "OutboxFull", "Sensor", "SensorError"]


def __getattr__(name: str) -> object:
    # Servers import edge_sensor.protocol, and should not load the client with it.
    if name == "Sensor":
        # A first run compiles paho, which takes megabytes: do it first, and give them back afterwards.
        import paho.mqtt.client  # noqa: F401

        from edge_sensor import libc
        from edge_sensor.sensor import Sensor

        libc.return_free_memory()
        return Sensor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
