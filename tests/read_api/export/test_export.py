import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow.parquet
import pytest

from read_api.export.layout import Layout
from read_api.export.spreadsheet import defused
from read_api.queries.selection import Column, Selected, Series, Table
from read_api.queries.walking import BATCH_ROWS_MAX
from tests.support.reading import ask_all, send, unique

ZONE = "Asia/Kolkata"
THEN = (datetime.now(ZoneInfo(ZONE)) - timedelta(days=1)).replace(hour=3, minute=40, second=0, microsecond=0)
VALUES = [-5.5, "=1+1", 'two\nlines, "quoted"', "-7"]


@pytest.fixture(scope="module")
def question(stack):
    label = f"site={unique('export')}"
    login = stack.add_device(unique("export"), "--label", label)
    readings = [{"type": "@t", "value": value, "timestamp": THEN.isoformat()} for value in VALUES]
    send(stack, login, *readings, {"type": "@t", "value": 1000})
    return {"label": label, "at": f"{THEN:%Y-%m-%d %H:%M}", "zone": ZONE}


def export(stack, question, *more, **options):
    return stack.cli("export", *(f"--{name}={value}" for name, value in question.items()), *more, **options)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\uff1d1", "-1+1", '"=1"'])
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe(text):
    assert defused(text).startswith("'")


def test_numbers_and_ordinary_text_are_left_alone_but_not_a_cell_hidden_after_a_semicolon():
    assert [defused(text) for text in ("-5.5", "-1e-3", "a-b=c", "a;=1")] == [
        "-5.5",
        "-1e-3",
        "a-b=c",
        "a;'=1",
    ]


def test_tables_share_a_column_only_if_it_means_the_same():
    tables = {
        "a": Table("a", [Column("heat", "float", "°C"), Column("on", "boolean"), Column("table", "text")]),
        "b": Table("b", [Column("on", "boolean"), Column("heat", "float", "°F")]),
    }
    series = {1: Series(1, "x", None, "a", None), 2: Series(2, "y", None, "b", None)}
    layout = Layout(Selected(series, tables, False), bucketed=False)
    rows = [(THEN, 1, 10, 1, "device", 20.0, True, "oak"), (THEN, 2, 11, 1, "device", False, 68.0)]
    columns = dict(zip((column.name for column in layout.columns), layout.transpose(rows), strict=True))
    assert {name: columns[name] for name in ("a.heat", "b.heat", "on", "a.table", "table")} == {
        "a.heat": [20.0, None],
        "b.heat": [None, 68.0],
        "on": [True, False],
        "a.table": ["oak", None],
        "table": ["a", "b"],
    }


def test_csv_has_local_times_true_negative_numbers_and_no_formula(stack, question):
    rows = list(csv.DictReader(io.StringIO(export(stack, question).stdout)))
    assert {(row["time"], row["type"]) for row in rows} == {(THEN.isoformat(), "'@t")}
    assert [row["value"] or row["text"] for row in rows] == ["-5.5", "'=1+1", VALUES[2], "-7"]


def test_json_lines_are_the_apis_items(stack, api, question):
    lines = [json.loads(line) for line in export(stack, question, "--json").stdout.splitlines()]
    assert len(lines) == len(VALUES)
    assert lines == ask_all(api, "around", **question)


def test_parquet_keeps_text_and_instants_exact(stack, question, tmp_path):
    export(stack, question, "-o", tmp_path / "out.parquet")
    rows = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert [(row["time"], row["value"] or row["text"]) for row in rows] == [(THEN, value) for value in VALUES]


def test_buckets_and_latest_values_export_too(stack, question):
    [bucket] = csv.DictReader(io.StringIO(export(stack, question, "--bucket", "1h").stdout))
    assert (bucket["time"], bucket["value_avg"], bucket["count"]) == (
        THEN.replace(minute=0).isoformat(),
        "-5.5",
        "4",
    )
    [latest] = csv.DictReader(io.StringIO(export(stack, {"label": question["label"]}, "--latest").stdout))
    assert latest["value"] == "1000.0"


def test_a_failed_export_leaves_the_old_file_as_it_was(stack, tmp_path):
    (tmp_path / "out.csv").write_text("before")
    done = export(stack, {"device": "no-such-device"}, "-o", tmp_path / "out.csv", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "before"}


def test_only_parquet_pays_for_importing_pyarrow():
    code = "import sys, dropless.commands.export; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_export_that_nobody_reads_holds_no_lock_and_then_finishes(stack):
    login = stack.add_device(unique("export-stuck"))
    total, now = BATCH_ROWS_MAX + 5000, datetime.now(UTC).isoformat()
    readings = [{"type": "n", "value": number, "timestamp": now} for number in range(total)]
    send(stack, login, *(readings[first : first + 1000] for first in range(0, total, 1000)))
    holdings = """SELECT state, backend_xmin, (SELECT count(*) FROM pg_locks WHERE pid = a.pid)
                  FROM pg_stat_activity a
                  WHERE query LIKE '%%ORDER BY "time"%%' AND application_name = 'dropless'
                    AND pid <> pg_backend_pid()"""

    with stack.popen("export", "--device", login["device"], stdout=subprocess.PIPE, text=True) as process:
        rows = csv.DictReader(process.stdout)
        values = [next(rows)["value"]]  # The pipe is now filling, and nobody empties it.
        assert stack.sql(holdings, [], role="api") == [("idle", None, 0)]
        send(stack, login, {"type": "meanwhile", "value": 1})
        values += [row["value"] for row in rows]

    assert [float(value) for value in values] == list(range(total))
