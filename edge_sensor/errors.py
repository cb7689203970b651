class SensorError(Exception):
    """A problem that the caller can fix. The message names the place and the next step."""


class InvalidReading(SensorError, ValueError):
    """The server could not store this reading. Nothing of the call was recorded."""


class OutboxFull(SensorError):
    """The outbox is at its cap, or the disk is full. Nothing of the call was recorded."""


class OutboxBusy(SensorError):
    """Another Sensor has this outbox open."""
