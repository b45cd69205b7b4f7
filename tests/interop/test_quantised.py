"""Each scheme against the library that writes it, bit for bit, on shapes that its groups do not divide."""

import copy
import importlib.metadata
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load, save_file
from support.hub import CHAT_MODEL, download, logits_of
from support.tool import cat, report, run


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape))).mul(0.05).to(dtype)


def integers(limit, *shape, dtype=torch.int32):
    return torch.randint(limit, shape, generator=torch.Generator().manual_seed(limit)).to(dtype)


def in_module(tensors, module="m"):
    return {f"{module}.{name}": tensor for name, tensor in tensors.items()}


def assert_dequantises(tensors, config, expected, scheme):
    Path("q").mkdir(exist_ok=True)
    save_file({name: tensor.detach().contiguous() for name, tensor in tensors.items()}, "q/model.safetensors")
    dtype = str(next(iter(expected.values())).dtype).removeprefix("torch.")
    Path("q/config.json").write_text(json.dumps({"torch_dtype": dtype} | config))
    assert report("info", "q")["quantisation"] == scheme
    ours = load(cat("q", "views/model/model.safetensors", "-o", "dequantize"))
    assert ours.keys() == expected.keys()
    for name, tensor in expected.items():
        assert ours[name].dtype == tensor.dtype
        assert torch.equal(ours[name].view(torch.uint8), tensor.detach().contiguous().view(torch.uint8)), name
    assert json.loads(cat("q", "views/model/config.json", "-o", "dequantize")) == {"torch_dtype": dtype}


def calibrate(model, preset, **changes):
    """Gives each linear layer the scales of its own range, and returns the library's object for the whole."""
    from compressed_tensors import ModelCompressor
    from compressed_tensors import quantization as q
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = q.preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = q.QuantizationArgs(**scheme.weights.model_dump(exclude_unset=True) | changes)
    q.apply_quantization_config(model, q.QuantizationConfig(config_groups={"0": scheme}, ignore=["lm_head"]))
    arguments = scheme.weights
    for module in (one for one in model.modules() if hasattr(one, "weight_scale")):
        weight = module.weight.data
        rows, columns = arguments.block_structure or {"tensor": weight.shape}.get(
            arguments.strategy, (1, arguments.group_size or weight.shape[1])
        )
        padded = torch.nn.functional.pad(weight, (0, -weight.shape[1] % columns, 0, -weight.shape[0] % rows))
        groups = padded.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
        overall = None
        if hasattr(module, "weight_global_scale"):
            overall = module.weight_global_scale.data = generate_gparam(weight.min(), weight.max())
        scale, zero = calculate_qparams(groups.amin((1, 3)), groups.amax((1, 3)), arguments, overall)
        module.weight_scale.data = scale.to(module.weight_scale.dtype).reshape(module.weight_scale.shape)
        if hasattr(module, "weight_zero_point"):
            module.weight_zero_point.data = zero.reshape(module.weight_zero_point.shape)
    return ModelCompressor.from_pretrained_model(model)


def compress(preset, shape, **changes):
    """The stored tensors, the configuration and the library's own dequantisation of one layer."""
    model = torch.nn.ModuleDict({"m": torch.nn.Linear(*reversed(shape), bias=False, dtype=torch.bfloat16)})
    model.m.weight.data = normal(*shape)
    compressor = calibrate(model, preset, **changes)
    compressor.compress_model(model)
    stored = copy.deepcopy(model.state_dict())
    Path("config.json").write_text("{}")
    compressor.update_config(".")
    compressor.decompress_model(model)
    return stored, json.loads(Path("config.json").read_text()), {"m.weight": model.m.weight}


@pytest.mark.parametrize(
    ("preset", "shape", "changes"),
    [
        ("FP8", (70, 90), {}),
        ("FP8_DYNAMIC", (70, 90), {}),
        ("FP8_BLOCK", (300, 576), {}),
        ("W8A8", (70, 90), {}),
        ("W8A8", (70, 90), {"symmetric": False}),
        ("W4A16", (70, 384), {}),
        ("W4A16_ASYM", (70, 384), {}),
        ("W8A16", (70, 256), {}),
        *(("W4A16_ASYM", (77, 245), {"num_bits": b, "strategy": "channel", "group_size": None}) for b in range(2, 9)),
        ("NVFP4", (70, 48), {}),
        ("MXFP4A16", (70, 96), {}),
        ("MXFP8A16", (70, 96), {}),
    ],
)
def test_compressed_tensors(preset, shape, changes):
    assert_dequantises(*compress(preset, shape, **changes), "compressed-tensors")


@pytest.mark.parametrize(
    ("preset", "scale", "settings"),
    [
        ("FP8_BLOCK", "weight_scale_inv", {"quant_method": "fp8", "weight_block_size": [128, 128]}),
        ("FP8_DYNAMIC", "weight_scale", {"quant_method": "fbgemm_fp8"}),
        ("FP8", "weight_scale_inv", {"quant_method": "fp8"}),
        ("FP8", "qscale_weight", None),
    ],
)
def test_fp8(preset, scale, settings):
    stored, _, expected = compress(preset, (300, 576))
    stored[f"m.{scale}"] = stored.pop("m.weight_scale").float()
    assert_dequantises(stored, {"quantization_config": settings}, expected, (settings or {}).get("quant_method", "fp8"))


@pytest.mark.parametrize("version", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_gptq(bits, version):
    from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp

    inputs, outputs = 384, 96
    library = qlinear_torch_zp if version == "gptq" else qlinear_torch
    layer = library.QuantLinear(bits, 128, inputs, outputs, False, g_idx=True)
    layer.device = "cpu"
    plain = torch.nn.Linear(inputs, outputs, bias=False)
    plain.weight.data = normal(outputs, inputs, dtype=torch.float32)
    scales = normal(outputs, 3, dtype=torch.float16).abs().add(0.2) / 2**bits
    layer.pack(plain, scales, integers(2**bits - 1, outputs, 3) + 1, device="cpu")
    for is_shuffled in [False, True]:
        if is_shuffled:
            layer.g_idx = integers(3, inputs)
        if is_shuffled and version == "gptq":  # A last group that is cut short.
            layer.qweight, layer.g_idx, inputs = layer.qweight[: -2 * bits], layer.g_idx[:-64], inputs - 64
        settings = {"quant_method": "gptq", "bits": bits, "group_size": 128, "sym": False, "desc_act": is_shuffled}
        expected = layer(torch.eye(inputs, dtype=torch.float16)).T
        config = {"quantization_config": settings | {"checkpoint_format": version}}
        assert_dequantises(in_module(layer.state_dict()), config, {"m.weight": expected}, "gptq")


def test_awq():
    file = importlib.metadata.distribution("autoawq").locate_file("awq/utils/packing_utils.py")
    stored = {"qweight": integers(2**32, 192, 11), "qzeros": integers(2**32 - 1, 3, 11), "scales": normal(3, 88).half()}
    expected = runpy.run_path(file)["dequantize_gemm"](*stored.values(), 4, 64).T
    settings = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm", "zero_point": True}
    assert_dequantises(in_module(stored), {"quantization_config": settings}, {"m.weight": expected}, "awq")


def test_mxfp4():
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks, scales = integers(256, 3, 37, 5, 16, dtype=torch.uint8), integers(20, 3, 37, 5, dtype=torch.uint8) + 110
    expected = convert_moe_packed_tensors(blocks, scales)
    config = {"quantization_config": {"quant_method": "mxfp4"}}
    assert_dequantises({"e.up_blocks": blocks, "e.up_scales": scales}, config, {"e.up": expected}, "mxfp4")
    assert_dequantises({"e.w.blocks": blocks, "e.w.scales": scales}, {}, {"e.w": expected.mT}, "mxfp4")


def test_modelopt():
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    codes, scale, overall = NVFP4QTensor.quantize(normal(70, 48), 16)
    expected = codes.dequantize(scale=scale, double_scale=overall, block_sizes={-1: 16})
    stored = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": overall}
    config = {"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}
    assert_dequantises(in_module(stored | {"input_scale": overall + 1}), config, {"m.weight": expected}, "modelopt")


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("shape", [(131, 203), (1100, 1024)])
def test_bitsandbytes_with_4_bits(shape, kind, is_nested):
    from bitsandbytes import functional

    codes, state = functional.quantize_4bit(normal(*shape), quant_type=kind, compress_statistics=is_nested)
    stored = {"m.weight": codes} | in_module(state.as_dict(packed=True), "m.weight")
    config = {"quantization_config": {"quant_method": "bitsandbytes"}}
    # On some processors the library gives -0 for FP4's code 8, where the codebook that it saves has 0.
    expected = functional.dequantize_4bit(codes, state) + 0.0
    assert_dequantises(stored, config, {"m.weight": expected}, "bitsandbytes")


def test_the_conv1d_layers_of_gpt2_get_their_layout_back():
    import transformers
    from bitsandbytes import functional

    transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=64, n_positions=8, n_embd=64, n_layer=1, n_head=2)
    ).save_pretrained("base")
    settings = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = transformers.GPT2LMHeadModel.from_pretrained("base", quantization_config=settings, dtype=torch.float32)
    model.save_pretrained("q")
    ours = load(cat("q", "views/model/model.safetensors", "-o", "dequantize"))
    original = load(Path("base/model.safetensors").read_bytes())
    for name in ["attn.c_proj", "mlp.c_fc"]:
        name = f"transformer.h.0.{name}.weight"
        expected = functional.dequantize_4bit(
            *functional.quantize_4bit(original[name].T.contiguous(), quant_type="nf4")
        )
        assert torch.equal(ours[name], expected.T)


def test_bitsandbytes_with_8_bits():
    from bitsandbytes import functional

    codes, scales, _ = functional.int8_vectorwise_quant(normal(70, 91).half())
    stored = in_module({"weight": codes, "SCB": scales, "weight_format": torch.tensor(0, dtype=torch.uint8)})
    assert_dequantises(stored, {}, {"m.weight": functional.int8_vectorwise_dequant(codes, scales)}, "bitsandbytes")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_mlx(dtype):
    import mlx.core as mx

    variants = [{"bits": bits, "group_size": 32 + 32 * (bits % 2)} for bits in (2, 3, 4, 5, 6, 8)]
    variants += [
        {"mode": mode, "bits": bits, "group_size": size}
        for mode, bits, size in [("mxfp4", 4, 32), ("nvfp4", 4, 16), ("mxfp8", 8, 32)]
    ]
    weight = mx.array(normal(2, 37, 192, dtype=torch.float32).numpy()).astype(getattr(mx, dtype))
    stored, expected = {}, {}
    for number, variant in enumerate(variants):
        parts = mx.quantize(weight, **variant)
        stored |= in_module(dict(zip(["weight", "scales", "biases"], parts, strict=False)), f"m{number}")
        values = mx.dequantize(*parts, **variant, dtype=weight.dtype).astype(mx.float32)
        expected[f"m{number}.weight"] = torch.from_numpy(np.array(values)).to(getattr(torch, dtype))
    mx.save_safetensors("mlx.safetensors", stored)
    settings = variants[0] | {f"m{number}": variant for number, variant in enumerate(variants) if number > 0}
    config = {"quantization": settings, "quantization_config": settings}
    assert_dequantises(load(Path("mlx.safetensors").read_bytes()), config, expected, "mlx")


@pytest.mark.parametrize(("preset", "changes"), [("FP8_BLOCK", {}), ("W4A16_ASYM", {"group_size": 64})])
def test_a_real_model_gives_the_logits_of_its_library(mount, preset, changes):
    from transformers import AutoModelForCausalLM

    original = download(CHAT_MODEL)
    for folder in ["quantised", "restored"]:
        shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    model = AutoModelForCausalLM.from_pretrained(original, dtype="auto")
    compressor = calibrate(model, preset, **changes)
    compressor.compress_model(model)
    stored = {name: one.contiguous() for name, one in model.state_dict().items()}
    model.save_pretrained("quantised", state_dict=stored, max_shard_size="70MB")
    compressor.update_config("quantised")
    compressor.decompress_model(model)
    weights = {name: one.contiguous() for name, one in model.state_dict().items() if name.endswith(".weight")}
    del weights["lm_head.weight"]
    save_file(weights, "restored/model.safetensors", {"format": "pt"})

    ours = logits_of(mount("quantised", "dequantize") / "views/model")
    assert np.array_equal(ours, logits_of("restored")) and not np.array_equal(ours, logits_of(original))


@pytest.mark.filterwarnings("ignore")
def test_pytorchs_own_quantised_tensors_are_never_taken_for_weights():
    values = normal(4, 8).float()
    tensors = {
        "whole": torch.quantize_per_tensor(values, 0.01, 3, torch.qint8),
        "rows": torch.quantize_per_channel(values, torch.full((4,), 0.01), torch.zeros(4), 0, torch.quint8),
    }
    torch.save(tensors, "m.pt")
    assert report("stats", "m.pt")["codes_of"] == "pytorch"
    assert "quantised values" in run("convert", "m.pt", "out.safetensors", "--dtype", "f32", status=3).stderr
    assert [line.split()[0] for line in cat("m.pt", "views/f32.skipped.txt").splitlines()] == [b"whole", b"rows"]
