"""What `flash` does to a folder that is not empty. test_field runs what it writes."""

import json

import pytest

from broker import flashing
from core import DroplessError

DOCUMENT = {"device": "pump", "ca_pem": None}


@pytest.fixture(autouse=True)
def no_registry(monkeypatch):
    monkeypatch.setattr(flashing, "add_devices", lambda *_, again: [DOCUMENT])


@pytest.mark.parametrize("name", ["sensor.py", "edge_sensor/mine.py"])
def test_a_users_own_code_beside_a_device_file_is_not_overwritten(tmp_path, name):
    (tmp_path / "device.json").write_text(json.dumps(DOCUMENT))
    (own := tmp_path / name).parent.mkdir(exist_ok=True)
    own.write_text("from edge_sensor import Sensor")
    with pytest.raises(DroplessError, match="would be overwritten"):
        flashing.flash(None, None, "pump", tmp_path)
    assert own.read_text() == "from edge_sensor import Sensor"


def test_a_flashed_folder_can_be_flashed_again_and_keeps_its_outbox(tmp_path):
    flashing.flash(None, None, "pump", tmp_path)
    (outbox := tmp_path / "device.pump.outbox.db").write_text("readings")
    flashing.flash(None, None, "pump", tmp_path)
    assert outbox.read_text() == "readings"
