import pytest

from broker.device_csv import read_devices
from core import DroplessError
from core.registry import NewDevice

CLEAN = 'name,site,publish\n007,"Köln, Süd",tele/{device}/# stat/{device}/#\npump-2,,\n'
DEVICES = [
    NewDevice("007", {"site": "Köln, Süd"}, ["tele/{device}/#", "stat/{device}/#"], []),
    NewDevice("pump-2", {}, [], []),
]


def read(tmp_path, content):
    (tmp_path / "fleet.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_devices(tmp_path / "fleet.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Our fleet,,\n,,\n" + CLEAN + ",,\n\n",
        CLEAN.replace("name,site,publish", "Device ID, SITE ,Publish,,"),
        "sep=;\nname;site;publish\n007;Köln, Süd;tele/{device}/# stat/{device}/#\npump-2\n",
        "site\tpublish\tname\nKöln, Süd\ttele/{device}/# stat/{device}/#\t007\n\t\tpump-2\n",
    ],
)
def test_a_sheet_gives_the_same_devices_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == DEVICES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("pump-1\npump-2\n", "no column is headed"),
        ("name\n", "no devices"),
        ("name,site\npump 1,3\n", "line 2: 'pump 1' cannot be"),
        ("name,site\na,1\n,3\n", "line 3: '' cannot be"),
        ("name,site\na,Köln, Süd\n", "line 2: 'Süd' is in a column with no heading"),
        ("name,site,Site\na,1,2\n", "two columns"),
        ("name\n8.61234E+14\n", "rounded"),
        ('name,site\na,"open\nb,2\n', "not closed"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_wrong_sheet_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(DroplessError, match=message):
        read(tmp_path, content)
