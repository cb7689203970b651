"""What Mosquitto's log says about clients. No I/O."""

import re
from datetime import datetime
from typing import Literal

from msgspec import Struct

Kind = Literal["restart", "connected", "disconnected", "cut", "takeover", "denied", "login", "handshake"]

_LINE = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4}): (?!Sending |Received )(.*)")
_CLIENT = r"(?P<client>\S+)(?: \[\S+\])?"  # Mosquitto 2.1 adds the address.
# The first that matches counts. A client's id is its username, but only once it has logged in.
_FORMS: list[tuple[Kind, str]] = [
    ("restart", r"mosquitto version \S+ (?:starting|terminating)"),
    ("connected", r"New client connected from (?P<detail>\S+) as (?P<client>\S+) \("),
    ("login", r"Client .* disconnected[,:] not authorised"),
    ("handshake", r"(?:OpenSSL Error|Client connection from \S+ failed)(?!.*eof).*?: (?P<detail>.*)"),
    ("takeover", rf"Client {_CLIENT} (?:already connected|disconnected: session taken over)"),
    ("denied", r"Denied PUBLISH from (?P<client>\S+) \(d\d, q\d, r\d, m\d+, (?P<detail>'.*'), \.\.\."),
    ("cut", rf"Client {_CLIENT} disconnected(?: due to|:) (?P<detail>(?:overs|malf|protocol).*)\."),
    ("disconnected", rf"Client {_CLIENT} (?P<detail>(?:closed its|has exceeded|(?:been )?disconn).*)\."),
    ("disconnected", r"(?P<detail>Socket error|Bad socket read/write) on client (?P<client>[^\s,:]+)"),
]
_PATTERNS = [(kind, re.compile(form)) for kind, form in _FORMS]


class Entry(Struct, frozen=True):
    at: datetime
    kind: Kind
    client: str
    detail: str


def parse_line(line: str) -> Entry | None:
    if not (stamped := _LINE.match(line)):
        return None
    for kind, pattern in _PATTERNS:
        if match := pattern.match(stamped[2]):
            found = match.groupdict()
            at = datetime.fromisoformat(stamped[1])
            return Entry(at, kind, found.get("client", ""), found.get("detail", ""))
    return None
