"""Runs contestants in turn, and states each as a median with its spread."""

import statistics
import sys
from dataclasses import dataclass

RUNS = 3
TELEGRAF = None


@dataclass
class Timing:
    rate: float
    cpu_us: float = 0  # The contestant's own processes, for each item.
    peak_mb: float = 0


@dataclass
class Standing:
    timings: list[Timing]

    @property
    def rate(self):
        return statistics.median(timing.rate for timing in self.timings)

    @property
    def peak_mb(self):
        return max(timing.peak_mb for timing in self.timings)

    def __str__(self):
        rates = [timing.rate for timing in self.timings]
        cpu_us = statistics.median(timing.cpu_us for timing in self.timings)
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        costs = f", {cpu_us:.1f} CPU µs each, {self.peak_mb:.0f} MB" if cpu_us else ""
        return f"{self.rate:,.0f}/s ({spread}){costs}"


def alternate(contestants, runs=None):
    """Each is a function that does the work once and returns its Timing."""
    standings = {name: Standing([]) for name in contestants}
    for _ in range(runs or RUNS):
        for name, contestant in contestants.items():
            standings[name].timings.append(timing := contestant())
            print(f"  {name}: {timing.rate:,.0f}/s, {timing.cpu_us:.1f} CPU µs", file=sys.stderr)
    return standings


def result(work, measured, mark="", met=None, **details):
    return {"work": work, "measured": str(measured), "mark": mark, "met": met, **details}


def figures(work, standings):
    return [result(f"{work}: {name}", standing, rate=standing.rate) for name, standing in standings.items()]


def ratio(work, standings, peer, at_least, ours="dropless"):
    """Against the fastest of the contestants whose names begin with `peer`."""
    rivals = [standing.rate for name, standing in standings.items() if name.startswith(peer)]
    if not rivals:
        return result(f"{work}, against {peer}", "not measured", f"{at_least} times")
    times = standings[ours].rate / max(rivals)
    return result(f"{work}, against {peer}", f"{times:.2f} times", f"{at_least} times", times >= at_least)


def memory(work, standing, at_most):
    return result(
        f"{work}, peak memory", f"{standing.peak_mb:.0f} MB", f"{at_most} MB", standing.peak_mb < at_most
    )
