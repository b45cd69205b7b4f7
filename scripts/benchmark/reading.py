"""Timed reads through a fresh mount. The bytes are compared afterwards, outside the timed region."""

import json
import mmap
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmark.inputs import FOLDER, run

POINT = FOLDER / "mnt"
CACHE = FOLDER / "cache"

# Reads the files, and returns how much work that was: GB, or thousands of reads.
Reader = Callable[[list[Path]], float]
Command = tuple[object, ...]  # All but the mount point.


@dataclass(frozen=True)
class Mount:
    command: Command
    expected: Path  # A folder of the files that it should serve.
    pattern: str = "{}"  # Where each is in the mount.
    warm: bool = False


def ours(source: object, expected: Path, options: str = "", pattern: str = "tensors/{}", warm: bool = False) -> Mount:
    return Mount(("tensormount", source, "-o", f"cache_dir={CACHE},{options}"), expected, pattern, warm)


def settle() -> None:
    """Virtual machines hand free pages back to their host, and touching one again is slow."""
    os.sync()
    with mmap.mmap(-1, 2 << 30, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)


def preload(path: Path) -> None:
    read([file for file in [path, *path.glob("*")] if file.is_file()])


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


def read(files: list[Path]) -> float:
    buffer, total = bytearray(1 << 20), 0
    for path in files:
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                total += count
    return total / 1e9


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


def rate(mount: Mount, reader: Reader = read) -> float:
    subprocess.run(["rm", "-rf", CACHE], check=True)
    for path in [word for word in mount.command if isinstance(word, Path)] or [mount.expected]:
        preload(path)
    if mount.warm:
        run("tensormount", "cache", "warm", *mount.command[1:])
    names = sorted(os.listdir(mount.expected))
    files = [POINT / mount.pattern.format(name) for name in names]
    with mounted(mount.command):
        settle()
        start = time.perf_counter()
        work = reader(files)
        seconds = time.perf_counter() - start
        for name, file in zip(names, files, strict=True):
            expected = (mount.expected / name).read_bytes()
            if not file.read_bytes().endswith(expected):  # A .npy has a header first.
                raise AssertionError(f"{mount.command[0]} served wrong bytes for {name}")
    return work / seconds
