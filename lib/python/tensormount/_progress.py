"""Progress reporting for long calls: a tqdm bar, or the user's own callback."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Report = Callable[[str, int, int], None]  # The step's name, the bytes done, and the total bytes (0 if unknown).
Progress = Report | bool | None


class Bars:
    """Shows one tqdm progress bar at a time, for the current step."""

    def __init__(self) -> None:
        self._step = ""
        self._bar: Any = None

    def __call__(self, step: str, done: int, total: int) -> None:
        if step != self._step or done < self._bar.n:
            from tqdm.auto import tqdm

            self.close()
            self._step = step
            self._bar = tqdm(desc=step, unit="B", unit_scale=True, unit_divisor=1024, leave=False)
        self._bar.total = max(total, done) if total else None
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def is_watched() -> bool:
    """Whether a person would see a progress bar, because we are running in a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def reporting(progress: Progress) -> Iterator[Report | None]:
    """Yields the function to report progress to, or None if progress is not wanted."""
    if callable(progress):
        yield progress
    elif progress or (progress is None and is_watched()):
        bars = Bars()
        try:
            yield bars
        finally:
            bars.close()
    else:
        yield None
