"""Output harms nothing: no stale model stays to be loaded, no source is overwritten, and nothing private is shown."""

import fcntl
import os
import stat
from pathlib import Path

import numpy as np
import pytest
from support.models import served, weights, write_safetensors, write_sbgli1, write_sharded
from support.packs import files_of
from support.tool import refusal, run, tensors_of

OLD, NEW = weights(4, 70, 64, seed=1), weights(3, 70, 64, seed=2)

FILE_WRITERS = ["pack {} {}", "convert {} {} --to safetensors", "extract {} tensors/layer.0.weight {}"]
SET_WRITERS = ["pack {} {} --shard-size 24K", "convert {} {} --to sbgli1 --shard-size 24K", "extract {} tensors {}"]


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.fixture
def old_and_new():
    write_safetensors("old", OLD)
    write_safetensors("new", NEW)
    Path("out").mkdir()


def shared_with_others(folder):
    return [str(path) for path in Path(folder).rglob("*") if path.stat().st_mode & 0o077]


@pytest.mark.parametrize(
    "command, before, after",
    [
        ("convert --to safetensors", "20K", "40K"),
        ("convert --to safetensors", "20K", "1M"),
        ("convert --to safetensors", "1M", "20K"),
        ("convert --to sbgli1", "20K", "40K"),
        ("convert --to modelcontainer", "20K", "1M"),
        ("convert --to modelcontainer", "1M", "20K"),
        ("pack", "24K", "40K"),
        ("pack", "24K", "1M"),
    ],
)
def test_writing_again_leaves_what_writing_once_does(old_and_new, command, before, after):
    Path("once").mkdir()
    run(*command.split(), "new", "once/result", "--shard-size", after)
    run(*command.split(), "old", "out/result", "--shard-size", before)
    earlier = files_of("out")
    assert "--force" in refusal(*command.split(), "new", "out/result", "--shard-size", after)
    assert files_of("out") == earlier
    run(*command.split(), "new", "out/result", "--shard-size", after, "--force")
    assert files_of("out") == files_of("once")


def test_only_the_earlier_model_is_removed(old_and_new):
    write_sharded("out", OLD, per_shard=1)
    others = ["config.json", "adapter_model.safetensors", "model.safetensors.bak", "model-notes.txt"]
    for name in others:
        Path("out", name).write_text(name)
    run("convert", "new", "out", "--to", "safetensors", "--shard-size", "1M", "--force")
    assert set(files_of("out")) == {"model.safetensors", *others}


def test_files_that_are_only_named_like_shards_stay(old_and_new):
    run("pack", "old", "out/p", "--shard-size", "24K")
    run("pack", "old", "out/p.2024")
    Path("out/p.900").write_text("a log")
    run("pack", "new", "out/p", "--force")
    assert set(files_of("out")) == {"p", "p.2024", "p.900"}


def test_an_earlier_model_that_would_be_loaded_instead_is_refused(old_and_new):
    write_sharded("out", OLD)
    assert "model.safetensors.index.json" in refusal("convert", "new", "out/model.safetensors", "--to=safetensors")
    assert "earlier model" in refusal("convert", "new", "out", "--to", "sbgli1")
    run("convert", "out", "out/model.safetensors")
    run("diff", "out", "out/model.safetensors")


def test_extract_puts_no_model_beside_the_index_of_another(old_and_new):
    earlier = files_of(write_sharded("out", OLD))
    Path("model").mkdir()
    os.rename("new", "model/model.safetensors")
    run("pack", "model", "p")
    assert "model.safetensors.index.json" in refusal("extract", "p", "files", "out", "--force")
    assert files_of("out") == earlier


@pytest.mark.parametrize(
    "source, destination",
    [
        ("in/m", "in/../in/m"),
        ("in/m", "in/symlink"),
        ("in/symlink", "in/m"),
        ("in/m", "in/hard"),
        ("in/m", "linked/m"),
        ("in/set", "in/set/model-00002-of-00002.safetensors"),
        ("in/set", "in/set/model.safetensors.index.json"),
        ("in/set/model-00001-of-00002.safetensors", "in/set/model.safetensors.index.json"),
        ("in/seed", "in/seed/manifest.bin"),
        ("in/seed", "in/seed/shard_1"),
        ("in/p", "in/p.002"),
    ],
)
def test_no_part_of_the_source_is_overwritten(source, destination):
    write_sharded("in/set", NEW)
    write_sbgli1("in/seed", NEW)
    write_safetensors("in/m", NEW)
    os.symlink("m", "in/symlink")
    os.link("in/m", "in/hard")
    os.symlink("in", "linked")
    if source == "in/p":
        run("pack", "in/m", "in/p", "--shard-size", "24K")
    before = files_of("in")
    for command in FILE_WRITERS:
        assert "being read" in refusal(*command.format(source, destination).split(), "--force")
    assert files_of("in") == before


@pytest.mark.parametrize(
    "command",
    [
        "convert in/set in/set --to safetensors --shard-size 1M",
        "convert in/set in/set --to safetensors --shard-size 20K --dtype f16",
        "convert in/seed in/seed --to sbgli1",
        "extract in/packs/p files in/packs",
        "pack in/packs/p in/packs/p --base in/packs/p",
        "pack in/q.001 in/q --shard-size 24K",
    ],
)
def test_no_source_is_overwritten_or_swept_away_by_one_of_several_files(command):
    write_sharded("in/set", NEW)
    write_sbgli1("in/seed", NEW)
    Path("in/packs").mkdir()
    run("pack", write_safetensors("p", NEW), "in/packs/p")
    write_safetensors("in/q.001", NEW)
    before = files_of("in")
    assert "being read" in refusal(*command.split(), "--force")
    assert files_of("in") == before


def test_force_replaces_a_link_and_not_what_it_leads_to(old_and_new):
    """In a Hub cache, that is a blob which other revisions share."""
    os.symlink("../old", "out/model.safetensors")
    run("convert", "new", "out", "--to", "safetensors", "--shard-size", "1M", "--force")
    assert tensors_of("old") == served(OLD) and tensors_of("out") == served(NEW)


@pytest.mark.parametrize("command", FILE_WRITERS + SET_WRITERS)
def test_one_private_shard_makes_the_output_private(command):
    write_sharded("set", NEW)
    os.chmod("set/model-00002-of-00002.safetensors", 0o600)
    Path("out").mkdir()
    run(*command.format("set", "out/result").split())
    assert not shared_with_others("out")


def test_the_pack_of_a_private_folder_is_private():
    write_sharded("set", NEW).chmod(0o700)
    Path("out").mkdir()
    run("pack", "set", "out/p", "--shard-size", "24K")
    assert not shared_with_others("out")


@pytest.mark.parametrize(
    "mode, umask, expected",
    [(0o640, 0o022, 0o640), (0o400, 0o022, 0o600), (0o644, 0o077, 0o600), (0o444, 0o002, 0o664)],
)
@pytest.mark.parametrize("command", FILE_WRITERS)
def test_output_is_for_those_who_may_read_the_source(old_and_new, command, mode, umask, expected):
    os.chmod("new", mode)
    run(*command.format("new", "result").split(), umask=umask)
    assert stat.S_IMODE(os.stat("result").st_mode) == expected


@pytest.mark.parametrize("command", FILE_WRITERS)
def test_another_group_is_not_let_in(root, old_and_new, command):
    os.chown("new", 0, 4242)
    os.chmod("new", 0o640)
    run(*command.format("new", "out/result").split())
    assert not shared_with_others("out")


@pytest.mark.parametrize("command", FILE_WRITERS)
def test_what_replaces_a_private_file_is_private(old_and_new, command):
    Path("out/result").touch(0o600)
    run(*command.format("new", "out/result").split(), "--force")
    assert not shared_with_others("out")


def test_a_private_model_stays_so_through_a_pack_and_back():
    Path("out").mkdir()
    np.savez("m.npz", **NEW)
    os.chmod("m.npz", 0o600)
    run("pack", "m.npz", "out/p", "--shard-size", "24K")
    run("extract", "out/p", "files", "out/files")
    run("convert", "out/files", "out/set", "--to", "safetensors", "--shard-size", "20K")
    assert not shared_with_others("out")


@pytest.mark.parametrize("command", FILE_WRITERS)
@pytest.mark.parametrize("kind", ["folder", "file", "link"])
def test_anothers_files_under_the_staging_name_stay(old_and_new, command, kind):
    theirs = Path("out/.result.partial")
    if kind == "file":
        theirs.write_text("half a download")
    else:
        folder = theirs if kind == "folder" else Path("out/elsewhere")
        folder.mkdir()
        (folder / "step-9.bin").write_text("half a checkpoint")
        if kind == "link":
            theirs.symlink_to("elsewhere")
    before = files_of("out")
    assert ".result.partial" in refusal(*command.format("new", "out/result").split(), "--force")
    assert files_of("out") == before


def test_anothers_staging_folder_beside_a_folder_is_not_in_the_way(old_and_new):
    write_sharded("out/result", OLD)
    theirs = files_of(write_sharded("out/.result.partial", OLD))
    run("convert", "new", "out/result", "--to", "safetensors", "--shard-size", "40K", "--force")
    assert files_of("out/.result.partial") == theirs and tensors_of("out/result") == served(NEW)


def test_a_source_that_lies_where_output_is_staged_stays():
    """Somebody is rescuing what a killed command left."""
    Path(".result.partial").mkdir()
    source = write_safetensors(".result.partial/unfinished", NEW)
    refusal("convert", source, "result", "--to", "safetensors")
    assert tensors_of(source) == served(NEW)


def test_the_work_of_a_running_command_stays(old_and_new):
    Path("out/.result.partial").mkdir()
    Path("out/.result.partial/unfinished").write_text("so far")
    lock = os.open("out/.result.partial", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    assert "another command" in refusal("pack", "new", "out/result", "--force")
    assert Path("out/.result.partial/unfinished").read_text() == "so far"
    os.close(lock)
