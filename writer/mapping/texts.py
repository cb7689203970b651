"""Text that PostgreSQL can hold."""

import re
import reprlib

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
REPLACEMENT = "\ufffd"

_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlevel = 60, 2
brief = _BRIEF.repr


def storable(text: str) -> str:
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub(REPLACEMENT, text.rstrip("\0"))
