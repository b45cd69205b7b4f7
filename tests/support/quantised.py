"""Quantised models with seeded codes, and their weights by each scheme's definition."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from support.models import write_safetensors

BF16 = ml_dtypes.bfloat16
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], "f4")


def below(limit, *shape):
    return np.random.default_rng(limit + sum(shape)).integers(0, limit, shape, "u1")


def scales(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.001, 0.01, shape).astype("f2")


def packed(codes, bits, kind="i4"):
    """Each row as a stream of bits, filled up to whole elements."""
    stream = np.unpackbits(codes[..., None], -1, bits, "little").reshape(*codes.shape[:-1], -1)
    padding = [(0, 0)] * (codes.ndim - 1) + [(0, -stream.shape[-1] % (8 * np.dtype(kind).itemsize))]
    return np.ascontiguousarray(np.packbits(np.pad(stream, padding), -1, "little")).view(kind)


def spread(values, shape, rows, columns):
    return values.astype("f4").repeat(rows, -2).repeat(columns, -1)[..., : shape[-2], : shape[-1]]


def fp8_tensor(codes):
    return "F8_E4M3", list(codes.shape), codes.tobytes()


def fp8(rows, columns):
    codes, scale = (
        below(127, 2, rows, columns) | below(2, 2, rows, 1) << 7,
        scales(2, -(-rows // 24), -(-columns // 40)),
    )
    weight = fp8_values(codes) * spread(scale, codes.shape, 24, 40)
    tensors = {"weight": fp8_tensor(codes), "weight_scale_inv": scale, "input_scale": scales(1)}
    return tensors, {"quant_method": "fp8", "weight_block_size": [24, 40]}, weight


def gptq(rows, columns, bits=4, is_shuffled=False):
    groups = -(-columns // 48)
    codes, zeros, scale = below(2**bits, rows, columns), below(2**bits - 1, groups, rows), scales(groups, rows)
    group = (below(groups, columns) if is_shuffled else np.arange(columns) // 48).astype("i4")
    tensors = {"qweight": packed(codes, bits).T, "qzeros": packed(zeros, bits), "scales": scale, "g_idx": group}
    weight = (codes - (zeros.T[:, group].astype("f4") + 1)) * scale.T[:, group]
    return tensors, {"quant_method": "gptq", "bits": bits, "group_size": 48, "desc_act": is_shuffled}, weight


def awq(rows, columns):
    def interleaved(codes):
        return packed(codes.T.reshape(codes.shape[1], -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]], 4)[..., 0]

    codes, zeros, scale = below(16, rows, columns), below(16, rows, columns // 32), scales(rows, columns // 32)
    weight = (codes - spread(zeros, codes.shape, 1, 32)) * spread(scale, codes.shape, 1, 32)
    tensors = {"qweight": interleaved(codes), "qzeros": interleaved(zeros), "scales": scale.T}
    return tensors, {"quant_method": "awq", "bits": 4, "group_size": 32}, weight


def compressed_tensors(rows, columns):
    columns -= 3
    codes, zeros, scale = below(32, rows, columns), below(32, rows, -(-columns // 50)), scales(rows, -(-columns // 50))
    tensors = {"weight_packed": packed(codes, 5), "weight_zero_point": packed(zeros.T, 5).T, "weight_scale": scale}
    arguments = {"num_bits": 5, "strategy": "group", "group_size": 50, "symmetric": False}
    groups = {"a": {"targets": ["Linear"], "weights": {}}, "b": {"targets": ["re:(?!x)m$"], "weights": arguments}}
    settings = {"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": groups}
    weight = (codes - spread(zeros, codes.shape, 1, 50)) * spread(scale, codes.shape, 1, 50)
    return tensors | {"weight_shape": np.array(codes.shape)}, settings, weight


def mxfp4(rows, columns):
    codes, (exponents, scale) = below(16, 2, rows, columns), powers_of_two(2, rows, columns // 32)
    weight = E2M1[codes] * spread(scale, codes.shape, 1, 32)
    tensors = {"weight_blocks": packed(codes, 4, "u1").reshape(2, rows, -1, 16), "weight_scales": exponents}
    return tensors, {"quant_method": "mxfp4"}, weight.swapaxes(1, 2)


def modelopt(rows, columns):
    codes, scale, overall = below(16, rows, columns), below(127, rows, columns // 16), np.array(0.003, "f4")
    weight = (E2M1[codes] + 0) * spread(fp8_values(scale) * overall, codes.shape, 1, 16)
    tensors = {"weight": packed(codes, 4, "u1"), "weight_scale": fp8_tensor(scale), "weight_scale_2": overall}
    return tensors, {"quant_method": "modelopt", "quant_algo": "NVFP4"}, weight


def bitsandbytes(rows, columns):
    shape = rows - 1, columns - 1
    count = shape[0] * shape[1]
    codes, codebook, absmax = below(16, count + 1), scales(16).astype("f4"), scales(-(-count // 64)).astype("f4")
    state = np.frombuffer(json.dumps({"blocksize": 64, "shape": shape}).encode(), "u1")
    tensors = {"weight": (codes[::2] << 4 | codes[1::2])[:, None], "weight.absmax": absmax}
    tensors |= {"weight.quant_map": codebook, "weight.quant_state.bitsandbytes__nf4": state}
    return (
        tensors,
        {"quant_method": "bitsandbytes"},
        (codebook[codes[:count]] * absmax.repeat(64)[:count]).reshape(shape),
    )


def mlx(rows, columns):
    codes, scale = below(64, rows, columns), scales(rows, columns // 32)
    weight = codes * scale.repeat(32, 1) + -scale[::-1].repeat(32, 1)
    return (
        {"weight": packed(codes, 6, "u4"), "scales": scale, "biases": -scale[::-1]},
        {"bits": 6, "group_size": 32},
        weight,
    )


def shuffled_gptq(rows, columns):
    return gptq(rows, columns, 3, True)


def fp8_values(codes):
    return codes.view(ml_dtypes.float8_e4m3fn).astype("f4")


def powers_of_two(*shape):
    """E8M0 bytes, and their values."""
    exponents = below(9, *shape) + 120
    return exponents, 2 ** (exponents - 127.0)


def deepseek_v4_expert(rows, columns):
    codes, (exponents, scale) = below(16, rows, columns), powers_of_two(rows, columns // 32)
    tensors = {"weight": packed(codes, 4, "i1"), "scale": ("F8_E8M0", list(scale.shape), exponents.tobytes())}
    settings = {"quant_method": "fp8", "scale_fmt": "ue8m0", "weight_block_size": [128, 128], "expert_dtype": "fp4"}
    return tensors, settings, E2M1[codes] * spread(scale, codes.shape, 1, 32)


def mxfp8(rows, columns):
    codes, (exponents, scale) = below(127, rows, columns), powers_of_two(rows, columns // 32)
    tensors = {"weight": fp8_tensor(codes), "weight_scale_inv": exponents}
    return tensors, {"quant_method": "mxfp8"}, fp8_values(codes) * spread(scale, codes.shape, 1, 32)


def modelopt_mxfp8(rows, columns):
    tensors, _, weight = mxfp8(rows, columns)
    tensors["weight_scale"] = tensors.pop("weight_scale_inv")
    return tensors, {"quant_method": "modelopt", "quant_algo": "MXFP8"}, weight


def gptqmodel_fp8(rows, columns):
    codes, divisor = below(127, rows, columns), 1 / scales(rows // 8, columns // 16).astype("f4")
    settings = {"quant_method": "fp8", "method": "fp8", "format": "float8_e4m3fn", "weight_block_size": [8, 16]}
    settings |= {"weight_scale_method": "block", "weight_scale_semantics": "inverse"}
    weight = fp8_values(codes) / spread(divisor, codes.shape, 8, 16)
    return {"weight": fp8_tensor(codes), "weight_scale_inv": divisor}, settings, weight


def tensorrt_llm(rows, columns):
    codes, scale = below(127, rows, columns), scales(1).astype("f4")
    tensors = {"weight": fp8_tensor(codes), "weights_scaling_factor": scale, "activation_scaling_factor": scale + 1}
    settings = {"quant_algo": "FP8", "group_size": 128, "smoothquant_val": 0.5, "has_zero_point": False}
    return tensors, settings, fp8_values(codes) * scale


def quanto(rows, columns):
    codes, scale = below(256, rows, columns).view("i1"), scales(rows, 1)
    tensors = {"weight._data": codes, "weight._scale": scale, "input_scale": scales(), "output_scale": scales()}
    return tensors, {"quant_method": "quanto", "weights": "int8"}, codes * scale.astype("f4")


def auto_round(rows, columns):
    """In GPTQ's packing of version 2, with settings of its own."""
    codes, zeros, scale = below(256, rows, columns), below(256, columns // 32, rows), scales(columns // 32, rows)
    tensors = {"qweight": packed(codes, 8).T, "qzeros": packed(zeros, 8), "scales": scale}
    settings = {"quant_method": "auto-round", "packing_format": "auto_round", "bits": 4, "group_size": 128}
    weight = (codes - spread(zeros.T, codes.shape, 1, 32)) * spread(scale.T, codes.shape, 1, 32)
    return tensors, settings | {"extra_config": {"m": {"bits": 8, "group_size": 32}}}, weight


def auto_round_nvfp4(rows, columns):
    codes, scale, overall = below(16, rows, columns), below(127, rows, columns // 16), np.array([333], "f4")
    tensors = {
        "weight_packed": packed(codes, 4, "u1"),
        "weight_scale": fp8_tensor(scale),
        "weight_global_scale": overall,
    }
    weight = E2M1[codes] * (1 / overall) * spread(fp8_values(scale), codes.shape, 1, 16)
    return tensors, {"quant_method": "auto-round", "data_type": "nv_fp", "bits": 4, "group_size": 16}, weight


SCHEMES = [fp8, gptq, shuffled_gptq, awq, compressed_tensors, mxfp4, modelopt, bitsandbytes, mlx]
SCHEMES += [
    deepseek_v4_expert,
    mxfp8,
    modelopt_mxfp8,
    gptqmodel_fp8,
    tensorrt_llm,
    quanto,
    auto_round,
    auto_round_nvfp4,
]


# These have no settings.


def comfyui(rows, columns):
    codes, scale = below(127, rows, columns), scales().astype("f4")
    marker = np.frombuffer(b'{"format": "float8_e4m3fn", "full_precision_matrix_mult": true}', "u1")
    return {"weight": fp8_tensor(codes), "weight_scale": scale, "comfy_quant": marker}, {}, fp8_values(codes) * scale


def kohya(rows, columns):
    codes, scale = below(127, rows, columns), scales(rows, columns // 16)
    weight = fp8_values(codes) * spread(scale, codes.shape, 1, 16)
    return {"weight": fp8_tensor(codes), "scale_weight": scale[..., None]}, {}, weight


def modelopt_compressed_int4(rows, columns):
    codes, divisor = below(16, rows, columns), 1 / scales(rows, columns // 32)
    tensors = {"weight": codes[:, ::2] << 4 | codes[:, 1::2], "weight_quantizer._scale": divisor.reshape(-1, 1)}
    weight = (codes - np.float32(8)) / spread(divisor, codes.shape, 1, 32)
    return tensors | {"input_quantizer._amax": scales()}, {}, weight


def config_of(settings):
    return {
        "torch_dtype": "bfloat16",
        "quantization_config" if "quant_method" in settings else "quantization": settings,
    }


def write_quantised(folder, tensors, settings, metadata=None):
    """As the module "m". With no settings it has no configuration."""
    Path(folder).mkdir()
    if settings:
        Path(folder, "config.json").write_text(json.dumps(config_of(settings)))
    named = {f"m.{name}": tensor for name, tensor in tensors.items() if tensor is not None}
    return write_safetensors(Path(folder, "model.safetensors"), named, metadata).parent
