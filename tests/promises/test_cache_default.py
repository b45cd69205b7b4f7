"""The cache keeps what is dear to get again, and does not use up the space that a pack saved."""

import gzip
import mmap
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.flat import ARRAYS as ARRAYS_SECTION
from support.flat import arrays_table, write_container
from support.models import served, weights, write_safetensors, write_sbgli1
from support.tool import cat, report, run

MIB = 1 << 20
ARRAYS = weights(4, 768, 1024)
SIZE = sum(array.nbytes for array in ARRAYS.values())


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    run("pack", write_safetensors(folder / "model.safetensors", ARRAYS), folder / "m.tmpack", "--shard-size", "4M")
    return folder / "m.tmpack"


def disk_use(path):
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0]) if os.path.exists(path) else 0


def cached(source, *arguments):
    return report("cache", "info", source, *arguments)["source"]["cached_bytes"]


def read_tensors(mounted):
    assert mounted.tensors() == served(ARRAYS)


def read_in_small_steps(mounted):
    with open(mounted / "files/model.safetensors", "rb", buffering=0) as file:
        while file.read(5000):
            pass


def read_a_view(mounted):
    (mounted / "views/model/model.safetensors").read_bytes()


def read_through_a_mapping(mounted):
    with open(mounted / "files/model.safetensors", "rb") as file:
        memory = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    with memory:
        memory.read()


def read_at_random(mounted):
    """A page from the middle of the last MiB of each tensor, as when looking up embeddings."""
    for name, array in ARRAYS.items():
        with open(mounted / "tensors" / name, "rb", buffering=0) as file:
            assert os.pread(file.fileno(), 4096, 640 * 4096) == array[640].tobytes()


@pytest.mark.parametrize("read", [read_tensors, read_in_small_steps, read_a_view, read_through_a_mapping])
def test_a_pass_over_a_mounted_pack_is_not_kept(pack, mount, read):
    mounted = mount(pack)
    read(mounted)
    mounted.unmount()
    assert disk_use("xdg") < SIZE / 8


@pytest.mark.parametrize(
    "command",
    [
        "cat {} views/f32/layer.1.weight",
        "extract {} . out",
        "convert {} out --to safetensors --dtype f16",
        "stats {}",
        "verify {}",
        "diff {0} {0}",
        "pack {} out",
    ],
)
def test_a_command_that_reads_a_pack_once_keeps_none_of_it(pack, command):
    run(*command.format(pack).split(), text=False)
    assert disk_use("xdg") < MIB and cached(pack) == 0


def test_the_fast_coding_is_not_kept_even_if_it_is_read_at_random(pack, mount):
    mounted = mount(pack)
    read_at_random(mounted)
    mounted.unmount()
    assert cached(pack) == 0


def test_other_chunks_that_are_read_at_random_are_kept(mount):
    run("pack", write_safetensors("model.safetensors", ARRAYS), pack := Path("m.tmpack"), "--smallest")
    for is_first in (True, False):
        mounted = mount(pack)
        read_at_random(mounted)
        assert mounted.status()["cache_hits"] == (0 if is_first else len(ARRAYS))
        mounted.unmount()
        assert len(ARRAYS) * MIB <= cached(pack) < SIZE / 2


@pytest.mark.parametrize("way", ["mount -o cache=all", "extract -o cache=all", "cache warm"])
def test_all_is_kept_on_request_and_then_used_by_default(pack, mount, way):
    if way.startswith("mount"):
        mounted = mount(pack, "cache=all")
        read_tensors(mounted)
        mounted.unmount()
    else:
        run(*way.split(), pack, *(["tensors", "out"] if way.startswith("extract") else []))
    assert cached(pack) >= SIZE
    mounted = mount(pack)
    before = mounted.status()["blocks_decoded"]
    read_tensors(mounted)
    assert mounted.status()["blocks_decoded"] == before


SEEDS = {
    "sbgli1": lambda path: write_sbgli1(path, ARRAYS, chunk_bytes=MIB),
    "modelcontainer": lambda path: write_container(
        path, sections=[(ARRAYS_SECTION, arrays_table(ARRAYS))], packing="zstd"
    ),
    "gzip": lambda path: path.write_bytes(gzip.compress(write_safetensors("plain", ARRAYS).read_bytes(), 0)),
    "npz": lambda path: np.savez_compressed(path, **ARRAYS),
}


@pytest.mark.parametrize("format", SEEDS)
def test_checked_and_inflated_blocks_are_kept_by_a_mount_but_not_by_a_command(mount, format):
    SEEDS[format](source := Path("m.npz" if format == "npz" else "m"))
    assert cat(source, "tensors/layer.3.weight") == ARRAYS["layer.3.weight"].tobytes()
    assert cached(source) == 0
    for is_first in (True, False):
        mounted = mount(source)
        read_tensors(mounted)
        assert (mounted.status()["blocks_decoded"] > 0) == is_first
        mounted.unmount()


def test_a_tenth_of_the_disk_stays_free(pack, small_disk):
    disk = small_disk("400M")
    with open(disk / "other", "wb") as other:
        os.posix_fallocate(other.fileno(), 0, 335 * MIB)
    option = ["-o", f"cache_dir={disk}/cache"]
    assert "a tenth of its disk" in run("cache", "warm", pack, *option).stderr
    assert 0 < cached(pack, *option) < SIZE and shutil.disk_usage(disk).free >= 40 * MIB


def test_nothing_is_added_to_a_disk_that_is_nearly_full(pack, small_disk, mount):
    disk = small_disk("100M")
    with open(disk / "other", "wb") as other:
        os.posix_fallocate(other.fileno(), 0, 91 * MIB)
    mounted = mount(pack, f"cache=all,cache_dir={disk}/cache")
    read_tensors(mounted)
    mounted.unmount()
    assert disk_use(disk / "cache") < MIB


@pytest.mark.parametrize("link", ["symlink", "hard link"])
@pytest.mark.parametrize("source", ["hub", "hub/models--org--name/snapshots"])
def test_the_figures_of_a_packed_hub_cache_are_those_of_du(link, source):
    repository = Path("hub/models--org--name")
    (repository / "blobs").mkdir(parents=True)
    for seed in range(3):
        write_safetensors(repository / f"blobs/{seed}", weights(2, 300, 300, seed))
    for revision, blobs in {"aaa": [0, 1], "bbb": [0, 2], "ccc": [0, 2]}.items():
        (repository / "snapshots" / revision).mkdir(parents=True)
        for name, blob in zip(["model.safetensors", "head.safetensors"], blobs, strict=True):
            path = repository / "snapshots" / revision / name
            path.symlink_to(f"../../blobs/{blob}") if link == "symlink" else path.hardlink_to(
                repository / f"blobs/{blob}"
            )
    figures = report("pack", source, "p")
    assert figures["bytes"] == sum(blob.stat().st_size for blob in (repository / "blobs").iterdir())
    assert figures["bytes"] == sum(kind["bytes"] for kind in figures["types"].values())
    assert figures["stored_bytes"] / figures["bytes"] == pytest.approx(disk_use("p") / disk_use("hub"), abs=0.03)
    run("verify", "p", "--against", source)
