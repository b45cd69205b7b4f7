"""Promise 7: `verify` passes only what it has read, and names the rest."""

import gzip
import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.models import weights, write_safetensors, write_sbgli1, write_sharded
from support.partial import numpy_array
from support.tool import flip_bit, refusal, report, run


def write(path, data=b"data"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)
    return Path(path)


def model_bytes(seed=0):
    return write_safetensors("scratch", weights(2, seed=seed)).read_bytes()


def add_revision(revision, files):
    """As the Hub's library lays it out: each file is a link to a blob."""
    for name, data in files.items():
        blob = write(f"repo/blobs/{hashlib.sha256(data).hexdigest()}", data)
        link = Path("repo/snapshots", revision, name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))


@pytest.fixture
def repo():
    files = {"model.safetensors": model_bytes(), "config.json": b'{"layers": 2}'}
    add_revision("new", files)
    write("repo/refs/main", b"new")
    return files


@pytest.fixture
def folder():
    write("run/model.safetensors", model_bytes())


def complaints(*arguments, status=1):
    found = report("verify", *arguments, status=status)
    assert not found["ok"]
    return "\n".join(damage["message"] for damage in found["damage"])


@pytest.mark.parametrize(
    ("add", "name"),
    [
        (lambda: add_revision("old", {"config.json": b'{"layers": 3}'}), "snapshots/old/config.json"),  # Equal in size.
        (lambda: add_revision("old", {"onnx/model.onnx": b"other"}), "snapshots/old/onnx/model.onnx"),
        (lambda: write("repo/blobs/orphan"), "blobs/orphan"),
        (lambda: write("repo/notes.txt"), "notes.txt"),
    ],
    ids=["another revision", "its subfolder", "a blob without a link", "a file of the user's"],
)
def test_against_a_hub_repository_misses_nothing_in_it(repo, add, name):
    add()
    run("pack", "repo", "p")
    assert f"repo/{name} is not in the pack" in complaints("p", "--against", "repo")
    run("verify", "p", "--against", "repo/snapshots/new")


def test_a_revision_with_the_same_bytes_is_in_the_pack(repo):
    add_revision("old", {"renamed.safetensors": repo["model.safetensors"]})
    assert "repo/snapshots/old" in run("pack", "repo", "p").stderr
    assert report("verify", "p", "--against", "repo")["unchecked_files"] == ["repo/refs"]


@pytest.mark.parametrize("name", [".git/lfs/objects/ab", ".p.partial/notes", "logs/.old.partial/events"])
def test_hidden_folders_are_packed_and_compared(folder, name):
    write(f"run/{name}")
    run("pack", "run", "p")
    run("verify", "p", "--against", "run")
    flip_bit(f"run/{name}", 2)
    assert complaints("p", "--against", "run") == f"run/{name} differs from the pack's copy at byte 2"


def test_against_names_what_it_left_out(folder):
    write("run/logs/events")
    write("run/optimizer.pt")
    os.mkfifo("run/pipe")
    exclusions = ["--exclude", "logs", "--exclude", "*.pt"]
    run("pack", "run", "p", *exclusions)
    assert "run/optimizer.pt is not in the pack" in complaints("p", "--against", "run")
    verify = ["verify", "p", "--against", "run", *exclusions]
    assert run(*verify).stdout.endswith("byte for byte, except run/logs, run/optimizer.pt, run/pipe\n")
    assert report(*verify)["unchecked_files"] == ["run/logs", "run/optimizer.pt", "run/pipe"]


@pytest.mark.parametrize("name", ["p", "./p", "symlink", "hardlink", "p.001"])
def test_a_pack_is_not_its_own_original(name):
    run("pack", write_safetensors("m", weights(4, 300, 300)), "p", "--shard-size", "500K")
    os.symlink("p", "symlink")
    os.link("p", "hardlink")
    for shard in Path().glob("p.*"):
        os.link(shard, f"symlink{shard.suffix}")
        os.link(shard, f"hardlink{shard.suffix}")
    assert "the pack itself" in refusal("verify", "p", "--against", name, status=2)


def test_a_copy_of_a_pack_can_be_compared_with_it(folder):
    run("pack", "run", "p")
    run("verify", "p", "--against", shutil.copy("p", "copy"))


def npz(folder):
    np.savez(folder / "optimizer.npz", **weights(2))
    return folder / "optimizer.npz", 5000


def torch(folder):
    path = numpy_array(folder / "optimizer.pt")
    return path, path.read_bytes().index(b"top/data/0") + 20


def gzipped(folder):
    return write(folder / "ema.safetensors.gz", gzip.compress(model_bytes(1))), 5000


def sbgli1(folder):
    return write_sbgli1(folder, weights(2)) / "shard_1", 100


def pack(folder):
    run("pack", write("inner", model_bytes(1)), folder / "old.tmpack")
    return folder / "old.tmpack", 5000


@pytest.mark.parametrize("place", ["run", "run/step-1/rank-0"])
@pytest.mark.parametrize("add", [npz, torch, gzipped, sbgli1, pack])
def test_every_model_in_a_folder_is_checked(folder, add, place):
    Path(place).mkdir(parents=True, exist_ok=True)
    path, offset = add(Path(place))
    found = report("verify", "run")
    assert (len(found["models"]), found["unchecked_files"]) == (2, [])
    flip_bit(path, offset)
    assert str(path) in complaints("run")


def test_every_revision_of_a_hub_repository_is_checked(repo):
    add_revision("old", {"model.safetensors": model_bytes(1)[:-1]})
    assert "snapshots/old/model.safetensors" in complaints("repo", status=3)


def test_equal_chunks_of_two_models_are_each_read():
    os.mkdir("run")
    write_sbgli1("run/a", weights(2))
    flip_bit(write_sbgli1("run/b", weights(2)) / "shard_0", 0)
    assert "run/b/shard_0" in complaints("run")


def test_files_that_were_not_checked_are_named(folder):
    write("run/config.json", b"{}")
    write("run/logs/events")
    write("run/.trash/model.safetensors")
    names = ["run/.trash/", "run/config.json", "run/logs/events"]
    assert sorted(report("verify", "run")["unchecked_files"]) == names
    last_line = run("verify", "run").stdout.splitlines()[-1]
    assert last_line.startswith("not checked") and all(name in last_line for name in names)


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("number", [1, 3])
def test_a_missing_shard_fails_the_folder(folder, number, has_index):
    write_sharded("run/ema", weights())
    os.unlink(missing := f"run/ema/model-{number:05}-of-00003.safetensors")
    if not has_index:
        os.unlink("run/ema/model.safetensors.index.json")
    assert missing in complaints("run", status=3)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("ema.safetensors", bytes(4096)),  # What a crash leaves.
        ("optimizer.pt", b""),
        ("q4.gguf", b"<html>Access denied</html>"),
    ],
    ids=["zeros", "empty", "an error page"],
)
def test_a_file_that_is_a_model_only_by_name_fails_the_folder(folder, name, data):
    write(f"run/{name}", data)
    assert f"run/{name}" in complaints("run", status=3)


def test_a_link_to_a_lost_model_fails_the_folder(folder):
    os.symlink("nowhere", "run/ema.safetensors")
    assert "run/ema.safetensors" in complaints("run", status=3)


def test_an_lfs_pointer_fails_the_folder():
    os.mkdir("run")
    write_safetensors("run/model.safetensors", weights(1))
    Path("run/ema.safetensors").write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
    )
    run("verify", "run", status=3)


def test_a_pack_is_not_its_own_original_under_a_dot():
    run("pack", write_sharded("m", weights(4)), "p")
    run("verify", "p", "--against", "p/.", status=2)
