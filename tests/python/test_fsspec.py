import os
import pickle
from pathlib import Path

import fsspec
import numpy as np
import pytest
import tensormount
from fsspec.implementations.local import LocalFileSystem
from fsspec.tests import abstract
from support.models import weights, write_safetensors
from support.packs import pack_model, tuned, write_folder
from support.tool import flip_bit, run
from tensormount.fsspec import TensormountFileSystem

ARRAYS = weights(2, 600, 600)

# An installed package has an entry point for this, which tests/shipping tries.
fsspec.register_implementation("tensormount", TensormountFileSystem, clobber=True)


@pytest.mark.parametrize("options", ["", "collection"])
def test_it_shows_what_a_mount_does(mount, options):
    run("pack", write_folder("folder", rows=20), "m.tmpack")
    root = mount("m.tmpack", options) / ""
    mounted = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}
    files = fsspec.filesystem("tensormount", fo="m.tmpack", options=options)
    assert len(mounted) > 10 and files.cat(files.find("")) == mounted
    assert files.du("") == sum(map(len, mounted.values()))


def test_a_chained_address_is_a_file_for_numpy():
    pack_model("m", ARRAYS)
    for target in ["m.tmpack", f"file://{os.getcwd()}/m.tmpack"]:
        address = f"tensormount://views/npy/layer.1.weight.npy::{target}"
        for opened in [fsspec.open(address), fsspec.url_to_fs(address)[0].open(address)]:
            with opened as file:
                assert np.array_equal(np.load(file), ARRAYS["layer.1.weight"])
    with fsspec.open("tensormount://index.tsv::m.tmpack", "rt", options={"rename": {"layer.": "block."}}) as file:
        assert "block.0.weight" in file.read()


def test_ranges_follow_the_rules_of_slices():
    files, data = TensormountFileSystem(pack_model("m", ARRAYS)), ARRAYS["layer.0.weight"].tobytes()
    for start, end in [
        (None, None),
        (5, 9),
        (-7, None),
        (3, -3),
        (9, 5),
        (len(data) - 1, len(data) + 9),
        (1 << 40, None),
    ]:
        assert files.cat_file("/tensors/layer.0.weight", start, end) == data[start:end]


def test_only_a_path_that_the_tree_lacks_is_not_found():
    """Zarr fills a chunk with zeros if its file is not found."""
    pack = pack_model("m", ARRAYS)
    files = TensormountFileSystem(pack)
    for path in ["nothing", "tensors/nothing", "index.json/below", "../m.tmpack", "a\0b"]:
        assert not files.exists(path)
        with pytest.raises(FileNotFoundError):
            files.cat_file(path)
    sent = pickle.dumps(files)
    os.unlink(pack)
    for call in ["exists", "isfile", "isdir", "cat_file", "find", "ls", "info"]:
        with pytest.raises(tensormount.Error, match="m.tmpack") as failure:
            getattr(pickle.loads(sent), call)("index.json")
        assert not isinstance(failure.value, OSError)


def test_damage_is_an_error():
    pack = pack_model("m", ARRAYS)
    flip_bit(pack, pack.stat().st_size // 4)
    with pytest.raises(tensormount.DamagedError):
        TensormountFileSystem(pack).cat_file("tensors/layer.0.weight")


def test_a_pickle_reads_the_same_version_or_fails():
    first, second = (pickle.dumps(TensormountFileSystem(pack_model(name, ARRAYS))) for name in "ab")
    assert pickle.loads(first).cat_file("tensors/layer.0.weight") == ARRAYS["layer.0.weight"].tobytes()
    pack_model("b", tuned(ARRAYS), "--force")
    with pytest.raises(tensormount.Error, match="may have changed"):
        pickle.loads(second).cat_file("tensors/layer.0.weight")


def test_it_refuses_to_write_and_to_ignore_credentials():
    files = TensormountFileSystem(write_safetensors("m", ARRAYS))
    for change in [lambda: files.open("new", "wb"), lambda: files.mkdir("new"), lambda: files.rm("index.json")]:
        with pytest.raises(PermissionError, match="read-only"):
            change()
    with pytest.raises(tensormount.UsageError, match="endpoint_url"):
        TensormountFileSystem("bucket/m", "s3", {"endpoint_url": "http://127.0.0.1:1"})
    with pytest.raises(tensormount.UnsupportedError, match="memory"):
        fsspec.open("tensormount://index.json::memory://m")


class PackedWhenRead(TensormountFileSystem):
    """fsspec's tests make their files through the filesystem itself. Here those go to a folder, which is packed anew
    before it is next read."""

    def __init__(self):
        fsspec.AbstractFileSystem.__init__(self)
        self._local, self._packed = LocalFileSystem(auto_mkdir=True), None
        Path("folder").mkdir()
        Path("folder/anything").write_text("A pack needs a file.")

    def __getattribute__(self, name):
        if name not in ("mkdir", "makedirs", "touch", "rm", "pipe"):
            return super().__getattribute__(name)
        self._packed = None
        return lambda path, *rest, **more: getattr(self._local, name)(path.replace("files", "folder", 1), *rest, **more)

    @property
    def _tree(self):
        if self._packed is None:
            run("pack", "folder", "folder.tmpack", "--force")
            self._packed = TensormountFileSystem("folder.tmpack")._tree
        return self._packed


class TestFsspecsOwnTestsThatOnlyRead(abstract.AbstractGetTests, abstract.AbstractFixtures):
    @pytest.fixture
    def fs(self):
        return PackedWhenRead()

    @pytest.fixture
    def fs_path(self):
        return "files"
