import pytest

from broker.resending import OpenCommand, copy_life, is_due


def seconds_of_copies(seconds_connected, *, once=False):
    """Over a day, for a device that never acknowledges."""
    copies, attempts, sent_at = [], 0, None
    for now in range(86_400):
        since = None if sent_at is None else now - sent_at
        connected = seconds_connected(now)
        if is_due(OpenCommand("id", "device", once, bool(copies), attempts, since), connected):
            copies.append(now)
            if connected is not None:
                attempts, sent_at = attempts + 1, now
    return copies


def test_an_offline_device_is_left_one_copy():
    assert seconds_of_copies(lambda now: None) == [0]
    assert seconds_of_copies(lambda now: None, once=True) == []


def test_firmware_that_never_acknowledges_ends_at_one_copy_an_hour():
    copies = seconds_of_copies(lambda now: now + 10)
    assert copies[:4] == [0, 5, 25, 105]
    assert copies[-1] - copies[-2] == 3600


def test_a_new_connection_does_not_wait_out_a_long_pause():
    assert 40_001 in seconds_of_copies(lambda now: now + 10 if now < 40_000 else now - 40_000)


@pytest.mark.parametrize("left", [0.2, 1.5, 2.0, 59.9])
def test_a_queued_copy_is_gone_before_its_command_expires(left):
    life = copy_life(left, 0, connected=False)
    assert life == 0 or life + 1 <= left
