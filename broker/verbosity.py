"""When Mosquitto logs at debug level, the only one that shows denied publishes. No I/O.

That level also logs every message, so it is on when asked for, and while a small fleet is being set up.
"""

SETUP_SECONDS = 600
SETUP_LOGINS_MAX = 10  # More at once is no person trying out a device.
SETUP_CONNECTIONS_MAX = 200  # Ending it takes a reload, which pauses a large fleet.
SETUP_LINES_MAX = 2000


class Verbosity:
    def __init__(self, logins: int) -> None:
        self._logins = logins
        self._setup_ends_at = 0.0
        self._setup_ends_at_line = 0

    def wanted(self, now: float, *, asked_until: float, logins: int, connections: int, lines: int) -> bool:
        """`logins` and `lines` count all that were ever issued, and logged."""
        if 0 < logins - self._logins <= SETUP_LOGINS_MAX and connections <= SETUP_CONNECTIONS_MAX:
            self._setup_ends_at = now + SETUP_SECONDS
            self._setup_ends_at_line = lines + SETUP_LINES_MAX
        self._logins = logins
        return now < asked_until or (now < self._setup_ends_at and lines < self._setup_ends_at_line)
