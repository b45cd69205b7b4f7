"""Packs whose hashes are right, but whose manifests break the rules."""

import os
import shutil
from pathlib import Path

import pytest
from support.pack_reader import COPY, DIFFERENCE, FAST_DIFFERENCE, NARROW, ZSTD, Reader, fast_hash, leaf_hash, sha256
from support.packs import copy_version_1_pack
from support.tool import cat, refusal, run

MALFORMED, TOO_DEEP, OUTSIDE = "manifest is malformed", "rests on itself, or on more than 3", "refers to bytes outside"
MODEL = "model.safetensors"


@pytest.fixture
def pack():
    """The frozen pack, in which each of four steps rests on the one before."""
    shutil.copytree(Path(__file__).with_name("version2"), ".", dirs_exist_ok=True)
    copy_version_1_pack()
    return Reader("all.tmpack")


def step(pack, number):
    return pack.chunks[pack.files[f"run/step{number}.safetensors"].chunks[1]]


def first(pack, coding):
    return next(pack.chunks[number] for number in pack.files[MODEL].chunks if pack.chunks[number].coding == coding)


def change(chunk, **fields):
    for name, value in fields.items():
        chunk[name] = value


def rest_on(pack, chunk, path, offset=76):
    change(chunk, coding=DIFFERENCE, reference_file=list(pack.files).index(path), reference_offset=offset)


# {name: (edit, part of the message)}
REFUSED_AT_ONCE = {
    "a chunk on itself": (lambda p: rest_on(p, step(p, 1), "run/step1.safetensors"), TOO_DEEP),
    "a cycle of two": (lambda p: rest_on(p, step(p, 1), "run/step2.safetensors"), TOO_DEEP),
    "a chain of five": (lambda p: rest_on(p, first(p, NARROW), "run/step3.safetensors"), TOO_DEEP),
    "five by way of a base": (
        lambda p: change(step(p, 0), coding=COPY, reference_file=9, reference_offset=1144),
        TOO_DEEP,
    ),
    "five by overlapping two": (lambda p: change(step(p, 3), reference_offset=75), TOO_DEEP),
    "past its own file": (lambda p: change(step(p, 1), reference_offset=77), OUTSIDE),
    "in an empty file": (lambda p: rest_on(p, step(p, 1), "nothing", 0), OUTSIDE),
    "past a base": (lambda p: change(first(p, COPY), reference_offset=p.root.base_files[0].size - 1), OUTSIDE),
    "an offset that wraps": (lambda p: change(first(p, COPY), reference_offset=2**64 - 1), OUTSIDE),
    "an unlisted file": (lambda p: change(first(p, COPY), reference_file=11), "not listed"),
    "a base of another size": (lambda p: p.put(p.root.base_files[0], "size", 1 << 40), "not the base"),
    "a base in another folder": (lambda p: p.put(p.root.base_files[0], "pack_name", "../b.tmpack"), MALFORMED),
    "a path that climbs": (lambda p: p.put(p.files["noise"], "path", "../x"), MALFORMED),
    "an absolute path": (lambda p: p.put(p.files["noise"], "path", "/x"), MALFORMED),
    "one path twice": (lambda p: p.put(p.files["nothing"], "path", "noise"), MALFORMED),
    "a file that is a folder": (lambda p: p.put(p.files["noise"], "path", "run"), MALFORMED),
    "a link to itself": (lambda p: p.put(p.files["run/config.json"], "link", 5), MALFORMED),
    "a link to nothing": (lambda p: p.put(p.files["run/config.json"], "link", 99), MALFORMED),
    "an unlisted chunk": (lambda p: p.files["noise"].chunks.fill(len(p.chunks)), MALFORMED),
    "an empty chunk": (lambda p: change(step(p, 3), length=0), MALFORMED),
    "a huge chunk": (lambda p: change(step(p, 0), length=(16 << 20) + 1), MALFORMED),
    "an unknown coding": (lambda p: change(step(p, 0), coding=FAST_DIFFERENCE + 1), MALFORMED),
    "an unlisted shard": (lambda p: change(step(p, 0), shard=3), MALFORMED),
    "a chunk past its shard": (lambda p: change(step(p, 0), offset=1 << 20), MALFORMED),
    "a chunk in the header": (lambda p: change(step(p, 0), shard=0, offset=0), MALFORMED),
    "a spare of another size": (lambda p: change(p.files[MODEL].header_ranges[0], length=1), MALFORMED),
    "a sketch past its file": (lambda p: change(p.files[MODEL].sketches[0], offset=1 << 40), MALFORMED),
    "more parity than there is": (lambda p: p.put(p.root, "parity", 4), MALFORMED),
    "a gap past the data": (lambda p: p.put(p.root, "gap", p.root.data_size), MALFORMED),
}
FAILING_WHEN_READ = {
    "a copy of other bytes": lambda p: change(first(p, COPY), reference_offset=first(p, COPY).reference_offset + 2),
    "a difference from other bytes": lambda p: change(first(p, DIFFERENCE), reference_offset=2000),
    "narrow taken for a difference": lambda p: rest_on(p, first(p, NARROW), "run/step0.safetensors"),
    "a difference taken for narrow": lambda p: change(first(p, DIFFERENCE), coding=NARROW),
    "narrow taken for zstd": lambda p: change(first(p, NARROW), coding=ZSTD),
}


@pytest.mark.parametrize(("edit", "message"), REFUSED_AT_ONCE.values(), ids=REFUSED_AT_ONCE)
def test_refused_at_once(pack, edit, message):
    edit(pack)
    pack.reseal()
    assert message in refusal("ls", "--files", pack.path)


@pytest.mark.parametrize("edit", FAILING_WHEN_READ.values(), ids=FAILING_WHEN_READ)
def test_wrong_bytes_are_never_given(pack, edit):
    edit(pack)
    pack.reseal()
    assert "does not decode to what was packed" in refusal("extract", pack.path, "files", "out", status=1)
    assert not os.path.exists("out")


def test_an_unknown_feature_is_refused_by_name_before_anything_else(pack):
    pack.manifest[:] = pack.manifest.replace(b"narrow", b"future")
    change(first(pack, NARROW), coding=99)
    pack.reseal()
    assert 'needs the feature "future"' in refusal("verify", pack.path)
    assert 'needs the feature "future"' in refusal("pack", "base.tmpack", "p.tmpack", "--base", pack.path)


def test_two_packs_that_rest_on_each_other_are_refused(pack):
    run("pack", "base.tmpack", "back.tmpack", "--base", "base.tmpack")
    run("pack", "base.tmpack", "forth.tmpack", "--base", "base.tmpack", "--parity", 1)
    os.unlink("base.tmpack")
    assert "back.tmpack" in refusal("ls", "back.tmpack")


def test_verify_finds_a_file_hash_that_is_wrong(pack):
    pack.put(pack.files["noise"], "sha256", sha256(b"other"))
    pack.reseal()
    assert "noise" in run("verify", pack.path, status=1).stderr


def test_a_reference_may_straddle_chunks(pack):
    """The writer's references are whole chunks, but the format allows any range."""
    data = pack.read("run/step0.safetensors")[:300]
    chunk = pack.chunks[pack.files["noise"].chunks[0]]
    rest_on(pack, chunk, "run/step0.safetensors", 0)
    change(chunk, coding=COPY, stored_hash=bytes(32), offset=0, shard=0, stored_size=0)
    change(chunk, plain_hash=leaf_hash(data), fast_hash=fast_hash(data))
    pack.put(pack.files["noise"], "sha256", sha256(data))
    pack.reseal()
    assert pack.cost(chunk) == 3 and cat(pack.path, "files/noise") == data == Reader(pack.path).read("noise")
