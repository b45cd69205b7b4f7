"""show, views/png and info's modules."""

import os
import re
import struct
import zlib

import numpy as np
import pytest
from support.models import write_safetensors
from support.tool import cat, refusal, report, run

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(0, 1, (9, 40, 30))
ARRAYS = {
    "f32": NORMAL.astype("f4"),
    "f16": (NORMAL * 20).astype("f2"),
    "f64": NORMAL * 10.0 ** RANDOM.integers(-120, 120, NORMAL.shape),
    "even": (2 + NORMAL / 4).astype("f4"),
    "round": np.where(NORMAL > 1, np.nan, np.where(NORMAL < -1.5, -np.inf, (NORMAL * 8).round() / 4)).astype("f4"),
    "i64": (NORMAL * 2**55).astype("i8"),
    "u8": RANDOM.integers(0, 256, NORMAL.shape, "u1"),
    "bool": NORMAL > 0,
}


@pytest.mark.parametrize("name", ARRAYS)
def test_show_prints_as_numpy_does(name):
    write_safetensors("m", {name: ARRAYS[name]})
    for index in [":", "0", "1,2", "-1, 3, 4", "0:2,:3,8:16", "...,-2", "::-4,5:1:-1,::7", "2,7:99,", "3:3"]:
        assert run("show", "m", f"{name}[{index}]").stdout == str(eval(f"ARRAYS[name][{index}]")) + "\n", index


def test_show_takes_complex_numbers_scalars_and_any_name():
    arrays = {"c": np.array([[1 + 2.5j, -3.25 - 1j]], "c8"), "s[0]": np.array(1e-7, "f4"), "": np.zeros((2, 2))}
    write_safetensors("m", arrays | {"bf16": ("BF16", [2], struct.pack("<2H", 0x3F80, 0x3DCD))})
    for name, array in (arrays | {"bf16": np.array([1, 0.10009766], "f4")}).items():
        assert run("show", "m", name).stdout == f"{array!s}\n"
    for wrong in ["x", "c[2]", "c[0,0,0]", "c[a]", "c[::0]", "c[]", "c[...,...]", "c[1:2:3:4]"]:
        refusal("show", "m", wrong, status=2)


def pixels_of(png):
    """By the specification, with each checksum tested."""
    chunks, at = {}, 8
    while at < len(png):
        (size,) = struct.unpack_from(">I", png, at)
        assert png[at + 8 + size : at + 12 + size] == struct.pack(">I", zlib.crc32(png[at + 4 : at + 8 + size]))
        chunks[png[at + 4 : at + 8]], at = png[at + 8 : at + 8 + size], at + 12 + size
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), "u1").reshape(height, width + 1)
    return np.frombuffer(chunks[b"PLTE"], "u1").reshape(-1, 3)[rows[:, 1:]].tolist()


BLUE, WHITE, RED, GREEN, BLACK = [20, 70, 190], [255, 255, 255], [190, 20, 30], [0, 200, 0], [0, 0, 0]


def test_both_pictures_have_a_diverging_scale_and_mark_what_is_not_finite():
    write_safetensors("m", {"w": np.array([[-2, 0, 2], [np.nan, np.inf, -np.inf]], "f2")})
    assert pixels_of(cat("m", "views/png/w.png")) == [[BLUE, WHITE, RED], [GREEN, BLACK, BLACK]]
    *lines, legend = run("show", "m", "w[:,::2]", "--picture").stdout.splitlines()
    colours = [
        [list(map(int, one.split(";"))) for one in re.findall(r"38;2;(\d+;\d+;\d+)", line)][::4] for line in lines
    ]
    assert colours[::2] == [[BLUE, RED], [GREEN, BLACK]] and legend.startswith("-2 ") and "NaN" in legend


def test_reducing_hides_no_outlier_and_listing_reads_nothing(mount):
    values = np.zeros((3, 400, 1025), "f4")
    values[0, 0, :3], values[1, 0, 4], values[2, 399, 1024] = [1, -5, 2], np.nan, 5
    tree = mount(write_safetensors("m", {"w": values, "vector": values[0, 0]}))
    before = tree.status()["source_bytes_read"]
    sizes = {entry.name: entry.stat().st_size for entry in os.scandir(tree / "views/png")}
    assert tree.status()["source_bytes_read"] == before
    png = (tree / "views/png/w.png").read_bytes()
    expected = np.full((400, 342, 3), 255)
    expected[0, 0], expected[133, 1], expected[-1, -1] = BLUE, GREEN, RED
    assert sizes == {"w.png": len(png)} and pixels_of(png) == expected.tolist()
    run("extract", "m", "views/png", "pictures")


def test_info_folds_repeated_layers():
    names = [f"h.{layer}.{part}" for layer in range(12) for part in ("ln_1.weight", "mlp.weight", "mlp.bias")]
    write_safetensors("m", dict.fromkeys(names, np.zeros(10, "f4")) | {"wte.weight": np.zeros(640, "f2")})
    modules = [(one["name"], one["tensors"], one["parameters"]) for one in report("info", "m")["modules"]]
    assert modules == [("wte", 1, 640), ("h.*.mlp", 24, 240), ("h.*.ln_1", 12, 120)]
    text = run("info", "m").stdout
    assert "240  24.0%  h.*.mlp (24 tensors)" in text and "360 parameters" in text
