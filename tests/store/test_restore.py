import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from support.stores import MIB, hashes_of, model, pack_of, packs_in, save, sha256_of, shrunk_files, state_of, write_run
from support.tool import TOOL, flip_bit, refusal, report, run, wait_until

pytestmark = pytest.mark.usefixtures("store")


ACCESS_LIST = "system.posix_acl_access"


def test_each_file_comes_back_as_it_was_with_no_fuse(root):
    first, second, _ = write_run("m", 3)
    twin = Path(shutil.copy(first, "m/twin.safetensors"))
    os.link(second, "m/hard.safetensors")
    for number, (path, mode) in enumerate([(first, 0o644), (second, 0o440), (twin, 0o700)]):
        os.chown(path, -1, number)
        path.chmod(mode)
        os.utime(path, ns=(7, 1_500_000_000_000_000_001 + number))
    os.setxattr(first, "user.source", b"\xff\0url")
    before = state_of("m")
    os.utime(twin, ns=(7, twin.stat().st_mtime_ns))
    run("shrink", "m")
    run("store", "unmount")
    subprocess.run(["unshare", "-m", "sh", "-c", f"mount -t tmpfs none /dev && {TOOL} restore m"], check=True)
    assert twin.stat().st_atime_ns == 7 and state_of("m") == before
    assert second.samefile("m/hard.safetensors") and not first.samefile(twin)
    assert os.getxattr(first, "user.source") == b"\xff\0url" and os.listxattr(twin) == []


def test_an_access_list_comes_back_and_none_is_gained():
    owner, named_user, group, mask, other = 1, 2, 4, 16, 32
    entries = [(owner, 6, -1), (named_user, 4, 1234), (group, 0, -1), (mask, 4, -1), (other, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    listed, plain = save("m/listed", model(0)), save("m/plain", model(1))
    os.setxattr(listed, ACCESS_LIST, access)
    run("shrink", "m")
    assert os.getxattr(listed, ACCESS_LIST) == access
    os.setxattr("m", "system.posix_acl_default", access)
    run("restore", "m")
    assert os.getxattr(listed, ACCESS_LIST) == access and os.listxattr(plain) == []


@pytest.mark.parametrize("is_mounted", [True, False])
def test_one_file_becomes_plain_and_stays_so(store, is_mounted):
    first, second = save("m/a", model(0)), save("m/b", model(1))
    before, inode = state_of("m"), first.stat().st_ino
    run("shrink", "m", "--after", "0")
    if not is_mounted:
        run("store", "unmount")
    assert [file["path"] for file in report("restore", first)["files"]] == [str(first.absolute())]
    run("store", "mount")
    assert state_of("m") == before and first.stat().st_ino == inode and len(packs_in(store)) == 1
    save("m/c", model(2))
    wait_until(lambda: "m/c" in shrunk_files())
    assert shrunk_files() == {str(second), "m/c"}


def test_it_checks_for_room_first(small_disk):
    disk = small_disk("5M")
    paths = write_run(disk / "m", 3)
    before = hashes_of(disk / "m")
    run("shrink", disk / "m", "--store", disk / "store")
    (disk / "other").write_bytes(bytes(2 << 20))
    assert "restoring needs 3.0 MiB" in run("restore", disk / "m", status=3).stderr
    run("restore", paths[0])
    assert hashes_of(disk / "m") == before


def test_damage_fails_its_own_file_and_leaves_the_folder_mounted(store):
    bad, good = save("m/a", model(0)), save("m/b", model(1))
    sha256 = sha256_of(good)
    run("shrink", "m", "--parity", "0")
    flip_bit(pack_of(store, bad), 500_000)
    result = report("restore", "m", status=1)
    assert [one["path"] for one in result["failures"]] == [str(bad.absolute())]
    assert shrunk_files() == {"m/a"} and sha256_of(good) == sha256 and sorted(os.listdir("m")) == ["a", "b"]


def test_a_pack_under_the_wrong_name_is_not_served_or_restored(store):
    first, second = save("m/a", model(0)), save("m/b", model(1))
    run("shrink", "m")
    shutil.copy(pack_of(store, second), pack_of(store, first))
    assert "does not hold the file that its name says" in run("restore", first, status=1).stderr
    run("store", "check", status=1)
    with pytest.raises(OSError):
        hashes_of("m")
    run("store", "unmount")
    assert "does not hold the file that its name says" in refusal("ls", first, status=1)


def test_a_busy_folder_is_not_given_back():
    with open(save("m/a", model()).with_name("log"), "w"):
        pass
    run("shrink", "m")
    with open("m/log"):
        assert f"pid {os.getpid()}" in run("restore", "m", status=3).stderr
    assert shrunk_files() == {"m/a"}


def test_a_folder_goes_to_a_store_on_another_disk_and_comes_back(small_disk):
    first, _ = write_run("m", 2)
    os.link(first, "m/twice")
    os.symlink("twice", "m/latest")
    os.setxattr(first, "user.note", b"kept")
    os.chmod("m/step-1", 0o750)
    before, store = state_of("m"), small_disk("16M") / "store"
    run("shrink", "m", "--store", store)
    assert state_of("m") == before and len(shrunk_files("--store", store)) == 3
    assert not list(Path().glob(".tensormount*"))
    run("restore", "m")
    assert state_of("m") == before and first.samefile("m/twice") and os.getxattr(first, "user.note") == b"kept"
    assert not list(Path().glob(".tensormount*")) and not list(store.glob("*/*"))
    assert "Nothing there" in run("restore", "m").stdout


def test_another_disk_is_refused_where_it_would_break_a_hard_link_or_has_no_room(small_disk, store):
    disk = small_disk("2M")
    os.link(save(disk / "m/a", model()), disk / "outside")
    assert "hard link outside" in run("shrink", disk / "m", status=3).stderr
    (disk / "outside").unlink()
    run("shrink", disk / "m")
    (disk / "filler").write_bytes(bytes(3 * MIB // 2))
    assert "on its own disk" in run("restore", disk / "m", status=3).stderr and len(shrunk_files()) == 1
