"""Others at work on the same files, or the same store."""

import mmap
import os
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.interference import run_pausing
from support.packs import tuned
from support.stores import hashes_of, kept, model, save, sha256_of, write_run
from support.tool import TOOL, run, wait_until

pytestmark = pytest.mark.usefixtures("store")


def rewrite_keeping_time(path):
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"mine")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace(path):
    Path("new").write_bytes(b"mine")
    os.replace("new", path)


@pytest.mark.parametrize(
    ("pause", "change"),
    [(("rename", 1), rewrite_keeping_time), (("rename", 1), replace), (("lchown", 1), replace)],
    ids=["rewritten once packed", "replaced once packed", "replaced at the last moment"],
)
def test_a_file_that_changes_meanwhile_stays(pause, change):
    path = save("m/a", model())
    run("store", "mount")
    result = run_pausing(*pause, lambda: change(path), "shrink", "m")
    assert result.returncode == 3 and "changed" in result.stderr
    assert not path.is_symlink() and path.read_bytes().endswith(b"mine") and os.listdir("m") == ["a"]


def test_a_write_through_a_mapping_is_seen_where_it_changes_no_time(small_disk):
    path = save(small_disk("8M") / "a", model())

    def write():
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            assert mapping[-4:] != b"mine"
            mapping[-4:] = b"mine"

    run("store", "mount")
    assert run_pausing("rename", 1, write, "shrink", path).returncode == 3
    assert not path.is_symlink() and path.read_bytes().endswith(b"mine")


def test_a_writer_who_comes_during_the_swap_gets_the_file_back():
    path = save("m/a", model())
    old, writers = os.open(path, os.O_PATH), []

    def append():
        writers.append(subprocess.Popen(["sh", "-c", f"printf mine >>/proc/{os.getpid()}/fd/{old}"]))
        wait_until(lambda: re.search(f"BREAKING.*:{os.fstat(old).st_ino} ", Path("/proc/locks").read_text()))

    run("store", "mount")
    assert run_pausing("renameat2", 1, append, "shrink", "m").returncode == 3 and writers[0].wait() == 0
    assert not path.is_symlink() and path.read_bytes().endswith(b"mine") and os.listdir("m") == ["a"]


def test_restore_keeps_what_has_taken_the_links_place():
    run("shrink", path := save("m/a", model()))
    assert run_pausing("fchmod", 1, lambda: replace(path), "restore", "m").returncode == 3
    assert path.read_bytes() == b"mine" and os.listdir("m") == ["a"]


def test_a_second_restore_leaves_the_first_its_work():
    run("shrink", path := save("m/a", model()))
    sha256 = sha256_of(path)
    assert run_pausing("fchmod", 1, lambda: run("restore", "m", status=3), "restore", "m").returncode == 0
    assert sha256_of(path) == sha256 and not path.is_symlink()


def test_without_its_mount_no_file_is_swapped():
    path = save("m/a", model())
    run("store", "mount")
    result = run_pausing("rename", 1, lambda: run("store", "unmount"), "shrink", "m")
    assert result.returncode == 3 and "does not serve it" in result.stderr and not path.is_symlink()


def test_a_file_can_be_opened_at_any_moment_of_its_recoding(effort):
    def keep_opening(path, done):
        while not done.is_set():
            with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
                assert file.read(10)

    for seed in range(effort(12, 200)):
        first, *others = write_run(str(seed), 4, seed)
        run("shrink", seed)
        first.unlink()
        with ThreadPoolExecutor(3) as pool:
            done = threading.Event()
            readers = [pool.submit(keep_opening, path, done) for path in others]
            status = run("store", "prune", "--yes", status=None).returncode
            done.set()
            assert status == 0 and [reader.exception() for reader in readers] == [None] * 3


def test_two_shrinks_a_prune_and_readers_run_at_once(effort):
    for seed in range(effort(2, 100)):
        first, *read = write_run(f"{seed}/old", 4, seed)
        run("shrink", f"{seed}/old")
        for number in range(4):
            save(f"{seed}/new/{number}", tuned(model(seed), number + 10))
        shutil.copy(first, f"{seed}/new/same")
        first.unlink()
        before, seen, done = hashes_of(str(seed)), [], threading.Event()

        def keep_reading(paths=read, seen=seen, done=done):
            while not done.is_set():
                seen += [(str(path), sha256_of(path)) for path in paths]

        reader = threading.Thread(target=keep_reading)
        reader.start()
        commands = [["shrink", str(seed)], ["shrink", f"{seed}/new"], ["store", "prune", "--yes"]]
        processes = [subprocess.Popen([TOOL, *words], stderr=subprocess.PIPE, text=True) for words in commands]
        outcomes = [(process.communicate()[1], process.returncode) for process in processes]
        is_reading = reader.is_alive()
        done.set()
        reader.join()
        assert all(status == 0 or "still leads" in errors for errors, status in outcomes), outcomes
        assert is_reading and set(seen) <= set(before.items()) and hashes_of(str(seed)) == before
        assert all(map(os.path.islink, before)) and set(before.values()) <= kept().keys()
    run("store", "check")
