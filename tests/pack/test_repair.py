"""What `repair` and a pack that replaces itself keep. Parity is in test_parity.py, and kills are in promises/."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.damage import SECTOR, shards_of, snapshot, zero
from support.models import served, weights, write_safetensors
from support.packs import files_of, write_folder
from support.syscalls import FAIL, traced
from support.tool import cat, flip_bit, refusal, report, run, tensors_of

PACK = "p.tmpack"
ARRAYS = weights(6, 100, 100)
WHOLE, SHARDED = ["--parity", 40], ["--parity", 40, "--shard-size", "80K"]
either_layout = pytest.mark.parametrize("layout", [WHOLE, SHARDED], ids=["whole", "sharded"])


def damaged(layout):
    """Returns the pack as it was before."""
    run("pack", write_safetensors("m", ARRAYS), PACK, *layout)
    sound = snapshot(PACK)
    zero(PACK, 20_000, SECTOR)
    return sound


def copy_version_1():
    for shard in shards_of(Path(__file__).with_name("version1.tmpack")):
        shutil.copyfile(shard, shard.name.replace("version1", "p"))


def test_a_sound_pack_is_not_written_again():
    run("pack", write_folder("model"), PACK)
    before = os.stat(PACK)
    assert "nothing to repair" in run("repair", PACK).stdout
    assert report("repair", PACK) == {"ok": True, "mended": [], "remaining": []}
    assert (os.stat(PACK).st_ino, os.stat(PACK).st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_what_is_no_pack_is_refused():
    assert "not a pack" in refusal("repair", write_safetensors("m", ARRAYS), status=2)


HARMS_TO_SPARES = {
    "first header": lambda: flip_bit(PACK, 30),
    "first manifest": lambda: flip_bit(PACK, 100),
    "model header": lambda: flip_bit(PACK, 56 + int.from_bytes(Path(PACK).read_bytes()[16:20], "little")),
    "second manifest": lambda: flip_bit(PACK, -100),
    "second header": lambda: flip_bit(PACK, -1),
    "last sector": lambda: os.truncate(PACK, os.path.getsize(PACK) - SECTOR),
    "bytes added": lambda: os.truncate(PACK, os.path.getsize(PACK) + SECTOR),
}


@pytest.mark.parametrize("harm", HARMS_TO_SPARES)
def test_what_is_stored_twice_needs_no_parity(harm):
    run("pack", write_safetensors("m", ARRAYS), PACK)
    sound = snapshot(PACK)
    HARMS_TO_SPARES[harm]()
    assert cat(PACK, "files/m") == Path("m").read_bytes()
    assert report("verify", PACK, status=1)["repairable"]
    assert report("repair", PACK)["mended"] and snapshot(PACK) == sound


@pytest.mark.parametrize("options", ["verify=off", "cache=all"])
def test_no_option_and_no_cached_copy_hides_damage(options):
    sound = damaged(WHOLE)
    run("cache", "warm", PACK)
    run("repair", PACK, "-o", options)
    assert snapshot(PACK) == sound


@either_layout
@pytest.mark.parametrize("mode", [0o440, 0o666], ids=oct)
def test_owner_and_mode_are_kept(root, layout, mode):
    sound = damaged(layout)
    for shard in sound:
        os.chown(shard, 1234, 5678)
        os.chmod(shard, mode)
    run("repair", PACK)
    assert snapshot(PACK) == sound
    assert {(s.st_uid, s.st_gid, s.st_mode & 0o7777) for s in map(os.stat, sound)} == {(1234, 5678, mode)}


def test_through_a_symlink_the_file_is_mended_and_the_link_stays():
    sound = damaged(WHOLE)
    Path("links").mkdir()
    os.symlink(f"../{PACK}", "links/other.tmpack")
    run("repair", "links/other.tmpack")
    assert snapshot(PACK) == sound
    assert [link.is_symlink() for link in Path("links").iterdir()] == [True]


@pytest.mark.parametrize("name", [f"{PACK}.002", f"{PACK}/m"])
def test_any_name_for_the_pack_mends_all_of_it(name):
    sound = damaged(SHARDED)
    run("repair", name)
    assert snapshot(PACK) == sound


def test_a_shard_of_another_pack_is_not_overwritten():
    sound = damaged(["--parity", 50, "--shard-size", "80K"])
    run("pack", write_safetensors("other", weights(6, 100, 100, seed=1)), "q.tmpack", *SHARDED)
    os.rename("q.tmpack.001", f"{PACK}.001")
    before = snapshot(PACK)
    assert "shard of another pack" in run("repair", PACK, status=3).stderr
    assert snapshot(PACK) == before
    os.rename(f"{PACK}.001", "q.tmpack.001")
    run("repair", PACK)
    assert snapshot(PACK) == sound


def test_a_full_disk_leaves_the_pack_as_it_was(small_disk):
    damaged(WHOLE)
    shutil.copy(PACK, disk := small_disk("400K"))
    before = files_of(disk)
    assert "No space" in run("repair", disk / PACK, status=3).stderr
    assert files_of(disk) == before


@either_layout
def test_a_mount_reads_on_while_its_pack_is_repaired(mount, layout):
    damaged(layout)
    tree = mount(PACK, "cache=off")
    run("repair", PACK)
    assert tree.tensors() == served(ARRAYS)


@either_layout
@pytest.mark.parametrize("command", [["repair", PACK], ["pack", PACK, PACK, "--force"]], ids=["repair", "pack"])
def test_what_depends_on_a_mended_base_still_reads(layout, command):
    tuned = {name: array * np.float32(1.0001) for name, array in ARRAYS.items()}
    damaged(layout)
    assert report("pack", write_safetensors("tuned", tuned), "tuned.tmpack", "--base", PACK)["bases"]
    run(*command)
    assert run("verify", "tuned.tmpack").stderr == ""
    assert tensors_of("tuned.tmpack") == served(tuned)


def test_a_difference_is_repaired_with_its_base_elsewhere():
    Path("bases").mkdir()
    run("pack", write_safetensors("base", {n: a * np.float32(1.0001) for n, a in ARRAYS.items()}), "bases/b.tmpack")
    sound = damaged([*WHOLE, "--base", "bases/b.tmpack"])
    Path("base").unlink()
    assert "b.tmpack" in refusal("repair", PACK)
    run("repair", PACK, "-o", "bases=bases")
    assert snapshot(PACK) == sound


def test_parity_is_added_in_place():
    run("pack", write_folder("model"), PACK, "--shard-size", "400K")
    run("pack", PACK, PACK, "--force", "--parity", 5)
    assert shards_of(PACK) == [Path(PACK)]
    zero(PACK, 20_000, SECTOR)
    run("repair", PACK)
    run("verify", PACK, "--against", "model")


@pytest.mark.parametrize("arguments", [["--exclude", "*.json"], ["--base", PACK], ["--base", "child.tmpack"]])
def test_a_pack_is_not_replaced_by_one_that_needs_it_or_has_less(arguments):
    run("pack", write_folder("model"), PACK)
    run("pack", "model", "child.tmpack", "--base", PACK)
    before = snapshot(PACK)
    assert "being read" in refusal("pack", PACK, PACK, "--force", *arguments)
    assert snapshot(PACK) == before


@pytest.mark.parametrize("options", ["cache=off", "verify=off"])
def test_packing_in_place_does_not_make_damage_pass(options):
    damaged([])
    before = snapshot(PACK)
    assert run("pack", PACK, PACK, "--force", "-o", options, status=None).returncode != 0
    assert snapshot(PACK) == before


def test_version_1_is_left_alone_and_the_advice_works():
    copy_version_1()
    expected = tensors_of(PACK)
    assert "nothing to repair" in run("repair", PACK).stdout
    flip_bit(PACK, 100)
    before = snapshot(PACK)
    assert report("verify", PACK, status=1)["repairable"] is False
    assert "pack it again" in run("repair", PACK, status=1).stderr
    assert snapshot(PACK) == before
    run("pack", PACK, PACK, "--force")
    run("verify", PACK)
    assert tensors_of(PACK) == expected


def test_what_depends_on_a_version_1_base_survives_its_upgrade():
    copy_version_1()
    run("extract", PACK, "files", "model")
    assert report("pack", "model", "child.tmpack", "--base", PACK)["bases"]
    run("pack", PACK, PACK, "--force", "--parity", 5)
    run("verify", "child.tmpack", "--against", "model")


def test_a_salvage_does_not_say_that_lost_data_is_not_lost():
    damaged(["--shard-size", "80K"])
    os.unlink(PACK)
    assert "no data is lost" not in run("extract", PACK, "files", "out", "--keep-going", status=1).stderr


def test_a_second_repair_clears_interim_shards():
    sound = damaged(SHARDED)
    result, _ = traced(["repair", PACK], "rename", [f"rename:{FAIL}:when={len(sound) + 1}"])
    assert result.returncode == 3
    run("repair", PACK)
    assert shards_of(PACK) == list(sound)


def test_a_shard_of_another_pack_beyond_the_last_is_not_removed():
    damaged(SHARDED)
    run("pack", write_safetensors("other", weights(6, 100, 100, seed=1)), "q.tmpack", *SHARDED)
    os.rename("q.tmpack.001", f"{PACK}.020")
    run("repair", PACK)
    assert Path(f"{PACK}.020").exists()


def test_a_private_shard_stays_private():
    damaged(SHARDED)
    os.chmod(f"{PACK}.001", 0o600)
    run("repair", PACK)
    assert os.stat(f"{PACK}.001").st_mode & 0o777 == 0o600


def test_shards_behind_symlinks_are_refused():
    sound = damaged(SHARDED)
    Path("links").mkdir()
    for shard in sound:
        os.symlink(f"../{shard}", f"links/{shard}")
    assert "is a symlink" in refusal("repair", f"links/{PACK}")


def test_a_pack_that_is_there_twice_does_not_pass():
    run("pack", write_safetensors("m", ARRAYS), PACK)
    Path(PACK).write_bytes(Path(PACK).read_bytes() * 2)
    run("verify", PACK, status=1)


def test_a_lost_first_shard_is_repaired_whatever_the_name():
    run("pack", write_safetensors("m", ARRAYS), "p", *SHARDED)
    os.unlink("p")
    run("repair", "p")
    run("verify", "p", "--against", "m")


def test_a_pack_that_takes_its_own_place_keeps_its_parity():
    damaged(WHOLE)
    run("pack", PACK, PACK, "--force")
    assert report("info", PACK)["parity"] == 40
    run("verify", PACK, "--against", "m")


@pytest.mark.parametrize(("parity", "reason"), [("0", "has no parity"), ("1", "parity does not cover it")])
def test_verify_says_why_damage_cannot_be_repaired(parity, reason):
    run("pack", write_safetensors("large", weights(4, 256, 512)), "large.tmpack", "--parity", parity)
    zero("large.tmpack", 500_000, 500_000)
    assert reason in run("verify", "large.tmpack", status=1).stderr.splitlines()[-1]
