from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from bridge.subscriptions import without_overlaps
from core import DroplessError
from core.contract import check_filter, filter_matches, filters_overlap, outbox_lines, parse_outbox_topic
from writer.senders import Senders

TOPICS = ["/".join(levels) for depth in range(1, 5) for levels in product("abc", repeat=depth)]
filters = st.builds(
    lambda levels, rest: "/".join(levels + rest),
    st.lists(st.sampled_from("ab+"), min_size=1, max_size=3),
    st.sampled_from([[], ["#"]]),
) | st.just("#")
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@seeded
@given(filters, filters)
def test_filters_match_as_paho_says_and_overlap_when_a_topic_matches_both(one, other):
    assert [filter_matches(one, topic) for topic in TOPICS] == [
        topic_matches_sub(one, topic) for topic in TOPICS
    ]
    assert filters_overlap(one, other) == any(
        filter_matches(one, t) and filter_matches(other, t) for t in TOPICS
    )


@seeded
@given(st.lists(filters, min_size=1, max_size=4))
def test_the_bridges_filters_bring_each_wanted_topic_exactly_once(wanted):
    subscribed = without_overlaps(wanted)
    for topic in TOPICS:
        if any(filter_matches(each, topic) for each in wanted):
            assert sum(filter_matches(each, topic) for each in subscribed) == 1


@seeded
@given(filters)
def test_a_grant_names_the_sender_of_exactly_the_topics_that_it_matches(granted):
    senders = Senders([(granted, "plug", 0)])
    assert [senders.of(topic, 1) == "plug" for topic in TOPICS] == [
        filter_matches(granted, t) for t in TOPICS
    ]


def test_a_topic_that_changed_hands_belongs_to_whoever_had_it_at_arrival():
    senders = Senders([("tele/x/#", "old", 100), ("tele/x/+", "new", 200)])
    assert [senders.of("tele/x/S", at) for at in (99, 150, 200)] == ["old", "old", "new"]


@pytest.mark.parametrize("wrong", ["", "a/#/b", "a+", "a\nb", " a", "a" * 1001, "a/" * 200 + "b"])
def test_a_malformed_filter_is_refused(wrong):
    with pytest.raises(DroplessError, match="topic filter"):
        check_filter(wrong)


@pytest.mark.parametrize(
    "end", ["0-1", "2-1", "1-10001", "1", "1-2/x", "01-2", "1-2\n", f"{10**18}-{10**18}"]
)
def test_a_topic_that_names_no_valid_numbers_is_not_an_outbox_topic(end):
    assert parse_outbox_topic("outbox/a/telemetry/s/1-10000")
    assert parse_outbox_topic(f"outbox/a/telemetry/s/{end}") is None


def test_line_ends_and_blank_lines_are_not_readings():
    assert outbox_lines(b"1\r\n\r\n \n2\n") == [b"1", b"2"]
