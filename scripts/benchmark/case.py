"""One row of the table."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmark.reading import settle

Measure = Callable[[], float]
PLAIN_FUSE = "plain FUSE"  # The name of ceiling.cc in the tables.
THREADS = min(16, len(os.sched_getaffinity(0)))


@dataclass(frozen=True)
class Case:
    name: str
    measure: Measure
    unit: str
    peers: dict[str, Measure]  # The ratio is to the best of them.
    target: float | None  # A ratio; with no peers, the figure itself. Rates should reach it, and costs stay under it.
    is_target_absolute: bool = False  # Even though there are peers.

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")


def seconds(work: Callable[[], object]) -> float:
    settle()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
