import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.models import served, weights, write_safetensors, write_sbgli1


def test_the_tree_has_exact_sizes_and_the_sources_times_and_modes(mount):
    source = write_safetensors("m", weights() | {"empty": np.zeros(0, "f4")}, {"a/b": "text"})
    source.chmod(0o640)
    os.utime(source, ns=(1, 1_234_567_890_123_456_789))
    tree = mount(source)
    assert {"index.json", "index.tsv", "metadata", "tensors"} <= set(os.listdir(tree.point))
    assert ".status.json" not in os.listdir(tree.point)
    assert (tree / "metadata/a%2Fb").read_text() == "text"
    for path in tree.point.rglob("*"):
        status = path.stat()
        assert status.st_mtime_ns == source.stat().st_mtime_ns
        assert status.st_mode & 0o777 == (0o550 if path.is_dir() else 0o440)
        assert path.is_dir() or status.st_size == len(path.read_bytes())
    assert not (tree / "tensors/nothing").exists()


def test_owner_and_mask_can_be_set(mount, root):
    status = (mount(write_safetensors("m", weights()), "uid=12,gid=34,umask=077") / "index.tsv").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (12, 34, 0o400)


def test_it_is_read_only(mount):
    tree = mount(write_safetensors("m", weights()), "rw")
    with pytest.raises(OSError) as failure:
        (tree / "index.tsv").write_text("")
    assert failure.value.errno == errno.EROFS


def test_tensors_carry_extended_attributes(mount):
    tree = mount(write_safetensors("m", {"a/b": np.zeros((2, 3), "f2")}))
    path = tree / "tensors/a%2Fb"
    assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == {
        "user.tensor.name": b"a/b",
        "user.tensor.dtype": b"F16",
        "user.tensor.shape": b"2x3",
    }
    with pytest.raises(OSError) as failure:
        os.getxattr(tree / "index.json", "user.tensor.name")
    assert failure.value.errno == errno.ENODATA


def test_statfs_counts_the_model(mount):
    statistics = os.statvfs(mount(write_safetensors("m", {"w": np.zeros(1 << 20, "u1")})).point)
    assert (statistics.f_blocks * statistics.f_frsize, statistics.f_bavail, statistics.f_files) == (1 << 20, 0, 1)


def test_mmap_dd_and_many_readers_get_the_same_bytes(mount):
    arrays = weights(4, 1500, 700)
    tree = mount(write_sbgli1("set", arrays, chunk_bytes=300_004), "memory=1M")
    path, array = tree / "tensors/layer.3.weight", arrays["layer.3.weight"]
    assert np.array_equal(np.memmap(path, "f4", "r", shape=array.shape)[::-7], array[::-7])
    dd = ["dd", f"if={path}", "bs=4099", "skip=731", "count=3", "status=none"]
    assert subprocess.check_output(dd) == array.tobytes()[4099 * 731 : 4099 * 734]
    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(lambda _: tree.tensors() == served(arrays), range(16)))


def test_a_read_across_thousands_of_tiny_chunks(mount):
    arrays = weights(1, 300, 100)
    assert mount(write_sbgli1("set", arrays, chunk_bytes=8)).tensors() == served(arrays)


def test_a_large_directory_lists_every_name_once(mount):
    names = [f"{'long.' * 30}{number}" for number in range(5000)]
    tree = mount(write_safetensors("m", dict.fromkeys(names, np.zeros(1, "u1"))))
    assert os.listdir(tree / "tensors") == names


def test_mounting_reads_only_the_header_and_opens_no_cache(mount):
    tree = mount(write_safetensors("m", weights(4, 1000, 1000)))
    assert tree.status()["source_bytes_read"] < 1 << 16
    tree.tensors()
    assert tree.status()["source_bytes_read"] > 16_000_000
    assert not os.path.exists("xdg")
