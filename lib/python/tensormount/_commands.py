"""Work for the command, which has a process of its own for its signals, its locks and its daemon."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tensormount._errors import BY_KIND, Error, RefusedError, warn
from tensormount._native import FOLDER
from tensormount._options import Location, absolute, option_lists
from tensormount._results import Damage, Differences, Packed, TensorDifference, Verification, result_of


def logged(line: str) -> dict[str, str]:
    """fusermount3 writes to the same stream."""
    return dict(json.loads(line)) if line.startswith('{"level":') else {"level": "note", "message": line}


def run(*words: str) -> Any:
    """Returns the report, if there is one."""
    command, environment = [os.path.join(FOLDER, "tensormount"), *words], os.environ | {"TENSORMOUNT_LOG": "json"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment) as process:
        try:
            report, log = process.communicate()
        except BaseException:
            process.terminate()  # It removes what it had begun to write.
            process.communicate()
            raise
    lines = [logged(line) for line in log.decode(errors="replace").splitlines()]
    # The status alone would not do: it reads 0 in a process that ignores SIGCHLD.
    if fatal := [line for line in lines if "kind" in line]:
        raise BY_KIND.get(fatal[-1]["kind"], Error)(fatal[-1]["message"])
    if process.returncode < 0 or (not report and (process.returncode or "--json" in words)):
        cause = lines[-1]["message"] if lines else f"it ended with status {process.returncode}"
        raise Error(f"tensormount {words[0]}: {cause}")
    for line in lines:
        if line["level"] == "warning":
            warn(line["message"])
    return json.loads(report) if report else None


def flags(options: Mapping[str, object], **named: object) -> Iterator[str]:
    for item in option_lists(options):
        yield from ("-o", item)
    for name, value in named.items():
        flag = "--" + name.replace("_", "-")
        for one in value if isinstance(value, list | tuple) else [value]:
            if one is not None and one is not False:
                yield from [flag] if one is True else [flag, str(one)]


def pack(
    source: Location,
    destination: Location,
    *,
    base: Location | Sequence[Location] = (),
    parity: int | None = None,
    smallest: bool = False,
    shard_size: int | str | None = None,
    exclude: str | Sequence[str] = (),
    force: bool = False,
    **options: object,
) -> Packed:
    """Returns once the pack has been read back and checked."""
    bases = [absolute(one) for one in ([base] if isinstance(base, str | bytes | os.PathLike) else base)]
    globs = [exclude] if isinstance(exclude, str) else list(exclude)
    words = flags(
        options,
        base=bases,
        parity=parity,
        smallest=bool(smallest),
        shard_size=shard_size,
        exclude=globs,
        force=bool(force),
    )
    return result_of(Packed, run("pack", absolute(source), absolute(destination), "--json", *words))


def verify(
    source: Location, *, against: Location | None = None, exclude: str | Sequence[str] = (), **options: object
) -> Verification:
    """Damage is a result. It raises only if the source cannot be opened at all."""
    globs = [exclude] if isinstance(exclude, str) else list(exclude)
    words = flags(options, against=None if against is None else absolute(against), exclude=globs)
    report = run("verify", absolute(source), "--json", *words)
    return result_of(Verification, report, damage=[result_of(Damage, one) for one in report["damage"]])


def for_one_side(options: Mapping[str, object] | str) -> tuple[str, ...]:
    return option_lists({}, [options]) if isinstance(options, str) else option_lists(options)


def diff(
    a: Location,
    b: Location,
    glob: str = "*",
    *,
    atol: float | None = None,
    rtol: float | None = None,
    ignore_dtype: bool = False,
    ignore_metadata: bool = False,
    sort: str | None = None,
    left: Mapping[str, object] | str | None = None,
    right: Mapping[str, object] | str | None = None,
    **options: object,
) -> Differences:
    """`left` and `right` are options for one side only."""
    words = flags(
        options,
        atol=atol,
        rtol=rtol,
        ignore_dtype=bool(ignore_dtype),
        ignore_metadata=bool(ignore_metadata),
        sort=sort,
        left=for_one_side(left or {}),
        right=for_one_side(right or {}),
    )
    report = run("diff", "--json", *words, "--", absolute(a), absolute(b), glob)
    return result_of(Differences, report, tensors=[result_of(TensorDifference, one) for one in report["tensors"]])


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
        words, was_free = [absolute(source), point, *flags(options)], not os.path.ismount(point)
        try:
            run("mount", *words)
            steps.callback(undo, unmount, point)
        except BaseException as failure:
            if was_free and not isinstance(failure, Error):  # An interrupt may have come too late to stop it.
                with suppress(Error):
                    unmount(point)
            raise
        yield Path(point)
