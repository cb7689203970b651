import re
from pathlib import Path

import pytest

from core import DroplessError
from tests.support.mappings import NOW
from writer.mapping.compiling import check_no_overlap, compile_mapping
from writer.mapping.trial import failed_examples

T = 'topic = "t"\n'


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("topic = t", "line 1"),
        ("", "topic: nothing says which messages"),
        ('topc = "t"', "unknown key topc; did you mean topic?"),
        ('topic = "a/b+"', "topic: 'a/b+' has the level"),
        (T + "[fields.v]\nscael = 2", "fields.v: unknown key scael; did you mean scale?"),
        (T + '[fields.v]\nzone = "UTC"', "move it above"),
        (T + 'fields.v = { scale = "0,1" }', "fields.v.scale: '0,1' will not do"),
        (T + 'fields.v = { type = "double" }', "fields.v.type: 'double' will not do; it should be 'float'"),
        (T + 'fields.v = { type = "text", scale = 2 }', "fields.v: scale"),
        (T + 'fields.v = { words = { ON = "x" } }', "fields.v.words.ON"),
        (T + 'fields.v = "a[*].b"', "put the repeated part in `rows`"),
        (T + 'fields.v = "a..b"', "is not a path"),
        (T + 'fields.v = "^.a"', "leads above"),
        (T + 'fields.time = "t"', "fields.time: the name time is taken"),
        (T + "fields = { p = {}, P = {} }", "differ only in case"),
        (T + 'fields = { a = { or_text = "w" }, b = { or_text = "w" } }', "two fields fill the column w"),
        (T + f"fields.{'x' * 64} = {{}}", "up to 63"),
        (T + 'zone = "Europe/Berln"', "zone: unknown zone 'Europe/Berln'; did you mean Europe/Berlin?"),
        (T + 'zone = "localtime"', "unknown zone"),
        (T + 'time = { path = "t", format = "%H:%M" }', "time.format"),
        (T + 'encoding = "hex"', "encoding: unknown"),
        (T + 'rows = "list"', 'write "list[*]"'),
        (T + 'device = "serial"', "device: only the topic"),
        (T + 'name = "measurements"', "name: "),
        (T + "version = 2", "version: "),
        (T + "fields.v = {}\nrules = [{ since = 2026-01-01 }]", "rules[1].since: 2026-01-01 has no offset"),
        (T + "fields.volts = {}\nrules = [{ fields.volt = {} }]", "did you mean volts?"),
        (T + 'shapes = [{ fields.v = {} }, { fields.v = { type = "text" } }]', "both float and text"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(source, message):
    with pytest.raises(DroplessError, match=r"^my\.toml: .*" + re.escape(message)):
        compile_mapping(source, "my.toml")


def test_the_stored_source_compiles_alone_to_the_same_mapping():
    source = '\ufeff# Mine.\r\nTopic = "t"\r\ntime = "t"\r\n[Fields]\r\nVolts = { Type = "Float" }\r\n'
    first = compile_mapping(source, "dir/Pump House-2.toml", zone="europe/berlin")
    again = compile_mapping(first.source, "elsewhere")
    assert (again.name, again.columns, again.source) == ("pump_house_2", first.columns, first.source)
    assert "# Mine." in again.source
    assert (compile_mapping(source, "a").needs_zone, again.needs_zone) == (True, False)


def test_a_zone_that_contradicts_the_file_is_refused():
    with pytest.raises(DroplessError, match="UTC here and Asia/Tokyo"):
        compile_mapping(T + 'zone = "UTC"', "a", zone="Asia/Tokyo")


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ('topic = "a/+/c"', 'topic = "a/b/{x}"', True),
        ('topic = "a/#"', 'topic = "a"', True),
        ('topic = "a/{x#}/up"', 'topic = "+/b/c/+"', True),
        ('type = ["a", "b"]', 'type = "b"', True),
        (T + "when.a = 1", T + "when.b = 2", True),
        (T + "when.a = [1, 2]", T + "when.a = { not = 1 }", True),
        ('topic = "a/{x#}/up"', 'topic = "a/up"', False),
        ('topic = "a/{x#}/up"', 'topic = "a/{x#}/down"', False),
        ('topic = "#"', 'type = "a"', False),
        ('type = "a"', 'type = "b"', False),
        (T + "when.a = 1", T + "when.a = { not = 1 }", False),
        (T + "when.a = 1", T + "when.a = { exists = false }", False),
        (T, T + "priority = 1", False),
    ],
)
def test_two_mappings_that_could_take_one_reading_are_refused(one, other, overlap):
    mappings = [compile_mapping(one, "one"), compile_mapping(other, "other")]
    if overlap:
        with pytest.raises(DroplessError, match="one and other overlap"):
            check_no_overlap(mappings)
    else:
        check_no_overlap(mappings)


def test_every_mapping_in_the_reference_compiles_and_its_examples_hold():
    page = (Path(__file__).parents[3] / "docs/reference/mappings.md").read_text(encoding="utf-8")
    mappings = [compile_mapping(block, "page") for block in re.findall(r"```toml\n(.*?)```", page, re.S)]
    assert sum(len(mapping.examples) for mapping in mappings) >= 2
    assert [failure for mapping in mappings for failure in failed_examples(mapping, NOW)] == []
