"""The ways in which writers vary a scheme, and the quantised tensors of PyTorch, TFLite and GGUF."""

import json
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support import quantised as q
from support.frameworks import write_tflite
from support.models import served, write_safetensors
from support.quantised import write_quantised
from support.tool import cat, refusal, report, tensors_of
from support.writers import call, gguf_header, pickled, write_torch


def assert_weights(source, expected):
    assert tensors_of(source, "-o", "dequantize=f32") == served(expected)


@pytest.mark.parametrize(
    ("scheme", "name"), [(q.comfyui, "comfyui"), (q.kohya, "fp8"), (q.modelopt_compressed_int4, "modelopt-compressed")]
)
def test_a_scheme_with_no_settings(scheme, name):
    tensors, _, weight = scheme(24, 96)
    assert_weights(write_quantised("q", tensors, None), {"m.weight": weight})
    assert report("info", "q")["quantisation"] == name


def test_deepseek_v4_has_fp8_and_fp4_beside_tensors_that_only_look_quantised():
    expert, settings, expert_weight = q.deepseek_v4_expert(8, 64)
    codes, (exponents, scale) = q.below(127, 192, 256), q.powers_of_two(2, 2)
    plain = {"hc_attn_scale": q.scales(3), "gate.tid2eid": q.below(8, 16, 2).astype("i4"), "norm.scale": q.scales(8)}
    tensors = {"attn.weight": q.fp8_tensor(codes), "attn.scale": ("F8_E8M0", [2, 2], exponents.tobytes())}
    write_quantised("q", tensors | {f"w1.{name}": one for name, one in expert.items()} | plain, None)
    config = {"expert_dtype": settings.pop("expert_dtype"), "quantization_config": settings}
    Path("q/config.json").write_text(json.dumps(config))
    weights = {"attn.weight": q.fp8_values(codes) * q.spread(scale, codes.shape, 128, 128), "w1.weight": expert_weight}
    assert_weights("q", {f"m.{name}": one for name, one in (weights | plain).items()})
    assert json.loads(cat("q", "views/model/config.json", "-o", "dequantize")) == {}


def test_blocks_that_have_no_size_must_be_whole():
    codes, scale = q.below(127, 256, 384), q.scales(2, 3)
    write_quantised("whole", {"weight": q.fp8_tensor(codes), "weight_scale_inv": scale}, {"quant_method": "fp8"})
    assert_weights("whole", {"m.weight": q.fp8_values(codes) * q.spread(scale, codes.shape, 128, 128)})
    write_quantised("cut", {"weight": q.fp8_tensor(codes[:192]), "weight_scale_inv": scale}, {"quant_method": "fp8"})
    assert "no weight_block_size" in refusal("ls", "cut", "-o", "dequantize")


@pytest.mark.parametrize(("method", "shape"), [("tensor", ()), ("row", (32,))])
def test_gptqmodel_divides_by_a_scale_for_the_tensor_or_each_row(method, shape):
    codes, divisor = q.below(127, 32, 32), 1 / q.scales(*shape).astype("f4")
    write_quantised("q", {"weight": q.fp8_tensor(codes), "weight_scale_inv": divisor}, None)
    Path("q/quantize_config.json").write_text(json.dumps({"quant_method": "fp8", "weight_scale_method": method}))
    assert_weights("q", {"m.weight": q.fp8_values(codes) / divisor[..., None]})


def test_comfyuis_list_of_formats_is_checked_and_then_removed():
    tensors, _, weight = q.comfyui(8, 32)
    for folder, layer in [("fp8", {"format": "float8_e4m3fn"}), ("other", {"format": "nvfp4"})]:
        formats = json.dumps({"format_version": "1.0", "layers": {"m": layer}})
        write_quantised(folder, tensors | {"comfy_quant": None}, None, {"_quantization_metadata": formats, "a": "b"})
    assert_weights("fp8", {"m.weight": weight})
    assert report("info", "fp8", "-o", "dequantize")["metadata"] == ["a"]
    assert '"nvfp4"' in refusal("ls", "other", "-o", "dequantize")


def test_tensorrt_llm_in_a_qnemo_archive_with_experts_and_fp8_labelled_i8():
    codes, scale, head = q.below(127, 3, 8, 32), q.scales(3, 1).astype("f4"), q.scales(4, 32)
    tensors = {"mlp.fc.weight": codes.view("i1"), "mlp.fc.weights_scaling_factor": scale, "lm_head.weight": head}
    factors = ["lm_head.weights", "lm_head.activation", "attention.kv_cache"]
    write_safetensors("rank0.safetensors", tensors | {f"{name}_scaling_factor": q.scales(1) for name in factors})
    Path("config.json").write_text(json.dumps({"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}))
    with tarfile.open("m.qnemo", "w") as archive:
        archive.add("config.json", "./config.json")
        archive.add("rank0.safetensors", "./rank0.safetensors")
    Path("config.json").unlink()
    assert_weights("m.qnemo", {"mlp.fc.weight": q.fp8_values(codes) * scale[..., None], "lm_head.weight": head})


def test_tensorrt_llm_has_another_name_for_the_scales_of_rows():
    codes, scale = q.below(127, 8, 32), q.scales(8).astype("f4")
    tensors = {"weight": q.fp8_tensor(codes), "per_channel_scale": scale}
    write_quantised("q", tensors, {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"})
    assert_weights("q", {"m.weight": q.fp8_values(codes) * scale[:, None]})


def test_auto_round_in_the_packings_of_awq_and_of_gptq_version_1():
    for scheme, packing in [(q.awq, "auto_round:auto_awq"), (q.gptq, "auto_round:auto_gptq")]:
        tensors, settings, weight = scheme(16, 96)
        settings |= {"quant_method": "auto-round", "packing_format": packing}
        assert_weights(write_quantised(scheme.__name__, tensors | {"g_idx": None}, settings), {"m.weight": weight})


def test_auto_round_mixes_float_formats():
    mxfp8, _, mxfp8_weight = q.modelopt_mxfp8(8, 64)
    mxfp4, _, mxfp4_weight = q.deepseek_v4_expert(8, 64)
    codes, scale = q.below(127, 8, 64), q.scales(8)
    tensors = {f"a.{name}": one for name, one in mxfp8.items()}
    tensors |= {"b.weight_packed": mxfp4["weight"].view("u1"), "b.weight_scale": mxfp4["scale"]}
    tensors |= {"c.weight": q.fp8_tensor(codes), "c.weight_scale": scale}
    settings = {"quant_method": "auto-round", "packing_format": "auto_round:llm_compressor", "data_type": "mx_fp"}
    settings |= {"bits": 8, "extra_config": {"m.b": {"bits": 4}, "m.c": {"data_type": "fp"}}}
    expected = {
        "m.a.weight": mxfp8_weight,
        "m.b.weight": mxfp4_weight,
        "m.c.weight": q.fp8_values(codes) * scale[:, None],
    }
    assert_weights(write_quantised("q", tensors, settings), expected)


def test_modelopt_weights_that_were_rotated_are_refused():
    write_quantised("q", q.modelopt_compressed_int4(8, 32)[0], None)
    write_torch("q/modelopt_state.pth", {"quantizer_state": {"m.weight_quantizer": {"_rotate": True}}}, {})
    assert "rotates" in refusal("ls", "q/model.safetensors", "-o", "dequantize")


@pytest.mark.parametrize("experts", [1, 3])
def test_nvfp4_in_a_gguf_takes_its_second_scale(experts):
    codes, block_scales = q.below(16, experts, 2, 4, 16), q.below(126, experts, 2, 4)
    blocks = np.concatenate([block_scales, (codes[..., :8] | codes[..., 8:] << 4).reshape(experts, 2, 32)], -1)
    scale = q.scales(experts).astype("f4")
    tensors = [
        (b"up.weight", [experts, 2, 64], 40, 0),
        (b"up.scale", [experts], 0, 256),
        (b"up.input_scale", [1], 0, 288),
    ]
    data = blocks.tobytes().ljust(256, b"\0") + scale.tobytes().ljust(32, b"\0") + struct.pack("<f", 2)
    Path("m").write_bytes(gguf_header(tensors) + data)
    weight = ((q.E2M1[codes] + 0) * q.fp8_values(block_scales)[..., None]).reshape(experts, 2, 64)
    assert_weights("m", {"up.weight": weight * scale[:, None, None]})


def torch_tensor(kind, key, shape, quantiser=None):
    storage = pickled(("storage", f"ctorch\n{kind}Storage\n".encode(), key, "cpu", int(np.prod(shape)))) + b"Q"
    strides = tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    if quantiser is None:
        return call("torch._utils._rebuild_tensor_v2", storage, 0, shape, strides, False, {})
    return call("torch._utils._rebuild_qtensor", storage, 0, shape, strides, quantiser, False, {})


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(2, 3, 4), (70, 130, 90)])
def test_pytorch_by_tensor_and_along_any_axis(shape, axis):
    codes = q.below(256, *shape)
    count = codes.shape[axis]
    scale, zero = np.linspace(0.001, 0.1, count), q.below(256, count).astype("i8")
    parameters = torch_tensor("Double", "1", (count,)), torch_tensor("Long", "2", (count,)), axis
    tree = {
        "a": torch_tensor("QUInt8", "0", codes.shape, (b"ctorch\nper_channel_affine\n", *parameters)),
        "b": torch_tensor("QInt8", "3", (2, 3), (b"ctorch\nper_tensor_affine\n", 0.1, -3)),
    }
    storages = {"0": codes.tobytes(), "1": scale.tobytes(), "2": zero.tobytes(), "3": bytes([0, 1, 127, 128, 254, 255])}
    write_torch("m", tree, storages)
    by_channel = np.moveaxis((np.moveaxis(codes, axis, -1) - zero) * scale, -1, axis).astype("f4")
    whole = np.array([[3, 4, 130], [-125, 1, 2]], "f4") * np.float32(0.1)
    assert_weights("m", {"a": by_channel, "b": whole})
    assert report("info", "m", "-o", "dequantize")["metadata"] == []
    assert '"a.q_zero_point" is missing' in refusal("ls", "m", "-o", "drop=a.q_zero_point,dequantize")


def test_pytorchs_half_bytes_are_refused_by_their_type():
    write_torch("m", {"w": torch_tensor("QUInt4x2", "0", (4,), (b"ctorch\nper_tensor_affine\n", 0.1, 0))}, {"0": b"12"})
    assert "QUInt4x2Storage" in refusal("ls", "m", "-o", "dequantize", status=2)


def tflite_tensor(name, shape, kind, buffer, scale=None, zero=None, axis=0):
    tensor = {0: np.array(shape, "i4"), 1: np.uint8(kind), 2: np.uint32(buffer), 3: name}
    return tensor if scale is None else tensor | {4: {2: scale, 3: zero, 6: np.int32(axis)}}


def test_tflite_filters_biases_and_half_bytes_beside_a_plain_shape():
    filters, bias, halves = q.below(256, 1, 3, 3, 4).view("i1"), np.arange(-2, 2, dtype="i4") * 999, q.below(16, 3, 3)
    scale, zero, padding = q.scales(4).astype("f4"), np.arange(4), np.ones((4, 2), "i4")
    tensors = [
        tflite_tensor("conv/w", filters.shape, 9, 1, scale, zero, 3),
        tflite_tensor("conv/b", bias.shape, 2, 2, scale, zero * 0, 3),
        tflite_tensor("dense", halves.shape, 17, 3, scale[:3], zero[:1]),
        tflite_tensor("conv/w_1", padding.shape, 2, 4),
    ]
    buffers = [filters, bias, q.packed(halves.ravel(), 4, "u1"), padding]
    write_tflite("m", tensors, [{0: one.view("u1").ravel()} for one in buffers])
    expected = {"conv/w": (filters - zero).astype("f4") * scale, "conv/b": bias.astype("f4") * scale}
    expected["dense"] = ((halves ^ 8) - np.float32(8)) * scale[:3, None]
    assert_weights("m", expected | {"conv/w_1": padding})


def test_tflite_scales_that_do_not_fit_their_axis_are_refused():
    tensor = tflite_tensor("w", (2, 3), 9, 1, q.scales(3).astype("f4"), np.zeros(3, "i8"), 0)
    assert "along axis 0 of 2x3" in refusal(
        "ls", write_tflite("m", [tensor], [{0: np.ones(6, "u1")}]), "-o", "dequantize"
    )
