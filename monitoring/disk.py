"""Forecasts when the disk will be full."""

from collections import deque

DAY_SECONDS = 86_400
_SAMPLE_SECONDS = 60
WATCHED_SECONDS_MIN = 10 * _SAMPLE_SECONDS  # Over less, starting the servers would look like a trend.


class DiskForecast:
    """Extends the last day's growth, so that a daily rhythm of filling and freeing evens out."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque(maxlen=DAY_SECONDS // _SAMPLE_SECONDS)

    def days_until_full(self, now: float, free_bytes: int) -> float | None:
        if not self._samples or now - self._samples[-1][0] >= _SAMPLE_SECONDS:
            self._samples.append((now, free_bytes))
        then, free_then = self._samples[0]
        if now - then < WATCHED_SECONDS_MIN or free_bytes >= free_then:
            return None
        return free_bytes / (free_then - free_bytes) * (now - then) / DAY_SECONDS
