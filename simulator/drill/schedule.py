"""Which faults strike together, and when. The seed alone decides."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from simulator.drill.faults import Fault

STAGGER_SECONDS_MAX = 2


class Strike(NamedTuple):
    fault: Fault
    delay: float  # From the start of its round.
    seed: int  # For its target and its length.


def rounds(seed: int, faults: Sequence[Fault], count: int) -> Iterator[list[Strike]]:
    """Without end, since a fault that finds nothing to strike is not counted.

    Faults are dealt like cards, so every kind comes up before any has been dealt twice. A drill that
    is long enough begins with each kind alone.
    """
    random = Random(seed)
    deck: list[Fault] = []
    is_long = count >= 3 * len(faults)
    alone = len(faults) if is_long else 0
    while True:
        size = 1 if alone > 0 else random.randint(2, 5) if is_long else random.randint(1, 4)
        alone -= 1
        if len(deck) < size:
            deck += random.sample(faults, len(faults))
        chosen: dict[str, Fault] = {}
        for fault in list(deck):
            if len(chosen) < size and fault.target not in chosen:
                chosen[fault.target] = fault
                deck.remove(fault)
        yield [
            Strike(fault, random.uniform(0, STAGGER_SECONDS_MAX) if place else 0, random.getrandbits(32))
            for place, fault in enumerate(chosen.values())
        ]
