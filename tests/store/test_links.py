"""The links that release ded5e09 left in the place of files."""

import errno
import hashlib
import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from support.interference import run_failing, run_pausing
from support.stores import (
    add_to_hub_cache,
    kept,
    make_links,
    model,
    pack_of,
    packs_in,
    save,
    sha256_of,
    state_of,
    write_run,
)
from support.tool import (
    IS_SANITIZED,
    anonymous_memory,
    refusal,
    report,
    run,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("store")


def replace(path):
    Path("new").write_bytes(b"mine")
    os.replace("new", path)


def offered():
    return [file["sha256"] for file in report("store", "prune")["unlinked"]]


def test_a_link_cannot_be_written_through(store):
    make_links(store, path := save("m/a", model()))
    with pytest.raises(OSError) as failure:
        path.write_bytes(b"")
    assert failure.value.errno == errno.EROFS


def test_many_open_files_stay_within_its_descriptors_and_memory(store, effort):
    """The packs are made by `pack`, since `shrink` takes no files this small."""
    (store / "packs").mkdir(parents=True)
    files = {}
    for number in range(effort(150, 10_000)):
        content = save("f", {"w": ("U8", [8], number.to_bytes(8, "little"))}).read_bytes()
        sha256 = hashlib.sha256(content).hexdigest()
        run("pack", "f", store / "packs" / f"{sha256}.tmpack")
        files[store / "mnt" / sha256 / "f"] = content
    run("store", "mount", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    descriptors = {path: os.open(path, os.O_RDONLY | os.O_DIRECT) for path in files}
    try:
        for _ in range(2):
            assert all(os.pread(descriptors[path], 4096, 0) == content for path, content in files.items())
        assert (
            IS_SANITIZED or anonymous_memory(json.loads((store / "mnt/.status.json").read_bytes())["pid"]) < 150 << 20
        )
    finally:
        for descriptor in descriptors.values():
            os.close(descriptor)


def test_a_link_that_was_moved_or_copied_is_restored_too(store):
    path = save("m/a.safetensors", model())
    path.chmod(0o640)
    sha256, modified = sha256_of(path), path.stat().st_mtime_ns
    make_links(store, path)
    Path("m").rename("moved")
    Path("moved/copy").symlink_to(Path("moved/a.safetensors").readlink())
    run("restore", "moved")
    for name in ["moved/a.safetensors", "moved/copy"]:
        assert (sha256_of(name), os.lstat(name).st_mode, os.lstat(name).st_mtime_ns) == (sha256, 0o100640, modified)


def test_a_link_whose_file_is_gone_is_an_error(store):
    make_links(store, path := save("m/a", model()))
    pack_of(store, path).unlink()
    for command in ["restore", "shrink"]:
        assert "not in the store" in run(command, "m", status=3).stderr
    assert [file["has_pack"] for file in kept().values()] == [False]


def test_a_copy_of_links_does_not_become_one_file_with_them(store):
    os.link(save("run/last", model()), "run/best")
    make_links(store, "run/best", "run/last")
    shutil.copytree("run", "backup", symlinks=True)
    run("restore", "run", "backup")
    assert os.path.samefile("run/last", "run/best") and os.stat("run/last").st_nlink == 2


def test_root_restores_a_users_file_for_that_user(root, store):
    make_links(store, path := save("m/a", model()))
    os.chown(pack_of(store, path), 65534, 65534)
    run("restore", path)
    assert path.stat().st_uid == 65534


def test_a_link_into_a_store_that_is_not_mounted_says_so(store):
    make_links(store, path := save("m/a", model()))
    run("store", "unmount")
    assert "tensormount store mount" in refusal("verify", path)


def test_restore_keeps_what_has_taken_the_links_place(store):
    make_links(store, path := save("m/a", model()))
    assert run_pausing("fchmod", 1, lambda: replace(path), "restore", "m").returncode == 3
    assert path.read_bytes() == b"mine" and os.listdir("m") == ["a"]


def test_a_second_restore_leaves_the_first_its_work(store):
    make_links(store, path := save("m/a", model()))
    sha256 = sha256_of(path)
    assert run_pausing("fchmod", 1, lambda: run("restore", "m", status=3), "restore", "m").returncode == 0
    assert sha256_of(path) == sha256 and not path.is_symlink()


def test_a_link_that_cannot_be_examined_counts_as_there(store):
    make_links(store, save("m/a", model()))
    shutil.rmtree("m")
    Path("m").symlink_to("m")
    assert offered() == []


@pytest.mark.parametrize("command", ["shrink", "restore"])
@pytest.mark.parametrize("has_moved", [False, True])
def test_links_become_files_as_they_were_with_no_recoding(store, command, has_moved):
    first, second = write_run("m", 2)
    second.chmod(0o440)
    os.link(first, "m/twice")
    before = state_of("m")
    make_links(store, first, second, "m/twice")
    run("store", "unmount")
    store = store.rename("moved") if has_moved else store
    packs = {path: path.stat().st_mtime_ns for path in store.glob("packs/*")}
    result = report(command, "m", "--store", store)
    assert len(result["relinked" if command == "shrink" else "files"]) == 3
    assert state_of("m") == before and first.samefile("m/twice") and first.stat().st_nlink == 2
    assert {path: path.stat().st_mtime_ns for path in store.glob("packs/*")} == packs


def test_a_pack_that_had_a_link_goes_only_by_its_hash_or_with_all_links(store):
    paths = [save(f"m/{seed}", model(seed)) for seed in range(3)]
    hashes = [sha256_of(path) for path in paths]
    make_links(store, *paths)
    os.symlink(paths[0].readlink(), "unknown")
    assert "still points to" in refusal("store", "prune", "--drop-links")
    run("shrink", "m")
    paths[0].unlink(), paths[1].unlink()
    assert "--drop-links" in run("store", "prune", "--yes").stdout and sha256_of("unknown") == hashes[0]
    assert "its hash" in refusal("store", "prune", paths[0], status=2)
    assert "a shrunk folder has" in refusal("store", "prune", hashes[2])
    run("store", "prune", hashes[1][:12])
    assert packs_in(store) == {hashes[0], hashes[2]}
    run("store", "prune", "--drop-links")
    assert packs_in(store) == {hashes[2]} and sha256_of(paths[2]) == hashes[2]
    paths[2].unlink()
    wait_until(lambda: not packs_in(store))


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 40)])
def test_a_pack_whose_record_of_links_is_lost_stays(store, harm):
    make_links(store, path := save("old/a", model()))
    sha256 = sha256_of(path)
    harm(store / "record" / f"{sha256}.json")
    run("shrink", save("m/b", model(1)))
    run("store", "prune", "--yes")
    assert report("store", "check")["rebuilt_records"] == 1 and report("store", "check")["rebuilt_records"] == 0
    run("restore", path)
    assert sha256_of(path) == sha256 and not path.is_symlink()


def test_an_unreadable_record_does_not_block_a_sound_pack(store):
    content = save("a/model.safetensors", model()).read_bytes()
    make_links(store, "a/model.safetensors")
    [record] = (store / "record").glob("*.json")
    assert run_failing("pread64", "EIO", record, "restore", "a").returncode == 0
    assert not Path("a/model.safetensors").is_symlink() and Path("a/model.safetensors").read_bytes() == content


def test_links_of_another_store_are_left_to_that():
    make_links("other", path := save("m/a", model()))
    sha256 = sha256_of(path)
    assert "in another store" in run("shrink", "m").stdout and sha256_of(path) == sha256
    run("restore", "m")
    assert sha256_of(path) == sha256 and not path.is_symlink()


def test_a_link_on_a_disk_that_is_away_is_not_dropped(root, store):
    sha256 = sha256_of(save("disk/m/a", model()))
    os.mkdir("usb")
    subprocess.run(["mount", "--bind", "disk", "usb"], check=True)
    try:
        make_links(store, "usb/m/a")
    finally:
        subprocess.run(["umount", "usb"], check=True)
    assert "out of reach" in refusal("store", "prune", "--drop-links")
    assert report("store", "prune", sha256)["removed"] == [sha256]


def test_a_hub_blob_that_no_snapshot_leads_to_is_dropped(store):
    blob = add_to_hub_cache("hub", "a", model(), is_shared=True).resolve()
    make_links(store, blob)
    assert offered() == []
    shutil.rmtree("hub/models--org--a")
    assert len(report("store", "prune", "--drop-links")["removed"]) == 1 and not blob.is_symlink()
