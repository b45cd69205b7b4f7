"""Hashes, permissions, times and links."""

import os
import subprocess
from pathlib import Path

import pytest
from support.packs import copy_version_1_pack, files_of, write_folder
from support.tool import report, run

# {path: (permissions, nanoseconds)}
STAMPS = {
    "model.safetensors": (0o444, 1_600_000_000_123_456_789),
    "config.json": (0o755, 0),
    "sub/.hidden": (0o600, -86_400_000_000_001),
    "sub/empty": (0o700, 5_000_000_000_000_000_000),
    "sub": (0o750, 1_500_000_000_000_000_001),
    ".": (0o775, 1_400_000_000_000_000_000),
}


def stamped_folder():
    folder = write_folder("model", rows=100)
    for path, (permissions, time) in STAMPS.items():
        os.chmod(folder / path, permissions)
        os.utime(folder / path, ns=(time, time))
    return folder


def stamps_of(folder):
    return {path: ((status := Path(folder, path).stat()).st_mode & 0o7777, status.st_mtime_ns) for path in STAMPS}


def output_of(*command, **keywords):
    return subprocess.run(command, capture_output=True, text=True, check=True, **keywords).stdout


def disk_usage(folder):
    return int(output_of("du", "-sb", folder).split()[0])


def test_the_listed_hashes_are_those_of_sha256sum():
    folder = write_folder("model")
    os.link(folder / "config.json", folder / "sub/link")
    run("pack", folder, "p.tmpack")
    paths = [path for path, data in files_of(folder).items() if data is not False]
    sums = map(str.split, output_of("sha256sum", *paths, cwd=folder).splitlines())
    expected = sorted([path, str((folder / path).stat().st_size), digest] for digest, path in sums)
    for arguments in (["p.tmpack"], ["p.tmpack", "--sha256"], [folder, "--sha256"]):
        assert sorted(map(str.split, run("ls", "--files", *arguments).stdout.splitlines())) == expected
    listed = report("ls", "--files", "p.tmpack")["files"]
    assert sorted([file["path"], str(file["bytes"]), file["sha256"]] for file in listed) == expected


def test_version_1_files_are_hashed_only_on_request():
    pack = copy_version_1_pack()
    assert "sub/noise\t64\t-\n" in run("ls", "--files", pack).stdout
    assert "sub/noise\t64\t737fea3f7c67884f" in run("ls", "--files", "--sha256", pack).stdout


@pytest.mark.parametrize("is_packed_again", [False, True])
def test_permissions_and_times_come_back(is_packed_again):
    expected = stamps_of(stamped_folder())
    run("pack", "model", "p.tmpack")
    if is_packed_again:
        run("pack", "p.tmpack", "p.tmpack", "--force")
    run("extract", "p.tmpack", "files", "out")
    assert stamps_of("out") == expected


def test_a_mount_shows_the_times(mount):
    expected = stamps_of(stamped_folder())
    run("pack", "model", "p.tmpack")
    shown = stamps_of(mount("p.tmpack") / "files")
    assert {path: time for path, (_, time) in shown.items()} == {path: time for path, (_, time) in expected.items()}
    assert all(shown[path][0] & ~expected[path][0] == 0 for path in STAMPS)


def test_set_id_bits_are_not_kept():
    os.chmod(write_folder("model", rows=10) / "config.json", 0o6755)
    run("pack", "model", "p.tmpack")
    run("extract", "p.tmpack", "files", "out")
    assert os.stat("out/config.json").st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_file_with_several_names_is_counted_and_restored_once(link):
    folder = write_folder("model")
    once = report("pack", folder, "once.tmpack")["bytes"]
    for name in ("a", "sub/z"):
        link((folder / "model.safetensors").absolute(), folder / name)
    assert (
        report("pack", folder, "first.tmpack")["bytes"] == once == report("pack", "first.tmpack", "p.tmpack")["bytes"]
    )
    run("extract", "p.tmpack", "files", "out")
    assert files_of("out") == files_of(folder) and disk_usage("out") <= disk_usage(folder)


def test_equal_files_do_not_become_links():
    """Or a change to one would change the other."""
    folder = write_folder("model", rows=100)
    (folder / "copy").write_bytes((folder / "model.safetensors").read_bytes())
    run("pack", folder, "p.tmpack")
    run("extract", "p.tmpack", "files", "out")
    assert not os.path.samefile("out/copy", "out/model.safetensors")


@pytest.mark.parametrize("name", ["config.json", "sub/link"])
def test_either_name_survives_without_the_other(name):
    folder = write_folder("model", rows=10)
    os.link(folder / "config.json", folder / "sub/link")
    run("pack", folder, "p.tmpack")
    run("pack", "p.tmpack", "less.tmpack", "--exclude", name)
    run("extract", "less.tmpack", "files", "out")
    assert files_of("out") == {path: data for path, data in files_of(folder).items() if path != name}
