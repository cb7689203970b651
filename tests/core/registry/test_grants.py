import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core import DroplessError
from core.contract import filters_overlap
from core.registry import NewDevice
from core.registry.grants import PublishGrants

levels = st.lists(st.sampled_from(["a", "b", "", "+"]), min_size=1, max_size=3)
filters = st.builds(lambda head, tail: "/".join(head) + tail, levels, st.sampled_from(["", "/#"]))


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(filters, max_size=4), filters)
def test_the_tree_finds_a_rival_exactly_when_some_pair_overlaps(held, wanted):
    tree = PublishGrants()
    for topic_filter in held:
        tree.add("holder", topic_filter)
    assert bool(tree.rival("newcomer", wanted)) == any(filters_overlap(one, wanted) for one in held)
    assert tree.rival("holder", wanted) is None


@pytest.mark.parametrize("action", ["publish", "subscribe"])
@pytest.mark.parametrize(
    "topic_filter",
    [
        "#",
        "+/x",
        "+",
        "devices",
        "devices/b/#",
        "outbox/#",
        "to/+/commands",
        "$SYS/#",
        "$share/g/#",
        "a\nuser b",
        "a/#/b",
        "",
    ],
)
def test_a_grant_cannot_reach_reserved_topics_or_add_lines_to_the_acl(action, topic_filter):
    with pytest.raises(DroplessError):
        NewDevice("a", **{action: [topic_filter]}).check()


@pytest.mark.parametrize(
    "name", ["", "a/b", "a+", "#", "~bridge-main", "a~1", "a:b", "a\n", "é", "x" * 65, ".."]
)
def test_a_name_that_could_reach_another_login_or_tree_is_refused(name):
    with pytest.raises(DroplessError, match="cannot be a device's name"):
        NewDevice(name).check()
