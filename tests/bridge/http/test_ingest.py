import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fleet import READING, add, connected, http_client, post, values


def numbered(first, end):
    return [{"type": "n", "value": number, "id": f"r{number}"} for number in range(first, end)]


@pytest.mark.parametrize("count", [5000, 25_000])
def test_a_large_batch_is_stored_once_even_when_retried(stack, count):
    [login] = add(stack, f"http-batch-{count}")
    for _ in range(2):
        assert post(login, numbered(0, count)).json() == {"accepted": count}
    assert values(stack, login["device"]) == list(range(count))


def test_two_hundred_requests_at_once_are_all_stored(stack):
    [login] = add(stack, "http-many")
    with http_client(login) as client, ThreadPoolExecutor(200) as threads:
        answers = threads.map(
            lambda n: client.post("/v1/readings", json=numbered(n, n + 5)), range(0, 1000, 5)
        )
        assert [answer.status_code for answer in answers] == [200] * 200
    assert values(stack, "http-many") == list(range(1000))


@pytest.mark.parametrize("way", ["mqtt", "http"])
def test_a_thousand_messages_from_fifty_sensors_are_stored_with_no_lag_left(stack, way):
    def send_twenty(login):
        if way == "http":
            with http_client(login) as client:
                return all(client.post("/v1/readings", json=[one]).is_success for one in numbered(0, 20))
        with connected(login) as device:
            return all(
                device.publish(f"devices/{login['device']}/x", json.dumps(one)) for one in numbered(0, 20)
            )

    with ThreadPoolExecutor(50) as threads:
        assert all(threads.map(send_twenty, add(stack, *(f"fifty-{way}-{n}" for n in range(50)))))
    query = "SELECT count(*), count(DISTINCT (device, value)) FROM readings.measurements WHERE device LIKE %s"
    stack.wait_until(lambda: stack.value(query, [f"fifty-{way}-%"]) >= 1000)
    assert values(stack, f"fifty-{way}-0") == list(range(20))
    assert stack.sql(query, [f"fifty-{way}-%"]) == [(1000, 1000)]


def test_a_refused_request_stores_nothing(stack):
    [login] = add(stack, "http-refused")
    body = json.dumps([READING]).encode()
    invalid = post(login, [READING, READING, {"type": "t", "value": [1]}])
    assert (invalid.status_code, invalid.json()["detail"][0]["loc"]) == (422, ["body", 2, "value"])
    assert post(login | {"password": "wrong"}, [READING]).status_code == 401
    with http_client(login) as client:
        for status, path, options in [
            (401, "/v1/readings", {"auth": None}),
            (413, "/v1/readings", {"content": body + b" " * 8_000_000}),
            (413, "/v1/readings", {"content": iter([body, b" " * 8_000_000])}),
            (415, "/v1/readings", {"headers": {"Content-Encoding": "gzip"}}),
            (422, "/v1/readings?channel=_audit", {}),
            (422, "/v1/readings?channel=a/b", {}),
            (422, "/v1/outbox/telemetry/s/2-1", {}),
            (413, "/v1/outbox/telemetry/s/1-1", {"content": b" " * 1_000_000}),
        ]:
            assert client.post(path, **{"content": body} | options).status_code == status
        assert client.post("/v1/readings?channel=alarms", content=body).status_code == 200
    assert values(stack, "http-refused") == [21.5]
    query = "SELECT topic, kafka_topic, payload FROM ingest.messages WHERE device = 'http-refused'"
    assert stack.sql(query) == [("devices/http-refused/alarms", "alarms", body)]


def test_an_outboxs_bad_line_is_a_dead_letter_and_mqtt_may_repeat_the_rest(stack):
    [login] = add(stack, "http-outbox")
    lines = b'{"type":"n","value":1}\nnonsense\n{"type":"n","value":3}'
    with http_client(login) as client:
        assert client.post("/v1/outbox/telemetry/a-b/1-3", content=lines).status_code == 204
    with connected(login) as device:
        device.publish("outbox/http-outbox/telemetry/a-b/1-3", lines)
    stack.wait_until(
        lambda: stack.value("SELECT count(*) = 2 FROM ingest.messages WHERE device = 'http-outbox'")
    )
    assert values(stack, "http-outbox") == [1, 3]
    assert stack.value("SELECT count(*) FROM ingest.dead_letters WHERE device = 'http-outbox'") == 1


def test_with_kafka_down_the_answer_is_503_and_a_retry_stores_each_reading_once(stack):
    [login] = add(stack, "http-outage")
    with http_client(login) as client:
        with stack.held("kafka"):
            answer = client.post("/v1/readings", json=numbered(0, 10))
            assert (answer.status_code, answer.headers["Retry-After"]) == (503, "2")
            stack.wait_until(
                lambda: "not confirming" in client.post("/v1/readings", json=numbered(0, 10)).text
            )
            assert client.post("/v1/readings", json=numbered(100, 110)).status_code == 503
            assert client.get("/health").status_code == 503
        stack.wait_until(lambda: client.post("/v1/readings", json=numbered(0, 10)).is_success)
    assert values(stack, "http-outage") == list(range(10))


def test_health_and_openapi_need_no_login(stack):
    [login] = add(stack, "http-open")
    with http_client(login) as client:
        stack.wait_until(lambda: client.get("/health", auth=None).json() == {"ok": True})
        paths = client.get("/openapi.json", auth=None).json()["paths"]
    schema = paths["/v1/readings"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert schema["items"]["required"] == ["type", "value"]


def test_headers_without_end_close_the_connection(stack):
    with socket.create_connection(("127.0.0.1", stack.settings.ingest.port), 60) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX: ")
        with pytest.raises(ConnectionError):
            for _ in range(500):
                connection.sendall(b"x" * 100_000)
