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
    except RefusedError:
        # A loader may still have files mapped. After a lazy unmount they stay readable until it releases them.
        run("unmount", "--lazy", point)


@contextmanager
def mount(source: Location, mountpoint: Location | None = None, **options: object) -> Iterator[Path]:
    """Mounts `source` and yields the mount point, which is a temporary directory by default."""
    with ExitStack() as steps:
        owner = os.getpid()

        def undo(step: Any, path: str) -> None:
            if os.getpid() == owner:  # A forked child must not undo its parent's mount.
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
            if was_free and not isinstance(failure, Error):
                # Ctrl-C may have arrived after the mount succeeded, so try to unmount.
                with suppress(Error):
                    unmount(point)
            raise
        yield Path(point)
