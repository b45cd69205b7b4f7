"""A mount that lasts for a `with` block."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tensormount._errors import Error, RefusedError
from tensormount._options import Location, absolute, source_of
from tensormount._process import flags, run


def unmount(point: str) -> None:
    try:
        run("unmount", point)
    except RefusedError:  # A loader may keep its files mapped. They stay readable until it lets go.
        run("unmount", "--lazy", point)


@contextmanager
def mount(source: Location, mountpoint: Location | None = None, **options: object) -> Iterator[Path]:
    """Gives the root of the tree, by default in a temporary folder."""
    with ExitStack() as steps:
        owner = os.getpid()

        def undo(step: Any, path: str) -> None:
            if os.getpid() == owner:  # Not in a forked child.
                with suppress(FileNotFoundError):
                    step(path)

        if mountpoint is None:
            mountpoint = tempfile.mkdtemp(prefix="tensormount-")
            steps.callback(undo, os.rmdir, mountpoint)
        point = absolute(mountpoint)
        words, was_free = [source_of(source), point, *flags(options)], not os.path.ismount(point)
        try:
            run("mount", *words)
            steps.callback(undo, unmount, point)
        except BaseException as failure:
            if was_free and not isinstance(failure, Error):  # An interrupt may have come too late to stop it.
                with suppress(Error):
                    unmount(point)
            raise
        yield Path(point)
