import json
import os
import random
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import quantised as q
from support.models import served, weights, write_safetensors, write_sharded
from support.quantised import BF16, SCHEMES, write_quantised
from support.readers import check_read
from support.tool import cat, refusal, report, run, tensors_of
from support.writers import gguf_header


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_range_is_that_range_of_the_definition(mount, scheme):
    tensors, settings, weight = scheme(648, 1120)
    expected = weight.astype(BF16).tobytes()
    tree = mount(write_quantised("q", tensors, settings), "dequantize,memory=1M")
    path, generator = tree / "tensors/m.weight", random.Random(0)
    for _ in range(20):
        check_read(path, expected, generator.randrange(len(expected)), int(2 ** generator.uniform(0, 19)))
    assert tree.tensors() == {"m.weight": ("BF16", list(weight.shape), expected)}
    assert json.loads((tree / "views/model/config.json").read_text()) == {"torch_dtype": "bfloat16"}


@pytest.mark.parametrize("packed", [False, True])
def test_a_large_transposed_weight_needs_no_temporary_file(packed, monkeypatch):
    words = np.random.default_rng(0).integers(0, 2**32, (600, 4000), "u4")
    tensors = {"qweight": words.view("i4"), "qzeros": np.zeros((1, 1000), "i4"), "scales": np.ones((1, 4000), "f2")}
    source = write_quantised("q", tensors, {"quant_method": "gptq", "bits": 8, "group_size": -1})
    if packed:
        run("pack", "q", source := "q.tmpack")
    monkeypatch.setenv("TMPDIR", "/nowhere")
    expected = np.ascontiguousarray(words.T).view("u1").astype("f2") - 1
    assert cat(source, "tensors/m.weight", "-o", "dequantize=f16") == expected.tobytes()


def test_every_command_sees_the_weights_or_says_that_it_does_not():
    tensors, settings, weight = q.gptq(16, 96)
    write_quantised("q", tensors, settings)
    write_safetensors("plain", {"m.weight": weight})
    run("diff", "q", "plain", "--left", "dequantize=f32")
    run("convert", "q", "q/out.safetensors", "-o", "dequantize=f32,dequantize=f32")
    assert tensors_of("q/out.safetensors") == served({"m.weight": weight})
    assert report("stats", "q", "-o", "dequantize=f32")["tensors"][0]["max"] == weight.max()
    assert report("info", "q")["quantisation"] == report("stats", "q")["codes_of"] == "gptq"
    assert report("diff", "plain", "q", status=1)["b_codes_of"] == "gptq"
    for command in [
        ("stats", "q"),
        ("diff", "q", "q"),
        ("show", "q", "m.scales"),
    ]:
        assert "quantised values and scales" in run(*command).stderr
    # The configuration beside it is no longer true of it.
    for source in [("q/out.safetensors",), ("q", "-o", "dequantize")]:
        assert report("info", *source)["quantisation"] is None and "codes" not in run("stats", *source).stderr
    assert "none of its weights" in refusal("ls", "q/out.safetensors", "-o", "dequantize", status=2)


def test_the_configuration_loses_nothing_else():
    tensors, settings, _ = q.fp8(8, 32)
    config = {"limit": [0.1, float("inf")], "name": "é", "text_config": {"dtype": "float16"}}
    write_quantised("q", tensors, None)
    text = json.dumps(config | {"text_config": {"dtype": "float16", "quantization_config": settings}})
    Path("q/config.json").write_text(text, "utf-8-sig")
    assert json.loads(cat("q", "views/model/config.json", "-o", "dequantize")) == config
    assert report("ls", "q", "-o", "dequantize")["tensors"][0]["dtype"] == "F16"
    assert json.loads(cat("q", "views/model/config.json", "-o", "dequantize=f32"))["text_config"] == {
        "dtype": "float32"
    }


def test_scales_in_another_shard_and_settings_in_their_own_file():
    tensors, settings, weight = q.gptq(16, 96)
    write_sharded("q", {f"m.{name}": tensor for name, tensor in tensors.items()} | {"m.bias": weight[0]}, 1)
    Path("q/quantize_config.json").write_text(json.dumps(settings))
    assert tensors_of("q", "-o", "dequantize") == served({"m.weight": weight, "m.bias": weight[0]})


def test_fp8_with_no_scale_is_cast_unless_the_scale_may_have_been_left_out():
    codes = q.below(127, 4, 8)
    write_quantised("plain", {"weight": q.fp8_tensor(codes)}, None)
    assert (
        cat("plain", "tensors/m.weight", "-o", "dequantize")
        == codes.view(ml_dtypes.float8_e4m3fn).astype("f4").tobytes()
    )
    write_quantised("scaled", {"weight": q.fp8_tensor(codes), "weight_scale": q.scales(1)}, None)
    assert "left out" in refusal("ls", "scaled", "-o", "only=*.weight,dequantize")
    os.rename("plain/model.safetensors", "model-00001-of-00002.safetensors")
    assert "left out" in refusal("ls", "model-00001-of-00002.safetensors", "-o", "dequantize")


@pytest.mark.parametrize(
    ("scheme", "tensors", "settings", "words"),
    [
        (q.fp8, {}, {"quant_method": "hqq"}, '"hqq"'),
        (q.fp8, {}, {"weight_block_size": None}, "no weight_block_size"),
        (q.fp8, {}, {"weight_block_size": [40, 24]}, "each block of [40,24]"),
        (q.fp8, {"pre_quant_scale": q.scales(96)}, {}, "m.pre_quant_scale"),
        (q.fp8, {"weight_scale_inv": None, "input_scale": None, "scale": q.scales(1)}, None, '"m.scale"'),
        (q.fp8, {}, {"weight_scale_semantics": "inverse"}, "weight_scale_method is missing"),
        (q.mxfp8, {}, {"quant_method": "fbgemm_fp8"}, "a wider float"),
        (q.deepseek_v4_expert, {"scale": q.scales(32, 6)}, {}, "shape 32x3"),
        (q.gptqmodel_fp8, {"weight_scale_inv": q.scales(32)}, {}, "not certain that it divides"),
        (q.gptqmodel_fp8, {}, {"format": "float8_e8m0fnu"}, '"float8_e8m0fnu"'),
        (q.tensorrt_llm, {}, None, "config.json"),
        (q.tensorrt_llm, {}, {"quant_algo": "W4A16_AWQ"}, '"W4A16_AWQ"'),
        (q.tensorrt_llm, {"prequant_scaling_factor": q.scales(96)}, {}, "m.prequant_scaling_factor"),
        (q.quanto, {"weight._data": None, "weight._data._data": q.below(256, 16, 96)}, {}, "the weight's shape"),
        (q.quanto, {"weight._scale": q.scales(1, 32)}, {}, "shape 32x1"),
        (q.auto_round, {}, {"packing_format": "auto_round:llm_compressor"}, '"auto_round:llm_compressor"'),
        (q.auto_round, {}, {"packing_format": None}, "packing_format is missing"),
        (q.auto_round, {}, {"group_size": 40}, "exactly one group_size"),
        (q.auto_round, {"qzeros": np.full((3, 8), 0x7F7F7F7F, "i4")}, {}, "auto_round:auto_gptq"),
        (q.auto_round_nvfp4, {}, {"data_type": "mx_int"}, '"mx_int"'),
        (q.auto_round_nvfp4, {}, {"extra_config": {"m": {"bits": 6}}}, "bits is 6"),
        (q.gptq, {}, {"data_type": "fp"}, "data_type"),
        (q.awq, {}, {"data_type": "fp"}, "data_type"),
        (q.comfyui, {"comfy_quant": np.frombuffer(b'{"format": "mxfp8"}', "u1")}, None, '"mxfp8"'),
        (q.kohya, {"scale_weight": q.scales(32, 5, 1)}, None, "m.scale_weight"),
        (q.modelopt_compressed_int4, {"input_quantizer._pre_quant_scale": q.scales(96)}, None, "_pre_quant_scale"),
        (q.modelopt_compressed_int4, {"weight_quantizer._scale": q.scales(48, 1)}, None, "divide the weight's rows"),
        (q.gptq, {}, None, "config.json"),
        (q.gptq, {}, {"checkpoint_format": "marlin"}, '"marlin"'),
        (q.gptq, {}, {"bits": 5}, "5 bits"),
        (q.gptq, {}, {"bits": 8}, "values of 8 bits"),
        (q.gptq, {}, {"group_size": 32}, "m.qzeros"),
        (q.gptq, {}, {"pack_dtype": "int16"}, '"int16"'),
        (q.gptq, {"g_idx": None}, {"desc_act": True}, '"m.g_idx" is missing'),
        (q.gptq, {"qzeros": np.full((2, 4), 0x88888888, "u4").view("i4")}, {"sym": True}, "version 2"),
        (q.gptq, {"weight": q.scales(32, 96)}, {}, "as well as"),
        (q.awq, {}, {"version": "gemv"}, '"gemv"'),
        (q.awq, {}, {"quant_method": "gptq"}, "m.qzeros"),
        (q.compressed_tensors, {}, {"format": "marlin-24"}, '"marlin-24"'),
        (q.compressed_tensors, {}, {"sparsity_config": {"format": "sparse-bitmask"}}, '"sparse-bitmask"'),
        (q.compressed_tensors, {}, {"transform_config": {"a": 1}}, "transform_config"),
        (q.compressed_tensors, {}, {"config_groups": {}}, "not certain"),
        (q.compressed_tensors, {"weight_zero_point": None}, {}, "is missing"),
        (q.compressed_tensors, {"weight_scale": None}, {}, "lacks the tensors"),
        (q.modelopt, {}, None, "which library wrote it"),
        (q.modelopt, {}, {"quant_algo": "W4A8_AWQ"}, '"W4A8_AWQ"'),
        (q.mlx, {}, {"bits": 4}, "whole groups"),
        (q.mlx, {}, {"mode": "new"}, '"new"'),
    ],
)
def test_what_is_not_certain_is_refused_by_name(scheme, tensors, settings, words):
    usual_tensors, usual_settings, _ = scheme(32, 96)
    write_quantised("q", usual_tensors | tensors, settings if settings is None else usual_settings | settings)
    assert words in refusal("ls", "q", "-o", "dequantize")
    assert report("info", "q")["quantisation"]


@pytest.mark.parametrize(
    ("change", "words", "status"),
    [
        ({"g_idx": np.arange(96, dtype="i4") - 1}, "in no group", 1),
        ({"qzeros": np.full((2, 2), -1, "i4")}, "disagree", 3),
    ],
)
def test_values_that_mean_nothing_fail_the_read(change, words, status):
    tensors, settings, _ = q.gptq(16, 96)
    write_quantised("q", tensors | change, settings)
    assert words in refusal("cat", "q", "tensors/m.weight", "-o", "dequantize", status=status)


def test_a_refusal_is_an_error_for_a_pack_too(mount):
    run("pack", write_quantised("q", q.gptq(16, 96)[0], None), "p")
    assert "config.json" in refusal("mount", "p", "point", "-o", "dequantize")


def test_overflow_fails_the_read():
    write_quantised(
        "q", {"weight": q.fp8_tensor(np.full((2, 40), 126, "u1")), "weight_scale": np.array(999, "f4")}, None
    )
    assert "too large for F16" in refusal("convert", "q", "out.safetensors", "-o", "dequantize=f16")


def test_a_broken_configuration_stops_only_what_needs_it():
    write_quantised("q", *q.fp8(8, 32)[:2])
    Path("q/config.json").write_text("{")
    assert report("info", "q")["quantisation"] == "fp8" and "config.json" in refusal("ls", "q", "-o", "dequantize")
    write_safetensors("q/model.safetensors", weights())
    assert run("info", "q").stderr == ""


def test_ggml_blocks(monkeypatch):
    block = struct.pack("<e32b", 0.5, *range(32))
    file_type = (b"general.file_type", 4, struct.pack("<I", 7))
    Path("m").write_bytes(gguf_header([(b"w", [32], 8, 0)], [file_type]) + block)
    assert tensors_of("m", "-o", "dequantize=f16") == served({"w": np.arange(32, dtype="f2") / 2})
    assert cat("m", "metadata/general.file_type", "-o", "dequantize=f16") == b"1"
    assert report("info", "m")["quantisation"] == "ggml" and "codes_of" not in report("stats", "m")

    Path("iq").write_bytes(gguf_header([(b"w", [256], 16, 0)]) + bytes(66))
    for library, words in [("/nowhere", "libggml0"), ("libm.so.6", "has an incompatible version")]:
        monkeypatch.setenv("TENSORMOUNT_LIBGGML", library)
        assert words in refusal("ls", "iq", "-o", "dequantize") and words.encode() in cat("iq", "views/f32.skipped.txt")
