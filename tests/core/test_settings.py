import pytest

from core import DroplessError
from core.settings import load_settings


def load(tmp_path, text="", **environment):
    (tmp_path / "dropless.toml").write_bytes(text.encode())
    return load_settings(tmp_path, environment)


@pytest.mark.parametrize(
    "text",
    ["[writer]\nbatch_size = 7", "\ufeff[writer]\r\n\r\nbatch_size = 7\r\n", "[Writer]\nBatch-Size = '7'"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert load(tmp_path, text).writer.batch_size == 7


@pytest.mark.parametrize("name", ["DROPLESS_WRITER_BATCH_SIZE", "DROPLESS_WRITER__BATCH_SIZE"])
def test_a_variable_goes_before_the_file(tmp_path, name):
    assert load(tmp_path, "[writer]\nbatch_size = 7", **{name: "9"}).writer.batch_size == 9


@pytest.mark.parametrize(
    ("text", "environment", "complaint"),
    [
        (
            "[writer]\nbatchsize = 7",
            {},
            r"dropless.toml: unknown setting writer.batchsize; did you mean writer.batch_size\?",
        ),
        ("", {"DROPLESS_KAFKA_PROT": "1"}, r"did you mean DROPLESS_KAFKA_PORT\?"),
        ("", {"DROPLESS_KAFKA_PORT": "x"}, "DROPLESS_KAFKA_PORT: kafka.port: .*integer"),
        ("[writer]\nbatch_size = ", {}, "dropless.toml: "),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, environment, complaint):
    with pytest.raises(DroplessError, match=complaint):
        load(tmp_path, text, **environment)
