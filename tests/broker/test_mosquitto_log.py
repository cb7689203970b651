import shutil

import pytest

from broker.log_lines import parse_line
from broker.log_tail import LogTail
from broker.verbosity import SETUP_LINES_MAX, SETUP_SECONDS, Verbosity


@pytest.mark.parametrize(
    ("text", "kind", "client"),
    [
        ("New client connected from 127.0.0.1:5 as a~1f (p2, c1, k60, u'a~1f').", "connected", "a~1f"),
        ("Client a closed its connection.", "disconnected", "a"),
        ("Client a has exceeded timeout, disconnecting.", "disconnected", "a"),
        ("Socket error on client a, disconnecting.", "disconnected", "a"),
        ("Client a disconnected due to oversize packet.", "cut", "a"),
        ("Client a already connected, closing old connection.", "takeover", "a"),
        ("Denied PUBLISH from a (d0, q1, r0, m1, 'Client b disconnected.', ... (1 bytes))", "denied", "a"),
        # An id that was given before a failed login is nobody's.
        ("Client a disconnected, not authorised.", "login", ""),
        ("Client a disconnected. disconnected, not authorised.", "login", ""),
    ],
)
def test_a_line_is_put_down_to_the_right_client(text, kind, client):
    entry = parse_line(f"2027-01-03T15:09:18+0100: {text}\n")
    assert (entry.kind, entry.client, entry.at.utcoffset().seconds) == (kind, client, 3600)


def test_each_line_is_read_once_across_a_rotation(tmp_path):
    path = tmp_path / "mosquitto.log"
    tail = LogTail(path)
    assert list(tail.new_lines()) == []
    with path.open("ab", buffering=0) as log:
        log.write(b"one\ntw")
        assert list(tail.new_lines()) == ["one\n"]
        log.write(b"o\n")
        shutil.copy(path, tmp_path / "mosquitto.log.1")
        log.truncate(0)
        log.write(b"3\n")
    assert list(tail.new_lines()) == ["two\n", "3\n"]
    assert list(LogTail(path).new_lines()) == ["one\n", "two\n", "3\n"]


def test_debug_logging_after_adding_a_device_ends_with_time_or_traffic():
    def wanted(verbosity, now=0, logins=1, connections=0, lines=0):
        return verbosity.wanted(now, asked_until=0, logins=logins, connections=connections, lines=lines)

    verbosity = Verbosity(0)
    assert wanted(verbosity)
    assert not wanted(verbosity, now=SETUP_SECONDS)
    assert not wanted(verbosity, lines=SETUP_LINES_MAX)
    assert not wanted(Verbosity(1))
    assert not wanted(Verbosity(0), logins=5000)
    assert not wanted(Verbosity(0), connections=5000)
