import os
import signal
import subprocess
import sys

import pytest
from support.models import served, weights, write_safetensors, write_sbgli1
from support.tool import assert_eio, flip_bit, run


def test_one_changed_bit_costs_its_chunk_and_one_log_line(mount):
    chunk = 1 << 16
    arrays = weights(3, 256, 256)
    folder = write_sbgli1("set", arrays, chunk_bytes=chunk, shard_names=["shard"])
    flip_bit(folder / "shard", chunk + 100)
    tree = mount(folder, foreground=True)
    damaged, expected = tree / "tensors/layer.0.weight", arrays.pop("layer.0.weight").tobytes()

    assert_eio(damaged.read_bytes)
    with open(damaged, "rb") as file:
        assert_eio(lambda: os.pread(file.fileno(), 1, 2 * chunk - 1))
        assert os.pread(file.fileno(), chunk, 0) == expected[:chunk]
        assert os.pread(file.fileno(), 2 * chunk, 2 * chunk) == expected[2 * chunk :]
    mapping = f"import mmap; f = open('{damaged}'); mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)[{chunk}]"
    assert subprocess.run([sys.executable, "-c", mapping]).returncode == -signal.SIGBUS
    assert damaged.stat().st_size == len(expected)
    for name, array in arrays.items():
        assert (tree / "tensors" / name).read_bytes() == array.tobytes()
    assert tree.status()["errors"] > 0
    (line,) = tree.log.read_text().splitlines()
    assert 'set/shard: chunk 1 of tensor "layer.0.weight" (bytes 65536 to 131071) fails its SHA-256 check' in line


def test_what_was_read_unchecked_is_not_served_as_checked(mount):
    folder = write_sbgli1("set", weights(1))
    flip_bit(folder / "shard_0", 0)
    unchecked = mount(folder, "verify=off")
    assert unchecked.tensors() != served(weights(1))
    assert unchecked.index()["tensors"][0]["integrity"] == "none"
    unchecked.unmount()
    assert_eio(mount(folder).tensors)


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 20000), lambda path: flip_bit(path, -1)])
def test_a_source_changed_in_place_fails_reads(mount, change):
    source = write_safetensors("m", weights())
    os.utime(source, (1, 1))
    tree = mount(source)
    change(source)
    assert_eio((tree / "tensors/layer.0.weight").read_bytes)


@pytest.mark.parametrize("change", [os.unlink, lambda path: write_safetensors("new", weights(seed=1)).replace(path)])
def test_a_source_deleted_or_replaced_is_still_served(mount, change):
    tree = mount(write_safetensors("m", weights()))
    change("m")
    assert tree.tensors() == served(weights())


@pytest.mark.parametrize("warm", [True, False], ids=["cache warm", "full read"])
@pytest.mark.parametrize(
    "target",
    ["sbgli1", "marian --compression deflate", "safetensors --compression zstd", "modelcontainer --compression zstd"],
)
def test_the_second_mount_decodes_nothing(mount, target, warm):
    arrays = weights(3, 1200, 1000)
    run("convert", write_safetensors("m", arrays), "out", "--to", *target.split())
    if warm:
        run("cache", "warm", "out")
    else:
        first = mount("out")
        assert first.tensors() == served(arrays)
        assert first.status()["blocks_decoded"] > 0 and first.status()["cache_dropped"] == 0
        first.unmount()
    second = mount("out")
    assert second.status()["source_bytes_read"] < 1 << 20
    assert second.tensors() == served(arrays)
    status = second.status()
    assert status["blocks_decoded"] == 0 and status["cache_hits"] > 0 and status["cache_bytes"] > 14_000_000


def test_cache_off_keeps_nothing(mount):
    tree = mount(write_sbgli1("set", weights()), "cache=off")
    assert tree.tensors() == served(weights())
    tree.unmount()
    assert not os.path.exists("xdg")
