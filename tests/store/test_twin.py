"""A shrunk folder behaves as the disk beneath does."""

import ctypes
import mmap
import os
import random
import resource
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.stores import (
    MIB,
    model,
    packs_in,
    read_afresh,
    save,
    sha256_of,
    tree_of,
    write_run,
)
from support.system import in_own_system
from support.tool import (
    run,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("store")


NAMES = ["a", "b", "c", "d/a", "d/b", "e/a", "d", "e"]
MODELS = []


def rename(source, target, flags):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(-100, os.fsencode(source), -100, os.fsencode(target), flags) != 0:
        raise OSError(ctypes.get_errno(), "rename")


@contextmanager
def opened(path, flags):
    descriptor = os.open(path, flags, 0o640)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def through_mapping(path, offset):
    with opened(path, os.O_RDWR) as descriptor, mmap.mmap(descriptor, 0) as mapping:
        mapping[offset % len(mapping)] ^= 1


def read_after_deleting(path):
    with opened(path, os.O_RDONLY) as descriptor:
        os.unlink(path)
        return os.fstat(descriptor).st_nlink, os.pread(descriptor, 2 * MIB, 0)


def copy_range(source, target, offset):
    with opened(source, os.O_RDONLY) as reader, opened(target, os.O_WRONLY | os.O_CREAT) as writer:
        if not os.path.sameopenfile(reader, writer):
            return os.copy_file_range(reader, writer, 5000, offset % 9000, offset)


def on_descriptor(path, flags, work):
    with opened(path, flags) as descriptor:
        return work(descriptor)


def describe(path):
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode):
        return status.st_mode, os.readlink(path) if path.is_symlink() else sorted(os.listdir(path))
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    set_time = status.st_mtime_ns if status.st_mtime < 10**7 else None
    return status.st_mode, status.st_nlink, status.st_size, set_time, attributes, sha256_of(path)


def choose_operation(rng):
    """A function of two paths."""
    number, content = rng.randrange(1, 3 * MIB // 2), rng.choice(MODELS)
    flags, mode = rng.choice([0, 0, 1, 2]), rng.choice([0o600, 0o644, 0o755])
    saving = [lambda path, _: path.write_bytes(content)] * 6
    others = [
        lambda path, _: on_descriptor(path, os.O_WRONLY, lambda file: os.pwrite(file, b"changed", number)),
        lambda path, _: on_descriptor(path, os.O_WRONLY | os.O_APPEND, lambda file: os.write(file, b"more")),
        lambda path, _: on_descriptor(path, os.O_RDWR, lambda file: os.posix_fallocate(file, number, 5000)),
        lambda path, _: on_descriptor(path, os.O_RDONLY, lambda file: os.pread(file, 300_000, number)),
        lambda path, _: on_descriptor(path, os.O_RDONLY, os.fsync),
        lambda path, _: on_descriptor(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, os.fsync),
        lambda path, _: os.truncate(path, number),
        lambda path, _: through_mapping(path, number),
        lambda path, _: read_after_deleting(path),
        lambda path, _: os.chmod(path, mode | (0o700 if path.is_dir() else 0)),
        lambda path, _: os.utime(path, ns=(5, number * 10**9 + 7)),
        lambda path, _: os.setxattr(path, "user.note", b"%d" % number),
        lambda path, _: os.removexattr(path, "user.note"),
        lambda path, _: os.mkdir(path),
        lambda path, _: os.rmdir(path),
        lambda path, other: os.symlink(other.name, path) if number % 4 == 0 else None,
        lambda path, other: os.link(path, other, follow_symlinks=False),
        lambda path, other: rename(path, other, flags),
        lambda path, other: rename(path, other, flags),
        lambda path, other: copy_range(path, other, number),
    ]
    return rng.choice(saving + others)


def outcome(operation, *paths):
    try:
        return operation(*paths)
    except (OSError, ValueError) as failure:
        return type(failure), getattr(failure, "errno", None)


def work_on_twins(seed, steps, tree):
    """Returns how many of its operations met a shrunk file."""
    rng, met = random.Random(seed), 0
    tops = [Path(twin, str(seed)) for twin in ["plain", "shrunk"]]
    for top in tops:
        os.makedirs(top / "d")
    for step in range(steps):
        operation, names = choose_operation(rng), [rng.choice(NAMES), rng.choice(NAMES)]
        met += "/dev/null" in str(outcome(os.readlink, tree / str(seed) / names[0]))
        plain, shrunk = (outcome(operation, *(top / name for name in names)) for top in tops)
        assert plain == shrunk, (seed, step)
        for name in names:
            assert outcome(describe, tops[0] / name) == outcome(describe, tops[1] / name), (seed, step, name)
        if step % 20 == 19:
            run("shrink", tops[1], status=None)  # While the other threads go on.
    return met


def test_random_operations_never_tell_it_from_a_plain_twin(effort, store):
    MODELS[:] = [path.read_bytes() for path in write_run("models", 3)]
    os.mkdir("shrunk")
    run("shrink", "shrunk", "--after", "0")
    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work_on_twins, seed, effort(400, 5000), tree_of(store)) for seed in range(3)]
        while not all(worker.done() for worker in workers):
            run("shrink", "shrunk", status=None)
        assert sum(worker.result() for worker in workers) > 10
    for _ in range(2):
        for path in Path("plain").rglob("*"):
            assert describe(path) == describe("shrunk" / path.relative_to("plain"))
        run("store", "check"), run("store", "unmount"), run("store", "mount")


def test_a_full_disk_fails_the_write_and_spares_the_file(small_disk):
    disk = small_disk("4M")
    content = save(path := disk / "m/a", model()).read_bytes()
    run("shrink", disk / "m", "--store", disk / "store")
    with pytest.raises(OSError, match="No space"):
        (disk / "m/filler").write_bytes(bytes(4 * MIB))
    assert shutil.disk_usage(disk / "m") == shutil.disk_usage(disk)
    with pytest.raises(OSError, match="No space"):
        open(path, "r+b").close()
    assert read_afresh(path) == content
    path.unlink()
    wait_until(lambda: not packs_in(disk / "store"))


def test_more_files_than_descriptors():
    os.mkdir("m")
    run("shrink", "m", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    for number in range(1000):
        os.makedirs(f"m/a/{number}")
        Path(f"m/a/{number}/file").write_text(str(number))
    subprocess.run("cp -al m/a m/b && rm -r m/b", shell=True, check=True)
    assert all(Path(f"m/a/{number}/file").read_text() == str(number) for number in range(1000))


STRESSORS = "access chdir chmod copy-file dentry dir fallocate fcntl flock fstat getdent hdd link lockf lockofd mknod"
STRESSORS += " msync rename seek symlink utime xattr"


@pytest.mark.parametrize("user", ["env", "as_nobody"])
def test_fio_and_stress_ng_run_clean(root, user):
    stressors = " ".join(f"--{name} 1" for name in STRESSORS.split())
    script = f"""
    mknod -m 666 /dev/zero c 1 5
    install -d -o nobody /mnt/work /mnt/work/m
    cd /mnt/work
    {user} tensormount shrink m --store store
    for engine in psync mmap; do
      {user} fio --name=$engine --directory=m --ioengine=$engine --rw=randwrite --bsrange=4k-64k --size=8M \\
        --numjobs=2 --verify=crc32c --verify_state_save=0 --end_fsync=1
    done
    {user} stress-ng --temp-path m --verify --timeout 2 --hdd-bytes 8M --fallocate-bytes 8M --copy-file-bytes 128M \\
      --msync-bytes 1M --seek-size 8M {stressors}
    {user} tensormount store unmount --store store
    """
    assert "fail:" not in in_own_system(script).stderr
