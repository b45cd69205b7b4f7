"""Reads heal through parity with a warning, `verify` tells whether they can, and `repair` gives the same pack again."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.damage import MIB, SECTOR, SHARD_LOSSES, put_back, shards_of, snapshot, zero
from support.interference import calls_of, run_failing
from support.models import served, weights, write_safetensors
from support.packs import files_of, write_folder
from support.servers import scripted_server
from support.tool import assert_eio, cat, flip_bit, report, run

PACK = "p.tmpack"


def packed(source, *arguments):
    run("pack", source, PACK, *arguments)
    return snapshot(PACK)


def assert_repairable(sound, pack=PACK):
    result = run("verify", pack, "--json", status=1)
    assert "all of this damage can be repaired" in result.stderr
    verdict = json.loads(result.stdout)
    assert (verdict["ok"], verdict["repairable"]) == (False, True)
    assert "repaired" in run("repair", pack).stdout
    is_the_same = snapshot(pack) == sound  # An assertion would try to show the difference.
    assert is_the_same


def assert_beyond_repair():
    before = files_of(".")
    result = run("verify", PACK, "-o", "cache=off", status=None)
    assert result.returncode in (1, 3) and "can be repaired" not in result.stderr
    result = run("repair", PACK, "-o", "cache=off", status=result.returncode)
    assert result.stdout == "" and files_of(".") == before
    return result.stderr


def test_a_zeroed_mebibyte_anywhere_in_100_megabytes(mount, effort):
    random = np.random.default_rng(0)
    model = write_safetensors("m", {f"w{i}": random.integers(0, 256, 9_524_000, "u1") for i in range(10)})
    content, sound = model.read_bytes(), packed(model, "--parity", 5)
    size = os.path.getsize(PACK)
    assert 100e6 < size < 101e6
    # The second has the end of the data, the spare header and the start of the parity.
    for offset in [*effort([0, len(content) - MIB // 2], range(0, size - MIB, MIB // 2)), size - MIB]:
        zero(PACK, offset, MIB)
        tree = mount(PACK, "cache=off", foreground=True)
        is_right = (tree / "files/m").read_bytes() == content
        tree.unmount()
        assert is_right, offset
        if offset < len(content):  # Reading touches nothing later.
            assert "`tensormount repair` fixes it" in tree.log.read_text(), offset
        assert_repairable(sound)


@pytest.mark.parametrize("percent", [1, 5, 30])
def test_nearly_as_much_can_be_lost_as_was_added(percent):
    model = write_safetensors("m", weights(4, 300, 300))
    plain = report("pack", model, "plain.tmpack")["stored_bytes"]
    sound = packed(model, "--parity", percent)
    assert 1 < (os.path.getsize(PACK) - plain) / (plain * percent / 100) * 1.01 < 1.1
    zero(PACK, SECTOR, max(plain * (percent - 2) // 100, 1))
    assert cat(PACK, "files/m") == model.read_bytes()
    assert_repairable(sound)


@pytest.mark.parametrize(("parity", "lost"), [(0, 1), (5, 100_000)])
def test_too_much_damage_gives_errors_and_is_left_alone(mount, parity, lost):
    arrays = weights(4, 300, 300)
    packed(write_safetensors("m", arrays), "--parity", parity)
    zero(PACK, 400_000, lost)
    tree = mount(PACK, "cache=off")
    assert_eio((tree / "tensors/layer.1.weight").read_bytes)
    assert (tree / "tensors/layer.2.weight").read_bytes() == arrays["layer.2.weight"].tobytes()
    tree.unmount()
    assert report("verify", PACK, status=1)["repairable"] is False
    assert "left unchanged" in assert_beyond_repair()
    outcome = report("repair", PACK, status=1)
    assert not outcome["ok"] and not outcome["mended"] and len(outcome["remaining"]) == 1


def test_damaged_parity_costs_no_data_and_is_made_again():
    model = write_safetensors("m", weights(4, 300, 300))
    sound = packed(model, "--parity", 5)
    flip_bit(PACK, -20_000)
    assert "1 of its 5 parity records" in run("verify", PACK, status=1).stderr
    result = run("cat", PACK, "files/m", text=False)
    assert (result.stdout, result.stderr) == (model.read_bytes(), b"")
    assert_repairable(sound)


@pytest.mark.parametrize("cells", [4, 5])
def test_a_damaged_record_heals_nothing(cells):
    model = write_safetensors("m", weights(4, 300, 300))
    sound = packed(model, "--parity", 5)
    flip_bit(PACK, -20_000)
    for cell in range(cells):
        flip_bit(PACK, 100_000 + cell * 200_000)
    if cells == 4:
        assert cat(PACK, "files/m") == model.read_bytes()
        assert_repairable(sound)
    else:
        assert_beyond_repair()


def test_whichever_read_fails_once():
    model = write_safetensors("m", weights(3, 100, 100))
    packed(model, "--parity", 5)
    arguments = ["extract", PACK, "files/m", "out", "--force", "-o", "threads=1,cache=off"]
    reads = [line for line in calls_of("pread64", *arguments) if PACK in line]
    for number in range(1, len(reads) + 1):
        os.unlink("out")
        result = run_failing("pread64", "EIO", PACK, *arguments, when=number)
        assert result.returncode == 0 and Path("out").read_bytes() == model.read_bytes(), result.stderr


@pytest.mark.parametrize("parity", [0, 30])
def test_sectors_that_never_read(mount, parity):
    """The disk is the mount of another pack, which gives EIO for its damaged chunk and only for that."""
    content = np.random.default_rng(0).bytes(5 * MIB)
    Path("m").write_bytes(content)
    packed("m", "--parity", parity)
    run("pack", write_safetensors("disk", {PACK: np.fromfile(PACK, "u1"), "after": np.ones(1)}), "disk.tmpack")
    flip_bit("disk.tmpack", 5 * MIB // 2)
    pack = mount("disk.tmpack", "cache=off") / "tensors" / PACK
    assert_eio(pack.read_bytes)
    assert report("verify", pack, status=1)["repairable"] == (parity > 0)
    result = run("cat", pack, "files/m", text=False, status=None)
    assert content.startswith(result.stdout)
    assert (result.returncode == 0) == (len(result.stdout) == len(content)) == (parity > 0)


def test_a_shard_that_cannot_be_read_is_replaced():
    sound = packed(write_safetensors("m", weights(12, 100, 100)), "--shard-size", "80K", "--parity", 30)
    for shard in (PACK, f"{PACK}.002", shards_of(PACK)[-1]):
        inode = os.stat(shard).st_ino
        assert "can be repaired" in run_failing("pread64", "EIO", shard, "verify", PACK).stderr
        result = run_failing("pread64", "EIO", shard, "repair", PACK)
        assert result.returncode == 0, result.stderr
        assert snapshot(PACK) == sound and os.stat(shard).st_ino != inode


def replace_with_a_neighbour(shard):
    shards = shards_of(PACK)
    shutil.copy(shards[shards.index(shard) - 1], shard)


LOSSES = SHARD_LOSSES | {"replaced": replace_with_a_neighbour}


@pytest.mark.parametrize("loss", LOSSES)
def test_any_one_shard_may_be_lost(mount, loss, effort):
    arrays = weights(12, 100, 100)
    sound = packed(write_safetensors("m", arrays), "--shard-size", "80K", "--parity", 25)
    first, second, *_, last = sound
    for shard in effort([first, second, last], sound):
        LOSSES[loss](shard)
        tree = mount(PACK, "cache=off")
        assert tree.tensors() == served(arrays) and str(shard) in tree.messages
        tree.unmount()
        assert_repairable(sound)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("parity", [0, 5])
def test_a_lost_shard_that_is_more_than_the_parity(loss, parity):
    model = write_safetensors("m", weights(12, 100, 100))
    sound = packed(model, "--shard-size", "80K", "--parity", parity)
    first, second, *_, last = sound
    for shard in (first, second):
        LOSSES[loss](shard)
        assert f"{shard}:" in assert_beyond_repair()
        put_back(sound)
    LOSSES[loss](last)  # It has only spares.
    assert cat(PACK, "files/m") == model.read_bytes()
    assert_repairable(sound)


@pytest.mark.parametrize("places", [(0, 1), (1, 2), (2, -1), (0, -1)])
@pytest.mark.parametrize("parity", [0, 50])
def test_two_swapped_shards(places, parity):
    model = write_safetensors("m", weights(12, 100, 100))
    sound = packed(model, "--shard-size", "80K", "--parity", parity)
    one, other = (list(sound)[place] for place in places)
    put_back({one: sound[other], other: sound[one]})
    if parity:
        assert cat(PACK, "files/m") == model.read_bytes()
        assert_repairable(sound)
    else:
        assert "shard" in assert_beyond_repair()


@pytest.mark.parametrize(
    "harm", [lambda: zero(PACK, 0, 30_000), lambda: os.unlink(f"{PACK}.001")], ids=["run", "shard"]
)
def test_healing_over_http(mount, harm):
    arrays = weights(12, 100, 100)
    packed(write_safetensors("m", arrays), "--shard-size", "80K", "--parity", 25)
    harm()
    with scripted_server() as server:
        url = f"{server.url}/{PACK}"
        tree = mount(url, foreground=True)
        assert tree.tensors() == served(arrays)
        tree.unmount()
        assert "no data is lost" in tree.log.read_text()
        assert report("verify", url, status=1)["repairable"]
        assert "on this machine" in run("repair", url, status=2).stderr


def test_a_base_heals_through_its_own_parity_and_is_repaired_by_its_own_name(mount):
    base = weights(4, 300, 300)
    tuned = {name: array * np.float32(1.0001) for name, array in base.items()}
    run("pack", write_safetensors("base", base), "base.tmpack", "--parity", 5)
    sound_base = snapshot("base.tmpack")
    sound = packed(write_safetensors("tuned", tuned), "--base", "base.tmpack", "--parity", 5)
    for pack in (PACK, "base.tmpack"):
        zero(pack, 100_000, SECTOR)
    damaged_base = snapshot("base.tmpack")
    tree = mount(PACK, "cache=off", foreground=True)
    assert tree.tensors() == served(tuned)
    tree.unmount()
    assert "base.tmpack: chunk" in tree.log.read_text()

    outcome = report("repair", PACK, status=1)
    assert "`tensormount repair` on that base" in run("repair", PACK, status=1).stderr
    assert [[message.partition(":")[0] for message in outcome[kind]] for kind in ("mended", "remaining")] == [
        [PACK],
        ["base.tmpack"],
    ]
    assert snapshot(PACK) == sound and snapshot("base.tmpack") == damaged_base
    assert_repairable(sound_base, "base.tmpack")
    run("verify", PACK)


def test_a_packs_parity_does_not_cover_its_base():
    base = write_folder("model")
    run("pack", base, "base.tmpack")
    packed(base, "--base", "base.tmpack", "--parity", 100)
    flip_bit("base.tmpack", 100_000)
    assert "base.tmpack: chunk" in assert_beyond_repair()
