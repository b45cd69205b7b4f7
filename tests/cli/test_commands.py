import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.models import served, weights, write_safetensors, write_sbgli1
from support.tool import TOOL, cat, flip_bit, on_terminal, refusal, report, run


def test_info_counts_everything():
    write_safetensors("m", {"w": np.zeros((100, 20), "f4"), "step": np.array(1)}, {"k": "v"})
    info = report("info", "m")
    assert (info["format"], info["tensors"], info["parameters"], info["bytes"]) == ("safetensors", 2, 2001, 8008)
    assert info["types"]["F32"] == {"tensors": 1, "parameters": 2000, "bytes": 8000}
    assert "parameters  2,001\n" in run("info", "m").stdout


def test_ls_sorts_naturally_filters_and_disarms_names():
    write_safetensors("m", {name: np.zeros((2, 3), "f2") for name in ("h.10", "h.2", "x\x1b[2J\n")})
    assert run("ls", "m", "h.*").stdout == "h.2\tF16\t2x3\t12\nh.10\tF16\t2x3\t12\n"
    assert run("ls", "m", "x*").stdout == "x\\x1b[2J\\x0a\tF16\t2x3\t12\n"


def test_ls_fits_the_terminal():
    write_safetensors("m", {"very." * 20 + "long": np.zeros(512, "f4"), "重": np.zeros(1, "f4")})
    assert on_terminal(40, "ls", "m") == [
        "NAME                TYPE  SHAPE     SIZE",
        "…ry.very.very.long  F32   512    2.0 KiB",
        "重                  F32   1          4 B",
    ]


def test_extract_copies_a_file_or_a_folder():
    write_safetensors("m", weights(2) | {"../up": np.ones(1, "u1")})
    run("extract", "m", "tensors", "out")
    assert sorted(os.listdir("out")) == ["%2E.%2Fup", "layer.0.weight", "layer.1.weight"]
    assert Path("out/layer.1.weight").read_bytes() == served(weights(2))["layer.1.weight"][2]
    run("extract", "m", "index.tsv", "out")
    assert "already exists" in refusal("extract", "m", "tensors", "out")
    run("extract", "m", "tensors", "out", "--force")
    assert Path("out/index.tsv").read_bytes() == cat("m", "index.tsv")
    assert len(os.listdir("out")) == 4


def test_verify_reads_the_source_although_the_cache_is_warm():
    folder = write_sbgli1("set", weights())
    run("cache", "warm", folder)
    assert "passed every check" in run("verify", folder).stdout
    for offset in (0, 4000, -1):
        flip_bit(folder / "shard_0", offset)
    damage = report("verify", folder, "-o", "verify=off", status=1)["damage"]
    assert [one["tensors"] for one in damage] == [["layer.0.weight"], ["layer.0.weight"], ["layer.5.weight"], []]


def test_verify_admits_when_there_is_no_checksum():
    assert "no checksums" in run("verify", write_safetensors("m", weights())).stdout


def test_the_cache_is_warmed_measured_and_cleared():
    first, second = (write_sbgli1(f"set{seed}", weights(seed=seed)) for seed in (0, 1))
    size = sum(array.nbytes for array in weights().values())
    assert report("cache", "info", first)["source"] == {"cached_bytes": 0, "cacheable_bytes": size}
    for source in (first, second):
        assert report("cache", "warm", source)["source"]["cached_bytes"] == size
    run("cache", "clear", first)
    assert [report("cache", "info", source)["source"]["cached_bytes"] for source in (first, second)] == [0, size]
    assert report("cache", "clear")["file_bytes"] == 0


def test_a_closed_pipe_ends_quietly():
    write_safetensors("m", weights(1, 1000, 1000))
    result = subprocess.run(f"{TOOL} cat m tensors/layer.0.weight | head -c 4", shell=True, capture_output=True)
    assert (len(result.stdout), result.stderr) == (4, b"")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "tensormount SOURCE MOUNTPOINT"),
        ("verfy m", 2, "neither a command nor a file"),
        ("ls", 2, "SOURCE is required"),
        ("ls m -o cach=off", 2, "-o cach: there is no such option"),
        ("ls m -o memory=lots", 2, '"lots" is not a size'),
        ("ls m -o threads=0", 2, "a number from 1 to 1024"),
        ("ls m -o verify=no", 2, "on, off or sha256"),
        ("convert m out --to onnx", 2, "onnx"),
        ("convert m out --to marian --shard-size 1G", 2, "marian has no shards"),
        ("convert m out --to sbgli1 --compression zstd", 2, "it wraps a single file"),
        ("cat m tensors", 2, "is a folder"),
        ("cat m tensors/nothing", 3, 'has no "tensors/nothing"'),
        ("ls nothing", 3, "nothing: cannot open it: No such file"),
        ("ls /dev/null", 3, "not a regular file"),
        ("extract m tensors nowhere/out", 3, "nowhere/out: cannot create it"),
        ("unmount .", 3, "no model is mounted here"),
    ],
)
def test_mistakes_get_one_line_and_their_status(arguments, status, message):
    write_safetensors("m", weights(1))
    assert message in refusal(*arguments.split(), status=status)
