import gzip
import json
import os
import shutil

import numpy as np
import pytest
from support.models import served, weights, write_raw_safetensors, write_sbgli1
from support.tool import cat, flip_bit, refusal, report, run, tensors_of

EVEN = {name: array[:50, :40] for name, array in weights().items()}  # Shards of one size.


def test_opens_from_its_folder_manifest_or_any_shard():
    folder = write_sbgli1("set", weights())
    for source in ("", "manifest.bin", "shard_1"):
        assert tensors_of(folder / source) == served(weights())
    assert cat(folder, "metadata/source_checkpoint_sha256") == b"aa" * 32
    assert cat(folder, "metadata/runtime_config_sha256") == b"bb" * 32


def test_shards_are_told_apart_by_content_not_by_name():
    folder = write_sbgli1("set", EVEN, shard_names=("part1", "part0"))
    (folder / "decoy0").write_bytes(bytes((folder / "part0").stat().st_size))
    assert tensors_of(folder) == served(EVEN)


def test_a_shard_is_found_although_its_first_chunk_is_damaged_or_shared():
    arrays = {"zeros": np.zeros(2000, "f4")} | EVEN
    folder = write_sbgli1("set", arrays, shard_names=("b", "a"))
    flip_bit(folder / "b", 4000)
    damage = report("verify", folder, status=1)["damage"]
    assert [one["tensors"] for one in damage] == [["layer.0.weight"], []]
    assert "set/b: the shard fails its SHA-256 check" in damage[1]["message"]


def test_finding_shards_does_not_read_them_whole(mount):
    arrays = {"w": np.arange(1 << 21, dtype="f4")}
    folder = write_sbgli1("set", arrays, chunk_bytes=1 << 14, shard_names="dcba")
    assert mount(folder).status()["source_bytes_read"] < arrays["w"].nbytes / 10


def test_every_file_may_be_gzipped():
    folder = write_sbgli1("set", weights())
    for path in list(folder.iterdir()):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert tensors_of(folder) == served(weights())


def test_a_missing_shard_is_named_and_may_be_elsewhere():
    folder = write_sbgli1("set", EVEN)
    shutil.copytree(folder, "elsewhere")
    (folder / "shard_1").unlink()
    assert "shard 1 (24000 bytes, SHA-256 " in refusal("ls", folder)
    assert tensors_of(folder, "-o", "shards=elsewhere") == served(EVEN)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("header", 0), 2, "version 2 is unknown"),
        (("header", 1), 2, "not marked little-endian"),
        (("header", 2), 64, "header size is 64"),
        (("header", 3), 1 << 31, "the file ends inside the records"),
        (("header", 6), 2, "storage type 2 is unknown"),
        (("header", 7), 1, "byte 36: reserved"),
        (("header", 10), b"x", "byte 104: reserved"),
        (("tensors", 0, 1), [], "has 0 dimensions"),
        (("tensors", 0, 1), [1] * 9, "has 9 dimensions"),
        (("tensors", 0, 1), [50, 41], "has shape 50x41, but 2000 elements"),
        (("tensors", 0, 3), 4, "2000 elements in 4 bytes"),
        (("tensors", 1, 0), b"layer.0.weight", "two tensors are named"),
        (("tensors", 5, 5), 3, "claims chunks past the table's end"),
        (("tensors", 0, 4), 2, "claims another tensor's chunk"),
        (("tensors", 0, 5), 1, "do not add up"),
        (("chunks", 0, 0), 6, "names a tensor that does not exist"),
        (("chunks", 0, 6), 2, "names a shard that does not exist"),
        (("chunks", 0, 2), (1 << 64) - 1, "reaches past the end of"),
        (("chunks", 1, 2), 0, "do not follow each other"),
        (("chunks", 0, 7), (1 << 64) - 8, "past the end of shard 0"),
        (("shards", 0, 0), 1, "two shard records have the index 1"),
        (("shards", 0, 0), 2, "has the index 2, of only 2 shards"),
    ],
)
def test_enforces_every_rule_when_opening(place, value, message):
    def edit(records):
        for step in place[:-1]:
            records = records[step]
        records[place[-1]] = value

    assert message in refusal("ls", write_sbgli1("set", EVEN, edit=edit) / "manifest.bin")


def test_a_changed_record_fails_the_manifests_hash():
    manifest = write_sbgli1("set", EVEN) / "manifest.bin"
    flip_bit(manifest, 130)
    assert "records fail their SHA-256 check" in refusal("ls", manifest, status=1)


def test_shard_records_may_come_in_any_order():
    assert tensors_of(write_sbgli1("set", weights(), edit=lambda records: records["shards"].reverse())) == served(
        weights()
    )


def write_zeros(sizes):
    """A sparse file with an F32 tensor of each size."""
    header, start = {}, 0
    for number, size in enumerate(sizes):
        header[str(number)] = {"dtype": "F32", "shape": [size // 4], "data_offsets": [start, start := start + size]}
    path = write_raw_safetensors("zeros.safetensors", json.dumps(header).encode())
    os.truncate(path, path.stat().st_size + start)
    return path


def test_no_tensor_is_written_that_the_reference_reader_cannot_hold():
    assert "below 2 GiB" in refusal("convert", write_zeros([2 << 30]), "set", "--to", "sbgli1")


def test_no_shard_is_written_that_the_reference_reader_cannot_hold():
    run("convert", write_zeros([1 << 30, 1 << 30]), "set", "--to", "sbgli1", "--shard-size", "3G")
    assert [os.path.getsize(f"set/shard_00{number}.bin") >> 20 for number in (0, 1)] == [2047, 1]
    shutil.rmtree("set")
