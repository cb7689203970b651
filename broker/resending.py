"""When a command is sent, and how long Mosquitto may keep each copy. No I/O."""

from msgspec import Struct

SETTLE_SECONDS = 1  # For a device that has just connected to subscribe, and to answer a queued copy.
PAUSE_SECONDS_MAX = 3600  # So firmware that never acknowledges ends at one copy an hour.
PAUSE_ACROSS_CONNECTIONS_SECONDS_MAX = 30  # A new connection may be a new program.


class OpenCommand(Struct, frozen=True):
    id: str
    device: str
    once: bool
    queued: bool
    attempts: int
    seconds_since_sent: float | None


def pause_after(attempts: int) -> int:
    return min(5 << 2 * min(attempts - 1, 10), PAUSE_SECONDS_MAX)


def is_due(command: OpenCommand, seconds_connected: float | None) -> bool:
    if seconds_connected is None:
        # One copy waits in its session, for a device that wakes too briefly for us to notice.
        return not (command.queued or command.once)
    if seconds_connected < SETTLE_SECONDS:
        return False
    if command.seconds_since_sent is None:
        return True
    pause = pause_after(command.attempts)
    if seconds_connected < command.seconds_since_sent:
        pause = min(pause, PAUSE_ACROSS_CONNECTIONS_SECONDS_MAX)
    return command.seconds_since_sent >= pause


def copy_life(seconds_left: float | None, attempts: int, *, connected: bool) -> int | None:
    """Seconds that Mosquitto may hold this copy: None for ever, 0 if it is not to be sent."""
    # Mosquitto counts whole seconds, and still delivers during the last one.
    life = None if seconds_left is None else max(int(seconds_left) - 1, int(connected))
    if not connected:
        return life
    return min(life or PAUSE_SECONDS_MAX, pause_after(attempts))  # Gone by the time the next is sent.
