"""Forms of one seeded model: other floats, FP8 and ggml's quantised types.

A form of a tensor is (dtype, shape, bytes), which `write_safetensors` and `write_gguf` take.
"""

import struct
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from support.models import write_safetensors
from support.writers import gguf_header, gguf_string

FLOATS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
FP8 = {"F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E5M2": ml_dtypes.float8_e5m2}
GGML_NUMBERS = {"F32": 0, "F16": 1, "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8, "BF16": 30}
GGML_NUMBERS |= {"Q2_K": 10, "Q3_K": 11, "Q4_K": 12, "Q5_K": 13, "Q6_K": 14}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 0.02, shape).astype("f4")


def model(count=2, rows=256, columns=256, seed=0):
    """Unrelated matrices. The K types need `columns` to be a multiple of 256, and the others of 32."""
    return {f"layer.{i}.weight": array for i, array in enumerate(normal(count, rows, columns, seed=seed))}


def rounded(array, dtype):
    """The values that a float type keeps, as F32."""
    return array.astype(FLOATS[dtype]).astype("f4")


def interleaved(array, heads):
    """The order that llama.cpp gives the rows of Q and K."""
    return array.reshape(heads, 2, -1, array.shape[-1]).swapaxes(1, 2).reshape(array.shape)


def divided(values, divisors):
    """Zero wherever the quotient is not finite."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(values / divisors, nan=0, posinf=0, neginf=0)


def nearest(values, steps, lowest, highest):
    return np.clip(np.floor(divided(values, steps) + np.float32(0.5)), lowest, highest).astype("i4")


def half(values):
    """A column of numbers as F16: their bytes, and their values."""
    halves = values.astype("f2")
    return halves.view("u1"), halves.astype("f4")


def striped(codes, bits, stripe):
    """The low bits of each row's codes. A stripe of bytes is filled from its lowest bits before the next begins."""
    fields = (codes & 2**bits - 1).reshape(len(codes), -1, 8 // bits, stripe)
    return (fields << np.arange(0, 8, bits)[:, None]).sum(2).reshape(len(codes), -1)


def extreme(values):
    """The value of the greatest magnitude along the last axis."""
    return np.take_along_axis(values, np.abs(values).argmax(-1)[..., None], -1)


def small_codes(codes, bits):
    return [striped(codes >> 4, 1, 1)] * (bits == 5) + [striped(codes, 4, 16)]


def eight_bits(array):
    blocks = array.reshape(-1, 32)
    stored, step = half(np.abs(extreme(blocks)) / 127)
    return [stored, nearest(blocks, step, -127, 127)]


def centred(bits, array):
    blocks, zero = array.reshape(-1, 32), 2 ** (bits - 1)
    stored, step = half(extreme(blocks) / -zero)
    return [stored, *small_codes(nearest(blocks, step, -zero, zero - 1) + zero, bits)]


def shifted(bits, array):
    blocks, top = array.reshape(-1, 32), 2**bits - 1
    stored_step, step = half(np.ptp(blocks, axis=1, keepdims=True) / top)
    stored_base, base = half(blocks.min(1, keepdims=True))
    return [stored_step, stored_base, *small_codes(nearest(blocks - base, step, 0, top), bits)]


def centred_groups(array, bits, scale_bits):
    """Returns the bytes of each block's unit, its groups' steps in that unit, and its codes."""
    groups, zero, limit = array.reshape(-1, 16, 16), 2 ** (bits - 1), 2 ** (scale_bits - 1)
    steps = extreme(groups)[..., 0] / -zero
    stored, unit = half(extreme(steps) / -limit)
    scales = nearest(steps, unit, -limit, limit - 1)
    codes = nearest(groups, (unit * scales.astype("f4"))[..., None], -zero, zero - 1) + zero
    return stored, scales, codes.reshape(-1, 256)


def shifted_groups(array, bits, scale_bits, size):
    """Returns the bytes of each block's two units, its groups' steps and depths in those units, and its codes."""
    groups, top, limit = array.reshape(-1, 256 // size, size), 2**bits - 1, 2**scale_bits - 1
    depths = -np.minimum(groups.min(2), 0)
    steps = (groups.max(2) + depths) / top
    (stored_step, step), (stored_depth, depth) = (half(x.max(1, keepdims=True) / limit) for x in (steps, depths))
    scales, minima = nearest(steps, step, 0, limit), nearest(depths, depth, 0, limit)
    raised = groups + (depth * minima.astype("f4"))[..., None]
    codes = nearest(raised, (step * scales.astype("f4"))[..., None], 0, top)
    return np.hstack([stored_step, stored_depth]), scales, minima, codes.reshape(-1, 256)


def two_bit_groups(array):
    units, scales, minima, codes = shifted_groups(array, 2, 4, 16)
    return [scales | minima << 4, striped(codes, 2, 32), units]


def three_bit_groups(array):
    unit, scales, codes = centred_groups(array, 3, 6)
    stored_scales = [striped(scales + 32, 4, 8), striped(scales + 32 >> 4, 2, 4)]
    return [striped(codes >> 2, 1, 32), striped(codes, 2, 32), *stored_scales, unit]


def four_or_five_bit_groups(bits, array):
    units, scales, minima, codes = shifted_groups(array, bits, 6, 32)
    firsts = [numbers[:, :4] | numbers[:, 4:] >> 4 << 6 for numbers in (scales, minima)]
    lasts = scales[:, 4:] & 15 | (minima[:, 4:] & 15) << 4
    return [units, *firsts, lasts, *[striped(codes >> 4, 1, 32)] * (bits == 5), striped(codes, 4, 32)]


def six_bit_groups(array):
    unit, scales, codes = centred_groups(array, 6, 8)
    return [striped(codes, 4, 64), striped(codes >> 4, 2, 32), scales, unit]


# Each rounds to nearest, and gives the columns of bytes that make up its blocks.
QUANTISERS = {
    "Q8_0": eight_bits,
    "Q4_0": partial(centred, 4),
    "Q4_1": partial(shifted, 4),
    "Q5_0": partial(centred, 5),
    "Q5_1": partial(shifted, 5),
    "Q2_K": two_bit_groups,
    "Q3_K": three_bit_groups,
    "Q4_K": partial(four_or_five_bit_groups, 4),
    "Q5_K": partial(four_or_five_bit_groups, 5),
    "Q6_K": six_bit_groups,
}


def form(array, dtype):
    """An F32 array as one of `FLOATS` or `QUANTISERS`."""
    data = array.astype(FLOATS[dtype]) if dtype in FLOATS else np.hstack(QUANTISERS[dtype](array)).astype("u1")
    return dtype, list(array.shape), data.tobytes()


def forms(arrays, dtype):
    return {name: form(array, dtype) for name, array in arrays.items()}


def through_q8_0(array):
    """The values that Q8_0 keeps, as F32."""
    step, codes = eight_bits(array)
    return (step.view("f2").astype("f4") * codes.astype("f4")).reshape(array.shape)


def fp8_forms(arrays, dtype="F8_E4M3", scaling="row", through_bf16=False):
    """Each matrix and its scales. `scaling` is "row", "tensor", or "block" for tiles of 128 by 128.

    With `through_bf16` the scales and the quotients are BF16, as when a BF16 model is divided in its own type.
    """
    tensors, largest = {}, np.float32(ml_dtypes.finfo(FP8[dtype]).max)
    scale_type = "BF16" if through_bf16 else "F32"
    for name, array in arrays.items():
        rows, columns = array.shape
        height, width = {"row": (1, columns), "tensor": (rows, columns), "block": (128, 128)}[scaling]
        padded = np.pad(np.abs(array), [(0, -rows % height), (0, -columns % width)])
        scales = rounded(padded.reshape(len(padded) // height, height, -1, width).max((1, 3)) / largest, scale_type)
        quotients = rounded(divided(array, scales.repeat(height, 0).repeat(width, 1)[:rows, :columns]), scale_type)
        tensors[name] = dtype, [rows, columns], np.clip(quotients, -largest, largest).astype(FP8[dtype]).tobytes()
        scale_name = f"{name}_scale_inv" if scaling == "block" else f"{name}_scale"
        tensors[scale_name] = form(scales.reshape(()) if scaling == "tensor" else scales, scale_type)
    return tensors


def write_gguf(path, tensors):
    records, data = [], bytearray()
    for name, (dtype, shape, content) in tensors.items():
        records.append((name.encode(), shape, GGML_NUMBERS[dtype], len(data)))
        data += content + bytes(-len(content) % 32)
    entries = [(b"general.architecture", 8, gguf_string(b"llama")), (b"general.alignment", 4, struct.pack("<I", 32))]
    Path(path).write_bytes(gguf_header(records, entries) + data)
    return Path(path)


def write_tensors(stem, tensors):
    """Writes STEM.gguf if any form is of a ggml type, or else STEM.safetensors."""
    if any(dtype in QUANTISERS for dtype, *_ in tensors.values()):
        return write_gguf(f"{stem}.gguf", tensors)
    return write_safetensors(f"{stem}.safetensors", tensors)


def write_form(stem, arrays, dtype):
    """Writes a model in any of these types. FP8 gets a scale for each row."""
    return write_tensors(stem, fp8_forms(arrays, dtype) if dtype in FP8 else forms(arrays, dtype))
