"""Never make these files again: they stand for the packs that people have."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.pack_reader import (
    COPY,
    DIFFERENCE,
    FAST,
    FAST_DIFFERENCE,
    FEATURES,
    NARROW,
    PREDICTED,
    STORED,
    ZSTD,
    Reader,
)
from support.packs import copy_version_1_pack, files_of, restored, version_1_bytes
from support.predicted_reader import BYTE, F8_E4M3, F8_E5M2, Q2_K, QUANTISED, TYPE_NAMES, ZERO
from support.tool import cat, run, tensors_of

VERSION_1_FILES = {
    "empty": False,
    "model.safetensors": "e1f58fa9e76f5e4b",
    "sub": False,
    "sub/noise": "737fea3f7c67884f",
    "sub/notes.txt": "f9fdebe143a514d4",
}
VERSION_2_FILES = {
    "config.json": "f94b9e230387c8bd",
    "empty": False,
    "model.safetensors": "6208ff34a06aae0c",
    "noise": "77ffd3585e5b2bab",
    "nothing": "e3b0c44298fc1c14",
    "run": False,
    "run/config.json": "f94b9e230387c8bd",
    "run/step0.safetensors": "d08882d95cceb64a",
    "run/step1.safetensors": "83d73a5bbf141c6f",
    "run/step2.safetensors": "48cb1d11bf9d37f6",
    "run/step3.safetensors": "cf4821ebd3457579",
}
FAST_FILES = {"first.safetensors": "536583bfaffc6fba", "second.safetensors": "4cd9fffcd73ba5c1"}


def digests(files):
    return {path: data is not False and hashlib.sha256(data).hexdigest()[:16] for path, data in files.items()}


@pytest.fixture
def version_2():
    shutil.copytree(Path(__file__).with_name("version2"), ".", dirs_exist_ok=True)
    copy_version_1_pack()
    return "all.tmpack"


def test_a_version_1_pack_still_opens():
    pack = copy_version_1_pack()
    run("verify", pack)
    assert digests(restored(pack)) == VERSION_1_FILES
    assert tensors_of(pack)["bf16"][:2] == ("BF16", [8192])


def test_a_deflated_chunk_is_read():
    Path("p.tmpack").write_bytes(version_1_bytes(b"text " * 400))
    run("verify", "p.tmpack")
    assert cat("p.tmpack", "files/text") == b"text " * 400


def test_a_version_2_pack_still_opens(version_2):
    run("verify", version_2)
    run("extract", version_2, "files", "out")
    assert digests(files_of("out")) == VERSION_2_FILES
    assert os.path.samefile("out/config.json", "out/run/config.json")
    stamps = [(status.st_mode & 0o777, status.st_mtime_ns) for status in map(os.stat, ["out/noise", "out/empty"])]
    assert stamps == [(0o751, 1_700_000_000_123_456_789), (0o700, 1_700_000_000_123_456_789)]


def test_the_specification_is_enough_to_read_it(version_2):
    assert digests(Reader(version_2).contents()) == VERSION_2_FILES


def test_it_uses_every_feature(version_2):
    reader = Reader(version_2)
    reader.contents()
    root, chunks, differences = reader.root, reader.chunks, reader.differences
    assert set(root.features) == FEATURES - {"fast", "predicted", "plain"} and len(reader.shards) == 3
    assert set(chunks["coding"]) == {STORED, ZSTD, NARROW, DIFFERENCE, COPY}
    layouts = {(chunk.planes, chunk.rotated) for chunk in chunks if chunk.coding == ZSTD}
    assert layouts == {(1, 0), (2, 1), (4, 1), (8, 0)}
    floats, integers = {(1, 2), (2, 7), (2, 10), (4, 23), (8, 52)}, {(1, 0), (2, 0), (4, 0)}
    assert {(how.width, how.mantissa) for how in differences} == floats | integers
    assert {tag for how in differences for tag in how.tags} == {0, 1, 2, 3}
    assert max(how.zeros for how in differences) == 16 and max(how.groups for how in differences) == 8
    assert set(map(reader.cost, chunks)) == {1, 2, 3, 4}
    assert {(chunk.coding, pack.path.name) for chunk in chunks for pack, *_ in reader.overlapped(chunk)} == {
        (DIFFERENCE, "all.tmpack"),
        *((coding, base) for coding in (DIFFERENCE, COPY) for base in ("base.tmpack", "version1.tmpack")),
    }
    assert [base.version_1_manifest is not None for base in root.base_files] == [False, True]
    model = reader.files["model.safetensors"]
    assert len(model.header_chunks) and len(model.sketches) and reader.files["run/config.json"].link
    assert all(entry.stamp is not None for entry in root.files + root.folders)
    assert [folder.path for folder in root.folders] == ["", "empty", "run"]


FAST_PACK = Path(__file__).with_name("version2") / "fast.tmpack"
FAST_PIN = "b6b35d1cfcdcf3140f617b06a8bf07103e0ae6ad92a733089ea1ddcc1f4754bc"


@pytest.mark.parametrize("options", ["verify=on", "verify=sha256", f"pin={FAST_PIN}"])
def test_a_pack_in_the_fast_codings_still_opens(options):
    run("verify", FAST_PACK)
    assert digests(restored(FAST_PACK, "-o", options)) == FAST_FILES


def test_the_fast_pack_uses_every_part_of_the_feature():
    reader = Reader(FAST_PACK)
    assert digests(reader.contents()) == FAST_FILES and "fast" in reader.root.features
    assert {FAST, FAST_DIFFERENCE} <= set(reader.chunks["coding"])
    fast = [chunk for chunk in reader.chunks if chunk.coding == FAST]
    assert {(1, 0), (1, 1), (2, 0), (2, 1), (4, 1), (8, 1)} <= {(chunk.planes, chunk.rotated) for chunk in fast}
    assert any(chunk.planes == 1 and chunk.length > 32768 for chunk in fast), "several blocks, of several runs"
    assert {bits for code in reader.codes for bits in code.levels} == {0, 1, 2, 4, 8}
    assert {code.low_bits for code in reader.codes} >= {0, 1, 2, 3, 4}
    assert {3, 4} <= {tag for how in reader.differences for tag in how.tags}


PREDICTED_PACK = FAST_PACK.with_name("predicted.tmpack")
PREDICTED_PIN = "c628a6f714007ab75dabb6b82a521533f4bb6758fa60bfa2bbd4ef7d6a11030e"
PREDICTED_FILES = {
    "first.gguf": "489617860441610f",
    "first.safetensors": "9514e3982ca5be5f",
    "second.gguf": "7a46469b62dc8f09",
    "second.safetensors": "8de3d58d8dc8cee7",
}


@pytest.mark.parametrize("options", ["verify=on", "verify=sha256", f"pin={PREDICTED_PIN}"])
def test_a_pack_of_predicted_chunks_still_opens(options):
    run("verify", PREDICTED_PACK)
    assert digests(restored(PREDICTED_PACK, "-o", options)) == PREDICTED_FILES


@pytest.fixture(scope="module")
def predicted():
    reader = Reader(PREDICTED_PACK)
    reader.contents()
    return reader


def test_the_specification_is_enough_to_read_predicted_chunks(predicted):
    assert digests(predicted.contents()) == PREDICTED_FILES


def test_the_predicted_pack_uses_every_part_of_the_feature(predicted):
    parts, predictions, types = predicted.root.parts, predicted.predictions, set(range(len(TYPE_NAMES)))
    assert "predicted" in predicted.root.features and not predicted.root.base_files
    assert {how.type for how in predictions} == types - {ZERO}
    assert set(parts["type"]) == types - {Q2_K}, "the coarsest type is the source of no other"
    chunks = [chunk for chunk in predicted.chunks if chunk.coding == PREDICTED]
    padded = [chunk for chunk in chunks if ZERO in predicted.parts_of(chunk)["type"]]
    assert {chunk.type == BYTE for chunk in padded} == {False, True}
    assert {(part.ways, part.rows_per_way) for part in parts} == {(1, 1), (2, 32), (32, 2)}
    assert {how.correction for how in predictions} == {None, 0, 1}
    assert {how.type for how in predictions if how.misses is not None and how.misses.any()} == set(QUANTISED)
    assert any(how.lead and how.tail and len(how.misses) > 262144 for how in predictions)
    assert max(map(predicted.cost, predicted.chunks)) == 6

    fp8 = [how for how in predictions if how.tiles]
    assert {(how.type, how.tiles.through_bf16) for how in fp8} == {(t, b) for t in (F8_E4M3, F8_E5M2) for b in (0, 1)}
    assert any(how.tiles.columns % how.tiles.width for how in fp8), "ragged tiles"
    assert any(how.tiles.first_row and how.tiles.first_column for how in fp8)
    assert all(len(file.landmarks) for file in predicted.root.files)


def test_the_predicted_pack_has_awkward_values(predicted):
    def types_with(condition):
        return {how.type for how in predicted.predictions if how.type != BYTE and np.any(condition(how))}

    every_type, scaled = set(range(BYTE + 1, len(TYPE_NAMES))), {F8_E4M3, F8_E5M2, *QUANTISED}
    assert types_with(lambda how: np.isnan(how.source)) == every_type
    assert types_with(lambda how: np.isinf(how.source)) == every_type
    assert types_with(lambda how: (how.source != 0) & (np.abs(how.source) < 2.0**-126)) >= scaled, "subnormals"
    assert types_with(lambda how: how.source.view("u4") & 0xFFFF == 0x8000) == every_type, "ties for BF16"
    assert types_with(lambda how: how.source.view("u4") & 0x1FFF == 0x1000) >= scaled, "ties for F16"
    assert types_with(lambda how: how.steps is not None and how.source[how.steps == 0] != 0) == scaled - {F8_E5M2}


PLAIN_PACK = FAST_PACK.with_name("plain.tmpack")
PLAIN_PIN = "0af964a0fa65817ecf2eb465c8a6a744a9588ea928d6a986e4869dbebd880dc5"
PLAIN_FILES = {"tuned.safetensors": "b165c7a4a0c79177"}


@pytest.mark.parametrize("options", ["verify=on", "verify=sha256", f"pin={PLAIN_PIN}"])
def test_a_pack_on_a_plain_base_still_opens(options):
    run("verify", PLAIN_PACK)
    assert digests(restored(PLAIN_PACK, "-o", options)) == PLAIN_FILES


def test_the_plain_pack_uses_every_part_of_the_feature():
    reader = Reader(PLAIN_PACK)
    assert digests(reader.contents()) == PLAIN_FILES and "plain" in reader.root.features
    assert [base.plain is not None for base in reader.root.base_files] == [True]
    uses = {(chunk.coding, base.path.name) for chunk in reader.chunks for base, *_ in reader.overlapped(chunk)}
    assert uses == {(FAST_DIFFERENCE, "plain-base.safetensors"), (PREDICTED, "plain-base.safetensors")}
