from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import jsonschema
import pytest

from tests.support.reading import apply_mapping, ask, ask_all, send, unique

ZONE = "Europe/Amsterdam"
THEN = datetime.combine(datetime.now(UTC).date() - timedelta(days=2), time(3, 40), ZoneInfo(ZONE))
WALL_CLOCK = f"{THEN:%Y-%m-%d %H:%M}"
BIG = 2**53 + 1
METER = """
type = "read_meter"
[fields]
total = { path = "value.total", type = "integer", unit = "Wh" }
price = { path = "value.price", type = "numeric" }
running = { path = "value.running", type = "boolean" }
"""


def reading(kind, value, seconds=0):
    return {
        "type": kind,
        "value": value,
        "timestamp": (THEN.astimezone(UTC) + timedelta(seconds=seconds)).isoformat(),
    }


@pytest.fixture(scope="module")
def site(stack):
    """A label with two devices, and a third device without it."""
    label = f"site={unique('read')}"
    pump, meter = (stack.add_device(unique(name), "--label", label) for name in ("read-pump", "read-meter"))
    other = stack.add_device(unique("read-other"))
    apply_mapping(stack, "read_meter", METER)
    send(stack, pump, *(reading("level", seconds, seconds) for seconds in (301, 300, 0, -300, -301)))
    send(stack, pump, reading("level", -1, -100 * 86400), reading("dormant", 7, -100 * 86400))
    send(stack, meter, reading("read_meter", {"total": BIG, "price": "0.10", "running": True}, 1))
    send(stack, other, reading("level", 99))
    return {"label": label, "pump": pump["device"], "meter": meter["device"], "other": other}


def test_one_request_says_what_a_site_did_at_a_local_time(api, site):
    answer = ask(api, "around", label=site["label"], at=WALL_CLOCK, zone=ZONE)

    assert answer["at"] == THEN.isoformat()
    assert [(item["device"], item["values"].get("value")) for item in answer["items"]] == [
        (site["pump"], -300),
        (site["pump"], 0),
        (site["meter"], None),
        (site["pump"], 300),
    ]
    assert answer["items"][1]["time"] == THEN.isoformat()
    assert answer["columns"]["read_meter"][0] == {"name": "total", "type": "integer", "unit": "Wh"}


def test_latest_goes_by_reading_time_however_late_older_readings_arrive(api, site):
    def latest(**more):
        return {i["type"]: i["values"]["value"] for i in ask_all(api, "latest", device=site["pump"], **more)}

    assert latest(limit=1) == {"level": 301, "dormant": 7}
    assert latest(at=WALL_CLOCK, zone=ZONE) == {"level": 0, "dormant": 7}


def test_numbers_that_javascript_would_round_are_strings(api, site):
    [item] = ask(api, "latest", device=site["meter"])["items"]
    assert item["values"] == {"total": str(BIG), "price": "0.10", "running": True}
    assert str(BIG) in ask(api, f"messages/{item['message_id']}")["payload"]


@pytest.mark.parametrize("path", ["readings", "buckets"])
def test_small_pages_add_up_to_the_whole_answer_across_tables_and_months(api, site, path):
    question = {"label": site["label"], "bucket": "1h" if path == "buckets" else None}
    whole = ask(api, path, **question)["items"]
    assert sum(item.get("count", 1) for item in whole) == 8
    assert ask_all(api, path, **question, limit=1) == whole


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_a_cursor_keeps_its_place_among_equal_times(api, stack, site, order):
    kind = unique("tied")
    send(
        stack,
        site["other"],
        *([reading(kind, 5 * message + line) for line in range(5)] for message in range(4)),
    )
    items = ask_all(api, "readings", type=kind, order=order, limit=3)
    assert [item["values"]["value"] for item in items] == sorted(range(20), reverse=order == "desc")


def test_buckets_sum_up_only_the_readings_inside_the_range(api, site):
    items = ask(api, "buckets", device=site["pump"], from_=WALL_CLOCK, zone=ZONE, bucket="1d")["items"]
    assert [(item["time"], item["count"], item["values"]) for item in items] == [
        (
            THEN.replace(hour=0, minute=0).isoformat(),
            3,
            {"value_min": 0, "value_avg": 601 / 3, "value_max": 301},
        )
    ]


def test_a_buckets_last_value_is_the_latest_by_reading_time(api, stack, site):
    ends = [(7, "10:30"), (9, "10:10"), (1, "10:20")]
    send(
        stack,
        site["other"],
        [reading("read_last", value) | {"timestamp": f"{THEN:%F}T{clock}Z"} for value, clock in ends],
    )
    [bucket] = ask(api, "buckets", type="read_last", bucket="1d", last="true")["items"]
    assert bucket["values"] == {"value_min": 1, "value_avg": 17 / 3, "value_max": 9, "value_last": 7}


def test_a_sensor_that_reports_the_largest_float_still_has_a_chart(api, stack, site):
    largest = 1.7976931348623157e308
    send(stack, site["other"], [reading("read_fault", largest), reading("read_fault", largest)])
    [bucket] = ask(api, "buckets", device=site["other"]["device"], type="read_fault", bucket="1d")["items"]
    assert bucket["values"]["value_avg"] == largest


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("around?at=2027-01-03 03:40", 400, "no zone was given"),
        ("around?at=2026-10-25 02:30&zone=Europe/Amsterdam", 400, "happens twice"),
        ("around", 400, "at: Field required"),
        ("readings?devcie=pump", 400, "devcie: there is no such parameter"),
        ("readings?device=no-such-device", 404, "no device 'no-such-device'"),
        ("readings?label=site=nowhere", 404, "no device has 'site=nowhere'"),
        ("readings?label=site", 400, "is not a label"),
        ("readings?table=x%22%3B", 404, "no table"),
        ("readings?device=%00", 400, "NUL"),
        ("readings?limit=10001", 400, "10000"),
        ("readings?cursor=é!", 400, "cursor"),
        ("buckets?bucket=1w&from=now&to=-1h", 400, "earlier time first"),
        ("buckets?bucket=40d", 400, "too wide"),
        ("buckets?bucket=1ms&from=-1d&to=now", 400, "10,000,000 buckets"),
        ("dead-letters?device=no-such-device", 404, "no device"),
        ("messages/1", 404, "no message 1"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(api, site, address, status, cause):
    response = api.get(address)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_a_cursor_is_refused_for_another_question(api, site):
    cursor = ask(api, "readings", device=site["pump"], limit=1)["next"]
    assert api.get("readings", params={"device": site["meter"], "cursor": cursor}).status_code == 400


def test_every_route_answers_as_openapi_says_and_only_with_a_key(api, stack, site):
    send(stack, site["other"], b"\xff not a reading", {"type": "read_shape", "value": {"a": 1}})
    device = site["other"]["device"]
    names = {"name": device, "message_id": ask(api, "dead-letters", device=device)["items"][0]["message_id"]}
    given = {"device": device, "at": THEN.isoformat(), "bucket": "1d"}
    document = api.get(f"{stack.settings.api.url}/openapi.json").json()
    assert len(document["paths"]) >= 14
    for path, methods in document["paths"].items():
        taken = {parameter["name"] for parameter in methods["get"].get("parameters", [])}
        address, parameters = (
            path.format(**names).removeprefix("/v1/"),
            {n: given[n] for n in taken & set(given)},
        )
        schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        answer = ask(api, address, **parameters)
        assert answer.get("items") != [], path
        jsonschema.validate(answer, schema | {"components": document["components"]})
        assert api.get(address, params=parameters, headers={"Authorization": ""}).status_code == 401
