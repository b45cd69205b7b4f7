"""Whole models as their quantisers save them, against the weights that each quantiser gives back."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load, load_file, save_file
from support.tool import cat, refusal, report

pytestmark = pytest.mark.filterwarnings("ignore")


def small_llama(dtype=torch.bfloat16):
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2}
    config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, architectures=["LlamaForCausalLM"])
    return transformers.LlamaForCausalLM(config).to(dtype)


def linear_layers(model):
    return {f"{name}.weight": layer for name, layer in model.named_modules() if name.endswith("_proj")}


def dequantised(source, scheme, option="dequantize"):
    assert report("info", source)["quantisation"] == scheme
    return load(cat(source, "views/model/model.safetensors", "-o", option))


def assert_equal(ours, expected):
    assert expected
    for name, tensor in expected.items():
        assert ours[name].dtype == tensor.dtype and torch.equal(ours[name], tensor), name


def assert_is_llama_with(ours, expected):
    assert ours.keys() == small_llama().state_dict().keys()
    assert_equal(ours, expected)


@pytest.mark.parametrize("method", ["fp8", "mxfp8"])
def test_deepseek_v4_and_mxfp8_as_transformers_loads_them(method):
    model = small_llama()
    model.save_pretrained("q")
    stored = load_file("q/model.safetensors")
    for name, layer in linear_layers(model).items():
        rows, columns = layer.weight.shape
        is_fp4 = method == "fp8" and ".mlp." in name
        grid = (rows, columns // 32) if is_fp4 or method == "mxfp8" else (rows // 128, columns // 128)
        exponents = torch.randint(115, 125, grid, dtype=torch.uint8)
        fp4 = torch.randint(-128, 128, (rows, columns // 2), dtype=torch.int8)
        stored[name] = fp4 if is_fp4 else (layer.weight.data * 999).to(torch.float8_e4m3fn)
        if method == "fp8":
            stored[name.replace("weight", "scale")] = exponents.view(torch.float8_e8m0fnu)
        else:
            stored[f"{name}_scale_inv"] = exponents
    save_file(stored, "q/model.safetensors", {"format": "pt"})
    settings = {"quant_method": method, "scale_fmt": "ue8m0"}
    Path("q/config.json").write_text(json.dumps(model.config.to_dict() | {"quantization_config": settings}))
    # With no GPU, it dequantises as it loads.
    expected = transformers.LlamaForCausalLM.from_pretrained("q", dtype=torch.bfloat16).state_dict()
    assert_is_llama_with(dequantised("q", method), expected)


def test_gptqmodel_fp8():
    environment = os.environ | {"PYTHONPATH": str(Path(sys.prefix) / "apart")}
    subprocess.run([sys.executable, Path(__file__).with_name("write_gptqmodel.py")], env=environment, check=True)
    for method in ["tensor", "row", "block"]:
        ours, expected = dequantised(method, "gptqmodel-fp8", "dequantize=f32"), torch.load(f"{method}.expected")
        assert ours.keys() == expected.keys()
        assert_equal(ours, expected)


@pytest.mark.parametrize("kind", ["qint8", "qfloat8_e4m3fn", "qfloat8_e5m2"])
def test_quanto(kind):
    from optimum.quanto import freeze, quantize

    layers = {"linear": torch.nn.Linear(90, 70), "conv": torch.nn.Conv2d(3, 5, 3), "norm": torch.nn.LayerNorm(8)}
    model = torch.nn.ModuleDict(layers).bfloat16()
    plain_names = set(model.state_dict())
    quantize(model, weights=kind, activations="qint8")
    freeze(model)
    save_file(model.state_dict(), "m.safetensors")
    ours = dequantised("m.safetensors", "quanto")
    assert ours.keys() == plain_names
    assert_equal(ours, {f"{name}.weight": model[name].weight.dequantize() for name in ["linear", "conv"]})


@pytest.mark.parametrize(
    "preset",
    [
        "FP8_DEFAULT",
        "FP8_PER_CHANNEL_PER_TOKEN",
        "FP8_2D_BLOCKWISE_WEIGHT_ONLY",
        "INT8_DEFAULT",
        "INT4_BLOCKWISE_WEIGHT_ONLY",
        "NVFP4_DEFAULT",
        "MXFP8_DEFAULT",
        "MXFP4_DEFAULT",
    ],
)
def test_modelopt_compress(preset):
    import modelopt.torch.opt as mto
    import modelopt.torch.quantization as mtq

    model = mtq.quantize(small_llama(), getattr(mtq, f"{preset}_CFG"), lambda model: None)
    mtq.compress(model)
    save_file(model.state_dict(), "model.safetensors")
    torch.save(mto.modelopt_state(model), "modelopt_state.pth")
    expected = {name: one.weight_quantizer.dequantize(one.weight) for name, one in linear_layers(model).items()}
    assert_is_llama_with(dequantised("model.safetensors", "modelopt-compressed"), expected)


def test_mxfp8_as_modelopt_exports_it():
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import MXFP8QTensor

    model = mtq.quantize(small_llama(), mtq.MXFP8_DEFAULT_CFG, lambda model: None)
    export_hf_checkpoint(model, export_dir="q")
    stored, expected = load_file("q/model.safetensors"), {}
    for name in linear_layers(model):
        codes = MXFP8QTensor(stored[name].shape, torch.bfloat16, stored[name])
        expected[name] = codes.dequantize(scale=stored[f"{name}_scale"])
    assert_is_llama_with(dequantised("q", "modelopt"), expected)


@pytest.mark.parametrize("rotate", [True, {"enable": True}])
def test_modelopts_state_shows_a_rotation(rotate):
    import modelopt.torch.opt as mto
    import modelopt.torch.quantization as mtq

    model = mtq.quantize(torch.nn.Sequential(torch.nn.Linear(32, 8)), mtq.FP8_DEFAULT_CFG, lambda model: None)
    mtq.compress(model)
    model[0].weight_quantizer.set_from_attribute_config(mtq.QuantizerAttributeConfig(num_bits=(4, 3), rotate=rotate))
    mto.save(model, "m.pth")
    assert "rotates" in refusal("ls", "m.pth", "-o", "dequantize")


@pytest.mark.parametrize("preset", ["FP8_DEFAULT", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4_DEFAULT"])
def test_tensorrt_llm_as_modelopt_exports_it(preset):
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_tensorrt_llm_checkpoint
    from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

    model = small_llama(torch.float32)
    original = model.model.layers[0].mlp.down_proj.weight.data.clone()
    mtq.quantize(model, getattr(mtq, f"{preset}_CFG"), lambda model: model(torch.arange(8)[None]))
    export_tensorrt_llm_checkpoint(model, "llama", torch.float32, "q", inference_tensor_parallel=1)
    stored, ours = load_file("q/rank0.safetensors"), dequantised("q", "tensorrt-llm", "dequantize=f32")
    expected, scale_name = {}, "per_channel_scale" if "CHANNEL" in preset else "weights_scaling_factor"
    for name, scale in stored.items():
        if not name.endswith(scale_name):
            continue
        name, kind = name.replace(scale_name, "weight"), NVFP4QTensor if preset == "NVFP4_DEFAULT" else FP8QTensor
        scales = {"scale": scale.reshape(-1, 1)}
        if kind is NVFP4QTensor:
            scales = {"scale": scale, "double_scale": stored[f"{name}s_scaling_factor_2"], "block_sizes": {-1: 16}}
        expected[name] = kind(ours[name].shape, torch.float32, stored[name]).dequantize(**scales)
    assert_equal(ours, expected)
    assert ours.keys() == {name for name in stored if name.endswith(".weight")}
    assert (ours["transformer.layers.0.mlp.proj.weight"] - original).norm() < 0.15 * original.norm()


def saved_by_auto_round(packing, options):
    from auto_round import AutoRound
    from tokenizers import Tokenizer, models

    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"a": 0}, "a")))
    calibration = {"dataset": [torch.arange(8)[None]], "nsamples": 1, "seqlen": 8, "batch_size": 1}
    quantiser = AutoRound(
        small_llama(), tokenizer, iters=0, disable_opt_rtn=True, device_map="cpu", **calibration, **options
    )
    model, _ = quantiser.quantize_and_save("q", format=packing)
    return model, next(Path("q").rglob("config.json")).parent


@pytest.mark.parametrize("scheme", ["FP8_STATIC", "MXFP8", "MXFP4", "NVFP4"])
def test_auto_round_floats(scheme):
    _, folder = saved_by_auto_round("auto_round", {"scheme": scheme})
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    if scheme == "FP8_STATIC":  # Its layers are loaded as BF16 whatever is asked, which rounds their scales.
        stored = load_file(folder / "model.safetensors")
        for name, layer in linear_layers(model).items():
            layer.dtype, layer.weight_scale.data = torch.float32, stored[f"{name}_scale"].float()
    expected = {name: layer.dequant_weight_online() for name, layer in linear_layers(model).items()}
    assert_is_llama_with(dequantised(folder, "auto-round", "dequantize=f32"), expected)


@pytest.mark.parametrize(
    ("packing", "options"),
    [
        ("auto_round", {}),
        (
            "auto_round",
            {"sym": False, "layer_config": {"down_proj": {"bits": 8, "group_size": 64}, "up_proj": {"bits": 3}}},
        ),
        ("auto_round:auto_awq", {"sym": False}),
    ],
)
def test_auto_round(packing, options):
    from auto_round.export.export_to_awq.utils import dequantize_gemm

    model, folder = saved_by_auto_round(packing, {"group_size": 32} | options)
    if "awq" in packing:
        stored = load_file(folder / "model.safetensors")
        parts = {
            n: [stored[n.replace("weight", p)] for p in ["qweight", "qzeros", "scales"]] for n in linear_layers(model)
        }
        expected = {name: dequantize_gemm(*tensors, 4, 32).T for name, tensors in parts.items()}
    else:
        settings = transformers.AutoRoundConfig(backend="torch")
        model = transformers.LlamaForCausalLM.from_pretrained(folder, quantization_config=settings, dtype=torch.float16)
        layers = linear_layers(model).items()
        expected = {name: layer(torch.eye(layer.infeatures, dtype=torch.float16)).T for name, layer in layers}
    assert_is_llama_with(dequantised(folder, "auto-round", "dequantize=f16"), expected)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_comfyui(dtype):
    from comfy_kitchen.tensor import QuantizedTensor

    weight = QuantizedTensor.from_float(torch.randn(70, 90), "TensorCoreFP8Layout", dtype=getattr(torch, dtype))
    marker = torch.tensor(list(json.dumps({"format": dtype}).encode()), dtype=torch.uint8)
    save_file(weight.state_dict("m.weight") | {"m.comfy_quant": marker}, "m.safetensors")
    ours = dequantised("m.safetensors", "comfyui")
    assert ours.keys() == {"m.weight"}
    assert_equal(ours, {"m.weight": weight.dequantize()})


def test_nvfp4_in_a_gguf():
    generator, kind = np.random.default_rng(0), gguf.GGMLQuantizationType.NVFP4
    writer, expected = gguf.GGUFWriter("m.gguf", "llama"), {}
    for module, stack in [("blk.0.ffn_up", ()), ("blk.0.ffn_up_exps", (3,))]:
        blocks = generator.integers(0, 256, (*stack, 5, 2, 36), "u1")
        blocks[..., :4] %= 127
        blocks, scale = blocks.reshape(*stack, 5, 72), generator.uniform(0.001, 0.01, stack or 1).astype("f4")
        writer.add_tensor(f"{module}.weight", blocks, raw_dtype=kind)
        writer.add_tensor(f"{module}.scale", scale)
        writer.add_tensor(f"{module}.input_scale", scale + 1)
        expected[f"{module}.weight"] = torch.from_numpy(gguf.dequantize(blocks, kind) * scale.reshape(*stack, 1, 1))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    ours = dequantised("m.gguf", "ggml")
    assert ours.keys() == expected.keys()
    assert_equal(ours, expected)


def test_pytorchs_own_tensors():
    torch.manual_seed(0)
    values, scales = torch.randn(6, 5, 7), torch.rand(7, dtype=torch.float64) / 50 + 0.01
    tensors = {str(kind): torch.quantize_per_tensor(values, 0.013, 3, kind) for kind in [torch.qint8, torch.quint8]}
    tensors["wide"] = torch.quantize_per_tensor(values, 1e-5, 3, torch.qint32)
    for axis, size in enumerate(values.shape):
        tensors[f"axis{axis}"] = torch.quantize_per_channel(
            values, scales[:size], torch.arange(size), axis, torch.qint8
        )
    tensors["float zeros"] = torch.quantize_per_channel(values, scales[:6].float(), torch.rand(6) * 99, 0, torch.quint8)
    torch.save(tensors, "m.pt")
    ours = dequantised("m.pt", "pytorch")
    assert ours.keys() == tensors.keys()
    assert_equal(ours, {name: tensor.dequantize() for name, tensor in tensors.items()})


def test_pytorchs_own_modules():
    linear = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(9, 4)))[0]
    conv = torch.ao.nn.quantized.Conv2d(2, 3, 3)
    conv.set_weight_bias(torch.quantize_per_tensor(torch.randn(3, 2, 3, 3), 0.02, 0, torch.qint8), torch.randn(3))
    torch.save(torch.nn.ModuleDict({"fc": linear, "conv": conv}).state_dict(), "m.pt")
    expected = {"conv.weight": conv.weight().dequantize(), "conv.bias": conv.bias()}
    packed = "fc._packed_params._packed_params"
    expected |= {f"{packed}.0": linear.weight().dequantize(), f"{packed}.1": linear.bias()}
    ours = dequantised("m.pt", "pytorch")
    assert ours.keys() == expected.keys()
    assert_equal(ours, expected)
