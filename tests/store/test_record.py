"""Never make version1/ or version2.tar again: they stand for the stores that people have."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.stores import hashes_of, kept, model, packs_in, save, sha256_of, tree_of, write_run
from support.tool import refusal, report, run

pytestmark = pytest.mark.usefixtures("store")


VERSION_1 = {
    "base.safetensors": ("8892a22bbf0a0efd5a63fadf36734c54864754bd84637a4533de0da90d8494d2", 0o100644),
    "é.bin": ("8892a22bbf0a0efd5a63fadf36734c54864754bd84637a4533de0da90d8494d2", 0o100600),
    "tuned.safetensors": ("6664329589bba091f0c5778f935a096d48041bff8c3b1f5d3dc91b9842a24329", 0o100640),
}


def test_a_version_1_store_still_opens(store):
    shutil.copytree(Path(__file__).with_name("version1"), store)
    assert report("store", "check") | {"bytes": 0} == {
        "ok": True,
        "files": 2,
        "bytes": 0,
        "rebuilt_records": 0,
        "damage": [],
        "mended": [],
    }
    run("store", "mount")
    for name, (sha256, _) in VERSION_1.items():
        Path(name).symlink_to(store / "mnt" / sha256 / name)
        assert sha256_of(name) == sha256
    base, tuned = VERSION_1["base.safetensors"][0], VERSION_1["tuned.safetensors"][0]
    assert kept()[base]["origins"] == ["/models/base.safetensors", "/models/é.bin"]
    run("restore", "base.safetensors", "é.bin")
    assert report("store", "prune", base)["recoded"] == [tuned]
    run("restore", "tuned.safetensors")
    for name, (sha256, mode) in VERSION_1.items():
        status = os.lstat(name)
        assert (sha256_of(name), status.st_mode, status.st_mtime_ns) == (sha256, mode, 1_700_000_000_123_456_789)
    assert os.getxattr("tuned.safetensors", "user.note") == b"\xff"


def test_a_version_2_store_still_opens(store):
    store.mkdir()
    subprocess.run(["tar", "-xpf", Path(__file__).with_name("version2.tar"), "-C", store], check=True)
    assert report("store", "check")["files"] == 2
    run("store", "move", "/tmp/frozen/models", "m")
    run("store", "mount")
    assert report("store", "status")["folders"][0]["after_seconds"] is None
    for _ in ["mounted", "restored"]:
        for name, (sha256, mode) in VERSION_1.items():
            status = os.lstat(f"m/{name}")
            assert (sha256_of(f"m/{name}"), status.st_mode) == (sha256, mode)
            assert status.st_mtime_ns == 1_700_000_000_123_456_789
        assert (
            os.path.samefile("m/tuned.safetensors", "m/latest/twice") and Path("m/notes.txt").read_text() == "notes\n"
        )
        run("restore", "m")


@pytest.mark.parametrize("record", ["folders/*/folder.json", "folders/*/held/*.json"])
def test_a_later_releases_record_is_refused_and_left_as_it_is(store, record):
    run("shrink", save("m/a", model()))
    run("store", "unmount")
    (record,) = store.glob(record)
    record.write_text(text := json.dumps(json.loads(record.read_text()) | {"version": 3}))
    for command in [["store", "check"], ["restore", "m"]]:
        result = run(*command, status=None)
        assert result.returncode != 0 and "update tensormount" in result.stderr
    run("store", "prune", "--yes", status=None)
    assert record.read_text() == text and len(packs_in(store)) == 1


@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_folder_whose_settings_are_damaged_can_be_restored(store, is_mounted):
    write_run("m", 2)
    before = hashes_of("m")
    run("shrink", "m")
    if not is_mounted:
        run("store", "unmount")
    next(store.glob("folders/*/folder.json")).write_text("")
    assert "have been reset" in run("restore", "m").stderr
    assert hashes_of("m") == before and not os.path.ismount("m")


def test_lost_settings_are_reported_as_a_lost_record(store):
    run("shrink", save("m/a", model()))
    before = hashes_of("m")
    run("store", "unmount")
    (settings,) = store.glob("folders/*/folder.json")
    settings.unlink()
    for command in [("store", "mount"), ("store", "check"), ("restore", "m"), ("shrink", "m")]:
        outcome = run(*command, status=None)
        assert outcome.returncode != 0 and "folder.json: this record is lost" in outcome.stderr, command
    settings.touch()
    run("restore", "m")
    assert hashes_of("m") == before


def test_a_copy_of_the_mount_point_does_not_take_over_a_mounted_folder_whose_settings_are_damaged(store):
    run("shrink", save("m/a", model()))
    before = hashes_of("m")
    run("store", "unmount")
    shutil.copytree("m", "backup")
    run("store", "mount")
    next(store.glob("folders/*/folder.json")).write_text("")
    assert "only a copy of the empty mount point" in run("restore", "backup", status=3).stderr
    run("restore", "m")
    assert hashes_of("m") == before


@pytest.mark.parametrize("part", ["json", "empty"])
def test_a_file_whose_record_is_lost_fails_and_keeps_its_pack(store, part):
    run("shrink", path := save("m/a", model()))
    run("store", "unmount")
    next(store.glob(f"folders/*/held/*.{part}")).unlink()
    run("store", "mount")
    with pytest.raises(OSError, match="Input/output"):
        path.read_bytes()
    assert "m/a" in run("store", "check", status=1).stderr and "m/a" in run("restore", "m", status=1).stderr
    run("store", "prune", "--yes", status=None)
    assert len(packs_in(store)) == 1


@pytest.mark.parametrize("copy", ["cp -r store copy", "cp -a store copy", "cp -al store copy"])
def test_a_store_copied_while_mounted_works_in_its_new_place(store, copy):
    first, second, third = write_run("m", 3)
    os.link(first, "m/twice")
    before = hashes_of("m")
    run("shrink", "m")
    subprocess.run(copy.split(), check=True)
    run("store", "unmount")
    shutil.rmtree(store)
    assert "its store is not at" in refusal("ls", second)
    assert report("store", "prune", "--yes", "--store", "copy")["removed"] == []
    run("store", "check", "--store", "copy")
    run("store", "mount", "--store", "copy")
    first.unlink()
    del before[str(first)]
    run("store", "prune", "--yes", "--store", "copy")
    assert hashes_of("m") == before
    run("restore", "m")
    assert hashes_of("m") == before and not packs_in("copy")


def test_no_entry_of_the_store_reads_as_a_stub(store):
    run("shrink", save("m/a", model()))
    for mode in ["rb", "wb"]:
        with pytest.raises(NotADirectoryError):
            open(tree_of(store) / "a", mode).close()
    assert "ONLY COPY" in (store / "README").read_text()


def test_there_is_nothing_to_pass_without_a_store():
    for command in ["check", "status", "mount", "prune", "enable"]:
        assert "no store here" in refusal("store", command)
    assert not Path("store").exists()


def test_a_copy_made_of_hard_links_never_touches_the_originals_files(store):
    first, second = save("m/a", model(0)), save("m/b", model(1))
    old = hashes_of("m")
    run("shrink", "m")
    subprocess.run(["cp", "-al", store, "snapshot"], check=True)
    run("restore", first)
    with second.open("ab") as file:
        file.write(b"more")
    new = hashes_of("m")
    run("store", "unmount")
    for folder, expected in [("snapshot", old), (store, new)]:
        run("store", "mount", "--store", folder)
        assert hashes_of("m") == expected
        run("store", "unmount", "--store", folder)


@pytest.mark.parametrize("change", [os.unlink, lambda path: path.write_bytes(b"new")])
def test_a_symlink_that_is_copied_in_the_store_is_a_file_of_its_own(store, change):
    sha256 = sha256_of(path := save("m/a", model()))
    run("shrink", "m")
    shutil.copy(tree_of(store) / "a", tree_of(store) / "best", follow_symlinks=False)
    change(path)
    run("store", "prune", "--yes")
    assert sha256_of("m/best") == sha256


@pytest.mark.parametrize("loss", ["rm -r store/folders/*/held", "find store -type l -delete"])
def test_an_incomplete_copy_fails_its_check_and_keeps_its_packs(store, loss):
    sha256 = sha256_of(save("m/a", model()))
    run("shrink", "m")
    run("store", "unmount")
    subprocess.run(loss, shell=True, check=True)
    run("store", "check", status=1)
    run("store", "mount")
    run("store", "prune", "--yes", status=None)
    assert packs_in(store) == {sha256}


def test_two_folders_for_one_place_are_not_chosen_between(store):
    save("m/a", model())
    run("shrink", "m")
    run("store", "unmount")
    (folder,) = store.glob("folders/*")
    subprocess.run(["cp", "-a", folder, folder.with_name("0" * 32)], check=True)
    shutil.rmtree("m")
    assert run("store", "mount", status=3).stderr.count("two folders") == 2
    run("store", "move", folder, "older")
    run("store", "mount")
    assert sha256_of("m/a") == sha256_of("older/a")
