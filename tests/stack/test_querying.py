import json
from decimal import Decimal

import pytest


def test_every_value_is_printed_exactly(stack):
    query = """SELECT 0.10000000000000000001 AS n, 9007199254740993 AS n, 'NaN'::float8 AS nan,
        '{"a": 1.00000000000000000001}'::jsonb AS j, interval '1 month' AS i, '100%' AS t, NULL AS nothing"""
    assert json.loads(stack.cli("sql", query, "--json").stdout, parse_float=Decimal) == [
        {
            "n": Decimal("0.10000000000000000001"),
            "n_2": 9007199254740993,
            "nan": "NaN",
            "j": {"a": Decimal("1.00000000000000000001")},
            "i": "1 mon",
            "t": "100%",
            "nothing": None,
        }
    ]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("CREATE TABLE by_hand ()", "pass --write"),
        ("COMMIT; CREATE TABLE by_hand ()", "more than one statement"),
        ("DO $$ BEGIN COMMIT; CREATE TABLE by_hand (); END $$", "invalid transaction termination"),
        ("SELECT 1,\n  nothing", 'column "nothing" does not exist (line 2, column 3)'),
    ],
)
def test_a_change_or_a_mistake_gets_one_line_and_does_nothing(stack, query, message):
    refused = stack.cli("sql", query, check=False)
    assert refused.returncode == 1 and message in refused.stderr and refused.stderr.count("\n") == 1
    assert stack.value("SELECT to_regclass('by_hand')") is None


def test_write_runs_a_saved_script_and_prints_its_last_rows(stack):
    script = "\ufeffCREATE TEMPORARY TABLE t AS SELECT 7 AS n;\r\nSELECT n FROM t;\r\n"
    assert stack.json("sql", "-", "--write", input=script) == [{"n": 7}]
