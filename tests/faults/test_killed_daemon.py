import ctypes
import errno
import itertools
import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from support.models import weights, write_safetensors
from support.readers import check_all, repeatedly
from support.tool import TOOL, cache_writers, is_mounted, is_running, report, run, wait_until

GONE = {errno.ENOENT, errno.ENOTCONN, errno.ECONNABORTED}


def read_while_it_lasts(tree, expected, errors=GONE):
    try:
        check_all(tree, expected)
    except OSError as failure:
        assert failure.errno in errors
        time.sleep(0.001)


def last_write():
    with suppress(FileNotFoundError):
        return os.stat("xdg/tensormount/blocks-v2.mdb").st_mtime_ns


def test_killed_while_it_fills_the_cache(mount, models, effort, tmp_path):
    generator, point, options = random.Random(1), tmp_path / "point", "cache=all,memory=16M,cache_size=40M"
    kills = part_filled = 0
    while part_filled < effort(4, 200):
        source, expected = list(models.items())[kills % len(models)]
        # In turn an empty cache, and one that has to evict.
        run("cache", "clear", *[source][: kills % 5], "-o", options)
        before = last_write()
        daemon = subprocess.Popen([TOOL, "-f", source, point, "-o", options])
        with repeatedly([partial(read_while_it_lasts, point, expected)]):
            wait_until(lambda daemon=daemon, before=before: last_write() != before and cache_writers(daemon.pid))
            (writer,) = cache_writers(daemon.pid)
            time.sleep(generator.uniform(0, 0.04))
            if kills % 3 > 0:  # Otherwise it is orphaned, and must end by itself.
                os.kill(writer, signal.SIGKILL)
            daemon.kill()
            assert daemon.wait() == -signal.SIGKILL
            wait_until(lambda writer=writer: not is_running(writer))
        kills += 1
        share = report("cache", "info", source, "-o", options)["source"]
        part_filled += 0 < share["cached_bytes"] < share["cacheable_bytes"]
        assert kills < 200 + 10 * part_filled, "the kills keep missing the writer"

        tree = mount(source, options, point=point, foreground=True)  # Over the dead one.
        check_all(tree, expected)
        tree.unmount()
        assert tree.log.read_text() == ""
    assert len(os.listdir("xdg/tensormount")) == 2  # The store and its lock: nothing piles up.
    print(f"{kills} kills, {part_filled} of them with the model partly cached")


def test_stopped_under_readers(mount, models):
    for source, expected in models.items():
        tree = mount(source, "memory=8M", foreground=True)
        with repeatedly([partial(read_while_it_lasts, tree, expected, GONE | {errno.EINTR, errno.EIO})] * 4) as counts:
            wait_until(lambda counts=counts: any(counts))
            tree.process.terminate()
            assert tree.process.wait() == 0
        assert not is_mounted(tree.point)


def test_unmounted_while_requests_are_on_their_way(root, mount, effort, tmp_path):
    source, numbers = write_safetensors("m", weights(1)), itertools.count()

    def close_many_and_unmount():
        tree = mount(source, foreground=True, point=tmp_path / f"point{next(numbers)}")
        for descriptor in [os.open(tree / "tensors/layer.0.weight", os.O_RDONLY) for _ in range(200)]:
            os.close(descriptor)  # It returns before the daemon has heard.
        # A process that another thread is starting holds our descriptors for a moment.
        wait_until(lambda: ctypes.CDLL(None).umount(bytes(tree.point)) == 0)
        assert (tree.process.wait(60), tree.log.read_text()) == (0, "")

    with repeatedly([close_many_and_unmount] * 3) as counts:
        time.sleep(effort(5, 60))
    print(f"{sum(counts)} unmounts")


def test_detached_under_a_reader_who_still_gets_every_byte(mount, models):
    for source, expected in models.items():
        tree = mount(source, "cache=off")
        pid = tree.status()["pid"]
        with open(tree / "tensors/layer.0.weight", "rb") as file:
            start = file.read(1000)
            run("unmount", tree.point, status=3)
            run("unmount", tree.point, "--lazy")
            assert start + file.read() == expected["layer.0.weight"]
        wait_until(lambda pid=pid: not is_running(pid))
        assert not Path(tree.point).exists()
