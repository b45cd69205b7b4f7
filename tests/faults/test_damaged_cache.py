"""Promise 3: whatever happens to the cache costs at most one warning."""

import os
import random
import shutil
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
from support.models import weights, write_sbgli1
from support.readers import check_all, repeatedly
from support.tool import cache_writers, is_running, report, run, wait_until

STORE = Path("xdg/tensormount/blocks-v2.mdb")
LOCK = Path(f"{STORE}-lock")
PAGE = 4096


@pytest.fixture(autouse=True)
def sanitizers_report_on_stderr(monkeypatch):
    """Damage makes LMDB overrun the writer's heap. That process has no stderr, and the daemon's is checked."""
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        monkeypatch.setenv(name, os.environ.get(name, "") + ":log_path=stderr")


def warnings_after_reading(tree, expected):
    check_all(tree, expected)
    assert tree.status()["errors"] == 0
    tree.unmount()
    lines = tree.log.read_text().splitlines()
    assert all("warning" in line and "cache" in line for line in lines), lines
    return len(lines)


def tree_pages(content):
    """LMDB's own pages start with their number, and then say that they are a branch, a leaf or a header."""
    starts = range(0, len(content), PAGE)
    return [at for at in starts if content[at : at + 8] == (at // PAGE).to_bytes(8, "little") and content[at + 10] & 11]


def overwrite_pages(generator):
    content = STORE.read_bytes()
    pages = generator.choice([range(0, len(content), PAGE), tree_pages(content)])
    with open(STORE, "r+b") as file:
        for at in generator.choices(pages, k=generator.choice([1, 3, 20])):
            size = generator.choice([1, 8, 100, PAGE])
            file.seek(at + generator.choice([generator.randrange(64), generator.randrange(PAGE)]) % (PAGE - size + 1))
            file.write(generator.choice([generator.randbytes(size), bytes(size)]))


def cut(generator):
    os.truncate(STORE, generator.randrange(1, STORE.stat().st_size * 3 // 4))


@pytest.mark.parametrize("is_live", [False, True], ids=["between mounts", "under a mount"])
@pytest.mark.parametrize("damage", [overwrite_pages, cut])
def test_damage_to_the_file(mount, models, effort, damage, is_live):
    generator, noticed = random.Random(2), []
    while len(noticed) < effort(4, 100 if damage is overwrite_pages else 25) or not any(noticed):
        source, expected = list(models.items())[len(noticed) % len(models)]
        run("cache", "clear")
        run("cache", "warm", source)
        if not is_live:
            damage(generator)
        tree = mount(source, foreground=True)
        if is_live:
            with repeatedly([partial(check_all, tree, expected)]):
                wait_until(lambda tree=tree: tree.status()["cache_hits"] > 0)
                damage(generator)
        noticed.append(warnings_after_reading(tree, expected))
        assert noticed[-1] <= 1 and len(noticed) < 200
    run("cache", "warm", source)
    recovered = mount(source)
    check_all(recovered, expected)
    assert recovered.status()["blocks_decoded"] == 0
    print(f"{len(noticed)} damaged caches, {sum(noticed)} with a warning")


def delete_folder():
    """Moved first, or the mount could start its new cache in the folder before that is gone."""
    shutil.rmtree(Path("xdg").rename("deleted"))


@pytest.mark.parametrize(
    ("harm", "warnings"),
    [
        (delete_folder, {1}),
        (STORE.unlink, {1}),
        (LOCK.unlink, {0}),
        (partial(os.truncate, LOCK, 0), {1}),
        (partial(os.truncate, STORE, 0), {1}),
    ],
    ids=["folder deleted", "store deleted", "lock deleted", "lock emptied", "store emptied"],
)
def test_losing_its_files_under_a_mount(mount, models, harm, warnings):
    source, expected = next(iter(models.items()))
    tree = mount(source, foreground=True)
    (tree / "tensors/layer.0.weight").read_bytes()
    wait_until(lambda: tree.status()["cache_bytes"] > 3_000_000)
    harm()
    assert warnings_after_reading(tree, expected) in warnings
    assert warnings_after_reading(mount(source, foreground=True), expected) <= 1


@pytest.mark.parametrize("free", [0, 8 << 10, 100 << 10, 5 << 20])
def test_a_full_disk(small_disk, mount, models, free):
    disk = small_disk("6M")
    (disk / "filler").write_bytes(bytes((6 << 20) - free))
    for source, expected in models.items():
        assert (
            warnings_after_reading(mount(source, f"cache=all,cache_dir={disk}/cache", foreground=True), expected) == 1
        )


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_read_only_disk(small_disk, mount, models, is_warm):
    disk = small_disk("100M")
    options = f"cache_dir={disk}/cache"
    for source in models if is_warm else []:
        run("cache", "warm", source, "-o", options)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    for source, expected in models.items():
        assert warnings_after_reading(mount(source, options, foreground=True), expected) == 1


def test_another_versions_cache_is_left_alone(mount, models):
    source, expected = next(iter(models.items()))
    older = STORE.with_name("blocks-v1.mdb")
    older.parent.mkdir(parents=True)
    older.write_text("not for this version")
    assert warnings_after_reading(mount(source, foreground=True), expected) == 0
    assert older.read_text() == "not for this version"


def busy_mounts(mount, count, options):
    """Mounts of different models, and a reader for each."""
    trees, readers = [], []
    for seed in range(count):
        arrays = weights(3, 700, 1000, seed)
        trees.append(mount(write_sbgli1(f"set{seed}", arrays, chunk_bytes=20_000 << seed), options, foreground=True))
        readers.append(partial(check_all, trees[-1], {name: array.tobytes() for name, array in arrays.items()}))
    return trees, readers


def test_emptied_while_several_mounts_write(mount, effort):
    for _ in range(effort(1, 10)):
        trees, readers = busy_mounts(mount, 4, "cache_size=8M,memory=4M")
        with repeatedly(readers):
            wait_until(lambda trees=trees: any(tree.status()["cache_bytes"] > 0 for tree in trees))
            os.truncate(STORE, 0)
        assert all(warnings_after_reading(tree, {}) <= 1 for tree in trees)


def garble_page_bounds(generator):
    """Where a page says its free space starts and ends, which a writer trusts when it moves entries."""
    with open(STORE, "r+b") as file:
        for at in tree_pages(file.read()):
            file.seek(at + 14)
            file.write(generator.randbytes(2))


@pytest.mark.parametrize("damage", [garble_page_bounds, overwrite_pages, cut])
def test_damaged_under_a_writer_that_evicts(mount, effort, damage):
    generator = random.Random(3)
    for _ in range(effort(6, 100)):
        run("cache", "clear")
        (tree,), readers = busy_mounts(mount, 1, "cache_size=4M,memory=4M")
        with repeatedly(readers) as passes:
            wait_until(lambda tree=tree: tree.status()["cache_bytes"] > 3_000_000)
            damage(generator)
            wait_until(lambda passes=passes, enough=passes[0] + 3: passes[0] >= enough)
        assert warnings_after_reading(tree, {}) <= 1


def holds_the_writers_lock(pid):
    inode = f":{STORE.stat().st_ino} "
    return any(f" {pid} " in line and inode in line for line in Path("/proc/locks").read_text().splitlines())


def is_stopped(pid):
    return all(state.startswith("T") for state in subprocess.getoutput(f"ps -L -o stat= -p {pid}").split())


def test_a_process_stopped_while_writing_holds_up_nobody(mount, models):
    (tree,), readers = busy_mounts(mount, 1, "cache_size=4M,memory=4M")

    def is_caught_writing():
        os.kill(writer, signal.SIGCONT)
        time.sleep(0.002)
        os.kill(writer, signal.SIGSTOP)
        wait_until(lambda: is_stopped(writer))
        return holds_the_writers_lock(writer)

    with repeatedly(readers):
        wait_until(lambda: tree.status()["cache_bytes"] > 0)
        (writer,) = cache_writers(tree.process.pid)
        try:
            wait_until(is_caught_writing)
            for source, expected in list(models.items())[-2:]:
                assert warnings_after_reading(mount(source, "memory=8M", foreground=True), expected) <= 1
        finally:
            os.kill(writer, signal.SIGCONT)


@pytest.mark.parametrize(("sent", "warnings"), [(signal.SIGKILL, 1), (signal.SIGTERM, 0)], ids=["KILL", "TERM"])
def test_a_signal_to_the_writer_alone_leaves_the_cache_in_place(mount, models, sent, warnings):
    source, expected = next(iter(models.items()))
    tree = mount(source, foreground=True)
    with open(tree / "tensors/layer.0.weight", "rb", buffering=0) as file:
        file.read(1)
    wait_until(lambda: tree.status()["cache_bytes"] > 100_000)
    (writer,) = cache_writers(tree.process.pid)
    os.kill(writer, sent)
    assert warnings_after_reading(tree, expected) == warnings
    assert not is_running(writer)
    assert report("cache", "info", source)["source"]["cached_bytes"] > 0


def test_eight_mounts_keep_to_one_small_cache(mount, effort):
    size = 12 << 20
    options = f"cache_size={size},memory=4M"
    trees, readers = busy_mounts(mount, 8, options)
    end, usage = time.monotonic() + effort(2, 60), []
    with repeatedly(readers) as passes:
        while time.monotonic() < end or not usage or usage[-1]["bytes"] <= size * 3 / 4:
            usage.append(report("cache", "info", "-o", options))
    for tree in trees:
        tree.unmount()
        assert tree.log.read_text() == ""
    usage.append(report("cache", "info", "-o", options))
    fullest, largest = (max(sample[field] for sample in usage) for field in ("bytes", "file_bytes"))
    assert size / 2 < fullest <= size and largest <= size * 9 / 8 + (65 << 20)
    print(f"{sum(passes)} passes; at most {fullest / size:.1%} of cache_size, in a file of {largest >> 20} MiB")
