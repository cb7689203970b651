"""From one message to its rows and dead letters."""

from collections.abc import Sequence

from core.contract import outbox_lines
from edge_sensor.protocol import NAME_CHARS_MAX
from writer.mapping.contract import array_elements, read_readings
from writer.mapping.draft import Draft, Refusal
from writer.mapping.limits import READINGS_MAX
from writer.mapping.outcome import EMPTY, TOO_MANY_ROWS, TYPED, UNMAPPED, Outcome
from writer.mapping.texts import storable


class Deriver:
    def __init__(
        self, mappings: Sequence[object], *, past_us: int, future_us: int, managed_broker: bool
    ) -> None:
        self._past_us, self._future_us = past_us, future_us

    def derive(self, topic: str, payload: bytes, received_at: int, device: str | None) -> Outcome:
        """Never raises, whatever the bytes. `device` is the authenticated one, if that is known."""
        device = device or storable(topic[:NAME_CHARS_MAX])
        earliest, latest = received_at - self._past_us, received_at + self._future_us
        draft = Draft(0, [], [], [], [], device, received_at, earliest, latest)
        try:
            if topic.startswith("devices/"):
                items = [payload] if payload[:1] == b"{" else array_elements(payload)
            elif topic.startswith("outbox/"):
                items = outbox_lines(payload)
            else:
                return Outcome(UNMAPPED if payload else EMPTY)
            if len(items) > READINGS_MAX:
                raise Refusal(TOO_MANY_ROWS, f"more than {READINGS_MAX} readings in one message")
            read_readings(items, 0, draft, (), None)
        except Refusal as refusal:
            draft.refuse(None, refusal)
        draft.fates = draft.fates | TYPED if draft.rows else draft.fates or EMPTY
        return draft
