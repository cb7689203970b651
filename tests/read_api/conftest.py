import pytest

from tests.support.reading import api_client


@pytest.fixture(scope="session")
def api(stack):
    with api_client(stack) as client:
        yield client
