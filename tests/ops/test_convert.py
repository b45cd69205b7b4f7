import gzip
import hashlib
import json
import os
import resource
import struct
import zlib
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
import zstandard
from flatbuffers.number_types import Int8Flags, Int64Flags
from safetensors import safe_open
from safetensors.numpy import load, load_file
from support.models import served, weights, write_safetensors, write_sbgli1
from support.tool import cat, flip_bit, refusal, report, run, tensors_of

MIXED = {"b": np.arange(3, dtype="i1"), "a": np.arange(3, dtype="f8"), "scalar": np.array(1, "f2")}


@pytest.mark.parametrize(
    "arguments",
    [
        "safetensors --shard-size 30K",
        "safetensors --compression zstd",
        "marian --compression deflate",
        "sbgli1 --shard-size 10K",
        "modelcontainer",
        "modelcontainer --compression deflate",
        "modelcontainer --compression zstd --shard-size 30K",
    ],
)
def test_tensors_survive_a_conversion_and_the_way_back(arguments):
    arrays = weights() if "sbgli1" in arguments else weights() | MIXED | {"empty": np.zeros((2, 0), "i4")}
    run("convert", write_safetensors("m", arrays), "out", "--to", *arguments.split())
    assert tensors_of("out") == served(arrays)
    assert (len(report("info", "out")["files"]) > 2) == ("--shard-size" in arguments)
    run("verify", "out")
    run("convert", "out", "back", "--to", "safetensors")
    assert served(load_file("back")) == served(arrays)


@pytest.mark.parametrize(
    ("compression", "unpack"),
    [("deflate", gzip.decompress), ("zstd", lambda data: zstandard.ZstdDecompressor().stream_reader(data).read())],
)
def test_wrapped_output_is_ordinary_gzip_or_zstd(compression, unpack):
    arrays = weights(2, 900, 700)
    run("convert", write_safetensors("m", arrays), "out", "--to", "safetensors", "--compression", compression)
    assert served(load(unpack(Path("out").read_bytes()))) == served(arrays)


def test_a_safetensors_set_is_what_its_library_expects():
    run("convert", write_safetensors("m", weights(), {"k": "v"}), "out", "--to", "safetensors", "--shard-size", "30K")
    weight_map = json.loads(Path("out/model.safetensors.index.json").read_text())["weight_map"]
    for name, array in weights().items():
        with safe_open(f"out/{weight_map[name]}", "np") as shard:
            assert shard.metadata() == {"k": "v"} and np.array_equal(shard.get_tensor(name), array)


def test_sbgli1_output_has_the_right_hashes():
    run("convert", write_sbgli1("set", weights(1)), "out", "--to", "sbgli1")
    manifest, shard = Path("out/manifest.bin").read_bytes(), Path("out/shard_000.bin").read_bytes()
    assert shard == weights(1)["layer.0.weight"].tobytes()
    assert manifest[40:104] == b"\xaa" * 32 + b"\xbb" * 32
    digest = hashlib.sha256(shard).digest()
    chunk = struct.pack("<IIQQIIIQ32s", 0, 0, 0, 64 * 48, 0, 64, 0, 0, digest)
    assert (
        manifest[-152:]
        == chunk + struct.pack("<IQ32s", 0, len(shard), digest) + hashlib.sha256(manifest[128:-32]).digest()
    )


def test_container_output_is_what_the_flatbuffers_library_reads():
    def table_at(data, offset=0):
        return flatbuffers.table.Table(data, offset + struct.unpack_from("<I", data, offset)[0])

    def first_of(table, slot):
        return table_at(table.Bytes, table.Vector(table.Offset(4 + 2 * slot)))

    array = weights(1)["layer.0.weight"]
    run("convert", write_safetensors("m", {"w": array}), "out", "--to", "modelcontainer", "--compression", "deflate")
    data = Path("out").read_bytes()
    section = first_of(table_at(data), 1)
    size, offset, checksum = (section.GetSlot(4 + 2 * slot, 0, Int64Flags) for slot in (1, 3, 4))
    assert zlib.crc32(data[offset : offset + size]) == checksum
    entry = first_of(table_at(zlib.decompress(data[offset : offset + size])), 0)
    stored = table_at(entry.Bytes, entry.Pos + entry.Offset(6))
    assert stored.GetVectorAsNumpy(Int64Flags, stored.Offset(4)).tolist() == [2, 64, 48, 48, 1, 8192, 1, 99]
    assert stored.GetVectorAsNumpy(Int8Flags, stored.Offset(6)).tobytes() == array.tobytes()


def test_metadata_is_carried_over_or_warned_of():
    write_safetensors("m", weights(1), {"author": "me"})
    assert run("convert", "m", "container", "--to", "modelcontainer").stderr == ""
    assert cat("container", "metadata/author") == b"me"
    assert 'cannot hold 1 metadata key: "author"' in run("convert", "container", "marian", "--to", "marian").stderr


@pytest.mark.parametrize(
    ("target", "tensor", "reason"),
    [
        ("marian", ("BF16", [1], b"ab"), "it has no type BF16"),
        ("sbgli1", ("F16", [1], b"ab"), "it has no type F16"),
        ("sbgli1", ("F32", [], b"abcd"), "its tensors have 1 to 8 dimensions"),
        ("sbgli1", ("F32", [0], b""), "it has no empty tensors"),
        ("modelcontainer", ("C64", [1], bytes(8)), "it has no type C64"),
    ],
)
def test_refuses_by_name_what_the_target_cannot_hold(target, tensor, reason):
    write_safetensors("m", weights(1) | {"odd": tensor})
    assert f'cannot hold tensor "odd": {reason}' in refusal("convert", "m", "out", "--to", target)
    assert os.listdir() == ["m"]


def test_nothing_is_overwritten_without_force_and_the_source_never():
    write_safetensors("m", weights(1))
    Path("out").write_text("precious")
    assert "--force" in refusal("convert", "m", "out", "--to", "marian")
    assert Path("out").read_text() == "precious"
    run("convert", "m", "out", "--to", "marian", "--force")
    assert tensors_of("out") == served(weights(1))
    assert "part of the model being read" in refusal("convert", "m", "m", "--to", "marian", "--force")


def test_a_failure_midway_leaves_nothing():
    folder = write_sbgli1("set", weights())
    small_files = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))}
    failed = run("convert", folder, "out", "--to", "marian", "-o", "cache=off", status=3, **small_files)
    assert "out: cannot write it" in failed.stderr
    flip_bit(folder / "shard_1", -1)
    assert "fails its SHA-256" in refusal("convert", folder, "out", "--to", "sbgli1", "-o", "cache=off", status=1)
    assert os.listdir() == ["set"]
