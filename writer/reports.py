"""What an outbox says about itself, on the audit channel."""

from typing import Annotated

import msgspec

from edge_sensor.protocol import NAME

_Number = Annotated[int, msgspec.Meta(ge=0, lt=10**18)]
_Name = Annotated[str, msgspec.Meta(pattern=rf"\A{NAME}\Z")]


class StreamReport(msgspec.Struct):
    channel: _Name
    stream: _Name
    last: _Number
    held: list[tuple[_Number, _Number]] = []
    discarded: list[tuple[_Number, _Number]] = []

    def __post_init__(self) -> None:
        if any(first > last for first, last in (*self.held, *self.discarded)):
            raise ValueError("a range ends before it begins")


class Report(msgspec.Struct):
    backlog: _Number
    streams: list[StreamReport] = []


read_report = msgspec.json.Decoder(Report).decode
