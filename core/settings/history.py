"""How history is packed, and how long it is kept."""

from pydantic import Field

from core.settings.section import Section

_DAYS_MAX = 100 * 366


class History(Section):
    pack: bool = True
    """Whether the writers pack old days into compressed blocks, in the background."""
    pack_after_days: int = Field(default=4, ge=0, le=_DAYS_MAX)
    """How long after its end a UTC day is packed. Late rows still land, and are packed later."""
    keep_raw_days: int | None = Field(default=None, ge=1, le=_DAYS_MAX)
    """Messages that arrived longer ago are deleted, and cannot be replayed. Unset keeps them for ever."""
    keep_typed_days: int | None = Field(default=None, ge=1, le=_DAYS_MAX)
    """Typed rows whose time is longer ago are deleted, with their rollups. Unset keeps them for ever."""
    keep_dead_letters_days: int | None = Field(default=None, ge=1, le=_DAYS_MAX)
    """Dead letters of messages that arrived longer ago are deleted. Unset keeps them for ever."""
