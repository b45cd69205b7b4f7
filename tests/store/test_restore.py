import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from support.stores import hashes_of, kept, model, pack_of, save, sha256_of, state_of, write_run
from support.tool import TOOL, flip_bit, refusal, report, run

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
    assert listed.stat().st_mode & 0o777 == 0o400
    os.setxattr("m", "system.posix_acl_default", access)
    run("restore", "m")
    assert os.getxattr(listed, ACCESS_LIST) == access and os.listxattr(plain) == []


def test_a_link_that_was_moved_or_copied_is_restored_too():
    path = save("m/a.safetensors", model())
    path.chmod(0o640)
    sha256, modified = sha256_of(path), path.stat().st_mtime_ns
    run("shrink", "m")
    Path("m").rename("moved")
    Path("moved/copy").symlink_to(Path("moved/a.safetensors").readlink())
    run("restore", "moved")
    for name in ["moved/a.safetensors", "moved/copy"]:
        assert (sha256_of(name), os.lstat(name).st_mode, os.lstat(name).st_mtime_ns) == (sha256, 0o100640, modified)


def test_it_uses_the_store_that_the_link_names():
    write_run("m", 2)
    before = state_of("m")
    run("shrink", "m", "--store", "other")
    assert "in another store" in run("shrink", "m").stdout
    run("restore", "m")
    assert state_of("m") == before
    assert "Nothing there" in run("restore", "m").stdout


def test_it_checks_for_room_first(small_disk):
    disk = small_disk("4M")
    paths = write_run(disk, 3)
    run("shrink", disk)
    (disk / "other").write_bytes(bytes(2 << 20))
    assert "restoring needs 3.0 MiB on this disk" in refusal("restore", disk)
    assert all(path.is_symlink() for path in paths)
    run("restore", paths[0])


def test_damage_fails_its_own_file_and_leaves_the_link(store):
    bad, good = save("m/a", model(0)), save("m/b", model(1))
    run("shrink", "m")
    flip_bit(pack_of(store, bad), 500_000)
    result = report("restore", "m", status=1)
    assert [one["path"] for one in result["failures"]] == [str(bad.absolute())]
    assert bad.is_symlink() and not good.is_symlink() and sorted(os.listdir("m")) == ["a", "b"]


def test_a_pack_under_the_wrong_name_is_not_served_or_restored(store):
    first, second = save("m/a", model(0)), save("m/b", model(1))
    run("shrink", "m")
    shutil.copy(pack_of(store, second), pack_of(store, first))
    assert "something else than its name says" in run("restore", first, status=1).stderr
    run("store", "check", status=1)
    with pytest.raises(OSError):
        hashes_of("m")


def test_a_link_whose_file_is_gone_is_an_error(store):
    run("shrink", path := save("a", model()))
    pack_of(store, path).unlink()
    for command in ["restore", "shrink"]:
        assert "not in the store" in run(command, path, status=3).stderr
    assert [file["has_pack"] for file in kept().values()] == [False]


def test_a_copy_of_links_does_not_become_one_file_with_them():
    os.link(save("run/last", model()), "run/best")
    run("shrink", "run")
    shutil.copytree("run", "backup", symlinks=True)
    run("restore", "run", "backup")
    assert os.path.samefile("run/last", "run/best") and os.stat("run/last").st_nlink == 2


def test_root_restores_a_users_file_for_that_user(root, store):
    run("shrink", path := save("a", model()))
    os.chown(pack_of(store, path), 65534, 65534)
    run("restore", path)
    assert path.stat().st_uid == 65534


def test_a_link_into_a_store_that_is_not_mounted_says_so():
    run("shrink", path := save("a", model()))
    run("store", "unmount")
    assert "tensormount store mount" in refusal("verify", path)
