import gc
import gzip
import os
import pickle
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import tensormount
import tensormount.numpy
from support import partial, quantised
from support.checkpoints import write_dcp
from support.damage import zero
from support.models import marian_bytes, weights, write_raw_safetensors, write_safetensors, write_sbgli1, write_sharded
from support.packs import files_of, pack_model, tuned, write_folder
from support.tool import flip_bit, run
from support.writers import gguf_header


def assert_same(found, expected):
    assert {name: (one.dtype, one.shape, np.asarray(one).tobytes()) for name, one in found.items()} == {
        name: (one.dtype, one.shape, one.tobytes()) for name, one in expected.items()
    }


def gzipped(arrays):
    Path("m.gz").write_bytes(gzip.compress(write_safetensors("m", arrays).read_bytes(), 1))
    return "m.gz"


def npz(arrays):
    np.savez_compressed("m.npz", **{name: np.asfortranarray(array) for name, array in arrays.items()})
    return "m.npz"


SOURCES = {
    "file": lambda arrays: write_safetensors("m", arrays),
    "set": lambda arrays: write_sharded("m", arrays),
    "gzip": gzipped,
    "npz": npz,
    "sbgli1": lambda arrays: write_sbgli1("m", arrays, 300_000),
    "dcp": lambda arrays: write_dcp("m", arrays, (2, 2)),
    "pack": lambda arrays: pack_model("m", arrays),
    "difference": lambda arrays: pack_model("m", arrays, "--base", pack_model("base", tuned(arrays))),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_is_read_whole_and_in_slices(kind):
    arrays = weights(3, 900, 700)
    source = SOURCES[kind](arrays)
    assert_same(tensormount.numpy.load_file(source), arrays)
    with tensormount.open(source, memory="4M") as model:
        assert_same(model, arrays)
        for key in np.s_[371:800], np.s_[::7, 5:600:3], np.s_[[850, 2]], np.s_[..., -1]:
            assert np.array_equal(model["layer.1.weight"][key], arrays["layer.1.weight"][key])


def test_every_type_has_its_numpy_type():
    names = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu"}
    plain = {
        code: np.arange(6).astype(code).reshape(2, 3)
        for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
    }
    plain |= {"scalar": np.array(2.5), "empty": np.empty((3, 0), "f4")}
    added = {code: np.array([0.5, 2, 4]).astype(getattr(ml_dtypes, name)) for code, name in names.items()}
    write_safetensors("m", plain | {code: (code, [3], array.tobytes()) for code, array in added.items()})
    assert_same(tensormount.open("m"), plain | added)


def test_a_quantised_tensor_is_read_as_floats():
    codes = np.arange(-32, 32, dtype="i1").reshape(2, 32)
    data = b"".join(np.float16(0.5).tobytes() + row.tobytes() for row in codes)
    Path("m").write_bytes(gguf_header([(b"q", [2, 32], 8, 0)]) + data)
    tensor = tensormount.open("m")["q"]
    assert (tensor.stored_type, tensor.dtype, tensor.tobytes()) == ("Q8_0", np.float32, data)
    assert np.array_equal(tensor[1, 3:9], codes[1, 3:9] / 2)


def test_values_that_cannot_be_decoded_are_refused():
    tensor = tensormount.open(write_safetensors("m", {"six": ("F6_E2M3", [4], b"abc")}))["six"]
    with pytest.raises(tensormount.UnsupportedError, match="read its bytes"):
        tensor.numpy()
    assert tensor.tobytes() == b"abc"


def test_names_and_metadata_stay_as_they_are():
    arrays = dict.fromkeys(["a/b", "\x1b[2J", "nul\0", "ü", ""], np.ones(1, "f4"))
    with tensormount.open(write_safetensors("m", arrays, {"k\n": "v\0ü"})) as model:
        assert (list(model), model.metadata, model.format) == (list(arrays), {"k\n": "v\0ü"}, "safetensors")


def test_a_repeated_name_is_numbered():
    Path("m").write_bytes(marian_bytes([(b"a", 0x201, [1], bytes([value])) for value in (5, 6)]))
    assert {name: one[0] for name, one in tensormount.open("m").items()} == {"a": 5, "a~2": 6}


@pytest.mark.parametrize("source", ["folder", "m.tmpack"])
def test_files_are_those_of_the_folder(source):
    run("pack", write_folder("folder"), "m.tmpack")
    files = tensormount.open(source).files
    expected = {path: content for path, content in files_of("folder").items() if content is not False}
    assert {path: file.read_bytes() for path, file in files.items()} == expected
    with files["model.safetensors"].open() as file:
        file.seek(-9, os.SEEK_END)
        assert (file.read(100), file.read(1)) == (expected["model.safetensors"][-9:], b"")


def test_a_name_may_have_a_colon_and_a_filter_may_not_be_empty():
    write_safetensors("m", {"dense/kernel:0": np.zeros(1)})
    assert list(tensormount.open("m", rename={"dense/kernel:0": "w:1"})) == ["w:1"]
    with pytest.raises(tensormount.UsageError, match="empty"):
        tensormount.open("m", only=[])


def test_options_apply_in_order():
    write_safetensors("a,b", weights(4))
    assert list(tensormount.open("a,b", drop=["*.0.*", "*.1.*"], rename={"layer.": "a,"})) == [
        "a,2.weight",
        "a,3.weight",
    ]
    assert list(tensormount.open(".", "rename=layer.:,only=3*", model="a,b", cache=False)) == ["3.weight"]


@pytest.mark.parametrize(
    ("source", "options", "kind", "words"),
    [
        ("absent", {}, FileNotFoundError, "absent"),
        ("cut", {}, tensormount.DamagedError, "cut"),
        ("text", {}, tensormount.UnsupportedError, "text"),
        ("m", {"threads": 0}, ValueError, "from 1 to"),
        ("m", {"colour": "red"}, tensormount.UsageError, "no such option"),
        ("m", {"collection": True}, tensormount.UsageError, "the model option"),
        ("m\0x", {}, tensormount.UsageError, "not a path"),
    ],
)
def test_an_error_has_the_class_of_its_kind(source, options, kind, words):
    Path("cut").write_bytes(write_safetensors("m", weights()).read_bytes()[:-1])
    Path("text").write_text("These are not weights.")
    with pytest.raises(kind, match=words) as failure:
        tensormount.open(source, **options)
    assert isinstance(failure.value, tensormount.Error)


def test_damage_fails_only_the_slices_that_touch_it():
    array = weights(1, 3000, 1000)["layer.0.weight"]
    pack = pack_model("m", {"w": array})
    flip_bit(pack, pack.stat().st_size // 2)
    tensor = tensormount.open(pack)["w"]
    for read in tensor.numpy, tensor.tobytes, lambda: tensor[:, 0]:
        with pytest.raises(tensormount.DamagedError, match="m.tmpack"):
            read()
    assert np.array_equal(tensor[[0, -1]], array[[0, -1]]) and np.array_equal(tensor[::2999], array[::2999])


def test_healed_damage_is_a_warning():
    arrays = weights(1, 3000, 1000)
    pack = pack_model("m", arrays, "--parity", "20")
    zero(pack, pack.stat().st_size // 3, 100)
    with pytest.warns(tensormount.ModelWarning, match="repair") as seen:
        assert_same(tensormount.numpy.load_file(pack), arrays)
    assert seen[0].filename == __file__


def test_a_skipped_weight_warns_in_open_and_fails_a_loader():
    partial.new_safetensors_type("m")
    with pytest.warns(tensormount.ModelWarning, match="skipped"):
        assert [one.is_weight for one in tensormount.open("m").skipped] == [True]
    with pytest.raises(tensormount.UnsupportedError, match="skipped"):
        tensormount.numpy.load_file("m")


def test_a_tensor_keeps_its_model_open_and_no_longer():
    def descriptors():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    pack, before = pack_model("m", weights()), descriptors()
    with tensormount.open(pack) as model:
        tensor = model["layer.1.weight"]
    pack.unlink()
    assert descriptors() > before and np.array_equal(tensor, weights()["layer.1.weight"])
    with pytest.raises(ValueError, match="closed"):
        model["layer.1.weight"]
    del tensor
    assert descriptors() == before


def test_a_slice_over_http_fetches_only_its_chunks(server):
    arrays = weights(2, 4000, 1000)
    pack_model("m", arrays).rename(server.root / "m.tmpack")
    tensor = tensormount.open(f"{server.url}/m.tmpack")["layer.1.weight"]
    server.take_hits()
    assert np.array_equal(tensor[[10, 3000]], arrays["layer.1.weight"][[10, 3000]])
    assert 0 < sum(hit.bytes for hit in server.take_hits()) < (server.root / "m.tmpack").stat().st_size / 6


def test_safe_open_answers_as_the_library_does():
    safetensors.numpy.save_file(weights() | {"a": np.arange(5)}, "m", {"format": "np"})
    write_raw_safetensors("bare", {})

    def answers(library, path):
        with warnings.catch_warnings(action="error"), library.safe_open(path, framework="np") as file:
            slices = [file.get_slice(name) for name in file.keys()]  # noqa: SIM118
            described = [(one.get_shape(), one.get_dtype(), one[1:3].tolist()) for one in slices]
            whole = [file.get_tensor(name).tolist() for name in file.offset_keys()]
            return file.keys(), file.metadata(), described, whole

    for path in "m", "bare":
        assert answers(tensormount, path) == answers(safetensors, path)


def test_passes_and_their_files_survive_pickling(monkeypatch):
    tensors, settings, weight = quantised.gptq(16, 96)
    quantised.write_quantised("q", tensors | {"bias": weight[0]}, settings)
    np.save("bias.npy", weight[1])
    Path("note").write_text("from a file")
    entries = {"a": Path("note"), "b": "@home, 1", "c": [True]}
    model = tensormount.open("q", dequantize="f32", replace={"m.bias": "bias.npy"}, set=entries)
    saved = pickle.dumps(model)
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("/")
        again = pickle.loads(saved)
        assert_same({name: again[name][...] for name in again}, {"m.weight": weight, "m.bias": weight[1]})
        assert again.metadata == {"a": "from a file", "b": "@home, 1", "c": "[true]"}
    np.save("bias.npy", weight[2])
    with pytest.raises(tensormount.Error, match="changed"):
        pickle.loads(saved)["m.bias"][...]
