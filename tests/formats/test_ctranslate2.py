import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.models import served
from support.tool import cat, refusal, report, run, tensors_of

TYPES = [np.float32, np.int8, np.int16, np.int32, np.float16, ml_dtypes.bfloat16]
CODES = np.arange(-12, 12, dtype="i1").reshape(4, 6)
SCALES = np.array([3, 7, 11, 127], "f4")
INT8 = {"embed/weight": CODES, "embed/weight_scale": SCALES, "num_heads": np.array(8, "i2")}


def name(text):
    return struct.pack("<H", len(text) + 1) + text.encode() + b"\0"


def write_model(arrays, aliases=None, version=6):
    content = struct.pack("<I", version) + name("TransformerSpec") + struct.pack("<II", 7, len(arrays))
    for key, array in arrays.items():
        content += name(key) + struct.pack(f"<B{array.ndim}I", array.ndim, *array.shape)
        sizes = (TYPES.index(array.dtype), array.nbytes) if version >= 4 else (array.itemsize, array.size)
        content += struct.pack("<BI", *sizes) + array.tobytes()
    if version >= 3:
        aliases = aliases or {}
        content += struct.pack("<I", len(aliases)) + b"".join(name(a) + name(b) for a, b in aliases.items())
    Path("m").mkdir(exist_ok=True)
    Path("m/model.bin").write_bytes(content)
    return Path("m/model.bin")


@pytest.mark.parametrize("version", [2, 3, 4, 5, 6])
def test_every_type_of_every_version(version):
    arrays = {f"w{n}": CODES.astype(dtype) for n, dtype in enumerate(TYPES if version >= 4 else TYPES[:3])}
    write_model(arrays, version=version)
    assert tensors_of("m") == served(arrays)
    assert (cat("m", "metadata/spec"), cat("m", "metadata/spec_revision")) == (b"TransformerSpec", b"7")


def test_an_alias_brings_its_scale():
    file = write_model(INT8, {"out/weight": "embed/weight"})
    assert tensors_of(file) == served(INT8 | {"out/weight": CODES, "out/weight_scale": SCALES})


def test_an_alias_of_nothing_is_skipped():
    (skipped,) = report("ls", write_model(INT8, {"out/weight": "gone"}))["skipped"]
    assert skipped["name"] == "out/weight"


def test_codes_are_not_cast_as_if_they_were_weights():
    assert "dequantize" in refusal("convert", write_model(INT8), "out.safetensors", "--dtype", "f16")


def test_a_cut_file_fails_verification():
    file = write_model(INT8)
    file.write_bytes(file.read_bytes()[:-10])
    assert "the file ends inside" in refusal("ls", "m")
    run("verify", file, status=3)


def test_a_size_that_is_not_the_shapes_is_refused():
    file = write_model(INT8)
    file.write_bytes(file.read_bytes().replace(struct.pack("<II", 4, 6), struct.pack("<II", 4, 5)))
    assert "has 24 bytes, which is not 4x5 of I8" in refusal("ls", file)


def test_a_later_format_is_refused_by_its_number():
    assert "format 7 is unknown" in refusal("ls", write_model(INT8, version=7))


def test_integers_are_divided_by_their_scales():
    filters = CODES.reshape(4, 2, 3)
    more = {"conv/weight": filters, "conv/weight_scale": SCALES}
    more |= {"wide/weight": CODES.astype("i2") * 80, "wide/weight_scale": np.array(77, "f4")}
    file = write_model(INT8 | more, {"out/weight": "embed/weight"})
    matrix = CODES / SCALES[:, None]
    expected = {"embed/weight": matrix, "out/weight": matrix, "conv/weight": matrix.reshape(filters.shape)}
    expected |= {"wide/weight": more["wide/weight"] / more["wide/weight_scale"], "num_heads": INT8["num_heads"]}
    assert tensors_of(file, "-o", "dequantize") == served(expected)


def test_awq_and_a_lost_scale_are_refused():
    packed = {"l/weight": CODES.astype("i4"), "l/weight_scale": SCALES, "l/weight_zero": CODES.astype("i4")}
    assert "AWQ" in refusal("ls", write_model(packed), "-o", "dequantize")
    assert "embed/weight" in refusal("ls", write_model(INT8), "-o", "drop=*_scale,dequantize")
