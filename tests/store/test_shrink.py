import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.models import weights
from support.pack_reader import Reader
from support.packs import bf16, tuned
from support.stores import (
    MIB,
    add_to_hub_cache,
    du,
    hashes_of,
    kept,
    model,
    pack_of,
    read_afresh,
    reasons,
    save,
    save_noise,
    sha256_of,
    state_of,
    write_run,
)
from support.syscalls import calls_of, changes_the_disk
from support.tool import TOOL, flip_bit, is_served, refusal, report, run

pytestmark = pytest.mark.usefixtures("store")


def test_a_file_becomes_a_link_that_reads_the_same(store):
    path = save("models/a.safetensors", model())
    Path("models/config.json").write_text("{}")
    os.utime(path, ns=(5, 1_600_000_000_123_456_789))
    before, sha256 = hashes_of("models"), sha256_of(path)
    result = run("shrink", "models")
    assert path.readlink() == store / "mnt" / sha256 / "a.safetensors"
    assert hashes_of("models") == before and path.stat().st_mtime_ns == 1_600_000_000_123_456_789
    assert Reader(pack_of(store, path)).contents() == {"a.safetensors": path.read_bytes()}
    assert "only while the store is mounted" in result.stdout and "tensormount restore" in result.stdout
    assert all(words in result.stderr for words in ["of room", "a container", "another user", "another machine"])
    Path("models/config.json").write_text("[]")
    run("verify", store)


def test_relatives_cost_only_their_difference_and_equal_files_nothing(store):
    base = save("models/base.safetensors", model())
    run("shrink", "models")
    relative = save("models/tuned.safetensors", tuned(model()))
    renamed = save("models/renamed.safetensors", {f"module.{name}": array for name, array in model().items()})
    twin = Path(shutil.copy(base, "models/twin.bin"))
    before = hashes_of("models")
    run("shrink", "models")
    assert hashes_of("models") == before and len(kept()) == 3
    assert twin.readlink() == base.readlink().with_name("twin.bin")
    size = pack_of(store, base).stat().st_size
    assert pack_of(store, relative).stat().st_size < 0.6 * size and pack_of(store, renamed).stat().st_size < 0.03 * size
    assert kept()[sha256_of(relative)]["bases"] == [sha256_of(base)]
    assert sha256_of(relative) in kept()[sha256_of(base)]["dependents"]


def test_a_model_sharded_otherwise_finds_each_shard(store):
    tensors = model(count=20)
    for shard in range(5):
        save(f"old/{shard}.safetensors", dict(list(tensors.items())[shard::5]))
    run("shrink", "old")
    run("shrink", whole := save("new/whole.safetensors", tensors))
    assert pack_of(store, whole).stat().st_size < 0.01 * whole.stat().st_size


def test_a_long_run_is_about_as_small_as_in_one_pack(store):
    write_run("run", 30)
    in_one_pack = report("pack", "run", "run.tmpack")["stored_bytes"]
    before = hashes_of("run")
    run("shrink", "run")
    assert hashes_of("run") == before
    assert sum(pack.stat().st_size for pack in store.rglob("*.tmpack")) < 1.05 * in_one_pack


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("named", ["hub", "hub/models--org--a", "hub/models--org--a/snapshots", "link"])
def test_any_part_of_a_hub_cache_leads_to_its_blobs(named, is_shared):
    link = add_to_hub_cache("hub", "a", model(), is_shared)
    blob, target, before = link.resolve(), link.readlink(), state_of("hub")
    assert "models--org--a/.../model.safetensors" in run("shrink", link if named == "link" else named).stdout
    assert blob.is_symlink() and link.readlink() == target and hashes_of("hub") == before[0]
    run("restore", link if named == "link" else named)
    assert state_of("hub") == before


def test_the_table_agrees_with_du(store):
    write_run("models/run", 3)
    save_noise("models/quantised.safetensors")
    os.link("models/run/step-0/model.safetensors", "models/again.safetensors")
    Path("models/notes.txt").write_text("notes")
    run("store", "mount")
    before, empty = du("models"), du(store)
    result = report("shrink", "models", "models/run")
    assert result["disk_bytes_before"] == before
    assert result["disk_bytes_after"] == du("models", store) - empty
    status = report("store", "status")
    assert status["stored_bytes"] == du(store) - empty and status["mounted"]
    assert status["saved_bytes"] == sum(file["bytes"] for file in result["files"]) - status["stored_bytes"]


def test_a_dry_run_changes_nothing_and_is_within_three_points(store):
    base = weights(24, 500, 512)
    save("models/1.safetensors", {name: bf16(array) for name, array in base.items()})
    some = dict(list(tuned(base, rate=1e-3).items())[::3])
    save("models/2.safetensors", {name: bf16(array) for name, array in (base | some).items()})
    save("models/3.safetensors", model(1, 12) | {"mask": np.ones((1024, 1024), "u1")})
    shutil.copy("models/3.safetensors", "models/4.safetensors")
    calls = calls_of(["shrink", "models", "--dry-run"])
    assert [call.line for call in calls if changes_the_disk(call)] == [] and not store.exists()
    estimate, real = report("shrink", "models", "--dry-run"), report("shrink", "models")
    assert len(real["files"]) == 4
    for guess, file in zip(estimate["files"], real["files"], strict=True):
        assert abs(guess["disk_bytes_after"] - file["disk_bytes_after"]) < 0.03 * file["bytes"], file


def test_a_second_run_touches_only_what_is_new(store):
    write_run("run", 3)
    run("shrink", "run")
    calls = calls_of(["shrink", "run"])
    assert [call.line for call in calls if changes_the_disk(call) and "/lock" not in call.line] == []
    assert not any(".tmpack>" in call.line for call in calls)
    new = save("run/new.safetensors", tuned(model()))
    result = report("shrink", "run")
    assert [file["path"] for file in result["files"]] == [str(new.absolute())] and result["shrunk_already"] == 3


def test_what_is_left_alone_says_why():
    save("m/small.safetensors", model(count=1))
    save_noise("m/quantised.safetensors")
    for name in ["a.incomplete", "sha256-0-partial", "b.gguf.part", "aria.safetensors", "open.safetensors"]:
        save(f"m/{name}", model())
    Path("m/aria.safetensors.aria2").touch()
    os.link(save("m/linked.safetensors", model()), "outside")
    os.truncate(save("m/cut.safetensors", model(count=6)), 5 * MIB // 4)
    Path("m/data.csv").write_text("1,2,3\n" * MIB)
    Path("m/elsewhere.safetensors").symlink_to(save("far/x.safetensors", model()).absolute())
    Path("m/folder").symlink_to("../far")
    Path("m/loop").symlink_to("loop")
    save("m/.git/lfs/object", model())
    os.mkfifo("m/pipe")
    with open("m/open.safetensors", "ab"):
        result = report("shrink", "m")
    assert result["files"] == [] and result["small_files"] == 2 and not Path("store").exists()
    expected = {
        "quantised.safetensors": "under 5%",
        "a.incomplete": "downloaded",
        "sha256-0-partial": "downloaded",
        "b.gguf.part": "downloaded",
        "aria.safetensors": "downloaded",
        "open.safetensors": "being written",
        "linked.safetensors": "1 hard link elsewhere",
        "cut.safetensors": "does not open",
        "data.csv": "in no format",
        "elsewhere.safetensors": "leads out",
        "folder": "leads out",
    }
    found = {name.removeprefix("m/"): reason for name, reason in reasons(result).items()}
    assert found.keys() == expected.keys() and all(expected[name] in found[name] for name in found), found


def test_another_users_file_is_left_to_them(root):
    os.chown(save("m/a.safetensors", model()), 65534, 65534)
    assert "its owner" in reasons(report("shrink", "m"))["m/a.safetensors"]


def test_a_file_that_hardly_shrinks_is_kept_once_for_its_copies(store):
    shutil.copy(save_noise("m/ollama"), "m/studio.gguf")
    save_noise("m/other", seed=1)
    assert reasons(report("shrink", "m")).keys() == {"m/other"}
    assert len(kept()) == 1 and read_afresh("m/ollama") == read_afresh("m/studio.gguf")


@pytest.mark.parametrize(
    "harm", [lambda path: flip_bit(path, -1), lambda path: flip_bit(path, 8), lambda path: os.truncate(path, MIB)]
)
def test_a_file_that_fails_its_published_hash_is_refused(harm):
    bad, good = (add_to_hub_cache("hub", name, model(seed), is_shared=True) for seed, name in enumerate("ab"))
    harm(bad)
    before = hashes_of("hub")
    assert "does not have the SHA-256 in its blob's name" in run("shrink", "hub", status=1).stderr
    assert hashes_of("hub") == before and list(kept()) == [sha256_of(good)]


def test_it_works_through_a_nearly_full_disk(small_disk, store):
    disk = small_disk("9M")
    for seed in range(3):
        save(disk / f"m/{seed}.safetensors", {name: bf16(array) for name, array in model(seed, 12).items()})
    save(disk / "m/0-large.safetensors", {name: bf16(array) for name, array in model(9, 22).items()})
    before, free = hashes_of(disk / "m"), shutil.disk_usage(disk).free
    result = report("shrink", disk / "m", "--store", disk / "store")
    assert len(result["files"]) == 4 and hashes_of(disk / "m") == before
    assert max(file["disk_bytes_after"] for file in result["files"]) > free, "the largest had to wait for room"


def test_without_room_it_says_what_it_needs(small_disk, store):
    path = save("m/a.safetensors", model())
    messages = run("shrink", "m", "--store", small_disk("256K") / "store", status=3).stderr
    assert re.search(r"needs about \d{3}.\d KiB, and the store's disk has 2\d\d.\d KiB free", messages)
    assert "goes at the next reboot" in messages and not path.is_symlink()


@pytest.mark.parametrize("hindrance", ["mount -t tmpfs none /dev &&", "setpriv --bounding-set -sys_admin"])
def test_it_refuses_before_touching_anything_where_fuse_cannot_work(root, store, hindrance):
    save("m/a.safetensors", model())
    before = state_of("m")
    result = subprocess.run(
        ["unshare", "-m", "sh", "-c", f"{hindrance} {TOOL} shrink m"], capture_output=True, text=True
    )
    assert result.returncode == 3 and "SYS_ADMIN" in result.stderr
    assert state_of("m") == before and not store.exists()


def test_it_mounts_the_store_again(store):
    run("shrink", save("a.safetensors", model()))
    run("store", "unmount")
    assert not report("store", "status")["mounted"]
    run("shrink", ".")
    assert is_served(store / "mnt")


def test_wrong_paths_are_refused(store):
    assert "No such file" in refusal("shrink", "absent")
    run("store", "mount")
    assert "part of the store" in refusal("shrink", store / "packs", status=2)


def test_a_good_copy_mends_a_damaged_pack_and_what_rests_on_it(store):
    first, second = write_run("run", 2)
    original, before = first.read_bytes(), hashes_of("run")
    run("shrink", "run")
    for harm in [lambda pack: flip_bit(pack, 500_000), os.unlink]:
        harm(pack_of(store, first))
        assert second.parent.name in run("store", "check", status=1).stderr
        Path("copy.safetensors").unlink(missing_ok=True)
        Path("copy.safetensors").write_bytes(original)
        assert "takes the place of" in run("shrink", "copy.safetensors").stderr
        run("store", "check")
        assert hashes_of("run") == before


def test_nothing_comes_to_rest_on_damage(store):
    run("shrink", base := save("base.safetensors", model()))
    flip_bit(pack_of(store, base), 500_000)
    new = save("new.safetensors", model() | {"more": np.zeros(3)})
    sha256 = sha256_of(new)
    run("shrink", new)
    assert sha256_of(new) == sha256 and kept()[sha256]["bases"] == []


@pytest.mark.parametrize("name", ["x" * 255, '\x1b[31m\n"é', os.fsdecode(b"\xff\xfe"), ".hidden"])
def test_any_name_comes_back(name):
    save(Path("m") / name, model())
    before = state_of("m")
    assert b"\x1b" not in run("shrink", "m", text=False).stdout + run("store", "status", text=False).stdout
    assert hashes_of("m") == before[0] and report("store", "prune")["unlinked"] == []
    run("restore", "m")
    assert state_of("m") == before
