"""Which checks a read makes, and what a pin adds to them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.models import weights, write_sharded
from support.pack_reader import COPY, FAST, Reader, fast_hash, leaf_hash
from support.packs import bf16, pack_model, tuned
from support.tool import assert_eio, cat, flip_bit, refusal, report, run

WEIGHTS = weights(2, 512, 512)
NAME = "layer.0.weight"


def pin_of(pack):
    return "pin=" + report("info", pack)["pin"]


def largest_chunk(reader):
    return reader.chunks[reader.chunks["length"].argmax()]


def test_integrity_names_the_check():
    pack = pack_model("m", WEIGHTS)
    expected = {"verify=on": "xxh3", "verify=sha256": "sha256", pin_of(pack): "sha256", "verify=off": "none"}
    for option, name in expected.items():
        assert report("info", pack, "-o", option)["integrity"] == {name: 2}
        assert {one["integrity"] for one in json.loads(cat(pack, "index.json", "-o", option))["tensors"]} == {name}


@pytest.mark.parametrize("flags", [[], ["--smallest"]], ids=str)
def test_sha256_is_checked_where_it_is_promised(mount, flags):
    """Only the manifest's SHA-256 of a chunk is wrong here, so nothing else can notice."""
    reader = Reader(pack := pack_model("m", WEIGHTS, *flags))
    largest_chunk(reader)["stored_hash"] = bytes(32)
    reader.reseal()
    assert cat(pack, f"tensors/{NAME}") == WEIGHTS[NAME].tobytes()
    tree = mount(pack)
    with open(os.open(tree / "tensors" / NAME, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 4096, 900_000) == WEIGHTS[NAME].tobytes()[900_000:][:4096]
    tree.unmount()
    for option in ["verify=sha256", "cache=all", pin_of(pack)]:  # Whatever that random read has left in the cache.
        assert "SHA-256" in run("cat", pack, f"tensors/{NAME}", "-o", option, status=1).stderr
    for command in [["verify", pack], ["pack", pack, "again.tmpack"], ["repair", pack]]:
        result = run(*command, status=1)
        assert "SHA-256" in result.stdout + result.stderr


def test_pack_and_info_give_the_same_pin():
    pack_model("m", WEIGHTS)
    assert pin_of("m.tmpack") in run("pack", "m.safetensors", "text.tmpack").stdout
    assert "pin=" + report("pack", "m.safetensors", "json.tmpack")["pin"] == pin_of("m.tmpack")
    assert report("info", "m.safetensors")["pin"] is None


@pytest.mark.parametrize("command", ["ls S", "ls S --files", "verify S", "cat S index.json", "pack S out", "S out"])
def test_a_pin_refuses_every_other_source(command, fuse):
    pin = pin_of(pack_model("m", WEIGHTS))
    os.mkdir("folder")
    shutil.copy(pack_model("other", tuned(WEIGHTS)), "folder")
    for source, cause in [
        ("other.tmpack", "not the pinned"),
        ("m.safetensors", "only a pack"),
        ("folder", "only a pack"),
    ]:
        result = run(*command.replace("S", source).split(), "-o", pin, status=None)
        assert result.returncode != 0 and cause in result.stderr and not result.stdout


def test_a_pin_is_never_ignored(store):
    pin = pin_of(pack_model("m", WEIGHTS))
    assert "verify=off" in refusal("ls", "m.tmpack", "-o", f"{pin},verify=off", status=2)
    assert "64" in refusal("ls", "m.tmpack", "-o", pin[:-1], status=2)
    os.mkdir("run")
    assert "pin" in refusal("shrink", "run", "-o", pin, status=2)


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_pin_sees_through_a_forged_base(mount, is_copy):
    """Whoever forges a base can make XXH3 collide too. Here the pinned pack's XXH3 is set to match instead."""
    wanted = WEIGHTS if is_copy else tuned(WEIGHTS)
    pack = pack_model("tuned", wanted, "--base", pack_model("base", WEIGHTS))
    assert cat(pack, f"tensors/{NAME}", "-o", pin_of(pack)) == wanted[NAME].tobytes()

    claimed = Reader("base.tmpack").root.files[0].sha256
    altered = {name: array.copy() for name, array in WEIGHTS.items()}
    altered[NAME].view("u4")[7, 7] ^= 1
    os.unlink("base.tmpack")
    forged = Reader(pack_model("base", altered))
    forged.put(forged.root.files[0], "sha256", claimed)
    forged.reseal()
    wrong = cat(pack, f"tensors/{NAME}", "-o", "verify=off")
    assert wrong != wanted[NAME].tobytes()
    run("cat", pack, f"tensors/{NAME}", status=1)

    reader = Reader(pack)
    assert (largest_chunk(reader).coding == COPY) == is_copy
    largest_chunk(reader)["fast_hash"] = fast_hash(wrong)
    reader.reseal()
    assert cat(pack, f"tensors/{NAME}", "-o", "verify=sha256,cache=all") == wrong, "only a pin can tell"
    assert not run("cat", pack, f"tensors/{NAME}", "-o", pin_of(pack), status=1).stdout
    tree = mount(pack, pin_of(pack))
    assert_eio((tree / "tensors" / NAME).read_bytes)
    assert (tree / "tensors/layer.1.weight").read_bytes() == wanted["layer.1.weight"].tobytes()
    assert "recorded SHA-256" in refusal("pack", pack, "alone.tmpack", status=1)


def test_a_base_is_not_taken_at_its_word_by_the_writer():
    altered = {name: array.copy() for name, array in WEIGHTS.items()}
    altered[NAME].view("u4")[7, 7] ^= 1
    forged = Reader(pack_model("base", altered))
    largest_chunk(forged)["plain_hash"] = leaf_hash(WEIGHTS[NAME].tobytes())
    forged.reseal()
    pack = pack_model("m", WEIGHTS, "--base", "base.tmpack")
    assert cat(pack, f"tensors/{NAME}", "-o", pin_of(pack)) == WEIGHTS[NAME].tobytes()


def test_a_pinned_pack_serves_all_that_is_in_it_and_nothing_else():
    write_sharded("good", weights(4))
    write_sharded("other", weights(4, seed=1))
    shutil.copy(pack_model("inner", WEIGHTS), "good")
    run("pack", "good", "p.tmpack")
    index, options = "model.safetensors.index.json", f"{pin_of('p.tmpack')},shards=other"
    assert cat("p.tmpack", f"{index}/tensors/{NAME}", "-o", f"{options},collection") == weights(4)[NAME].tobytes()
    assert cat("p.tmpack", f"inner.tmpack/tensors/{NAME}", "-o", f"{options},collection") == WEIGHTS[NAME].tobytes()
    run("pack", f"p.tmpack/{index}", "again.tmpack", "-o", options)
    assert cat("again.tmpack", f"tensors/{NAME}") == weights(4)[NAME].tobytes()


def test_what_is_warmed_outlasts_the_file_that_it_came_from(mount):
    run("cache", "warm", pack_model("m", WEIGHTS))
    tree = mount(shutil.copy("m.tmpack", "copy.tmpack"))
    assert (tree / "tensors" / NAME).read_bytes() == WEIGHTS[NAME].tobytes()
    assert tree.status()["blocks_decoded"] == 0


def test_a_small_read_fetches_only_its_blocks(mount):
    tensor = bf16(weights(1, 2048, 1024)[NAME])
    tree = mount(pack_model("m", {"w": tensor}))
    before = tree.status()["source_bytes_read"]
    with open(os.open(tree / "tensors/w", os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 4096, 3_000_000) == tensor[2][3_000_000:][:4096]
    assert tree.status()["source_bytes_read"] - before < 32768


def test_parity_heals_a_block_as_it_is_read(mount):
    chunk = largest_chunk(Reader(pack := pack_model("m", WEIGHTS, "--parity", "5")))
    assert chunk.coding == FAST
    flip_bit(pack, int(chunk.offset) + 300_000)
    assert (mount(pack) / "tensors" / NAME).read_bytes() == WEIGHTS[NAME].tobytes()


def fp8(array):
    """E4M3, rounded towards zero, and with nothing subnormal."""
    bits = np.clip(np.abs(array) * 448 / np.abs(array).max(), 2**-6, 448).astype("f4").view("u4")
    return "F8_E4M3", list(array.shape), ((array < 0) << 7 | (bits >> 20) - (120 << 3)).astype("u1").tobytes()


@pytest.mark.parametrize(
    "form", [bf16, fp8, lambda array: array.astype("f2"), np.copy], ids=["bf16", "fp8", "f16", "f32"]
)
def test_the_fast_coding_is_the_default_and_costs_about_a_point(form):
    tensors = {"w": form(np.random.default_rng(0).standard_t(6, (1001, 1111)).astype("f4") / 50)}
    fast, smallest = Reader(pack_model("a", tensors)), Reader(pack_model("b", tensors, "--smallest"))
    assert largest_chunk(fast).coding == FAST and "fast" not in smallest.root.features
    plain = Path("a.safetensors").read_bytes()
    assert fast.contents() == {"a.safetensors": plain}
    assert len(fast.shards[0]) - len(smallest.shards[0]) < 0.015 * len(plain)
