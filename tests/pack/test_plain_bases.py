"""An ordinary model file as the base of a pack."""

import gzip
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support import forms
from support.hub import write_ollama
from support.models import served, weights, write_safetensors, write_sharded
from support.pack_reader import Reader
from support.packs import pack_model, restored, tuned
from support.stores import COMMIT, add_to_hub_cache, model, save
from support.tool import assert_eio, flip_bit, refusal, report, run

BASE = model()
TUNED = tuned(BASE)
CACHE = Path("xdg/huggingface/hub")


@pytest.fixture(autouse=True)
def own_hub_cache(monkeypatch, tmp_path):
    for name in ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))


def assert_whole(*arguments, pack="tuned.tmpack"):
    assert restored(pack, *arguments) == {"tuned.safetensors": Path("tuned.safetensors").read_bytes()}


def pack_against_download(**layout):
    link = add_to_hub_cache(CACHE, "name", BASE, **layout)
    pack_model("tuned", TUNED, "--base", CACHE / "models--org--name")
    return link


def test_a_file_is_a_base_and_the_user_is_told_to_keep_it():
    save("base.safetensors", BASE)
    result = run("pack", save("tuned.safetensors", TUNED), "tuned.tmpack", "--base", "base.safetensors")
    assert "do not change or delete" in result.stderr and "bases=" not in result.stderr
    assert "cannot be read without base.safetensors" in result.stdout
    assert os.path.getsize("tuned.tmpack") < os.path.getsize("tuned.safetensors") / 2
    assert_whole()
    assert Reader("tuned.tmpack").contents() == restored("tuned.tmpack")
    os.rename("base.safetensors", "renamed")
    assert report("verify", "tuned.tmpack")["bases"] == ["renamed"]


def test_a_folder_of_shards_is_found_beside_the_pack_or_where_it_is_said_to_be():
    write_sharded("base", BASE)
    pack_model("tuned", TUNED, "--base", "base")
    assert len(report("info", "tuned.tmpack")["base_files"]) == 2
    os.renames("base", "far/base")
    assert "-o bases=" in refusal("ls", "tuned.tmpack")
    for folder in ("far", "far/base"):
        assert_whole("-o", f"bases={folder}")
    assert "-o bases=" in run("pack", "tuned.safetensors", "again.tmpack", "--base", "far/base").stderr


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_download_is_recorded_and_found_in_another_cache(monkeypatch, is_shared):
    link = pack_against_download(is_shared=is_shared)
    sha256 = hashlib.sha256(link.read_bytes()).hexdigest()
    shutil.move(CACHE, "theirs")
    message = refusal("ls", "tuned.tmpack")
    assert f"`hf download org/name model.safetensors --revision {COMMIT}`" in message and sha256 in message
    assert_whole("-o", "bases=theirs")
    monkeypatch.setenv("HF_HUB_CACHE", os.path.abspath("theirs"))
    (base,) = report("info", "tuned.tmpack")["base_files"]
    assert (base["repository"], base["revision"], base["path"]) == ("org/name", COMMIT, "model.safetensors")
    assert base["sha256"] == sha256 and base["found"].startswith(os.path.abspath("theirs"))
    assert f"hf://org/name@{COMMIT}/model.safetensors" in run("info", "tuned.tmpack").stdout
    os.rename("theirs/models--org--name", "theirs/models--mirror--other")
    assert_whole()


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_base_in_the_named_folder_wins_over_a_damaged_download(is_packed):
    link = pack_against_download()
    os.mkdir("good")
    if is_packed:
        run("pack", link, "good/base.tmpack")
    else:
        shutil.copy(link, "good/model.safetensors")
    flip_bit(link.resolve(), -5000)
    run("verify", "tuned.tmpack", status=1)
    assert_whole("-o", "bases=good")


def test_a_shrunk_cache_serves_whether_it_is_mounted_or_not(store):
    pack_against_download()
    run("shrink", CACHE)
    assert_whole()
    run("store", "unmount")
    assert_whole()


def test_a_blob_of_ollama_serves():
    pack_model("tuned", TUNED, "--base", save("base.safetensors", BASE))
    write_ollama("ollama", "registry.ollama.ai/library/m/latest", [("model", Path("base.safetensors").read_bytes())])
    os.unlink("base.safetensors")
    assert_whole()


def test_a_pack_of_the_file_serves():
    pack_model("tuned", TUNED, "--base", save("base.safetensors", BASE))
    run("pack", "base.safetensors", "any.tmpack")
    os.unlink("base.safetensors")
    assert_whole()


def test_a_pack_on_a_server_uses_the_local_download(server):
    pack_against_download()
    shutil.move("tuned.tmpack", server.root)
    assert_whole(pack=f"{server.url}/tuned.tmpack")
    assert {hit.path for hit in server.take_hits()} == {"/tuned.tmpack"}


def test_a_base_may_be_on_a_server(server):
    save(server.root / "base.safetensors", BASE)
    pack_model("tuned", TUNED, "--base", f"{server.url}/base.safetensors")
    assert_whole("-o", f"bases={server.url}/")
    shutil.move("tuned.tmpack", server.root)
    assert_whole(pack=f"{server.url}/tuned.tmpack")


def test_a_changed_base_is_refused_by_name():
    pack_model("tuned", TUNED, "--base", save("base.safetensors", BASE))
    run("cache", "warm", "tuned.tmpack")
    flip_bit("base.safetensors", 300_000)
    assert "base.safetensors has changed" in refusal("ls", "tuned.tmpack")


@pytest.mark.parametrize("options", ["verify=on", "verify=off", "verify=sha256"])
def test_a_change_that_opening_does_not_notice_gives_an_error_and_no_wrong_byte(mount, options):
    """The blob's name vouches for it."""
    link = pack_against_download()
    run("cache", "warm", "tuned.tmpack", "-o", options)
    flip_bit(link, 300_000)
    assert "has changed since" in refusal("cat", "tuned.tmpack", "tensors/layer.1.weight", "-o", options, status=1)
    assert "has changed since" in report("verify", "tuned.tmpack", status=1)["damage"][0]["message"]
    assert re.search(r"`hf download org/name .* --force-download`", run("verify", "tuned.tmpack", status=1).stderr)
    tree = mount("tuned.tmpack", options)
    assert_eio((tree / "tensors/layer.1.weight").read_bytes)
    assert (tree / "tensors/layer.2.weight").read_bytes() == served(TUNED)["layer.2.weight"][2]


def test_a_damaged_download_is_no_base():
    flip_bit(add_to_hub_cache(CACHE, "name", BASE), 300_000)
    arguments = ["pack", save("tuned.safetensors", TUNED), "tuned.tmpack", "--base", CACHE / "models--org--name"]
    assert "does not have the SHA-256" in refusal(*arguments, status=1)
    assert not os.path.exists("tuned.tmpack")


def test_a_file_is_not_its_own_base():
    save("run/a.safetensors", BASE), save("run/b.safetensors", TUNED)
    assert report("pack", "run", "run.tmpack", "--base", "run/a.safetensors")["bases"] == []
    os.link("run/a.safetensors", "linked")
    assert report("pack", "linked", "linked.tmpack", "--base", "run")["bases"] in ([], ["run/b.safetensors"])


def test_a_pack_is_not_vouched_for_as_a_copy_of_its_base():
    save("base/m.safetensors", BASE), save("copy/m.safetensors", BASE)
    run("pack", "copy", "p.tmpack", "--base", "base")
    run("verify", "p.tmpack", "--against", "copy")
    assert "is not a backup of this file" in refusal("verify", "p.tmpack", "--against", "base", status=2)


def test_a_pack_cannot_take_the_place_of_its_base():
    before = save("base.safetensors", BASE).read_bytes()
    arguments = [save("tuned.safetensors", TUNED), "base.safetensors", "--base", "base.safetensors", "--force"]
    assert "base.safetensors" in refusal("pack", *arguments, status=None)
    assert Path("base.safetensors").read_bytes() == before


def test_it_can_be_repaired_and_made_to_stand_alone():
    pack = pack_model("tuned", TUNED, "--base", save("base.safetensors", BASE), "--parity", "5")
    sound = pack.read_bytes()
    flip_bit(pack, len(sound) // 2)
    run("repair", pack)
    assert pack.read_bytes() == sound
    run("pack", pack, pack, "--force")
    os.unlink("base.safetensors")
    assert_whole()


def test_an_unrelated_base_is_not_needed():
    other = save("other.safetensors", weights(4, 256, 256, seed=9))
    result = run("pack", save("tuned.safetensors", TUNED), "tuned.tmpack", "--base", other)
    assert "stands alone" in result.stderr and "do not change" not in result.stderr


def test_a_base_with_no_tensors_in_place_is_refused():
    Path("base.gz").write_bytes(gzip.compress(write_safetensors("base", BASE).read_bytes(), 1))
    Path("notes").write_text("text")
    for base in ("base.gz", "notes"):
        assert "holds no tensors" in refusal("pack", "base", "p.tmpack", "--base", base, status=2)


def test_a_recorded_name_does_not_reach_the_shell():
    add_to_hub_cache(CACHE, "x;touch y", BASE)
    pack_model("tuned", TUNED, "--base", CACHE / "models--org--x;touch y")
    shutil.rmtree(CACHE)
    assert "hf download" not in refusal("ls", "tuned.tmpack")


def test_a_file_of_a_mount_is_no_base(mount):
    """It may be computed from the files that are packed, or served from the pack that is replaced."""
    write_sharded("tune", TUNED)
    pack = pack_model("base", BASE)
    for source, base in [("tune", mount("tune") / "views/model"), (pack, mount(pack) / "files")]:
        message = refusal("pack", source, pack, "--force", "--base", base, status=2)
        assert f"name the mounted model itself as the base: {os.path.abspath(source)}" in message


def test_a_pack_is_not_vouched_for_as_a_copy_of_a_mount_of_its_base(mount):
    save("base/m.safetensors", BASE), save("copy/m.safetensors", BASE)
    run("pack", "copy", "p.tmpack", "--base", "base")
    assert "is not a backup of this file" in refusal(
        "verify", "p.tmpack", "--against", mount("base") / "files", status=2
    )


def test_a_base_that_only_the_store_would_find_is_named_as_elsewhere(store):
    save("models/base/m.safetensors", BASE)
    run("shrink", "models")
    assert "-o bases=" in run("pack", save("tuned", TUNED), "t.tmpack", "--base", "models/base").stderr


def test_a_pack_is_not_vouched_for_as_a_copy_of_its_shrunk_base(store):
    save("base/m.safetensors", BASE), save("copy/m.safetensors", BASE)
    run("pack", "copy", "p.tmpack", "--base", "base")
    run("shrink", "base")
    for _ in ("mounted", "unmounted"):
        assert "is not a backup of this file" in refusal("verify", "p.tmpack", "--against", "base", status=2)
        run("store", "unmount")


def test_a_file_is_not_packed_against_a_pack_that_needs_it():
    pack_model("tuned", TUNED, "--base", save("base.safetensors", BASE))
    assert "is not a backup of this file" in refusal(
        "pack", "base.safetensors", "b.tmpack", "--base", "tuned.tmpack", status=2
    )
    assert not os.path.exists("b.tmpack")


def test_two_packs_cannot_each_need_the_original_of_the_other():
    pack_model("tuned", TUNED, "--base", save("base.safetensors", BASE))
    arguments = ["base.safetensors", "base.tmpack", "--base", "tuned.safetensors"]
    assert "each need the other's original" in refusal("pack", *arguments, status=None)


def test_two_such_packs_that_are_brought_together_are_refused_at_once():
    pack_model("tuned", TUNED, "--base", save("base.safetensors", BASE))
    os.mkdir("far")
    run("pack", "base.safetensors", "far/base.tmpack", "--base", "tuned.safetensors")
    os.rename("tuned.tmpack", "far/tuned.tmpack")
    assert "its base is missing" in refusal("ls", "far/tuned.tmpack")


def test_a_pack_that_predicts_the_file_serves():
    arrays = forms.model()
    fine, coarse, quantised = (forms.write_form(dtype, arrays, dtype) for dtype in ("F32", "BF16", "Q8_0"))
    run("pack", quantised, "quantised.tmpack", "--base", coarse)
    run("pack", coarse, "coarse.tmpack", "--base", fine)
    os.unlink(coarse)
    assert restored("quantised.tmpack") == {Path(quantised).name: Path(quantised).read_bytes()}
    assert Path(fine).name in report("verify", "quantised.tmpack")["bases"]


def test_a_base_that_a_pack_beside_it_needs_is_not_overwritten():
    base = save("base.safetensors", BASE)
    pack_model("tuned", TUNED, "--base", base)
    run("pack", base, "far.pack")
    assert "tuned.tmpack" in refusal("convert", "tuned.safetensors", base, "--force", status=None)
    run("extract", "far.pack", "files/base.safetensors", base, "--force")
    assert_whole()


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a tmpfs")
def test_a_file_on_tmpfs_is_not_its_own_base():
    """There a file has a new cache identity each time that it is opened."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        base = save(f"{folder}/base.safetensors", BASE)
        assert "stands alone" in run("pack", base, "p.tmpack", "--base", base).stderr
        copy = shutil.copy("p.tmpack", folder)
        assert "the pack itself" in refusal("verify", copy, "--against", copy, status=2)
    assert report("verify", "p.tmpack")["bases"] == []
