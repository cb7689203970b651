"""One drill: strike in rounds, wait for each recovery, then check every row."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from random import Random

from core import DroplessError
from core.postgres import connect
from monitoring.audit import audit
from monitoring.sources import Log
from simulator.drill.comparing import compare, stored_rows
from simulator.drill.faults import FAULTS, Fault
from simulator.drill.report import (
    RECOVERY_SECONDS_MARK,
    Report,
    Round,
    Struck,
    audit_disagreement,
    fault_row,
    fault_rows,
    recovery_text,
)
from simulator.drill.rig import SEE_LOGS, Rig, running_rig, wait_for
from simulator.drill.schedule import Strike, rounds
from simulator.drill.watching import SQL, Watcher
from stack.child import Say
from stack.logs import log_files

SECONDS_PER_FAULT = 2.2  # About. The fleet's rate spreads the readings over that time.
READINGS_PER_SECOND_MAX = 10_000
RECOVERY_SECONDS_MAX = 60  # Then the drill fails.
IDLE_ROUNDS_MAX = 10  # In a row, in which no fault found its target.


def run_drill(
    seed: int,
    count: int,
    readings: int,
    say: Say = lambda _: None,
    *,
    faults: Sequence[Fault] = FAULTS,
    keep_logs: Path | None = None,
) -> Report:
    """Goes on until it has had `count` faults and at least `readings` readings, or until Ctrl-C."""
    rate = min(readings / (count * SECONDS_PER_FAULT), READINGS_PER_SECOND_MAX)
    with running_rig(rate, say, keep_logs) as rig:
        ledgers = {name: sensor.ledger for name, sensor in rig.sensors.items()}
        with Watcher(rig.settings, ledgers) as watcher:
            drill = _Drill(rig, watcher, say)
            if not drill.wait_for_flow(drill.started_at):
                raise DroplessError(drill.problems[0], hint=SEE_LOGS)
            schedule = rounds(seed, faults, count)
            with suppress(KeyboardInterrupt):
                while len(drill.struck) < count and not drill.problems:
                    drill.play(next(schedule)[: count - len(drill.struck)])
                while rig.recorded < readings and not drill.problems:
                    drill.wait_for_flow(time.monotonic())
        say("Delivering what the sensors still hold, and checking every row.")
        with ThreadPoolExecutor(len(rig.sensors)) as threads:
            list(threads.map(lambda sensor: sensor.finish(), rig.sensors.values()))
        return drill.check(seed)


class _Drill:
    def __init__(self, rig: Rig, watcher: Watcher, say: Say) -> None:
        self._rig, self._watcher, self._say = rig, watcher, say
        self._rounds: list[Round] = []
        self._idle_rounds = 0
        self.started_at = time.monotonic()
        self.struck: list[Struck] = []
        self.problems: list[str] = []

    def wait_for_flow(self, since: float) -> bool:
        if wait_for(lambda: self._watcher.flowed_at(since), RECOVERY_SECONDS_MAX):
            return True
        behind = ", ".join(self._watcher.behind(since))
        self.problems.append(f"for {RECOVERY_SECONDS_MAX} s, no new reading was stored from {behind}")
        return False

    def play(self, strikes: Sequence[Strike]) -> None:
        began = time.monotonic()
        with ThreadPoolExecutor(len(strikes)) as threads:
            ends = list(threads.map(self._strike, strikes))
        landed = [(strike.fault, end) for strike, end in zip(strikes, ends, strict=True) if end]
        clear_at = max((end for fault, end in landed if fault.blocks), default=began)
        self.wait_for_flow(max((end for _, end in landed), default=began))
        struck = [Struck(fault.name, self._recovery(max(end, clear_at))) for fault, end in landed]
        self.struck += struck
        self._rounds.append(Round(self._elapsed(began), self._elapsed(time.monotonic()), struck))
        self._idle_rounds = 0 if struck else self._idle_rounds + 1
        if self._idle_rounds == IDLE_ROUNDS_MAX:
            self.problems.append(f"{IDLE_ROUNDS_MAX} rounds found nothing to strike; choose other faults")
        told = ", ".join(f"{each.fault} ({recovery_text(each.recovery_seconds)})" for each in struck)
        told = told or "(nothing to strike)"
        self._say(
            f"{time.strftime('%T')} {len(self.struck):4} faults {self._rig.recorded:10,} readings  {told}"
        )

    def _strike(self, strike: Strike) -> float | None:
        """When it ended, if it found its target."""
        time.sleep(strike.delay)
        try:
            return time.monotonic() if strike.fault.strike(self._rig, Random(strike.seed)) else None
        except DroplessError as error:
            self.problems.append(str(error))
            return None

    def _recovery(self, since: float) -> float | None:
        flowed_at = self._watcher.flowed_at(since)
        return flowed_at and round(flowed_at - since, 1)

    def _elapsed(self, moment: float) -> float:
        return round(moment - self.started_at, 1)

    def check(self, seed: int) -> Report:
        rig, settings = self._rig, self._rig.settings
        ledgers = {name: sensor.ledger for name, sensor in rig.sensors.items()}
        if not wait_for(lambda: rig.records.read("postgres").ready, RECOVERY_SECONDS_MAX):
            raise DroplessError("PostgreSQL did not come back", hint=SEE_LOGS)
        with connect(settings) as connection, closing(Log(settings.kafka)) as log:
            ends = log.end_offsets_if_reachable
            audited = audit(
                connection, settings, end_offsets=ends, wait_seconds=RECOVERY_SECONDS_MAX, deep=True
            )
            found = compare(stored_rows(connection), ledgers, rig.epoch_us, rig.mapping_scale)
            dead_letters = [text for (text,) in connection.execute(SQL["dead_letters"])]
        disagreement = audit_disagreement(audited, found)
        problems = [*self.problems, *found.examples, *dead_letters, *([disagreement] if disagreement else [])]
        times = [each.recovery_seconds for each in self.struck]
        logs = {
            name: path.read_bytes().count(b"Traceback (most") for name, path in log_files(settings).items()
        }
        return Report(
            ok=not problems,
            seed=seed,
            seconds=self._elapsed(time.monotonic()),
            total=fault_row("all", self.struck, found.flaws),
            slow_recoveries=sum(seconds is None or seconds > RECOVERY_SECONDS_MARK for seconds in times),
            recorded=found.recorded,
            maybe_recorded=found.maybe,
            maybe_stored=found.maybe_stored,
            refused=found.refused,
            rows=found.rows,
            wrong=found.wrong,
            audit=audited.verdict,
            tracebacks={name: count for name, count in logs.items() if count},
            problems=problems,
            faults=fault_rows(self._rounds, found.flaws, self.started_at),
            rounds=self._rounds,
        )
