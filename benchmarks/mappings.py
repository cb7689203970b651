"""What mappings and ids cost the writer, and how fast replay is beside it."""

import json
import subprocess
from functools import partial

from benchmarks import workload
from benchmarks.comparing import Timing, alternate, figures, ratio, result
from benchmarks.rig import check_count, rig
from benchmarks.writing import apply_mapping, filled, ours

READINGS, STORED_IDS = 600_000, 10_000_000
FIELDS = ("power", "volts", "amps", "factor", "hertz", "energy")


def six_fields(rng, _turn, seconds):
    values = ", ".join(f'"{name}": {rng.uniform(10, 99):.1f}' for name in FIELDS)
    return f'{{"ts": "{workload.timestamp(seconds)}", {values}}}'


def meter_mapping(scale):
    fields = "".join(f"fields.{name} = {{ scale = {scale if name == 'energy' else 1} }}\n" for name in FIELDS)
    return f'topic = "meters/{{unit}}"\ndevice = "{{unit}}"\ntime = "ts"\n{fields}'


def run(scale):
    count = int(READINGS * scale)
    with rig() as servers:
        table = apply_mapping(servers, "meters", meter_mapping(1))
        contract = filled(servers, workload.messages(count))
        mapped = filled(servers, workload.messages(count, reading=six_fields, topic="meters/{}"))
        with_ids = filled(servers, workload.messages(count, reading=workload.reading_with_id))
        scales = iter(range(2, 1000))
        standings = alternate(
            {
                "contract": partial(ours, servers, contract, count, count),
                "with an id": partial(ours, servers, with_ids, count, count),
                "mapped": partial(ours, servers, mapped, count, count, table=table),
                "replay from raw rows": lambda: replay(servers, mapped, "raw", next(scales), count),
                "replay from Kafka": lambda: replay(servers, mapped, "kafka", next(scales), count),
            }
        )
        standings |= among_stored_ids(servers, with_ids, count, int(STORED_IDS * scale))
    cost = standings["contract"].rate / standings["mapped"].rate
    return [
        *figures("One reading a message", standings),
        result(
            "A mapped six-field reading", f"{cost:.2f} times a contract one", "at most 1.3 times", cost <= 1.3
        ),
        ratio("Replay from raw rows", standings, "mapped", 1, ours="replay from raw rows"),
        ratio("Replay from Kafka", standings, "mapped", 1, ours="replay from Kafka"),
        ratio("With an id", standings, "contract", 0.5, ours="with an id"),
        ratio("Among many stored ids", standings, "with an id", 1, ours="among many ids"),
    ]


def replay(servers, kafka, source, scale, count):
    """With every row changing. Like live writing, it is timed from its first commit to its last."""
    table = apply_mapping(servers, "meters", meter_mapping(scale))
    servers.checkpoint()
    command, environment = servers.dropless(kafka, "replay", "meters", "--from", source, "--json")
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    check_count("replay", json.loads(done.stdout)["rows_changed"], count)
    return Timing(servers.table_rate(table, count, lambda: True))


def among_stored_ids(servers, kafka, count, stored):
    def fill_and_write():
        servers.empty_database()
        servers.database.execute(
            """INSERT INTO store.reading_ids
            SELECT uuid_send(gen_random_uuid()), 0, now(), 0 FROM generate_series(1, %s) ORDER BY 1""",
            [stored],
        )
        servers.checkpoint()
        return ours(servers, kafka, count, count, empty=False)

    return alternate({"among many ids": fill_and_write}, runs=1)
