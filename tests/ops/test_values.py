import hashlib
from pathlib import Path

import numpy as np
import pytest
from support.models import marian_bytes, served, weights, write_safetensors
from support.tool import on_terminal, refusal, report, run, tensors_of

NAN, INF = float("nan"), float("inf")
TILED = (b"tiled", 0x11001, [1], b"a\0\0\x80\x3f")


def floats(*values):
    return np.array(values, "f4")


def test_diff_reports_each_kind_of_change():
    same = {"same": floats(NAN, INF, 0)}
    write_safetensors(
        "a", same | {"gone": floats(1), "shape": floats(1), "type": floats(1), "w": floats(3, 4)}, {"k": "1"}
    )
    changed = {"new": floats(1), "shape": floats(1, 2), "type": np.ones(1, "f2"), "w": floats(3, 4.5)}
    write_safetensors("b", {"same": floats(-NAN, INF, -0.0)} | changed, {"k": "2"})
    assert run("diff", "a", "b", status=1).stdout.splitlines() == [
        "gone\tremoved\t-\t-\t-",
        "new\tadded\t-\t-\t-",
        "shape\t1 -> 2\t-\t-\t-",
        "type\tF32 -> F16\t-\t-\t-",
        "w\tvalues\t50%\t0.5\t0.1",
        'metadata "k": "1" -> "2"',
        "1 tensor equal, 3 changed, 1 added, 1 removed; 1 metadata key changed",
    ]
    assert report("diff", "a", "b", "type", "--ignore-dtype", "--ignore-metadata")["equal"]
    assert report("diff", "a", "b", "--sort", "error", status=1)["tensors"][0]["name"] == "w"


@pytest.mark.parametrize(
    ("a", "b", "options", "status"),
    [
        (floats(100), floats(101), "--atol 1", 0),
        (floats(100), floats(101), "--atol 0.9", 1),
        (floats(100), floats(101), "--rtol 0.01", 0),
        (floats(1), floats(NAN), "--atol 1e30", 1),
        (floats(INF), floats(-INF), "--rtol 1", 1),
        (np.array([1 << 62]), np.array([(1 << 62) + 1]), "", 1),
        (np.array([1j], "c8"), np.array([1.5j], "c8"), "--atol 0.5", 0),
    ],
)
def test_tolerances(a, b, options, status):
    report("diff", write_safetensors("a", {"w": a}), write_safetensors("b", {"w": b}), *options.split(), status=status)


def test_diff_suggests_the_prefix_to_strip():
    write_safetensors("a", weights())
    write_safetensors("b", {f"module.{name}": array for name, array in weights().items()})
    assert "try -o strip_prefix=module.\n" in run("diff", "a", "b", status=1).stderr
    run("diff", "a", "b", "-o", "strip_prefix=module.")


def test_what_cannot_be_decoded_is_compared_as_bytes_and_never_called_clean():
    Path("a").write_bytes(marian_bytes([TILED]))
    Path("b").write_bytes(marian_bytes([(*TILED[:3], b"b" + TILED[3][1:])]))
    run("diff", "a", "a")
    assert "one kind of processor" in report("diff", "a", "b", status=1)["tensors"][0]["not_compared"]
    assert [report("stats", "a")[key] for key in ("clean", "unchecked")] == [0, 1]
    assert "cannot become F32" in refusal("convert", "a", "out", "--to", "marian", "--dtype", "f32")


def test_stats_agree_with_numpy():
    array = np.random.default_rng(0).normal(1e6, 2, (700, 1000))
    array[:70] = np.round(array[:70])
    (stats,) = report("stats", write_safetensors("m", {"w": array}))["tensors"]
    assert [stats[key] for key in ("min", "max", "mean", "std")] == pytest.approx(
        [array.min(), array.max(), array.mean(), array.std()], rel=1e-10
    )
    assert stats["histogram"] == np.histogram(array, 16)[0].tolist()


def test_stats_find_the_first_bad_element():
    bad = np.zeros((600, 1000), "f2")
    bad[[599, 400], [1, 7]] = NAN, INF
    write_safetensors(
        "m", {"bad": bad, "mask": floats(0, -INF), "fine": floats(1), "all": floats(NAN), "none": floats()}
    )
    found = report("stats", "m", "--nonfinite")
    assert [(t["name"], t["nan"], t["inf"], t["first_nonfinite"], t["max"]) for t in found["tensors"]] == [
        ("all", 1, 0, [0], None),
        ("bad", 1, 1, [400, 7], 0),
        ("mask", 0, 1, [1], 0),
    ]
    run("stats", "m", "--check", status=1)
    assert run("stats", "m", "mask", "--check").stdout == "mask\t0\t0\t0\t0\t50.0%\t0\t1\tfirst at [1]\n"
    lines = on_terminal(80, "stats", "m")
    assert lines[2].startswith("\x1b[1;31mbad") and "█" in lines[3] and len(lines[3]) <= 80


def test_ls_hashes_tensors():
    expected = [hashlib.sha256(array).hexdigest() for array in weights().values()]
    write_safetensors("m", weights())
    assert [line.split("\t")[-1] for line in run("ls", "m", "--sha256").stdout.splitlines()] == expected
    assert [tensor["sha256"] for tensor in report("ls", "m", "--sha256")["tensors"]] == expected


@pytest.mark.filterwarnings("ignore:overflow")
def test_convert_rounds_weights_as_numpy_does_and_leaves_counters_alone():
    random = np.random.default_rng(0)
    arrays = {"w": random.normal(size=9000) * 2.0 ** random.integers(-30, 20, 9000), "step": np.array(7)}
    run(
        "convert",
        write_safetensors("m", arrays),
        "out",
        "--to",
        "safetensors",
        "--dtype",
        "f16",
        "--keep-going",
        status=1,
    )
    assert tensors_of("out") == served(arrays | {"w": arrays["w"].astype("f2")})
    assert "gets shape 1" in run("convert", "m", "set", "--to", "sbgli1", "--dtype", "f32").stderr
    assert tensors_of("set") == served({"w": arrays["w"].astype("f4"), "step": floats(7)})


def test_convert_will_not_round_an_integer():
    write_safetensors("m", {"seed": np.array([(1 << 24) + 1])})
    assert 'cannot hold every value of tensor "seed"' in refusal(
        "convert", "m", "set", "--to", "sbgli1", "--dtype", "f32"
    )
