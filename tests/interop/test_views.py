import io
import os
import shutil
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
import zarr
from accelerate.utils import OffloadedWeightsLoader
from huggingface_hub import save_torch_state_dict
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file
from support.hub import CHAT_MODEL, download, logits_of
from support.models import write_safetensors
from support.tool import cat, flip_bit, report, run
from support.writers import gguf_header
from transformers import AutoModelForCausalLM, AutoTokenizer

QUANTISED = [
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "TQ1_0",
    "TQ2_0",
    "MXFP4",
    "NVFP4",
    *("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
]
NARROW = {
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}


def assert_same_floats(found, expected):
    """Bit for bit, but for which NaN."""
    found, expected = np.frombuffer(found, "f4"), expected.astype("f4").ravel()
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    assert np.array_equal(found.view("u4")[~np.isnan(found)], expected.view("u4")[~np.isnan(found)])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", QUANTISED)
def test_any_block_dequantises_as_the_gguf_package_does(name, monkeypatch):
    monkeypatch.setenv("TENSORMOUNT_LIBGGML", f"{sys.prefix}/lib/libggml-base.so.0")
    kind = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (1001, size), "u1")
    Path("m").write_bytes(gguf_header([(b"w", [1001, values], kind, 0)]) + blocks.tobytes())
    assert_same_floats(cat("m", "views/f32/w"), gguf.dequantize(blocks, kind))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NARROW)
def test_every_narrow_float_widens_exactly(name):
    width = np.dtype(NARROW[name]).itemsize
    patterns = np.arange(1 << 8 * width).astype(f"u{width}")
    write_safetensors("m", {"w": (name, [patterns.size], patterns.tobytes())})
    assert_same_floats(cat("m", "views/f32/w"), patterns.view(NARROW[name]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rounding_to_bfloat16():
    values = (np.random.default_rng(0).integers(0, 1 << 32, 1 << 18, "u4") & 0xFFFFC001).view("f4")
    run(
        "convert",
        write_safetensors("m", {"w": values}),
        "out",
        "--to",
        "safetensors",
        "--dtype",
        "bf16",
        "--keep-going",
        status=1,
    )
    assert_same_floats(cat("out", "views/f32/w"), values.astype(ml_dtypes.bfloat16))


def test_a_picture_opens_in_pillow():
    values = np.random.default_rng(0).normal(0, 1, (1030, 77)).astype("f4")
    values[4, 5], values[-1, -1] = np.nan, -np.inf
    picture = Image.open(io.BytesIO(cat(write_safetensors("m", {"w": values}), "views/png/w.png"))).convert("RGB")
    assert (
        picture.size == (77, 344)
        and picture.getpixel((5, 1)) == (0, 200, 0)
        and picture.getpixel((76, 343)) == (0, 0, 0)
    )


def read_with_safetensors(views, name):
    with safe_open(views / f"safetensors/{name}.safetensors", "pt") as file:
        return file.get_tensor(name)


READERS = {
    "numpy": lambda views, name: np.load(views / f"npy/{name}.npy", mmap_mode=None if name == "empty" else "r"),
    "safetensors": read_with_safetensors,
    "accelerate": lambda views, name: OffloadedWeightsLoader(save_folder=views / "accelerate").get(name),
    "zarr": lambda views, name: zarr.open(views / "zarr", mode="r")[name][...],
}


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("tool", READERS)
def test_each_tool_reads_the_reference_values(mount, tool):
    real = load_file(download("sentence-transformers/all-MiniLM-L6-v2") / "model.safetensors")
    matrix = real["embeddings.word_embeddings.weight"][:12001]
    kinds = gguf.GGMLQuantizationType
    stored = {"f32": (kinds.F32, matrix), "bf16": (kinds.BF16, matrix[:99]), "quantised": (kinds.Q4_0, matrix[:99])}
    stored |= {"scalar": (kinds.F32, np.array(1.5, "f4")), "empty": (kinds.F32, matrix[:0])}
    records, data, expected = [], b"", {}
    for name, (kind, values) in stored.items():
        blocks = values if kind == kinds.F32 else gguf.quantize(values, kind)
        expected[name] = values if kind == kinds.F32 else gguf.dequantize(blocks, kind)
        records.append((name.encode(), values.shape, kind, len(data)))
        data += blocks.tobytes() + bytes(-blocks.nbytes % 32)
    Path("m").write_bytes(gguf_header(records) + data)

    views = mount("m") / "views"
    for name, values in expected.items():
        found = READERS[tool](views, name)
        if (tool, name) == ("accelerate", "empty"):
            assert found is None and "empty" in (views / "accelerate.skipped.txt").read_text()
            continue
        if isinstance(found, torch.Tensor):
            assert found.dtype == (torch.bfloat16 if name == "bf16" else torch.float32)
            found = found.float().numpy()
        assert found.dtype == np.float32 and found.shape == values.shape and np.array_equal(found, values)


def test_transformers_loads_a_sharded_pytorch_folder_without_a_pickle(mount, monkeypatch):
    original = download(CHAT_MODEL)
    AutoTokenizer.from_pretrained(original).save_pretrained("bin")
    model = AutoModelForCausalLM.from_pretrained(original)
    model.config.save_pretrained("bin")
    # transformers no longer writes these, but it still loads them.
    save_torch_state_dict(model.state_dict(), "bin", safe_serialization=False, max_shard_size="100MB")
    assert len([name for name in os.listdir("bin") if name.endswith(".bin")]) > 2
    expected = logits_of("bin")
    monkeypatch.setattr(torch, "load", None)
    assert np.array_equal(logits_of(mount("bin") / "views/model"), expected)


def test_diff_on_a_real_model():
    original = download("openai-community/gpt2") / "model.safetensors"
    for target in ("sbgli1", "marian"):
        run("convert", original, target, "--to", target)
        assert "equal: 160 tensors" in run("diff", original, target, "-o", "cache=off").stdout
    flip_bit(shutil.copy(original, "changed"), 300_000_000)
    (changed,) = report("diff", original, "changed", status=1)["tensors"]
    before, after = (load_file(path)[changed["name"]].astype("f8") for path in (original, "changed"))
    assert (changed["values"]["differing"], changed["values"]["max_abs_difference"]) == (
        1,
        np.abs(after - before).max(),
    )


def test_stats_on_a_real_model():
    path = download("sentence-transformers/all-MiniLM-L6-v2") / "model.safetensors"
    found = {
        t["name"]: [t[key] for key in ("min", "max", "mean", "std", "zero_share")]
        for t in report("stats", path)["tensors"]
    }
    for name, array in load_file(path).items():
        values = array.astype("f8")
        assert found[name] == pytest.approx(
            [values.min(), values.max(), values.mean(), values.std(), np.mean(values == 0)]
        )
