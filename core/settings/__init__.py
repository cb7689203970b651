"""Settings come from dropless.toml, then secrets.toml, then DROPLESS_* variables."""

from core.settings.loading import load_settings
from core.settings.model import Settings

__all__ = ["Settings", "load_settings"]
