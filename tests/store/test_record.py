"""Never make version1/ again: it stands for the stores that people have."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.stores import hashes_of, kept, model, save, sha256_of, state_of, write_run
from support.tool import refusal, report, run

pytestmark = pytest.mark.usefixtures("store")


def lose(records):
    shutil.rmtree(records)


def garble(records):
    for record in records.iterdir():
        record.write_text(record.read_text().replace('"size":1', '"size":2'))


def cut(records):
    for record in records.iterdir():
        os.truncate(record, 40)


@pytest.mark.parametrize("harm", [lose, garble, cut])
def test_the_record_is_made_again_from_the_packs(store, harm):
    first, second = write_run("m", 2)
    second.chmod(0o640)
    Path(shutil.copy(first, "m/twin")).chmod(0o600)
    before = state_of("m")
    run("shrink", "m")
    run("store", "unmount")
    harm(store / "record")
    run("store", "mount")
    assert hashes_of("m") == before[0]
    assert report("store", "check")["rebuilt_records"] == 2 and report("store", "check")["rebuilt_records"] == 0
    assert sorted(link for file in kept().values() for link in file["links"]) == [
        str(p.absolute()) for p in (first, second)
    ]
    run("restore", "m")
    assert state_of("m") == before


def test_a_later_releases_record_is_refused_and_left_as_it_is(store):
    run("shrink", path := save("a", model()))
    (record,) = (store / "record").iterdir()
    record.write_text(text := json.dumps(json.loads(record.read_text()) | {"version": 2}))
    shutil.copy(save("b", model()), "c")
    for command in [["store", "status"], ["store", "check"], ["store", "prune", "--yes"]]:
        assert "has version 2" in refusal(*command)
    for command in [["restore", path], ["shrink", "b"]]:
        assert "update tensormount" in run(*command, status=3).stderr
    assert record.read_text() == text


def test_a_store_copied_while_mounted_works_in_its_new_place(store):
    paths = write_run("m", 3)
    before = state_of("m")
    run("shrink", "m")
    subprocess.run(["cp", "-a", store, "copy"], check=True)
    assert os.listdir("copy/mnt") == []
    run("store", "unmount")
    shutil.rmtree(store)
    run("store", "check", "--store", "copy")
    assert report("store", "prune", "--store", "copy")["unlinked"] == []
    run("restore", paths[0], "--store", "copy")
    assert len(report("shrink", *paths[1:], "--store", "copy")["relinked"]) == 2
    assert hashes_of("m") == before[0] and paths[1].readlink().is_relative_to(Path("copy").absolute())
    run("restore", "m")
    assert state_of("m") == before


def test_there_is_nothing_to_pass_without_a_store():
    assert "no store here" in refusal("store", "check")
    assert kept() == {} and not Path("store").exists()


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


def test_a_renamed_link_follows_its_store(store):
    run("shrink", save("m/a", model()))
    os.rename("m/a", "m/b")
    subprocess.run(["cp", "-a", store, "copy"], check=True)
    assert len(report("shrink", "m", "--store", "copy")["relinked"]) == 1
    assert report("store", "prune", "--store", "copy")["unlinked"] == []


def test_a_store_that_was_moved_while_mounted_says_so(store):
    run("shrink", path := save("m/a", model()))
    store.rename("moved")
    assert not report("store", "status", "--store", "moved")["mounted"]
    assert "store unmount" in run("shrink", "m", "--store", "moved", status=3).stderr
    run("store", "unmount", "--store", "moved")
    run("shrink", "m", "--store", "moved")
    assert sha256_of(path) == path.readlink().parent.name
