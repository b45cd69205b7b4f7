"""The ways in which loaders read a file: past the page cache, and from several places at once."""

import mmap
import os
import random
import re
from pathlib import Path

import pytest
from support import pack_reader
from support.models import weights, write_safetensors
from support.tool import assert_eio, flip_bit, run, wait_until

MIB = 1 << 20
HAS_DIRECT_MAPPINGS = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 6)


def packed(rows, *flags):
    """The bytes of the file `m` in the pack `p`: a MiB for every 256 rows."""
    content = Path(write_safetensors("m", weights(1, rows, 1024))).read_bytes()
    run("pack", "m", "p", *flags)
    return content


def read_directly(path, offset, size):
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb") as file, mmap.mmap(-1, size) as aligned:
        return aligned[: os.preadv(file.fileno(), [aligned], offset)]


@pytest.mark.parametrize("sharing", [mmap.MAP_SHARED, mmap.MAP_PRIVATE])
def test_direct_io_keeps_mappings_and_reads_of_any_alignment(mount, sharing):
    content = packed(700)
    with open(mount("p", "direct_io") / "files/m", "rb", buffering=0) as file:
        assert os.pread(file.fileno(), len(content), 12345) == content[12345:]
        with mmap.mmap(file.fileno(), 0, sharing, mmap.PROT_READ) as mapping:
            assert mapping[:] == content
            assert file.read() == content


@pytest.mark.parametrize("options", ["direct_io", None])
def test_only_direct_io_brings_a_second_read_to_the_daemon(mount, options):
    write_safetensors("m", weights(1, 256, 1024))
    tree = mount("m", options)
    first = (tree / "tensors/layer.0.weight").read_bytes()
    before = tree.status()["source_bytes_read"]
    assert (tree / "tensors/layer.0.weight").read_bytes() == first
    assert tree.status()["source_bytes_read"] - before == (MIB if options and HAS_DIRECT_MAPPINGS else 0)


def test_a_reader_may_ask_for_o_direct(mount):
    content = packed(700)
    assert read_directly(mount("p") / "files/m", 4096, 4 * MIB) == content[4096:]


def test_damage_is_an_error_past_the_page_cache_too(mount):
    content = packed(700)
    second = [chunk for chunk in pack_reader.Reader("p").chunks if chunk.length == MIB][1]
    flip_bit("p", int(second.offset) + 10_000)  # In its first block.
    assert_eio((mount("p", "direct_io") / "files/m").read_bytes)
    tree = mount("p")
    assert_eio(lambda: read_directly(tree / "files/m", MIB + 8192, 4096))
    assert read_directly(tree / "files/m", 0, 4096) == content[:4096]


class Reader:
    """Reads through one descriptor, with none of the kernel's readahead."""

    def __init__(self, mount, *flags):
        self.content = packed(64 * 256, *flags)
        self.tree = mount("p", "threads=4,cache=off")
        self.before = self.tree.status()["blocks_decoded"]

    def read(self, offsets, size):
        with open(self.tree / "files/m", "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            for offset in offsets:
                assert os.pread(file.fileno(), size, offset) == self.content[offset : offset + size]

    def decoded(self):
        return self.tree.status()["blocks_decoded"] - self.before


def test_each_reader_of_one_descriptor_is_read_ahead_of(mount):
    reader, step = Reader(mount), 64 << 10
    reader.read([start + step * turn for turn in range(1, 15) for start in (10 * MIB, 30 * MIB, 50 * MIB)], step)
    wait_until(lambda: reader.decoded() >= 3 * 3)


def test_a_reader_who_skims_forward_is_read_ahead_of(mount):
    reader = Reader(mount)
    reader.read(range(10 * MIB + 8192, 16 * MIB, MIB), 128 << 10)
    wait_until(lambda: reader.decoded() > 6)


def test_random_reads_decode_only_their_own_blocks(mount):
    reader = Reader(mount, "--smallest")
    blocks = random.Random(1).choices(range(2, 64), k=40)
    reader.read([block * MIB + 4096 * (turn + 1) for turn, block in enumerate(blocks)], 4096)
    assert reader.decoded() == len(set(blocks))
