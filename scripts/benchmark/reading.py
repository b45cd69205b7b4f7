"""Timed reads through a fresh mount. The bytes are compared afterwards, outside the timed region."""

import json
import mmap
import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmark.inputs import FOLDER, run

POINT = FOLDER / "mnt"
CACHE = FOLDER / "cache"
MIB = 1 << 20

# Reads the files, and returns how much work that was: GB, or thousands of reads.
Reader = Callable[[list[Path]], float]
Command = tuple[object, ...]  # All but the mount point.


@dataclass(frozen=True)
class Mount:
    command: Command
    expected: Path  # A folder of the files that it should serve.
    pattern: str = "{}"  # Where each is in the mount.
    warm: bool = False
    counts_mounting: bool = False  # For a format that has to be read through before it can be listed.


def ours(source: object, expected: Path, options: str = "", pattern: str = "tensors/{}", **flags: bool) -> Mount:
    return Mount(("tensormount", source, "-o", f"cache_dir={CACHE},{options}"), expected, pattern, **flags)


def settle() -> None:
    """Virtual machines hand free pages back to their host, and touching one again is slow."""
    os.sync()
    with mmap.mmap(-1, 2 << 30, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)


def preload(path: Path) -> None:
    read([file for file in [path, *path.rglob("*")] if file.is_file()])


@contextmanager
def mounted(command: Command) -> Iterator[None]:
    POINT.mkdir(exist_ok=True)
    run(*command, POINT)
    try:
        yield
    finally:
        run(*(["tensormount", "unmount"] if command[0] == "tensormount" else ["fusermount3", "-u"]), POINT)


def status() -> dict[str, int]:
    counters: dict[str, int] = json.loads((POINT / ".status.json").read_text())
    return counters


def read(files: list[Path], flags: int = 0) -> float:
    buffer, total = mmap.mmap(-1, MIB, flags=mmap.MAP_PRIVATE), 0  # Aligned, as O_DIRECT needs.
    for path in files:
        with open(os.open(path, os.O_RDONLY | flags), "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                total += count
    return total / 1e9


def read_directly(files: list[Path]) -> float:
    return read(files, os.O_DIRECT)


def read_16_parts_at_once(files: list[Path]) -> float:
    """Through one descriptor, as a loader's threads do."""
    [path] = files
    step = -(-path.stat().st_size // (16 * MIB)) * MIB

    def read_part(start: int) -> int:
        buffer = bytearray(MIB)
        return sum(os.preadv(file.fileno(), [buffer], offset) for offset in range(start, start + step, MIB))

    with open(path, "rb", buffering=0) as file, ThreadPoolExecutor(16) as pool:
        return sum(pool.map(read_part, range(0, 16 * step, step))) / 1e9


def touch_mapped(files: list[Path]) -> float:
    for path in files:
        np.memmap(path, mode="r")[:: mmap.PAGESIZE].sum()
    return sum(path.stat().st_size for path in files) / 1e9


def read_16_at_once(files: list[Path]) -> float:
    with ThreadPoolExecutor(16) as pool:
        return sum(pool.map(read, [files[first::16] for first in range(16)]))


def read_at_random(files: list[Path]) -> float:
    generator, count = random.Random(1), 400
    sizes = {path: path.stat().st_size for path in files}
    descriptors = {path: os.open(path, os.O_RDONLY) for path in files}
    for path in generator.choices(files, list(sizes.values()), k=count):
        os.pread(descriptors[path], 4096, generator.randrange(sizes[path]) // 4096 * 4096)
    for descriptor in descriptors.values():
        os.close(descriptor)
    return count / 1e3


def checked_rate(files: dict[Path, Path], reader: Reader, seconds_before: float = 0) -> float:
    """`files` maps each to what it should hold."""
    settle()
    start = time.perf_counter()
    work = reader(list(files))
    seconds = time.perf_counter() - start
    for file, expected in files.items():
        if not file.read_bytes().endswith(expected.read_bytes()):  # A .npy has a header first.
            raise AssertionError(f"{file} has wrong bytes")
    return work / (seconds_before + seconds)


def rate(mount: Mount, reader: Reader = read, prepare: Callable[[Path], None] = preload) -> float:
    run("rm", "-rf", CACHE)
    for path in [word for word in mount.command if isinstance(word, Path)] or [mount.expected]:
        prepare(path)
    if mount.warm:
        run("tensormount", "cache", "warm", *mount.command[1:])
    files = {POINT / mount.pattern.format(file.name): file for file in sorted(mount.expected.iterdir())}
    if mount.counts_mounting:
        settle()
    start = time.perf_counter()
    with mounted(mount.command):
        return checked_rate(files, reader, time.perf_counter() - start if mount.counts_mounting else 0)


@cache
def timed(mount: Mount, reader: Reader) -> Callable[[], float]:
    """Cases that need the same figure share its runs."""
    return partial(rate, mount, reader)
