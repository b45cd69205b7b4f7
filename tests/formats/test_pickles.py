"""NumPy's arrays in pickles, and what may hide weights from us."""

import json
import pickle
import struct
import zipfile
from pathlib import Path

import joblib
import ml_dtypes
import numpy as np
import pytest
from support.models import served
from support.readers import check_read
from support.tool import cat, refusal, report, run, tensors_of
from support.writers import call, pickled, torch_tensor, write_torch, write_torch_tar

GRID = np.random.default_rng(0).normal(size=(3, 4, 5))
ARRAYS = {
    "plain": GRID,
    "fortran": np.asfortranarray(GRID.astype(">f4")),
    "permuted": GRID.transpose(1, 2, 0),
    "bytes": np.arange(256, dtype="u1"),
    "tiny": np.array([True, False]),
    "scalar": np.array(1.5),
    "empty": np.zeros((0, 3), "c8"),
}


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_in_each_protocol(protocol):
    masked = np.ma.masked_less(GRID, 0)
    others = {"half": GRID.astype(ml_dtypes.bfloat16), "subclass": GRID.view(np.recarray)}
    ragged = np.array([GRID[0], GRID[1, :2]], object)
    tree = ARRAYS | others | {"masked": masked, "ragged": ragged, "text": np.array(["a"]), "note": b"n" * 99}
    Path("m.pkl").write_bytes(pickle.dumps(tree, protocol))
    others |= {"masked": masked.data, "masked.mask": masked.mask, "ragged.0": ragged[0], "ragged.1": ragged[1]}
    assert tensors_of("m.pkl") == served(ARRAYS | others) and cat("m.pkl", "metadata/note") == b"n" * 99
    assert [one["name"] for one in report("ls", "m.pkl")["skipped"]] == ["text"]


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_any_range_of_a_large_array(mount, protocol):
    array = np.random.default_rng(0).integers(0, 256, 2_500_000, "u1")
    Path("w.pkl").write_bytes(pickle.dumps(array, protocol))
    tree = mount("w.pkl")
    assert tree.status()["blocks_decoded"] == 0
    check_read(tree / "tensors/w", array.tobytes(), 2_097_000, 1000)
    check_read(tree / "tensors/w", array.tobytes())


@pytest.mark.parametrize("array", [ARRAYS["bytes"], np.array([10, 39, 92], "u1")])
def test_python_2(array):
    data = array.tobytes()
    dtype = call("numpy.dtype", b"U\2u1", 0, 1) + pickled((3, b"U\1|", None, None, None, -1, -1, 0)) + b"b"
    for text in [b"T" + struct.pack("<I", len(data)) + data, b"S" + repr(data)[1:].encode() + b"\n"]:
        made = call("numpy.core.multiarray._reconstruct", b"cnumpy\nndarray\n", (0,), b"U\1b")
        Path("w").write_bytes(made + pickled((1, array.shape, dtype, b"I00\n", text)) + b"b.")
        assert np.array_equal(pickle.loads(Path("w").read_bytes(), encoding="latin1"), array)
        assert tensors_of("w") == served({"w": array})


def test_joblib():
    joblib.dump({"records": np.zeros(3, "f4,i2"), "objects": np.array([None]), "text": np.array(["ab"])} | ARRAYS, "m")
    assert tensors_of("m") == served(ARRAYS) and len(report("ls", "m")["skipped"]) == 3


def test_several_in_one_file():
    Path("m.pkl").write_bytes(pickle.dumps({"a": GRID}) + pickle.dumps([GRID[0]]))
    assert tensors_of("m.pkl") == served({"a": GRID, "m.1.0": GRID[0]})


def test_in_a_checkpoint_zipped_or_not():
    tree = {"mean": pickle.dumps(GRID, 2)[2:-1], "w": torch_tensor("0", (2,), (1,))}
    zipfile.ZipFile(write_torch("m.pt", tree, {"0": bytes(8)})).extractall()
    assert tensors_of("m.pt") == tensors_of("top") == served({"mean": GRID, "w": np.zeros(2, "f4")})


def test_in_numpys_own_files():
    np.save("m.npy", {"conv": {"w": GRID}, "rate": 0.5})
    np.savez("m.npz", params={"w": GRID}, plain=GRID)
    assert tensors_of("m.npy") == served({"conv.w": GRID}) and cat("m.npy", "metadata/rate") == b"0.5"
    assert tensors_of("m.npz") == served({"params.w": GRID, "plain": GRID})


def test_pytorchs_first_layout():
    numbers = np.arange(12, dtype="f4")
    expected = {"w": numbers.reshape(3, 4), "view": numbers[3:9].reshape(2, 3).T}
    assert tensors_of(write_torch_tar("m.pth")) == served(expected)


def test_an_array_with_too_few_bytes():
    for protocol in [2, 4]:
        Path("w").write_bytes(pickle.dumps(np.ones(77), protocol).replace(b"K\x4d", b"K\x4e"))
        assert "size that does not match its shape" in refusal("cat", "w", "tensors/w", status=None)


def test_a_pickle_of_something_else_is_no_model():
    Path("m").write_bytes(pickle.dumps({"rate": 1}))
    assert "no arrays" in refusal("verify", "m")


def test_weights_that_cannot_be_seen_are_never_passed_over():
    inner = write_torch("inner", {"w": torch_tensor("0", (1 << 19,), (1,))}, {"0": bytes(2 << 20)}).read_bytes()
    kept = {"kept": torch_tensor("0", (1,), (1,))}
    for name, tree, storages in [
        ("unused", kept, {"0": bytes(4), "1": bytes(4)}),
        ("nested", kept | {"inner": pickle.dumps(inner, 2)[2:-1]}, {"0": bytes(4)}),
        ("outside", kept | {"w": pickled("elsewhere") + b"Q"}, {"0": bytes(4)}),
        ("opaque", {"w": pickle.dumps(b"\7" * (2 << 20), 3)[2:-1]}, {}),
    ]:
        write_torch(name, tree, storages)
        assert "skipped" in run("verify", name).stdout
        assert "would be left out" in refusal("convert", name, "out.safetensors")


def test_an_exported_program():
    def counts(*numbers):
        return [{"as_int": number} for number in numbers]

    layout = {"dtype": 8, "layout": 7, "sizes": counts(5, 4), "strides": counts(1, 5), "storage_offset": {"as_int": 20}}
    tensors = {"w": {"path_name": "0", "use_pickle": False, "tensor_meta": layout}}
    tensors |= {"engine": {"path_name": "custom_obj_0", "use_pickle": True}}
    with zipfile.ZipFile("m.pt2", "w") as archive:
        archive.writestr("m/archive_format", "pt2")
        archive.writestr("m/data/weights/0", GRID.tobytes())
        archive.writestr("m/data/weights/model_weights_config.json", json.dumps({"config": tensors}))
    assert tensors_of("m.pt2") == served({"w": GRID[1].T}) and report("ls", "m.pt2")["skipped"][0]["name"] == "engine"


def test_numpys_scalars_as_keys():
    keys = [*np.array(["conv", "é输😀"]), np.bytes_(b"raw"), np.int16(-9), np.uint8(200)]
    Path("m").write_bytes(pickle.dumps(dict.fromkeys(keys, GRID), 2))
    assert set(tensors_of("m")) == {"conv", "é输😀", "raw", "-9", "200"}


def test_a_second_model_after_torchs_earliest_format_is_not_passed_over():
    write_torch_tar("m.pth")
    content = Path("m.pth").read_bytes()
    Path("joined").write_bytes(content * 2)
    assert f"head -c {len(content)}" in refusal("ls", "joined")
