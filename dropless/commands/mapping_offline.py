"""`mapping infer` and `mapping test`, which need no stack when given a file of samples."""

import sys
import time
from collections import Counter
from pathlib import Path
from shlex import quote
from typing import BinaryIO

import click

from core import DroplessError
from core.contract import check_filter
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json, print_table, shown
from writer.mapping.builtin import builtin_names, builtin_source
from writer.mapping.compiling import Mapping, compile_mapping
from writer.mapping.inference.kinds import Kind, sort_into_kinds
from writer.mapping.inference.writing import infer_mapping
from writer.mapping.samples import Sample, read_samples
from writer.mapping.trial import Trial, failed_examples, try_mapping

_KINDS_SHOWN_MAX = 20

samples_option = click.option(
    "--from",
    "samples_file",
    type=click.File("rb"),
    help="Sample messages, one a line, as `dropless tail --json` writes them.",
)
zone_option = click.option("--zone", help="The zone of times that state no offset, such as Europe/Amsterdam.")


def load_mapping(name: str, zone: str | None) -> Mapping:
    """From a file, or else from the built-in of that name."""
    path = Path(name)
    if path.exists() and not path.is_dir():
        try:
            source = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise DroplessError(f"{name} is not UTF-8", hint="save it as UTF-8") from None
        return compile_mapping(source, name, zone=zone)
    builtin = builtin_source(name)
    if builtin is None:
        raise DroplessError(
            f"there is no file {name}", hint=f"name one, or one of {', '.join(builtin_names())}"
        )
    return compile_mapping(builtin, name, zone=zone)


@click.command()
@samples_option
@click.option("--topic", "topic_filter", metavar="FILTER", help="Only messages on these topics.")
@click.option("--type", "reading_type", help="Only contract readings of this type.")
@click.option("--name", help="The table's name.  [default: that of the file you save it in]")
@zone_option
@folder_option
def infer(
    samples_file: BinaryIO | None,
    topic_filter: str | None,
    reading_type: str | None,
    name: str | None,
    zone: str | None,
) -> None:
    """Print a mapping for sample messages, or for the stored ones that no mapping reads."""
    if topic_filter is not None:
        check_filter(topic_filter)
    samples = _from_file(samples_file) if samples_file else _from_stack(topic_filter, reading_type)
    kinds = sort_into_kinds(samples, topic_filter, reading_type)
    if not kinds:
        raise DroplessError(
            "no message fits" if samples_file else "no stored message is waiting for such a mapping",
            hint="check --topic and --type, or see what arrives with: dropless tail",
        )
    if not (samples_file or topic_filter or reading_type):
        _require_one(kinds)
    source = infer_mapping(kinds, name=name, zone=zone)
    compile_mapping(source, "the inferred mapping")
    sys.stdout.write(source)


def _from_file(file: BinaryIO) -> list[Sample]:
    return read_samples(file.read(), getattr(file, "name", "the samples"))


def _from_stack(topic_filter: str | None, reading_type: str | None) -> list[Sample]:
    # Imported here, so that working from a file does not wait for PostgreSQL's driver to load.
    from dropless.commands.mapping_samples import waiting_samples
    from dropless.context import database, stack_settings

    with database(stack_settings()) as connection:
        if samples := waiting_samples(connection, "unmapped", topic_filter, reading_type):
            return samples
        if samples := waiting_samples(connection, "outside_contract", topic_filter, reading_type):
            note("These are dead letters. After applying the mapping, run: dropless dead-letters redrive")
        return samples


def _require_one(kinds: list[Kind]) -> None:
    counts: Counter[str] = Counter()
    for kind in kinds:
        option = f"--topic {quote(kind.filter)}" if kind.type is None else f"--type {quote(kind.type)}"
        counts[option] += len(kind.samples)
    if len(counts) > 1:
        for option, count in counts.most_common(_KINDS_SHOWN_MAX):
            note(f"  dropless mapping infer {shown(option)}  # {count} of the newest messages")
        raise DroplessError(f"the unmapped messages are of {len(counts)} kinds", hint="choose one, as above")


@click.command()
@click.argument("mapping")
@samples_option
@zone_option
@json_option
@folder_option
def test(mapping: str, samples_file: BinaryIO | None, zone: str | None, as_json: bool) -> None:
    """Show the rows that MAPPING, a file or a built-in's name, makes of samples, and check its examples."""
    compiled, now = load_mapping(mapping, zone), time.time_ns() // 1000
    samples = _from_file(samples_file) if samples_file else [Sample.of(each) for each in compiled.examples]
    trial = try_mapping(compiled, samples, now)
    if as_json:
        print_json({"rows": trial.rows, "dead_letters": trial.dead_letters})
    elif samples:
        _print_trial(trial)
    else:
        print(
            f"{compiled.name} is valid, with {len(compiled.columns)} columns. To see rows, pass --from FILE."
        )
    if trial.unmapped_topics:
        first = shown(trial.unmapped_topics[0])
        note(f"Not matched: {len(trial.unmapped_topics)} of {len(samples)} messages, the first on {first}")
    if trial.unread:
        note(f"Fields that the mapping does not read: {shown(', '.join(sorted(trial.unread)))}")
    if compiled.needs_zone and any(row["time_source"] == "arrival" for row in trial.rows):
        note("A time with no offset gives way to arrival time. To use it, set zone or pass --zone.")
    if failures := list(failed_examples(compiled, now)):
        raise DroplessError(
            f"{mapping}: {shown('; '.join(failures))}", hint="correct the mapping or the example"
        )
    if compiled.examples:
        note(f"Examples that hold: {len(compiled.examples)} of {len(compiled.examples)}")


def _print_trial(trial: Trial) -> None:
    filled = {column: None for row in trial.rows for column, value in row.items() if value is not None}
    order = dict.fromkeys(column for row in trial.rows for column in row if column in filled)
    print_table([{column: row.get(column) for column in order} for row in trial.rows])
    if trial.dead_letters:
        print("\nDead letters:")
        print_table(trial.dead_letters)
