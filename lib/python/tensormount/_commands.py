"""The tensormount commands as Python functions.

A command's flags and -o options are keyword arguments. Its result has the same fields as its --json output.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tensormount._errors import Error, warn
from tensormount._options import Location, absolute, listed, lists_of, source_of
from tensormount._process import flags, run
from tensormount._progress import Progress
from tensormount._results import (
    Converted,
    Damage,
    Differences,
    Extracted,
    Info,
    Packed,
    Restored,
    Shrunk,
    Statistics,
    TensorDifference,
    TensorStatistics,
    Verification,
    result_of,
)


def info(source: Location, *, progress: Progress = None, **options: object) -> Info:
    return result_of(Info, run("info", source_of(source), "--json", *flags(options), progress=progress))


def stats(
    source: Location,
    glob: str = "*",
    *,
    nonfinite: bool = False,
    sort: str | None = None,
    progress: Progress = None,
    **options: object,
) -> Statistics:
    """Computes statistics of tensors' values. With `nonfinite`, lists only tensors that have a NaN or infinity."""
    words = flags(options, nonfinite=bool(nonfinite), sort=sort)
    report = run("stats", "--json", *words, "--", source_of(source), glob, progress=progress)
    return result_of(Statistics, report, tensors=[result_of(TensorStatistics, one) for one in report["tensors"]])


def extract(
    source: Location,
    path: str,
    destination: Location,
    *,
    force: bool = False,
    keep_going: bool = False,
    progress: Progress = None,
    **options: object,
) -> Extracted:
    """Copies `path` to `destination`. `path` is a file or folder that a mount would show, such as "files"."""
    words = flags(options, force=bool(force), keep_going=bool(keep_going))
    report = run("extract", "--json", *words, "--", source_of(source), path, absolute(destination), progress=progress)
    result = result_of(Extracted, report)
    for loss in result.losses:
        warn(loss)
    return result


def convert(
    source: Location,
    destination: Location,
    *,
    to: str | None = None,
    dtype: str | None = None,
    shard_size: int | str | None = None,
    compression: str | None = None,
    force: bool = False,
    keep_going: bool = False,
    progress: Progress = None,
    **options: object,
) -> Converted:
    words = flags(
        options,
        to=to,
        dtype=dtype,
        shard_size=shard_size,
        compression=compression,
        force=bool(force),
        keep_going=bool(keep_going),
    )
    result = result_of(
        Converted, run("convert", source_of(source), absolute(destination), "--json", *words, progress=progress)
    )
    if not result:
        warn(f"{absolute(destination)}: tensors are left out or have overflowed; the result lists them")
    return result


def pack(
    source: Location,
    destination: Location,
    *,
    base: Location | Sequence[Location] | None = (),
    parity: int | None = None,
    smallest: bool = False,
    shard_size: int | str | None = None,
    exclude: str | Sequence[str] = (),
    force: bool = False,
    progress: Progress = None,
    **options: object,
) -> Packed:
    """Packs `source` into `destination`, and returns once the pack has been read back and checked."""
    words = flags(
        options,
        base=[source_of(one) for one in listed(base)],
        parity=parity,
        smallest=bool(smallest),
        shard_size=shard_size,
        exclude=listed(exclude),
        force=bool(force),
    )
    return result_of(Packed, run("pack", source_of(source), absolute(destination), "--json", *words, progress=progress))


def verify(
    source: Location,
    *,
    against: Location | None = None,
    exclude: str | Sequence[str] = (),
    progress: Progress = None,
    **options: object,
) -> Verification:
    """Checks `source`, and reports any damage in the result. Raises only if the source cannot be opened at all."""
    words = flags(options, against=None if against is None else source_of(against), exclude=listed(exclude))
    report = run("verify", source_of(source), "--json", *words, progress=progress)
    return result_of(Verification, report, damage=[result_of(Damage, one) for one in report["damage"]])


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
    progress: Progress = None,
    **options: object,
) -> Differences:
    """Compares two models. `left` and `right` are options that apply only to `a` or only to `b`."""
    words = flags(
        options,
        atol=atol,
        rtol=rtol,
        ignore_dtype=bool(ignore_dtype),
        ignore_metadata=bool(ignore_metadata),
        sort=sort,
        left=lists_of(left),
        right=lists_of(right),
    )
    report = run("diff", "--json", *words, "--", source_of(a), source_of(b), glob, progress=progress)
    return result_of(Differences, report, tensors=[result_of(TensorDifference, one) for one in report["tensors"]])


def run_on_folders(command: str, paths: Location | Sequence[Location], words: Sequence[str], progress: Progress) -> Any:
    """Runs `shrink` or `restore`. The command carries on after a file fails, and this function then raises."""
    report = run(command, "--json", *words, "--", *map(absolute, listed(paths)), progress=progress)
    if failures := report["failures"]:
        raise Error(failures[0]["message"] + (f" ({len(failures) - 1} more failed too)" if len(failures) > 1 else ""))
    return report


def shrink(
    paths: Location | Sequence[Location],
    *,
    dry_run: bool = False,
    after: int | str | None = None,
    once: bool = False,
    exclude: str | Sequence[str] = (),
    parity: int | None = None,
    store: Location | None = None,
    progress: Progress = None,
    **options: object,
) -> Shrunk:
    """Compresses the models in folders, by moving each folder into the store and mounting it back. This needs FUSE.

    `after` is how long a new file must be unchanged before it is shrunk: a number of seconds, or a string like "10m".
    """
    words = flags(
        options,
        dry_run=bool(dry_run),
        after=after,
        once=bool(once),
        exclude=listed(exclude),
        parity=parity,
        store=None if store is None else absolute(store),
    )
    return result_of(Shrunk, run_on_folders("shrink", paths, list(words), progress))


def restore(
    paths: Location | Sequence[Location], *, store: Location | None = None, progress: Progress = None, **options: object
) -> Restored:
    """Turns shrunk files and folders back into ordinary, uncompressed ones."""
    words = flags(options, store=None if store is None else absolute(store))
    return result_of(Restored, run_on_folders("restore", paths, list(words), progress))
