"""The writer on shapes that it was not tuned to, at two sizes, to show what grows faster than its job."""

import json
import subprocess
import time

from benchmarks import workload
from benchmarks.comparing import result
from benchmarks.rig import rig
from benchmarks.writing import apply_mapping, filled, ours

MESSAGES = 500_000
SLOWDOWN_MAX = 1.3


def fields(count):
    return lambda rng, *_: json.dumps({f"f{number}": round(rng.random(), 3) for number in range(count)})


def fields_mapping(topic, count):
    return f'topic = "{topic}"\n' + "".join(f'fields.f{number} = "f{number}"\n' for number in range(count))


def nested(rng, *_):
    return '{"a":' * 30 + f"{rng.random():.3f}" + "}" * 30


def tasmota(rng, *_):
    energy = {
        name: round(rng.uniform(1, 250), 2) for name in ("Total", "Today", "Power", "Voltage", "Current")
    }
    return json.dumps({"Time": "2026-12-01T11:00:00", "ENERGY": energy})


def spread_over_mappings(count):
    for index, (topic, payload) in enumerate(workload.messages(count, reading=fields(3), topic="{}")):
        yield f"many/{index % 200}/{topic}", payload


def repeats(count):
    first = list(workload.messages(min(count, 10_000), outbox=True))
    return (first[index % len(first)] for index in range(count))


def run(scale):
    def vendor(name, reading):
        return lambda count: workload.messages(count, reading=reading, topic=f"{name}/{{}}")

    shapes = {
        "10 devices": (1, lambda count: workload.messages(count, devices=10)),
        "50,000 devices": (1, lambda count: workload.messages(count, devices=50_000)),
        "outboxes, one reading a message": (
            1,
            lambda count: workload.messages(count, outbox=True, devices=5_000),
        ),
        "3 fields": (1, vendor("three", fields(3))),
        "200 fields": (0.1, vendor("wide", fields(200))),
        "30 levels deep": (1, vendor("deep", nested)),
        "bare values": (1, vendor("bare", lambda rng, *_: f"{rng.random():.3f}")),
        "Tasmota's built-in mapping": (
            1,
            lambda count: workload.messages(count, reading=tasmota, topic="tele/{}/SENSOR"),
        ),
        "all unmapped": (1, vendor("unknown", fields(3))),
        "all dead letters": (1, lambda count: workload.messages(count, reading=lambda *_: "{broken")),
        "all repeats": (1, repeats),
        "200 mappings": (1, spread_over_mappings),
    }
    with rig() as servers:
        apply_mapping(servers, "three", fields_mapping("three/+", 3))
        apply_mapping(servers, "wide", fields_mapping("wide/+", 200))
        apply_mapping(servers, "deep", f'topic = "deep/+"\nfields.a = "{".".join("a" * 30)}"')
        apply_mapping(servers, "bare", 'topic = "bare/+"\nformat = "value"\nfields.value = {}')
        subprocess.run(
            servers.dropless(servers.settings.kafka, "mapping", "apply", "tasmota", "--zone", "UTC")[0],
            check=True,
            capture_output=True,
        )
        results = []
        for name, (share, messages) in shapes.items():
            if name == "200 mappings":
                for number in range(200):
                    apply_mapping(servers, f"many_{number}", fields_mapping(f"many/{number}/+", 3))
            results.append(at_two_sizes(servers, name, messages, int(MESSAGES * share * scale)))
        return [*results, audit(servers)]


def at_two_sizes(servers, name, messages, count):
    small, large = (
        ours(servers, filled(servers, messages(size)), size, size, table="store.messages")
        for size in (count // 10, count)
    )
    measured = (
        f"{large.rate:,.0f} messages/s, {large.peak_mb:.0f} MB; at a tenth of the size {small.rate:,.0f}/s"
    )
    return result(
        f"Writer, {name}", measured, "no slower when larger", large.rate * SLOWDOWN_MAX > small.rate
    )


def audit(servers):
    messages, began = servers.value("SELECT count(*) FROM store.messages"), time.monotonic()
    command, _ = servers.dropless(servers.settings.kafka, "audit", "--deep")
    subprocess.run(command, check=True, capture_output=True)
    return result(f"audit --deep, {messages:,} messages in 200 tables", f"{time.monotonic() - began:.1f} s")
