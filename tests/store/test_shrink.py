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
    packs_in,
    read_afresh,
    reasons,
    save,
    save_noise,
    sha256_of,
    shrunk_files,
    state_of,
    tree_of,
    write_run,
)
from support.syscalls import calls_of, changes_the_disk
from support.tool import TOOL, flip_bit, mounts_under, refusal, report, run, wait_until

pytestmark = pytest.mark.usefixtures("store")


def test_a_shrunk_file_is_the_file_that_it_was(store):
    def status_of(path):
        status = os.lstat(path)
        return status.st_ino, status.st_mode, status.st_size, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns

    path = save("models/a.safetensors", model())
    Path("models/config.json").write_text("{}")
    before, status = state_of("models"), status_of(path)
    result = run("shrink", "models")
    assert "models is being moved into store" in result.stderr and "tensormount restore" in result.stdout
    assert Reader(pack_of(store, path)).contents() == {"a.safetensors": path.read_bytes()}
    assert report("info", path)["shrunk_files"] == [str(path)] and "shrunk" in run("info", path).stdout
    for _ in range(2):
        assert state_of("models") == before and status_of(path) == status and shrunk_files() == {str(path)}
        assert [(entry.is_symlink(), entry.inode()) for entry in os.scandir("models") if entry.name == path.name] == [
            (False, status[0])
        ]
        run("store", "unmount"), run("store", "mount")


def test_a_second_run_touches_only_what_is_new(store):
    write_run("run", 3)
    run("shrink", "run")
    assert not any(".tmpack>" in call.line for call in calls_of(["shrink", "run"]))
    new = save("run/new.safetensors", tuned(model()))
    assert report("store", "status")["folders"][0]["waiting_files"] == 1
    result = report("shrink", "run")
    assert [file["path"] for file in result["files"]] == [str(new.absolute())] and result["shrunk_already"] == 3


@pytest.mark.parametrize("kind", ["home", "git", "store", "crowded", "shrunk"])
def test_some_folders_are_never_mounted(kind):
    top = Path(kind)
    save(top / "runs/a/model", model()), save(top / "model", model(1))
    os.mkdir(top / "text")
    options = ["--store", top / "own"] if kind == "store" else []
    if kind == "git":
        os.mkdir(top / ".git")
    for number in range(10_001 if kind == "crowded" else 0):
        (top / "text" / str(number)).touch()
    if kind == "shrunk":
        run("shrink", top / "runs")
    estimate, result = report("shrink", top, "--dry-run", *options), report("shrink", top, *options)
    assert estimate["folders"] == result["folders"] and mounts_under(Path.cwd()) == [top.absolute() / "runs"]
    assert "a folder of its own" in reasons(result)[f"{kind}/model"] and shrunk_files(*options) == {
        f"{kind}/runs/a/model"
    }


def test_the_background_keeps_to_what_it_was_told():
    os.mkdir("m")
    run("shrink", "m", "--after", "1s", "--exclude", "*.pt", "--exclude", "live")
    for seed, name in enumerate(["optimizer.pt", "live/model", "step/model"]):
        save(f"m/{name}", model(seed))
    wait_until(shrunk_files)
    assert reasons(report("shrink", "m")) == {"m/optimizer.pt": "it is excluded", "m/live/model": "it is excluded"}
    assert shrunk_files() == {"m/step/model"}


def test_wrong_paths_are_refused(store):
    save("m/a", model())
    assert "No such file" in refusal("shrink", "m", "absent") and not store.exists()
    run("shrink", "m")
    assert "part of a store" in refusal("shrink", store / "packs", status=2)


def test_relatives_cost_only_their_difference_and_equal_files_nothing(store):
    base = save("models/base.safetensors", model())
    run("shrink", "models", "--parity", "0")
    relative = save("models/tuned.safetensors", tuned(model()))
    renamed = save("models/renamed.safetensors", {f"module.{name}": array for name, array in model().items()})
    twin = Path(shutil.copy(base, "models/twin.bin"))
    before = hashes_of("models")
    run("shrink", "models")
    assert hashes_of("models") == before and len(kept()) == 3
    assert pack_of(store, twin) == pack_of(store, base)
    size = pack_of(store, base).stat().st_size
    assert pack_of(store, relative).stat().st_size < 0.6 * size and pack_of(store, renamed).stat().st_size < 0.03 * size
    assert kept()[sha256_of(relative)]["bases"] == [sha256_of(base)]
    assert sha256_of(relative) in kept()[sha256_of(base)]["dependents"]


def test_a_model_sharded_otherwise_finds_each_shard(store):
    tensors = model(count=20)
    for shard in range(5):
        save(f"old/{shard}.safetensors", dict(list(tensors.items())[shard::5]))
    run("shrink", "old")
    run("shrink", whole := save("new/whole.safetensors", tensors), "--parity", "0")
    assert pack_of(store, whole).stat().st_size < 0.01 * whole.stat().st_size


def test_a_long_run_is_about_as_small_as_in_one_pack(store):
    write_run("run", 30)
    in_one_pack = report("pack", "run", "run.tmpack")["stored_bytes"]
    before = hashes_of("run")
    run("shrink", "run", "--parity", "0")
    assert hashes_of("run") == before
    assert sum(pack.stat().st_size for pack in store.rglob("*.tmpack")) < 1.05 * in_one_pack


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("named", ["hub", "hub/models--org--a", "hub/models--org--a/snapshots", "link"])
def test_any_part_of_a_hub_cache_leads_to_its_blobs(named, is_shared):
    link = add_to_hub_cache("hub", "a", model(), is_shared)
    blob, target, before = link.resolve(), link.readlink(), state_of("hub")
    assert "models--org--a/.../model.safetensors" in run("shrink", link if named == "link" else named).stdout
    assert shrunk_files() == {os.path.relpath(blob)} and link.readlink() == target and hashes_of("hub") == before[0]
    run("restore", link if named == "link" else named)
    assert state_of("hub") == before and not shrunk_files()


def test_the_table_agrees_with_du(store):
    write_run("models/run", 3)
    save_noise("models/quantised.safetensors")
    os.link("models/run/step-0/model.safetensors", "models/again.safetensors")
    Path("models/notes.txt").write_text("notes")
    before = du("models")
    result = report("shrink", "models", "models/run")
    (held,) = store.glob("folders/*/held")
    assert result["disk_bytes_before"] == before
    assert result["disk_bytes_after"] == du(tree_of(store), *store.glob("packs/*"), *held.iterdir())
    status = report("store", "status")
    assert (
        status["stored_bytes"] == du(*store.glob("packs/*")) == status["folders"][0]["stored_bytes"]
        and status["mounted"]
    )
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


def test_the_estimate_includes_the_parity_that_the_folder_remembers():
    os.mkdir("m")
    run("shrink", "m", "--once", "--parity", "25")
    save("m/a", {name: bf16(array) for name, array in model(count=12).items()})
    [guess], [file] = report("shrink", "m", "--dry-run")["files"], report("shrink", "m")["files"]
    assert abs(guess["disk_bytes_after"] - file["disk_bytes_after"]) < 0.05 * file["bytes"]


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
    assert result["files"] == [] and result["small_files"] == 2 and not packs_in("store")
    expected = {
        "quantised.safetensors": "under 5%",
        "a.incomplete": "downloaded",
        "sha256-0-partial": "downloaded",
        "b.gguf.part": "downloaded",
        "aria.safetensors": "downloaded",
        "open.safetensors": "being written",
        "linked.safetensors": "1 hard link elsewhere",
        "cut.safetensors": "does not open",
        "data.csv": "not in a supported model format",
        "elsewhere.safetensors": "outside the given paths",
        "folder": "outside the given paths",
    }
    found = {name.removeprefix("m/"): reason for name, reason in reasons(result).items()}
    assert found.keys() == expected.keys() and all(expected[name] in found[name] for name in found), found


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
    disk = small_disk("1300K")
    sha256 = sha256_of(path := save(disk / "m/a.safetensors", model()))
    messages = run("shrink", disk / "m", "--store", disk / "store", status=3).stderr
    assert re.search(r"needs about \d{3}.\d KiB, and the store's disk has 2\d\d.\d KiB free", messages)
    assert sha256_of(path) == sha256
    other = save("other/a", model())
    messages = run("shrink", "other", "--store", disk / "store", status=3).stderr
    assert "will be lost at the next reboot" in messages and sha256_of(other) == sha256 and not os.path.ismount("other")


def test_errors_come_before_the_closing_advice(small_disk):
    disk = small_disk("1300K")
    save(disk / "m/a.safetensors", model())
    command = [TOOL, "shrink", disk / "m", "--store", disk / "store"]
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    assert output.index("needs about") < output.index("tensormount restore")
    assert "Despite the errors above" in output


def test_there_is_no_total_when_nothing_is_shrunk():
    save("m/a", model())
    assert "total" in run("shrink", "m").stdout
    for options in [], ["--dry-run"]:
        output = run("shrink", "m", *options).stdout
        assert "->" not in output and "No file" in output


@pytest.mark.parametrize("hindrance", ["mount -t tmpfs none /dev &&", "setpriv --bounding-set -sys_admin"])
def test_it_refuses_before_touching_anything_where_fuse_cannot_work(root, store, hindrance):
    save("m/a.safetensors", model())
    before = state_of("m")
    result = subprocess.run(
        ["unshare", "-m", "sh", "-c", f"{hindrance} {TOOL} shrink m"], capture_output=True, text=True
    )
    assert result.returncode == 3 and "SYS_ADMIN" in result.stderr
    assert state_of("m") == before and not list(store.glob("*/*"))


def test_a_good_copy_mends_a_damaged_pack_and_what_rests_on_it(store):
    first, second = write_run("run", 2)
    original, before = first.read_bytes(), hashes_of("run")
    run("shrink", "run", "--parity", "0")
    os.mkdir("copy")
    for harm in [lambda pack: flip_bit(pack, 500_000), os.unlink]:
        harm(pack_of(store, first))
        assert second.parent.name in run("store", "check", status=1).stderr
        Path("copy/model").unlink(missing_ok=True)
        Path("copy/model").write_bytes(original)
        assert "replaces its lost or damaged copy" in run("shrink", "copy/model").stderr
        run("store", "check")
        assert hashes_of("run") == before


def test_nothing_comes_to_rest_on_damage(store):
    run("shrink", base := save("m/base", model()), "--parity", "0")
    flip_bit(pack_of(store, base), 500_000)
    new = save("m/new", model() | {"more": np.zeros(3)})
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
