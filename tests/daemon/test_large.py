import os
import zipfile

import numpy as np
import pytest
from support.models import write_raw_safetensors
from support.tool import anonymous_memory
from support.writers import gguf_header, torch_tensor, write_sparse_torch

COUNT, SIZE = 4, 5 << 30


def sparse_safetensors(path):
    entries = {
        f"t{i}": {"dtype": "I8", "shape": [SIZE], "data_offsets": [i * SIZE, (i + 1) * SIZE]} for i in range(COUNT)
    }
    os.truncate(path, write_raw_safetensors(path, entries).stat().st_size + COUNT * SIZE)


def sparse_gguf(path):
    with open(path, "wb") as file:
        file.truncate(
            file.write(gguf_header([(b"t%d" % i, [SIZE], 24, i * SIZE) for i in range(COUNT)])) + COUNT * SIZE
        )


def sparse_pytorch(path):
    tree = {f"t{i}": torch_tensor(str(i), (SIZE,), (1,), storage="CharStorage") for i in range(COUNT)}
    write_sparse_torch(path, tree, {str(i): SIZE for i in range(COUNT)})


@pytest.mark.parametrize("write", [sparse_safetensors, sparse_gguf, sparse_pytorch])
def test_mounting_20_gb_reads_only_headers(mount, write):
    write("m")
    tree = mount("m")
    print(tree.status()["source_bytes_read"], "bytes read")
    assert tree.status()["source_bytes_read"] < 1 << 16
    with open(tree / "tensors/t3", "rb") as file:
        assert file.seek(-3, os.SEEK_END) == SIZE - 3 and file.read() == bytes(3)


def test_a_transposed_gibibyte_reads_its_storage_once_in_bounded_memory(mount):
    side = 1 << 14
    array = np.lib.format.open_memmap("w.npy", "w+", "u4", (side, side), fortran_order=True)
    marks = {(0, 0): 1, (5, 9000): 2, (9000, 5): 3, (side - 1, side - 2): 4}
    for place, value in marks.items():
        array[place] = value
    array.flush()
    tree = mount("w.npy", "memory=32M,cache=off")
    found = {}
    with open(tree / "tensors/w", "rb") as file:
        for first in range(0, side, 256):
            rows = np.frombuffer(file.read(256 * side * 4), "u4")
            found |= {divmod(first * side + int(at), side): rows[at] for at in np.flatnonzero(rows != 0)}
            assert anonymous_memory(tree.status()["pid"]) < (32 + 64) << 20
    assert found == marks and tree.status()["source_bytes_read"] < 1.01 * array.nbytes


def test_a_deflated_member_over_four_gibibytes(mount):
    zeros, size = bytes(1 << 24), (257 << 24) + 3
    with zipfile.ZipFile("m.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("w.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (size,)})
            for _ in range(257):
                member.write(zeros)
            member.write(b"end")
        archive.writestr("after", "text")
    tree = mount("m.npz", "cache=off")
    with open(tree / "tensors/w", "rb") as file:
        assert file.seek(-5, os.SEEK_END) == size - 5 and file.read() == b"\0\0end"
    assert (tree / "files/after").read_text() == "text"
