"""Promise 7: what was checked or cached once is trusted only for the very same bytes."""

import errno
import gzip
import io
import mmap
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support.interference import run_pausing
from support.models import write_safetensors, write_sbgli1
from support.servers import scripted_server
from support.tool import cat, flip_bit, run
from support.writers import torch_tensor, write_torch

VALUES = np.arange(5 << 18, dtype="f4")  # 5 MiB: more than one block of every kind.
DATA = VALUES.tobytes()
IN_THE_MIDDLE = DATA[(2 << 20) + 4000 :][:16]


# Each of these returns the model, and the file that has its values.
def npz(folder):
    np.savez(folder / "m.npz", w=VALUES)
    return folder / "m.npz", folder / "m.npz"


def torch(folder):
    path = write_torch(folder / "m.pt", {"w": torch_tensor("0", VALUES.shape, (1,))}, {"0": DATA})
    return path, path


def one_large_chunk(folder):
    return write_sbgli1(folder / "m", {"w": VALUES}, len(DATA), ["shard_0"]), folder / "m/shard_0"


def gzipped(folder):
    # At level 0 a flipped bit still inflates, so only a check can catch it.
    plain = write_safetensors("plain", {"w": VALUES}).read_bytes()
    (folder / "m.gz").write_bytes(gzip.compress(plain, 0))
    return folder / "m.gz", folder / "m.gz"


@pytest.fixture
def memory_folder():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@contextmanager
def mapped(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        yield memory


@contextmanager
def image_of(folder):
    """Reproducible, so each image gives its files the same inode numbers and times. They lie in it as they are."""
    Path("image").mkdir(exist_ok=True)
    options = ["-all-time", "1000000000", "-noappend", "-noD", "-noF", "-b", "16K", "-quiet", "-no-progress"]
    subprocess.run(["mksquashfs", folder, "squashed", *options], check=True)
    subprocess.run(["squashfuse", "squashed", "image"], check=True)
    try:
        yield Path("image")
    finally:
        subprocess.run(["fusermount3", "-uz", "image"], check=True)


def rot(path):
    before = path.stat()
    flip_bit(path, path.read_bytes().index(IN_THE_MIDDLE))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def forget_pages(path):
    with open(path) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.parametrize("write", [npz, torch, one_large_chunk, gzipped])
def test_a_check_that_an_earlier_run_passed_lets_no_rot_through(fuse, write):
    os.mkdir("tree")
    model, file = (path.relative_to("tree") for path in write(Path("tree")))
    with image_of("tree") as image:
        assert cat(image / model, "tensors/w") == DATA
        rot(Path("squashed"))  # Beneath the filesystem, so that not even the file's ctime moves.
        forget_pages(image / file)
        assert DATA.startswith(run("cat", image / model, "tensors/w", status=1, text=False).stdout)
        run("convert", image / model, "out", "--to", "safetensors", status=1)


@pytest.mark.parametrize("write", [npz, torch])
def test_a_check_that_this_mount_passed_lets_no_rot_through(mount, write):
    model, file = write(Path())
    tree = mount(model, "cache=off,memory=1M")
    assert (tree / "tensors/w").read_bytes() == DATA
    rot(file)
    forget_pages(tree / "tensors/w")
    try:
        assert (tree / "tensors/w").read_bytes() == DATA  # A block that is still in memory is as good as it was.
    except OSError as failure:
        assert failure.errno == errno.EIO


def as_gzip(values):
    return gzip.compress(write_safetensors("plain", {"w": values}).read_bytes(), 0)


def as_fortran_npy(values):
    np.save(file := io.BytesIO(), np.asfortranarray(values.reshape(512, 512)))
    return file.getvalue()


@pytest.mark.parametrize("encode", [as_gzip, as_fortran_npy])
def test_two_images_do_not_share_what_is_cached(fuse, encode):
    os.mkdir("tree")
    for values in (VALUES[: 512 * 512], -VALUES[: 512 * 512]):
        Path("tree/w").write_bytes(encode(values))
        with image_of("tree") as image:
            run("cache", "warm", image / "w")
            assert cat(image / "w", "tensors/w") == values.tobytes()


def test_blocks_are_not_cached_for_later_while_a_writer_has_the_file_mapped():
    Path("w").write_bytes(as_fortran_npy(np.zeros(512 * 512, "f4")))
    with mapped("w") as memory:
        memory[-4:] = bytes(4)  # Only the first store to a page changes the file's times.
        run("cache", "warm", "w")
        memory[-4:] = b"last"
    assert cat("w", "tensors/w")[-4:] == b"last"


COPIES = ["pack {} out", "convert {} out --to safetensors", "extract {} tensors out"]
DATE = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


@pytest.mark.parametrize("date", [{}, DATE], ids=["alone", "with an unchanged date"])
@pytest.mark.parametrize("command", COPIES)
def test_a_weak_etag_that_changes_during_a_copy_fails_it(command, date):
    write_safetensors("m", {"w": VALUES})
    with scripted_server() as server:
        server.validators = {"ETag": 'W/"1"'} | date

        def change_half_way(path, offset):
            if 2 << 20 <= offset < 3 << 20:
                server.validators = {"ETag": 'W/"2"'} | date

        server.status_for = change_half_way
        assert "changed on the server" in run(*command.format(f"{server.url}/m").split(), status=3).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("date", [{}, DATE], ids=["alone", "with an unchanged date"])
def test_a_weak_etag_that_changes_between_runs_gives_the_new_file(date):
    with scripted_server() as server:
        for version in (1, 2):
            write_safetensors("m", {"w": (values := VALUES[:100_000] * version)})
            server.validators = {"ETag": f'W/"{version}"'} | date
            assert cat(f"{server.url}/m", "tensors/w") == values.tobytes()


@pytest.mark.parametrize("in_memory", [False, True], ids=["on disk", "on tmpfs"])
@pytest.mark.parametrize("command", COPIES)
def test_a_copy_fails_if_a_mapping_changes_its_source(memory_folder, command, in_memory):
    source = write_safetensors(memory_folder / "m" if in_memory else "m", {"a": VALUES[:50_000], "b": -VALUES[:50_000]})
    with mapped(source) as memory:

        def train():
            memory[1000] ^= 1
            memory[-1000] ^= 1

        train()  # Only the first store to a page changes the file's times.
        result = run_pausing("write,pwrite64", 2, train, *command.format(source).split(), "-o", "cache=off,threads=1")
    assert result.returncode == 3 and "changed while" in result.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("command", COPIES)
def test_a_mapping_that_changes_nothing_does_not_stand_in_the_way(command):
    with mapped(write_safetensors("m", {"w": VALUES[:50_000]})):
        run(*command.format("m").split())


def test_an_edit_through_a_mapping_on_tmpfs_is_not_hidden_by_the_cache():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        np.save(path := f"{folder}/w.npy", np.asfortranarray(np.ones((1024, 1024), "f4")))
        run("cache", "warm", path)
        array = np.load(path, mmap_mode="r+")
        array += array.max()  # A store to a page that was read first changes no time.
        del array
        assert np.frombuffer(cat(path, "tensors/w"), "f4").min() == 2
