"""Promise 9 for dequantize: whatever is changed around a weight, the result is that weight or a refusal."""

import copy
import json
import random
import shutil
import struct
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
from support import quantised as q
from support.frameworks import write_tflite
from support.models import served, write_safetensors
from support.quantised import SCHEMES, write_quantised
from support.tool import cat, refusal, report, run, tensors_of
from support.writers import call, gguf_header, message, pickled, write_torch

CODES = q.below(127, 8, 32)
FP8, CAST = q.fp8_tensor(CODES), CODES.view(ml_dtypes.float8_e4m3fn).astype("f4")


def fp8_by_row(rows, columns):
    codes, scale = q.below(127, rows, columns), q.scales(rows, 1)
    weight = codes.view(ml_dtypes.float8_e4m3fn).astype("f4") * scale.astype("f4")
    return {"weight": q.fp8_tensor(codes), "weight_scale": scale}, {"quant_method": "fbgemm_fp8"}, weight


def fp8_with_no_configuration(rows, columns):
    tensors, _, weight = fp8_by_row(rows, columns)
    return tensors, {}, weight


def symmetric_gptq_v2(rows, columns):
    codes, scale = q.below(16, rows, columns), q.scales(columns // 48, rows)
    tensors = {"qweight": q.packed(codes, 4).T, "qzeros": q.packed(np.full(scale.shape, 8, "u1"), 4), "scales": scale}
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 48, "sym": True, "checkpoint_format": "gptq_v2"}
    return tensors, settings, (codes - np.float32(8)) * scale.T.repeat(48, 1)


# What other writers call their tensors, and names that nobody uses yet.
TENSOR_NAMES = [
    "scale",
    "scales",
    "weight_scale",
    "weight_scale_inv",
    "weight_scale_2",
    "weights_scaling_factor",
    "weight._scale",
    "s",
    "alpha",
    "weight_quantizer._scale",
    "weight_global_scale",
    "weight_zero_point",
    "qzeros",
    "biases",
    "pre_quant_scale",
    "weight_bias",
    "SCB",
    "g_idx",
    "weight.absmax",
    "comfy_quant",
    "hadamard.weight",
]
NEW_SETTINGS = {
    "weight_scale_semantics": "inverse",
    "rotation": "hadamard",
    "zero_offset": 0,
    "pre_quant_scale": True,
    "swizzle": {"tile": [128, 4]},
    "layout": ["tiled"],
}


def objects_in(settings):
    yield settings
    for value in settings.values():
        if isinstance(value, dict) and value:
            yield from objects_in(value)


def mutate(tensors, settings, generator):
    """Makes one change. Returns what it was, and whether it could alter the weight by some library's rules."""
    kinds = ["rename a tensor", "move a tensor", "drop a tensor", "add a tensor"]
    kind = generator.choice(kinds + (["rename a setting", "drop a setting", "add a setting"] if settings else []))
    old = generator.choice([name for name in tensors if name != "m.weight"])
    new = generator.choice([f"m.{name}" for name in TENSOR_NAMES if f"m.{name}" not in tensors])
    if kind == "add a tensor":
        tensors[new] = generator.choice([np.array(3, "f4"), q.scales(32), q.scales(32, 1), q.below(9, 32, 2)])
        return f"{kind}: {new}", True
    if kind.endswith("tensor"):
        # Without its one scale and with no configuration, the file is a valid plain cast of other weights.
        if kind == "drop a tensor" and not settings:
            return "nothing", False
        new = {"rename a tensor": new, "move a tensor": old.replace("m.", "other.", 1)}.get(kind)
        value = tensors.pop(old)
        tensors.update({new: value} if new else {})
        return f"{kind}: {old} to {new}", False
    # config_groups has names of the user's choice, and no settings of its own.
    place = generator.choice([one for one in objects_in(settings) if one is not settings.get("config_groups")])
    key = generator.choice(
        [one for one in NEW_SETTINGS if one not in place] if kind == "add a setting" else list(place)
    )
    if kind == "add a setting":
        place[key] = NEW_SETTINGS[key]
        return f"{kind}: {key}", "targets" not in place or bool(place["weights"])
    value = place.pop(key)
    place.update({f"{key}_v2": value} if kind == "rename a setting" else {})
    return f"{kind}: {key}", False


@pytest.mark.parametrize(
    "scheme", [*SCHEMES, q.comfyui, q.kohya, fp8_by_row, fp8_with_no_configuration, symmetric_gptq_v2]
)
def test_a_changed_companion_or_setting_gives_the_weight_or_a_refusal(scheme, effort):
    valid_tensors, valid_settings, weight = scheme(32, 96)
    key = "quantization_config" if "quant_method" in valid_settings else "quantization"
    generator, outcomes = random.Random(scheme.__name__), set()
    for attempt in range(effort(70, 3000)):
        tensors, settings = {f"m.{name}": one for name, one in valid_tensors.items()}, copy.deepcopy(valid_settings)
        change, may_alter_it = mutate(tensors, settings, generator) if attempt else ("nothing", False)
        shutil.rmtree("q", ignore_errors=True)
        Path("q").mkdir()
        write_safetensors("q/model.safetensors", tensors)
        Path("q/config.json").write_text(json.dumps({key: settings} if valid_settings else {}))
        result = run("cat", "q", "tensors/m.weight", "-o", "dequantize=f32", status=None, text=False)
        if result.returncode == 0:
            assert not may_alter_it and result.stdout == weight.astype("f4").tobytes(), change
        else:
            assert change != "nothing" and result.returncode in (2, 3) and not result.stdout, change
        outcomes.add(result.returncode == 0)
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("others", "config", "metadata", "words"),
    [
        ({"a.weight": FP8, "a.weight_scale": q.scales(1)}, None, None, "may be a scale"),
        ({"m.weights_scaling_factor": q.scales(1)}, None, None, "weights_scaling_factor"),
        ({"scales.m": q.scales(1)}, None, None, "scales.m"),
        ({"m.s": q.scales(8)}, None, None, '"m.s"'),
        ({}, {"quantization_config": {"quant_method": "fp8"}}, None, "promises one"),
        ({}, {"quantization": {"quant_algo": "FP8"}}, None, "lacks the tensors"),
        ({}, None, {"_quantization_metadata": "{}"}, "_quantization_metadata"),
        ({"m.weight_scale_inv": q.scales(8)}, None, None, "multiplies or divides"),
    ],
)
def test_fp8_is_no_plain_cast_if_there_may_be_a_scale(others, config, metadata, words):
    Path("q").mkdir()
    write_safetensors("q/model.safetensors", {"m.weight": FP8} | others, metadata)
    if config:
        Path("q/config.json").write_text(json.dumps(config))
    assert words in refusal("ls", "q", "-o", "dequantize")


def test_weights_that_are_only_named_like_scales_do_not_stop_a_plain_cast():
    others = {"q_norm.scale": q.scales(8), "scale_shift_table": q.scales(6, 8), "logit_scale": np.array(2, "f4")}
    write_safetensors("m", {"m.weight": FP8, "m.bias": q.scales(8)} | others)
    assert cat("m", "tensors/m.weight", "-o", "dequantize=f32") == cat("m", "views/f32/m.weight") == CAST.tobytes()
    run("convert", "m", "out.safetensors", "--dtype", "f32")
    assert cat("out.safetensors", "tensors/m.weight") == CAST.tobytes()


@pytest.mark.parametrize("settings", [{"sym": True}, {}, {"dynamic": {"-:.*attn.*": {}}}])
def test_a_mislabelled_gptq_version_is_refused(settings):
    tensors, _, _ = symmetric_gptq_v2(32, 96)
    labels = {"quant_method": "gptq", "bits": 4, "group_size": 48} | settings
    write_quantised("q", tensors | {"g_idx": np.arange(96, dtype="i4") // 48}, labels)
    assert "gptq_v2" in refusal("ls", "q", "-o", "dequantize")


def test_two_files_of_settings_must_agree():
    tensors, settings, _ = q.gptq(16, 96)
    write_quantised("q", tensors, settings)
    Path("q/quantize_config.json").write_text(json.dumps(settings | {"checkpoint_format": "gptq_v2"}))
    assert "contradicts" in refusal("ls", "q", "-o", "dequantize")


def test_nvfp4_scales_that_may_be_tiled_are_refused():
    write_quantised("q", *q.modelopt(128, 64)[:2], {"quantization_config": "{}"})
    assert "tiled" in refusal("ls", "q", "-o", "dequantize")


def test_a_renaming_does_not_part_a_module_from_its_own_settings():
    tensors, settings, weight = q.mlx(8, 96)
    write_quantised("q", tensors, {"bits": 3, "group_size": 64, "m": settings})
    assert tensors_of("q", "-o", "dequantize=f32") == served({"m.weight": weight.astype("f4")})
    assert "quantization.m" in refusal("ls", "q", "-o", "rename=m.:n.,dequantize")


INTEGERS = np.arange(6, dtype="i1").reshape(2, 3)


def pytorch_codes(scale=0.5, path="m"):
    storage = pickled(("storage", b"ctorch\nQInt8Storage\n", "0", "cpu", 6)) + b"Q"
    quantiser = (b"ctorch\nper_tensor_affine\n", scale, 1)
    tensor = call("torch._utils._rebuild_qtensor", storage, 0, (2, 3), (3, 1), quantiser, False, {})
    return write_torch(path, {"w": tensor}, {"0": INTEGERS.tobytes()}), "w"


def tflite_codes():
    quantisation = {2: np.array([0.5], "f4"), 3: np.array([1])}
    tensor = {0: np.array([2, 3], "i4"), 1: np.uint8(9), 2: np.uint32(1), 3: "w", 4: quantisation}
    return write_tflite("m", [tensor], [{0: INTEGERS.view("u1").ravel()}]), "w"


def gguf_nvfp4_codes():
    header = gguf_header([(b"up.weight", [1, 64], 40, 0), (b"up.scale", [1], 0, 64)])
    Path("m").write_bytes(header + (b"\x38" * 36).ljust(64, b"\0") + struct.pack("<f", 0.01))
    return "m", "up.weight"


def fp8_codes():
    return write_safetensors("m", {"l.weight": FP8, "l.weight_scale": q.scales(1)}), "l.weight"


def onnx_style_codes():
    return write_safetensors("m", {"w_quantized": INTEGERS, "w_scale": q.scales(1)}), "w_quantized"


def onnx_codes():
    tensor = message((1, 2), (1, 3), (2, 3), (8, "w"), (9, INTEGERS.tobytes()))
    nodes = [message((1, "w"), (2, "cast"), (4, "Cast")), message((1, "cast"), (1, "s"), (4, "DequantizeLinear"))]
    Path("m").write_bytes(message((1, 9), (7, message(*((1, node) for node in nodes), (5, tensor)))))
    return "m", "w"


def keras_codes():
    with h5py.File("m", "w") as file:
        file["vars/0"], file["vars/1"] = INTEGERS, np.ones(3, "f4")
    return "m", "vars/0"


@pytest.mark.parametrize(
    "write", [pytorch_codes, tflite_codes, gguf_nvfp4_codes, fp8_codes, onnx_style_codes, onnx_codes, keras_codes]
)
@pytest.mark.parametrize("is_alone", [False, True], ids=["whole", "without its scale"])
def test_codes_are_never_given_as_weights(write, is_alone):
    source, name = write()
    options = ["-o", f"only={name}"] if is_alone else []
    assert "quantised values" in refusal("convert", source, "out.safetensors", "--dtype", "f32", *options)
    assert report("stats", source, *options)["codes_of"] and report("diff", source, source, *options)["a_codes_of"]
    shown = run("show", source, name, *options, status=None)
    assert "quantised values and scales" in shown.stderr if shown.stdout else shown.returncode == 3
    assert "no " in refusal("cat", source, f"views/f32/{name}", *options)
    assert b"quantised values" in cat(source, "views/f32.skipped.txt", *options)
    if write is pytorch_codes:  # Its one scale is metadata, which stays.
        assert cat(source, "tensors/w", *options, "-o", "dequantize") == ((INTEGERS - 1) * np.float32(0.5)).tobytes()
    elif is_alone or write in (onnx_style_codes, onnx_codes, keras_codes):
        refusal("ls", source, *options, "-o", "dequantize")


def test_a_scale_that_is_metadata_is_neither_ignored_nor_lost():
    pytorch_codes(0.5, "a"), pytorch_codes(0.25, "b")
    assert "w.q_scale" in run("diff", "a", "b", "--ignore-metadata", status=1).stdout
    write_safetensors("c", {"w": INTEGERS}, {"w.q_scale": "0.5"})
    assert "scales" in refusal("convert", "c", "out", "--to", "marian")


@pytest.mark.parametrize(
    ("factor", "name", "shape"),
    [("opt/loss_scale", "opt/steps", (2,)), ("scaler.scale", "scaler.growth", ()), ("a.scale", "a.mask", (2, 2))],
)
def test_a_counter_or_a_mask_beside_a_factor_is_not_codes(factor, name, shape):
    write_safetensors("m", {factor: np.array(2, "f4"), name: np.ones(shape, "u1")})
    run("convert", "m", "out.safetensors", "--dtype", "f16")
    assert tensors_of("out.safetensors") == served({factor: np.array(2, "f2"), name: np.ones(shape, "u1")})


def test_the_settings_that_autoround_adds_to_awq_change_nothing():
    tensors, settings, weight = q.awq(8, 32)
    write_quantised("q", tensors, settings | {"provider": "auto-round", "sym": True, "zero_point": False})
    assert tensors_of("q", "-o", "dequantize=f32") == served({"m.weight": weight.astype("f4")})
