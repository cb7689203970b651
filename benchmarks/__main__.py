"""python -m benchmarks [NAME...]: runs each benchmark, and prints its figures against their marks."""

import importlib
import json
import os
from pathlib import Path

import click

from benchmarks import comparing
from benchmarks.slow_disk import slowed_disk
from dropless.printing import print_table

NAMES = [
    "window",
    "bridge",
    "writer",
    "end_to_end",
    "live",
    "mappings",
    "shapes",
    "edge",
    "fleet",
    "reads",
    "history",
]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*NAMES, "soak"]))
@click.option("--scale", default=1.0, help="Multiplies every size.")
@click.option("--runs", default=3, help="How often each side of a comparison runs.")
@click.option("--telegraf", type=click.Path(exists=True), envvar="TELEGRAF", help="Telegraf's binary.")
@click.option("--slow-fsync", is_flag=True, help="Add 10 ms to each fsync of the servers, as on an SD card.")
@click.option("--save", type=Path, help="Also append the results to this file, as JSON lines.")
def main(names, scale, runs, telegraf, slow_fsync, save):
    for variable in [name for name in os.environ if name.startswith("DROPLESS_")]:
        del os.environ[variable]  # They would lead the benchmark to a real stack.
    if slow_fsync:
        click.get_current_context().with_resource(slowed_disk())
    comparing.RUNS, comparing.TELEGRAF = runs, telegraf and str(Path(telegraf).resolve())
    if not telegraf:
        print("No --telegraf was given, so the marks against Telegraf are not measured.")
    for name in names or NAMES:
        results = importlib.import_module(f"benchmarks.{name}").run(scale)
        verdicts = {True: "met", False: "MISSED", None: ""}
        print(f"\n{name}")
        print_table(
            [
                {key: row[key] for key in ("work", "measured", "mark")} | {"": verdicts[row["met"]]}
                for row in results
            ]
        )
        if save:
            with save.open("a") as file:
                file.writelines(json.dumps({"benchmark": name, **row}) + "\n" for row in results)


main()
