import httpx
import pytest
from prometheus_client import CollectorRegistry, Counter

from core import DroplessError
from monitoring.endpoint import serve


@pytest.fixture
def service():
    registry, health = CollectorRegistry(), {"ok": True}
    Counter("dropless_test_things", "Things.", registry=registry).inc(3)
    endpoint = serve("127.0.0.1", 0, registry, lambda: health)
    with httpx.Client(base_url=f"http://127.0.0.1:{endpoint.server_address[1]}", trust_env=False) as client:
        yield client, health
    endpoint.shutdown()


def test_metrics_hold_the_services_own_and_those_of_its_process(service):
    client, _ = service
    page = client.get("/metrics").text
    assert "dropless_test_things_total 3.0" in page
    assert "process_resident_memory_bytes" in page


def test_health_turns_to_503_and_names_the_problem(service):
    client, health = service
    assert client.get("/health").status_code == 200
    health.update(ok=False, problem="Kafka is unreachable")
    answer = client.get("/health")
    assert (answer.status_code, answer.json()["problem"]) == (503, "Kafka is unreachable")


def test_a_busy_port_names_the_setting_to_change(service):
    client, _ = service
    with pytest.raises(DroplessError, match="metrics_port"):
        serve("127.0.0.1", client.base_url.port, CollectorRegistry(), dict)
