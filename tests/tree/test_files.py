"""files/ of a local folder."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.models import weights, write_safetensors, write_sharded
from support.packs import files_of
from support.tool import Mount, assert_eio, cat, refusal, run


def test_it_is_what_a_pack_of_the_folder_shows(mount):
    (write_sharded("f", weights()) / "deep").mkdir()
    Path("f/deep/notes").write_text("text")
    run("pack", "f", "f.tmpack")
    assert files_of(mount("f") / "files") == files_of(mount("f.tmpack") / "files") == files_of("f")
    run("extract", "f", "files", "copy")
    run("extract", "f", ".", "tree")
    assert files_of("copy") == files_of("f") and not Path("tree/files").exists()


def test_a_folder_may_hold_anything():
    os.mkdir("f")
    write_safetensors("f/m", weights())
    os.mkfifo("f/pipe")
    os.symlink("gone", "f/broken")
    Path("f/private").write_text("mine")
    os.chmod("f/private", 0o600)
    tree = Mount("f", Path("f/mnt").absolute())
    try:
        assert sorted(os.listdir(tree / "files")) == ["broken", "m", "private"]
        assert (tree / "files/private").stat().st_mode & 0o777 == 0o400
        assert_eio((tree / "files/broken").read_bytes)
        Path("f/private").write_text("longer now")
        assert_eio((tree / "files/private").read_bytes)
        original = Path("f/m").read_bytes()
        write_safetensors("new", weights(seed=1)).rename("f/m")
        assert (tree / "files/m").read_bytes() == original
    finally:
        tree.unmount()
    assert "broken" in refusal("extract", "f", "files", "out")


@pytest.mark.parametrize("path", ["files/text.npy", "files/m.npz"])
def test_an_archives_other_members_are_still_there(path):
    os.mkdir("f")
    np.savez("f/m.npz", w=np.ones(1), text=np.array(["a"]))
    assert cat("f", path)


def test_a_copy_inside_the_source_does_not_copy_itself():
    (write_sharded("set", weights()) / "z").mkdir()
    run("extract", "set", "files", "set/z/out")
    assert sorted(os.listdir("set/z/out")) == sorted(os.listdir("set")) and not os.listdir("set/z/out/z")
