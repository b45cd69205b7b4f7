import io
import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load
from support.models import marian_bytes, served, weights, write_raw_safetensors, write_safetensors
from support.packs import bf16
from support.tool import cat, refusal, run


def test_views_have_exact_sizes_read_anywhere_and_take_no_space(mount):
    array = weights(1, 1001, 333)["layer.0.weight"]
    tree = mount(write_safetensors("m", {"w": bf16(array)}))
    expected = (array.view("u4") & 0xFFFF0000).tobytes()
    with open(tree / "views/f32/w", "rb") as file:
        for offset in (len(expected) - 3, 1, 500_003):
            assert os.pread(file.fileno(), 9, offset) == expected[offset : offset + 9]
    for path in (tree / "views").rglob("*"):
        assert path.is_dir() or path.stat().st_size == len(path.read_bytes())
    assert (tree / "views/f32/w").stat().st_blocks == 1
    assert int(subprocess.check_output(["du", "-sB1", tree.point]).split()[0]) < 1.1 * array.nbytes / 2


def test_listing_every_view_decodes_nothing(mount):
    run("pack", write_safetensors("m", weights(3, 300, 300)), "p.tmpack")
    tree = mount("p.tmpack")
    before = tree.status()["source_bytes_read"]
    assert len([path.stat() for path in (tree / "views").rglob("*")]) > 30
    assert tree.status()["source_bytes_read"] == before


def test_views_can_be_chosen(mount):
    write_safetensors("m", weights(1))
    assert sorted(os.listdir(mount("m", "views=npy+zarr") / "views")) == [
        "npy",
        "npy.skipped.txt",
        "zarr",
        "zarr.skipped.txt",
    ]
    assert not (mount("m", "views=none") / "views").exists()
    assert "npy+f32" in refusal("ls", "m", "-o", "views=numpy", status=2)


@pytest.mark.parametrize(("code", "kind"), [(0x4101, "i1"), (0x10002, "i2")])
def test_intgemm_is_divided_and_transposed_back(code, kind):
    matrix, multiplier = np.arange(-3, 3).reshape(2, 3).astype(kind), struct.pack("<f", 3)
    items = [(b"ff_W", code, [2, 3], matrix.T.tobytes() + multiplier), (b"Wemb", 0x4101, [1, 2], b"\3\6" + multiplier)]
    Path("m").write_bytes(marian_bytes(items))
    assert np.array_equal(np.load(io.BytesIO(cat("m", "views/npy/ff_W.npy"))), matrix.astype("f4") / np.float32(3))
    assert cat("m", "views/f32/Wemb") == struct.pack("<2f", 1, 2)


def test_a_layer_norm_beside_an_intgemm_matrix_is_not_taken_for_its_scale():
    three = struct.pack("<f", 3)
    items = [(b"self_Wo", 0x4101, [1, 2], b"\3\6" + three), (b"self_Wo_ln_scale", 0x404, [1], three)]
    Path("m").write_bytes(marian_bytes(items))
    assert cat("m", "tensors/self_Wo", "-o", "dequantize") == struct.pack("<2f", 1, 2)
    assert cat("m", "tensors/self_Wo_ln_scale", "-o", "dequantize") == three


def test_what_a_view_cannot_express_is_named():
    Path("m").write_bytes(marian_bytes([(b"tiled", 0x11001, [1], b"a\0\0\x80\x3f"), (b"__w", 0x404, [0], b"")]))
    skipped = {view: cat("m", f"views/{view}.skipped.txt").decode() for view in ("f32", "zarr", "accelerate", "model")}
    assert skipped["f32"] == skipped["model"] == "tiled\tintgemm8avx2 is laid out for one kind of processor\n"
    assert "__w\tZarr reserves" in skipped["zarr"] and "__w\tan empty file" in skipped["accelerate"]
    assert json.loads(cat("m", "views/accelerate/index.json")) == {}
    refusal("cat", "m", "views/model/model.safetensors")


def test_the_model_view_has_every_tensor_and_only_a_loaders_files():
    Path("folder").mkdir()
    np.savez("folder/m.npz", **weights())
    for name in ("config.json", "secrets.json"):
        Path("folder", name).write_text("{}")
    run("extract", "folder/m.npz", "views/model", "out")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors"]
    assert served(load(Path("out/model.safetensors").read_bytes())) == served(weights())


def test_the_model_view_is_withheld_if_the_reader_skipped_a_weight():
    write_raw_safetensors("m", {"w": {"dtype": "F5", "shape": [1], "data_offsets": [0, 1]}}, b"x")
    refusal("cat", "m", "views/model/model.safetensors")
    assert b"is unknown" in cat("m", "views/model.skipped.txt")
