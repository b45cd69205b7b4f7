"""Shard sets as people really have them, and files that downloading again would not mend."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import write_dcp
from support.frameworks import write_bundle
from support.models import served, weights, write_safetensors, write_sbgli1, write_sharded
from support.tool import refusal, report, run, tensors_of
from support.writers import gguf_header, message

ARRAYS = weights(6, 8, 8)
INDEX = Path("set/model.safetensors.index.json")
SHARDS = [Path(f"set/model-0000{number}-of-00003.safetensors") for number in (1, 2, 3)]


@pytest.fixture
def weight_map():
    write_sharded("set", ARRAYS)
    return json.loads(INDEX.read_text())["weight_map"]


def write_index(weight_map):
    INDEX.write_text(json.dumps({"weight_map": weight_map}))


def test_a_complete_set_needs_no_index(weight_map):
    INDEX.unlink()
    assert tensors_of("set") == tensors_of(SHARDS[1]) == served(ARRAYS) and len(report("verify", "set")["models"]) == 1
    SHARDS[1].unlink()
    assert SHARDS[1].name in refusal("ls", "set") and "left out" in refusal("convert", SHARDS[0], "out.gguf")


def test_an_index_with_none_of_its_shards_gives_way_to_the_same_model(weight_map):
    write_index({name: file.replace("00003.", "00005.") for name, file in weight_map.items()})
    for source in ["set", INDEX]:
        assert tensors_of(source) == served(ARRAYS) and "none of its shards" in run("ls", source).stderr
    assert report("verify", "set")["tensors"] == len(ARRAYS)
    for shard in SHARDS:
        shard.unlink()
    write_safetensors("set/other.safetensors", weights(1))
    assert "is missing" in run("ls", "set", status=3).stderr
    write_safetensors("set/model.safetensors", ARRAYS)
    assert tensors_of("set") == served(ARRAYS)


@pytest.mark.parametrize("names", [["layer.1.weight"], ["layer.4.weight", "layer.5.weight"]])
def test_what_an_index_omits_is_served(weight_map, names):
    write_index({name: file for name, file in weight_map.items() if name not in names})
    assert tensors_of("set") == tensors_of(SHARDS[2]) == served(ARRAYS) and names[0] in run("ls", "set").stderr
    assert len(report("verify", "set")["models"]) == 1


def test_a_shard_that_is_neither_named_nor_there(weight_map):
    write_index({name: file for name, file in weight_map.items() if file != SHARDS[2].name})
    SHARDS[2].unlink()
    assert SHARDS[2].name in refusal("verify", "set", status=1)
    INDEX.write_text(json.dumps(json.loads(INDEX.read_text()) | {"metadata": {"total_size": 1216}}))
    run("verify", "set")


def test_a_tensor_in_another_shard_than_the_index_says(weight_map):
    write_index(weight_map | {"layer.1.weight": SHARDS[2].name})
    assert tensors_of("set") == served(ARRAYS) and "stale" in run("verify", "set").stderr


def onnx_set():
    os.mkdir("set")
    tensor = message((1, 4), (2, 2), (8, "w"), (13, message((1, "location"), (2, "w.data"))), (14, 1))
    Path("set/m.onnx").write_bytes(message((1, 9), (7, message((5, tensor)))))
    Path("set/w.data").write_bytes(b"abcd")
    return "set", "set/w.data"


def packed_set():
    run("pack", write_safetensors("m", weights(6, 512, 512)), "p.tmpack", "--shard-size", "2M")
    return "p.tmpack", "p.tmpack.001"


SETS = {
    "index": lambda: (write_sharded("set", ARRAYS) and "set", SHARDS[1]),
    "onnx": onnx_set,
    "tensorflow": lambda: (write_bundle("set/c", weights(1, 2, 2)), "set/c.data-00000-of-00001"),
    "dcp": lambda: (write_dcp("set", ARRAYS), max(Path("set").glob("*.distcp"))),
    "sbgli1": lambda: (write_sbgli1("set", ARRAYS, 256) and "set", "set/shard_1"),
    "pack": packed_set,
}


@pytest.mark.parametrize("kind", SETS)
def test_a_pointer_anywhere_in_a_set(kind):
    source, member = SETS[kind]()
    digest = hashlib.sha256(Path(member).read_bytes()).hexdigest()
    Path(member).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 999\n")
    assert "git lfs pull" in run("ls", source, status=None).stderr


@pytest.mark.parametrize("suffixes", [".part1of2 .part2of2", ".001 .002", ".aa .ab", "-split-a -split-b"])
@pytest.mark.parametrize("kind", ["index", "onnx", "dcp"])
def test_pieces_anywhere_in_a_set(kind, suffixes):
    source, member = SETS[kind]()
    content = Path(member).read_bytes()
    os.remove(member)
    for suffix, piece in zip(suffixes.split(), [content[:-2], content[-2:]], strict=True):
        Path(f"{member}{suffix}").write_bytes(piece)
    assert "`cat`" in run("ls", source, status=3).stderr


def test_a_cut_file_among_numbered_ones_is_no_piece():
    for name in ["step.100", "step.200"]:
        write_safetensors(name, ARRAYS)
    os.truncate("step.100", 900)
    assert "download" in refusal("ls", "step.100")


@pytest.mark.parametrize("kind", ["safetensors", "gguf", "marian", "npy", "onnx"])
def test_what_follows_a_model_is_never_passed_over(kind):
    if kind == "npy":
        np.save("m.npy", ARRAYS["layer.0.weight"])
    elif kind == "onnx":
        Path("m.onnx").write_bytes(message((1, 9), (7, message((5, message((1, 1), (2, 2), (9, b"x")))))))
    else:
        run("convert", write_safetensors("source", ARRAYS), f"m.{kind}", "--to", kind)
    content = Path(f"m.{kind}").read_bytes()
    Path("junk").write_bytes(content + b"<html>")
    assert f"truncate -s {len(content)}" in run("ls", "junk", status=None).stderr
    Path("joined").write_bytes(content + (content if kind != "npy" else gguf_header([])))
    assert f"head -c {len(content)}" in refusal("convert", "joined", "out.safetensors")


def test_parts_of_a_gguf_that_were_joined():
    split = [(b"split.count", 2, b"\2\0")]
    Path("m.gguf").write_bytes(gguf_header([], split) + gguf_header([], split))
    shutil.copy("m.gguf", "m-00001-of-00002.gguf")
    assert all("must not be" in refusal("ls", name) for name in ["m.gguf", "m-00001-of-00002.gguf"])
