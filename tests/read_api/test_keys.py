import httpx
import psycopg
import pytest

from read_api.keys import LINK_KEYS_MAX, console_link
from tests.support.reading import unique


def status_with(stack, key):
    address = f"{stack.settings.api.url}/v1/devices?limit=1"
    return httpx.get(address, headers={"Authorization": f"Bearer {key}"}, trust_env=False).status_code


def test_a_key_works_until_it_is_revoked_and_is_never_kept(stack):
    name = unique("key")
    key = stack.json("key", "add", name)["key"]
    assert (status_with(stack, key), status_with(stack, key + "x")) == (200, 401)
    assert "exists" in stack.cli("key", "add", name, check=False).stderr

    stack.cli("key", "revoke", name)

    assert status_with(stack, key) == 401
    assert {listed["name"]: listed["state"] for listed in stack.json("key", "list")}[name] == "revoked"
    assert key not in str(stack.sql("SELECT * FROM api.keys")) + stack.log("api")


def test_console_links_do_not_pile_up_and_leave_other_keys_alone(stack, api):
    with stack.connect() as connection:
        links = [console_link(connection, stack.settings) for _ in range(LINK_KEYS_MAX + 1)]
    oldest, kept = (link.partition("/#key=")[2] for link in links[:2])
    assert stack.value("SELECT count(*) FROM api.keys WHERE is_link") == LINK_KEYS_MAX
    assert (status_with(stack, oldest), status_with(stack, kept)) == (401, 200)
    assert api.get("series?limit=1").status_code == 200


@pytest.mark.parametrize(
    "statement", ["DELETE FROM api.keys WHERE false", "SELECT FROM store.messages LIMIT 0"]
)
def test_the_apis_role_neither_writes_nor_sees_base_tables(stack, statement):
    with stack.connect("api") as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute("SET default_transaction_read_only = off")
        connection.execute(statement)
