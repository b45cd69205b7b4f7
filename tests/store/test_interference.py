"""Others at work on the same files, or the same store."""

import mmap
import os
import random
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.interference import run_pausing
from support.packs import tuned
from support.stores import hashes_of, model, packs_in, read_afresh, save, sha256_of, shrunk_files, tree_of, write_run
from support.tool import TOOL, run, wait_until

pytestmark = pytest.mark.usefixtures("store")


def rewrite_keeping_time(path):
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"mine")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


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


def write_through_mapping(path):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        assert mapping[-4:] != b"mine"
        mapping[-4:] = b"mine"


@pytest.mark.parametrize(
    "change", [rewrite_keeping_time, write_through_mapping, lambda path: path.write_bytes(b"mine")]
)
@pytest.mark.parametrize("is_beneath", [False, True])
def test_a_file_that_changes_once_it_is_packed_stays(store, change, is_beneath):
    os.mkdir("m")
    run("shrink", "m", "--once")
    path = save("m/a", model())
    result = run_pausing("rename", 2, lambda: change(tree_of(store) / "a" if is_beneath else path), "shrink", "m")
    assert "being written" in result.stdout, result.stderr
    assert not shrunk_files() and read_afresh(path).endswith(b"mine") and not packs_in(store)


@pytest.mark.parametrize("is_beneath", [False, True])
def test_a_file_that_is_mapped_is_shrunk_once_it_is_let_go(is_beneath):
    content = save("m/a", model()).read_bytes()
    if not is_beneath:
        run("shrink", "m", "--exclude", "a")
    with open("m/a", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        assert "has it open" in run("shrink", "m", "--after", "0", "--exclude", "none").stdout
        assert mapping[:] == content
    wait_until(shrunk_files)
    assert read_afresh("m/a") == content


def test_a_reader_sees_what_is_written_to_a_shrunk_file():
    run("shrink", path := save("m/a", model()))
    content = path.read_bytes()
    with path.open("rb", buffering=0) as reader:
        assert reader.read(100) == content[:100]
        with path.open("ab", buffering=0) as writer:
            writer.write(b"more")
        assert reader.readall() == content[100:] + b"more"


def test_a_write_that_races_with_shrinking_is_never_lost(effort):
    path = save("m/a", model())
    expected = bytearray(path.read_bytes())
    run("shrink", "m")
    rng = random.Random(1)
    for number in range(effort(15, 500)):
        with subprocess.Popen([TOOL, "shrink", "m"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            time.sleep(rng.uniform(0, 0.15))
            with path.open("r+b") as file:
                file.seek(-1 - number, os.SEEK_END)
                expected[-1 - number] ^= 1
                file.write(expected[-1 - number :][:1])
        assert read_afresh(path) == expected


def test_two_shrinks_a_prune_and_readers_run_at_once(effort):
    os.mkdir("m")
    run("shrink", "m")
    for seed in range(effort(2, 100)):
        first, *read = write_run(f"m/{seed}/old", 4, seed)
        run("shrink", "m")
        for number in range(4):
            save(f"m/{seed}/new/{number}", tuned(model(seed), number + 10))
        shutil.copy(first, f"m/{seed}/new/same")
        first.unlink()
        before = hashes_of(f"m/{seed}")
        commands = [["shrink", "m"], ["shrink", f"m/{seed}/new"], ["store", "prune", "--yes"]]
        processes = [subprocess.Popen([TOOL, *words], stderr=subprocess.PIPE, text=True) for words in commands]
        while any(process.poll() is None for process in processes):
            assert all(sha256_of(path) == before[str(path)] for path in read)
        outcomes = [(process.communicate()[1], process.returncode) for process in processes]
        assert all(status == 0 for _, status in outcomes), outcomes
        assert hashes_of(f"m/{seed}") == before and before.keys() <= shrunk_files()
    run("store", "check")


def test_a_process_that_was_in_the_folder_never_sees_a_symlink():
    sha256 = sha256_of(save("m/a", model()))
    with subprocess.Popen(
        "read go; cp -a a ../backup; echo late >log", shell=True, cwd="m", stdin=subprocess.PIPE
    ) as shell:
        assert f"process {shell.pid}" in run("shrink", ".", "--after", "0", cwd="m").stdout
    wait_until(shrunk_files)
    assert Path("m/log").read_text() == "late\n"
    run("restore", "m")
    assert sha256_of("backup") == sha256


@pytest.mark.parametrize(("calls", "when"), [("fcntl", 8), ("sync_file_range", 1), ("fsync", 4)])
def test_a_file_that_is_deleted_meanwhile_is_no_failure(store, calls, when):
    os.mkdir("m")
    run("shrink", "m")
    path = save("m/a", model())
    result = run_pausing(calls, when, path.unlink, "shrink", "m", "-o", "threads=1")
    assert result.returncode == 0 and not packs_in(store), result.stderr
