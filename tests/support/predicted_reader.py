"""The predicted coding, written from docs/pack-format.md and schemas/pack.fbs alone.

Every operand is binary32, and NumPy rounds each operation on its own.
"""

import struct
from collections import namedtuple
from types import SimpleNamespace

import ml_dtypes
import numpy as np

TYPE_NAMES = ["Zero", "Byte", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2"]
TYPE_NAMES += ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
ZERO, BYTE, F32, F16, BF16, F8_E4M3, F8_E5M2, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K = range(17)
FLOATS = {F32: np.float32, F16: np.float16, BF16: ml_dtypes.bfloat16}
FLOATS |= {F8_E4M3: ml_dtypes.float8_e4m3fn, F8_E5M2: ml_dtypes.float8_e5m2}
LARGEST = {F8_E4M3: np.float32(448), F8_E5M2: np.float32(57344)}
MISSES_IN_A_STRING = 262144

# `fields` hold a code, lowest bits first: each is the (o, k, L) of the specification's `bits`.
# `scale_fields` are (first byte, bytes).
Layout = namedtuple("Layout", "size elements group zero fields scale_fields")
ONE_HALF, TWO_HALVES = [(0, 1), (1, 1)], [(0, 1), (1, 1), (2, 1), (3, 1)]
SIX_BIT_SCALES = [*TWO_HALVES, (4, 4), (8, 4), (12, 4)]
QUANTISED = {
    Q8_0: Layout(34, 32, 32, 128, [(2, 8, 32)], ONE_HALF),
    Q4_0: Layout(18, 32, 32, 8, [(2, 4, 16)], ONE_HALF),
    Q4_1: Layout(20, 32, 32, 0, [(4, 4, 16)], TWO_HALVES),
    Q5_0: Layout(22, 32, 32, 16, [(6, 4, 16), (2, 1, 1)], ONE_HALF),
    Q5_1: Layout(24, 32, 32, 0, [(8, 4, 16), (4, 1, 1)], TWO_HALVES),
    Q2_K: Layout(84, 256, 16, 0, [(16, 2, 32)], [(80, 1), (81, 1), (82, 1), (83, 1), (0, 16)]),
    Q3_K: Layout(110, 256, 16, 4, [(32, 2, 32), (0, 1, 32)], [(108, 1), (109, 1), (96, 8), (104, 4)]),
    Q4_K: Layout(144, 256, 32, 0, [(16, 4, 32)], SIX_BIT_SCALES),
    Q5_K: Layout(176, 256, 32, 0, [(48, 4, 32), (16, 1, 32)], SIX_BIT_SCALES),
    Q6_K: Layout(210, 256, 16, 32, [(0, 4, 64), (128, 2, 32)], [(208, 1), (209, 1), (192, 16)]),
}
# {type: (bytes, elements)}
BLOCKS = {ZERO: (1, 1), BYTE: (1, 1)} | {kind: (np.dtype(dtype).itemsize, 1) for kind, dtype in FLOATS.items()}
BLOCKS |= {kind: layout[:2] for kind, layout in QUANTISED.items()}

Tiles = namedtuple("Tiles", "through_bf16 columns width height first_row first_column")


def places(o, k, stripe, count):
    """The byte and the shift of each of `count` fields."""
    i, n = np.arange(count), 8 // k
    return o + i // (n * stripe) * stripe + i % stripe, (i // stripe % n * k).astype("u1")


def bits(blocks, o, k, stripe, count):
    at, shift = places(o, k, stripe, count)
    return (blocks[:, at] >> shift & 2**k - 1).astype("i2")


def steps_and_bases(kind, blocks):
    """One of each for every element. The bases are None in a type that has none."""

    def half(o):
        return blocks[:, o : o + 2].copy().view("<f2").astype("f4")

    def times(o, integers):
        return half(o) * integers.astype("f4")

    b, base = blocks, None
    if kind == Q2_K:
        step, base = times(80, b[:, :16] & 15), -times(82, b[:, :16] >> 4)
    elif kind == Q3_K:
        step = times(108, bits(b, 96, 4, 8, 16) + 16 * bits(b, 104, 2, 4, 16) - 32)
    elif kind in (Q4_K, Q5_K):
        step = times(0, np.hstack([b[:, 4:8] & 63, (b[:, 12:16] & 15) + 16 * (b[:, 4:8] >> 6)]))
        base = -times(2, np.hstack([b[:, 8:12] & 63, (b[:, 12:16] >> 4) + 16 * (b[:, 8:12] >> 6)]))
    elif kind == Q6_K:
        step = times(208, b[:, 192:208].view("i1"))
    else:
        step, base = half(0), half(2) if kind in (Q4_1, Q5_1) else None
    group = QUANTISED[kind].group
    return step.repeat(group, 1), None if base is None else base.repeat(group, 1)


def values_of(kind, data):
    if kind in FLOATS:
        return np.frombuffer(data, FLOATS[kind]).astype("f4")
    layout = QUANTISED[kind]
    blocks, codes, shift = np.frombuffer(data, "u1").reshape(-1, layout.size), 0, 0
    for o, k, stripe in layout.fields:
        codes, shift = codes + (bits(blocks, o, k, stripe, layout.elements) << shift), shift + k
    step, base = steps_and_bases(kind, blocks)
    values = step * ((codes ^ 128 if kind == Q8_0 else codes) - layout.zero).astype("f4")
    return (values if base is None else values + base).ravel()


def part_size(part):
    """Checks a part, and returns how many bytes of its file it has."""
    size, elements = BLOCKS[part["type"]]
    row, skip, count = int(part["row"]), int(part["skip"]), int(part["count"])
    group = row * int(part["ways"]) * int(part["rows_per_way"])
    assert 1 <= group <= 2**26 and skip < group and count >= 1 and row % elements == 0
    return 0 if part["type"] == ZERO else -(-(skip + count) // group) * group // elements * size


def elements_of(part, data, chunk_type):
    """What a part gives: bytes to a chunk of type Byte, and values to any other."""
    if part["type"] == ZERO:
        return np.zeros(part["count"], "u1" if chunk_type == BYTE else "f4")
    assert (part["type"] == BYTE) == (chunk_type == BYTE)
    elements = np.frombuffer(data, "u1") if chunk_type == BYTE else values_of(part["type"], data)
    ways, rows_per_way = int(part["ways"]), int(part["rows_per_way"])
    r = np.arange(ways * rows_per_way)
    reordered = elements.reshape(-1, len(r), part["row"])[:, r % ways * rows_per_way + r // ways]
    return reordered.ravel()[part["skip"] :][: part["count"]]


def without_nans(values):
    return np.where(np.isnan(values), np.float32(0), values)


def corrected(guess, stream, how):
    (how.correction,) = stream.take(1)
    assert how.correction in (0, 1)
    return stream.difference(guess.tobytes()) if how.correction else guess.tobytes()


def guess_fp8(kind, source, stream, how):
    tiles = how.tiles = Tiles(*struct.unpack("<B5I", stream.take(21)))
    assert tiles.through_bf16 in (0, 1) and tiles.width
    assert tiles.first_row < tiles.height and tiles.first_column < tiles.columns
    rows, columns = np.divmod(tiles.first_column + np.arange(len(source)), tiles.columns)
    bands, in_a_band = (tiles.first_row + rows) // tiles.height, -(-tiles.columns // tiles.width)
    count = (int(bands[-1]) + 1) * in_a_band
    assert count <= 2**20
    scales = np.stack([stream.string(count) for _ in range(4)], axis=1).view("<f4").ravel()
    how.steps = scales[bands * in_a_band + columns // tiles.width]
    quotients = without_nans(source / how.steps)
    if tiles.through_bf16:
        quotients = quotients.astype(FLOATS[BF16]).astype("f4")
    return np.clip(quotients, -LARGEST[kind], LARGEST[kind]).astype(FLOATS[kind])


def decode_quantised(kind, source, stream, how):
    layout = QUANTISED[kind]
    x = source.reshape(-1, layout.elements)
    blocks = np.zeros((len(x), layout.size), "u1")
    for first, size in layout.scale_fields:
        blocks[:, first : first + size] = stream.string(len(x) * size).reshape(-1, size)
    starts = range(0, x.size, MISSES_IN_A_STRING)
    how.misses = np.concatenate([stream.string(min(MISSES_IN_A_STRING, x.size - start)) for start in starts])
    step, base = steps_and_bases(kind, blocks)
    code_bits, m = sum(k for _, k, _ in layout.fields), how.misses.reshape(x.shape).astype("i2")

    factor = np.where(step == 0, np.float32(0), np.float32(2) / step)
    w = (x - (np.float32(0) if base is None else base)) * factor + np.float32(2 * layout.zero + 1)
    h = np.where(w > 0, np.floor(np.minimum(w, np.float32(2 ** (code_bits + 1) - 1))), 0).astype("i2")
    codes = np.where(h & 1, h // 2 + m, h // 2 - m) % 2**code_bits
    how.steps = step.ravel()

    codes = (codes ^ 128 if kind == Q8_0 else codes).astype("u1")
    for o, k, stripe in layout.fields:
        at, shifts = places(o, k, stripe, layout.elements)
        for shift in np.unique(shifts):
            blocks[:, at[shifts == shift]] |= (codes[:, shifts == shift] & 2**k - 1) << shift
        codes = codes >> k
    return blocks.tobytes()


@np.errstate(all="ignore")
def decode_predicted(chunk, parts, stream):
    """Returns the bytes and how they were coded.

    `parts` are pairs of a part and its bytes. `stream` gives the stored bytes: raw, as strings or as a difference.
    """
    kind, lead = int(chunk["type"]), int(chunk["lead"])
    size, elements = BLOCKS[kind]
    count, tail = divmod(int(chunk["length"]) - lead, size)
    assert parts and kind != ZERO and count >= 1 and chunk["length"] <= 1 << 20 and chunk["reference_file"] == 0
    source = np.concatenate([elements_of(part, data, kind) for part, data in parts])
    assert len(source) == count * elements
    how = SimpleNamespace(type=kind, lead=lead, tail=tail, source=source)
    how.correction = how.tiles = how.steps = how.misses = None
    before, after = stream.take(lead), stream.take(tail)
    if kind in QUANTISED:
        blocks = decode_quantised(kind, source, stream, how)
    elif kind in LARGEST:
        blocks = corrected(guess_fp8(kind, source, stream, how), stream, how)
    else:
        blocks = corrected(source if kind == BYTE else without_nans(source).astype(FLOATS[kind]), stream, how)
    return before + blocks + after, how
