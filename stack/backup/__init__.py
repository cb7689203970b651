"""One file that holds a stack's database, settings, secrets, mappings and CA."""

from stack.backup.restoring import Restored, restore
from stack.backup.saving import back_up

__all__ = ["Restored", "back_up", "restore"]
