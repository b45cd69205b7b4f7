"""Finding a pack's bases, and not losing them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.models import served, weights, write_safetensors
from support.pack_reader import Reader
from support.packs import copy_version_1_pack, files_of, pack_model, restored, tuned, version_1_bytes
from support.tool import cat, flip_bit, refusal, report, run, tensors_of

BASE = weights(3, 200, 200)
TUNED = tuned(BASE)


@pytest.fixture
def family():
    pack_model("tuned", TUNED, "--base", pack_model("base", BASE))
    assert report("info", "tuned.tmpack")["bases"] == ["base.tmpack"]


def set_plain_base_aside():
    """Beside the pack, it would serve in the place of the base's own pack."""
    os.makedirs("aside", exist_ok=True)
    return shutil.move("base.safetensors", "aside")


def assert_whole(name="tuned", *arguments):
    assert restored(f"{name}.tmpack", *arguments) == {f"{name}.safetensors": Path(f"{name}.safetensors").read_bytes()}


def replace_base_with_a_near_miss():
    flip_bit("base.safetensors", -5000)
    os.unlink("base.tmpack")
    run("pack", "base.safetensors", "base.tmpack")


def test_a_difference_mounts(family, mount):
    tree = mount("tuned.tmpack")
    assert tree.tensors() == served(TUNED)
    assert files_of(tree / "files") == {"tuned.safetensors": Path("tuned.safetensors").read_bytes()}


def test_info_lists_the_bases_of_bases_too(family):
    pack = pack_model("third", tuned(TUNED, 2, 1e-8), "--base", "tuned.tmpack")
    assert sorted(report("info", pack)["bases"]) == ["base.tmpack", "tuned.tmpack"]
    assert all(name in run("info", pack).stdout for name in ("depends on", "base.tmpack", "tuned.tmpack"))
    os.unlink("base.tmpack")
    set_plain_base_aside()
    assert "base.tmpack: this base of tuned.tmpack is missing" in refusal("ls", pack)


@pytest.mark.parametrize("change", [[], ["--shard-size", "200K"], ["--parity", "5"]], ids=str)
@pytest.mark.parametrize("name", ["base.tmpack", "renamed.tmpack"])
def test_a_base_may_be_packed_anew(family, name, change):
    os.rename("base.tmpack", name)
    run("pack", name, name, "--force", *change)
    assert_whole()
    assert report("info", "tuned.tmpack")["bases"] == [name]


def test_any_pack_that_holds_the_file_will_do(family):
    os.makedirs("folder/sub")
    shutil.copy("base.safetensors", "folder/sub/other name")
    run("pack", "folder", "folder.tmpack")
    replace_base_with_a_near_miss()
    assert_whole()


def test_a_version_1_pack_is_a_base_before_and_after_it_is_packed_anew():
    old = copy_version_1_pack()
    changed = np.frombuffer(cat(old, "tensors/f16"), "f2").copy()
    changed[::50] *= 1.01
    pack = pack_model("tuned", {"changed": changed, "same": tensors_of(old)["bf16"]}, "--base", old)
    assert report("info", pack)["bases"] == [str(old)]
    assert_whole()
    run("pack", old, old, "--force")
    assert Reader(old).contents() and not Path(f"{old}.001").exists()
    assert_whole()


@pytest.mark.parametrize(
    "command", ["ls P", "verify P", "cat P files/tuned.safetensors", "extract P files out", "pack P out", "P out"]
)
@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda: os.unlink("base.tmpack"), "base.tmpack: this base of tuned.tmpack is missing"),
        (replace_base_with_a_near_miss, "base.tmpack: this is not the base of tuned.tmpack"),
    ],
    ids=["missing", "wrong"],
)
def test_a_missing_or_wrong_base_is_refused_by_name(family, mount, harm, message, command):
    run("cache", "warm", "tuned.tmpack")  # What the cache remembers must not hide the loss.
    harm()
    set_plain_base_aside()
    assert message in refusal(*command.replace("P", "tuned.tmpack").split())
    assert not list(Path().glob("out/*")) and not Path("out").is_file()


def test_a_pack_is_not_its_own_base(family):
    run("pack", set_plain_base_aside(), "copy.tmpack", "--base", "base.tmpack")
    os.rename("copy.tmpack", "base.tmpack")
    assert "base.tmpack: its base is missing: a pack of the same name" in refusal("ls", "base.tmpack")
    assert "base.tmpack" in refusal("ls", "tuned.tmpack")


@pytest.mark.parametrize("copy", ["base.tmpack", "renamed.tmpack", "base.safetensors"])
def test_a_base_in_the_named_folder_wins_over_a_damaged_one_beside_the_pack(family, copy):
    os.mkdir("good")
    shutil.copy("base" + Path(copy).suffix, f"good/{copy}")
    set_plain_base_aside()
    flip_bit("base.tmpack", os.path.getsize("base.tmpack") // 2)
    run("verify", "tuned.tmpack", status=1)
    assert_whole("tuned", "-o", "bases=good")


@pytest.mark.parametrize("base", ["base.tmpack", "base.safetensors"])
def test_an_unreadable_copy_in_the_named_folder_does_not_hide_the_base_beside_the_pack(base):
    pack_model("base", BASE)
    pack_model("tuned", TUNED, "--base", base)
    os.mkdir("named")
    run("pack", "tuned.safetensors", "named/gone.tmpack")
    run("pack", "base.safetensors", "named/copy.tmpack", "--base", "named/gone.tmpack")
    os.unlink("named/gone.tmpack")
    expected = Path("tuned.safetensors").read_bytes()
    os.unlink("tuned.safetensors")
    run("extract", "tuned.tmpack", "files", "out", "--keep-going", "-o", "bases=named")
    assert Path("out/tuned.safetensors").read_bytes() == expected


@pytest.mark.parametrize("base", ["base.tmpack", "base.safetensors"])
@pytest.mark.parametrize("path", ["files", "tensors"])
def test_salvage_says_that_a_base_is_missing_and_not_that_a_check_failed(base, path):
    pack_model("base", BASE)
    pack_model("tuned", TUNED, "--base", base)
    os.unlink("base.tmpack")
    os.unlink("base.safetensors")
    lines = run("extract", "tuned.tmpack", path, "out", "--keep-going", status=1).stderr.splitlines()
    losses = [line for line in lines if ".damaged" in line]
    assert losses
    for line in losses:
        assert "a base is missing" in line and base in line and "-o bases=" in line and "check" not in line


def test_what_needs_no_base_can_be_saved_without_it():
    os.mkdir("model")
    write_safetensors("model/m.safetensors", TUNED)
    Path("model/notes").write_text("text")
    run("pack", "model", "p.tmpack", "--base", pack_model("base", BASE))
    os.unlink("base.tmpack")
    set_plain_base_aside()
    assert "base.tmpack" in run("extract", "p.tmpack", "files", "out", "--keep-going", status=1).stderr
    assert sorted(os.listdir("out")) == ["m.safetensors.damaged", "notes"]


def test_damage_to_a_base_fails_the_check_of_what_rests_on_it(family):
    run("cache", "warm", "tuned.tmpack")
    flip_bit("base.tmpack", Reader("base.tmpack").chunks_of("base.safetensors")[2].offset + 9)
    (damage,) = report("verify", "tuned.tmpack", status=1)["damage"]
    assert damage["tensors"] == ["layer.1.weight"] and "base.tmpack" in damage["message"]
    # Nor may a new pack come to rest on the damage.
    refusal("pack", "base.safetensors", "copy.tmpack", "--base", "base.tmpack", status=1)
    assert not Path("copy.tmpack").exists()


def test_bases_may_be_elsewhere(mount):
    os.mkdir("far")
    base = pack_model("far/base", BASE)
    assert (
        "-o bases=" in run("pack", write_safetensors("tuned.safetensors", TUNED), "tuned.tmpack", "--base", base).stderr
    )
    assert "-o bases=" in refusal("ls", "tuned.tmpack")
    assert_whole("tuned", "-o", "bases=far")
    assert mount("tuned.tmpack", "bases=far").tensors() == served(TUNED)


@pytest.mark.parametrize("is_pack_remote", [True, False])
def test_only_the_chunks_needed_are_fetched_from_a_base(server, is_pack_remote):
    base = weights(12, 500, 500)
    arrays = tuned(base)
    pack = pack_model("tuned", arrays, "--base", pack_model("base", base))
    set_plain_base_aside()
    size = shutil.move("base.tmpack", server.root / "base.tmpack").stat().st_size
    shutil.copy(pack, server.root)
    source = [f"{server.url}/{pack}"] if is_pack_remote else [pack, "-o", f"bases={server.url}/"]
    assert cat(source[0], "tensors/layer.7.weight", *source[1:]) == arrays["layer.7.weight"].tobytes()
    assert 0 < sum(hit.bytes for hit in server.take_hits() if hit.path == "/base.tmpack") < size / 3
    os.unlink(server.root / "base.tmpack")
    assert f"{server.url}/base.tmpack: this base of" in refusal("ls", *source, "-o", "cache=off")


def test_a_pack_can_be_made_against_a_remote_base(server):
    shutil.move(pack_model("base", BASE), server.root)
    pack_model("tuned", TUNED, "--base", f"{server.url}/base.tmpack")
    shutil.move(server.root / "base.tmpack", ".")
    assert report("info", "tuned.tmpack")["bases"] == ["base.tmpack"]
    assert_whole()


@pytest.mark.parametrize("destination", ["alone.tmpack", "tuned.tmpack"])
def test_packing_a_pack_makes_it_stand_alone(family, destination):
    run("pack", "tuned.tmpack", destination, "--force")
    os.unlink("base.tmpack")
    os.rename(destination, "tuned.tmpack")
    assert report("info", "tuned.tmpack")["bases"] == []
    assert_whole()


def test_a_pack_can_become_a_difference_in_place():
    pack = pack_model("tuned", TUNED)
    summary = report("pack", pack, pack, "--force", "--base", pack_model("base", BASE))
    assert summary["bases"] == ["base.tmpack"]
    assert_whole()


@pytest.mark.parametrize(
    ("source", "destination", "base"),
    [
        ("tuned.safetensors", "base.tmpack", "base.tmpack"),
        ("tuned.safetensors", "here/base.tmpack", "base.tmpack"),
        ("tuned.safetensors", "base.tmpack", "link.tmpack"),
        ("tuned.safetensors", "base.tmpack", "tuned.tmpack"),
        ("base.safetensors", "base.tmpack", "tuned.tmpack"),
        ("base.tmpack", "base.tmpack", "base.tmpack"),
        ("base.tmpack", "base.tmpack", "tuned.tmpack"),
        ("tuned.tmpack", "base.tmpack", "base.tmpack"),
        ("tuned.tmpack", "tuned.tmpack", "tuned.tmpack"),
    ],
)
def test_a_pack_cannot_take_the_place_of_what_it_needs(family, source, destination, base):
    os.symlink(".", "here")
    os.symlink("base.tmpack", "link.tmpack")
    before = Path(destination).read_bytes()
    assert Path(destination).name in refusal("pack", source, destination, "--base", base, "--force", status=None)
    assert Path(destination).read_bytes() == before


def test_the_plain_file_will_do_in_the_place_of_its_pack(family):
    os.unlink("base.tmpack")
    assert report("info", "tuned.tmpack")["bases"] == ["base.safetensors"]
    assert_whole()


def test_packing_a_base_again_in_place_makes_nothing_deeper():
    """A version 1 pack stores relatives whole, and other packs count on what that costs."""
    near = tuned(BASE)
    relatives = BASE | {f"ema.{name}": array for name, array in near.items()}
    Path("old.tmpack").write_bytes(version_1_bytes(write_safetensors("m", relatives).read_bytes()))
    run("pack", "old.tmpack", "new.tmpack")
    run("pack", "old.tmpack", "old.tmpack", "--force")
    deepest = [max(map(reader.cost, reader.chunks)) for reader in map(Reader, ["old.tmpack", "new.tmpack"])]
    assert deepest == [1, 2]


def test_a_base_is_not_made_so_deep_that_a_neighbour_cannot_be_read():
    steps = [BASE]
    for step in range(1, 5):
        steps.append(tuned(steps[-1], step, 30.0**-step / 100))  # Each is far nearer to the last than to any other.
    pack_model("1", steps[1])
    for step in (2, 3, 4):
        pack_model(str(step), steps[step], "--base", f"{step - 1}.tmpack")
    assert max(map((reader := Reader("4.tmpack")).cost, reader.chunks)) == 4
    pack_model("0", steps[0])
    assert "4.tmpack" in refusal("pack", "1.tmpack", "1.tmpack", "--force", "--base", "0.tmpack")
    run("verify", "4.tmpack")


def test_a_renamed_base_is_found_among_two_copies_of_it():
    pack_model("a", tuned(BASE), "--base", pack_model("base", BASE))
    for number in (1, 2):
        run("pack", "a.safetensors", f"b{number}.tmpack", "--base", "a.tmpack", "--parity", number)
    os.rename("a.tmpack", "z.tmpack")
    assert "z.tmpack" in report("verify", "b1.tmpack")["bases"]


def test_a_base_is_found_beside_the_target_of_a_symlink():
    os.mkdir("kept")
    os.symlink(pack_model("kept/t", tuned(BASE), "--base", pack_model("kept/base", BASE)), "latest.tmpack")
    run("verify", "latest.tmpack")


def test_the_verdict_before_deleting_names_the_base():
    pack_model("t", tuned(BASE), "--base", pack_model("base", BASE))
    assert "cannot be read without base.tmpack" in run("verify", "t.tmpack", "--against", "t.safetensors").stdout
