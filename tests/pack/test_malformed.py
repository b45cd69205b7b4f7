"""Packs whose hashes are right, but whose manifests break the rules."""

import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from support.pack_reader import COPY, DIFFERENCE, NARROW, PREDICTED, ZSTD, Reader, fast_hash, leaf_hash, sha256
from support.packs import copy_version_1_pack
from support.predicted_reader import BF16, BYTE, F8_E4M3, F16, F32, Q4_0, Q6_K, Q8_0, ZERO
from support.tool import cat, refusal, run

MALFORMED, OUTSIDE = "manifest is malformed", "refers to bytes outside"
TOO_DEEP = "depends on itself, or on too long a chain of other chunks"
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
    "an unknown coding": (lambda p: change(step(p, 0), coding=PREDICTED + 1), MALFORMED),
    "a prediction without parts": (lambda p: change(step(p, 0), coding=PREDICTED, planes=1, rotated=0), MALFORMED),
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


@pytest.fixture
def forms():
    """The frozen pack of predicted chunks. The first files hold the sources, and the second files their other forms."""
    return Reader(shutil.copy(Path(__file__).with_name("version2") / "predicted.tmpack", "."))


def predicted(pack, kind):
    """The first chunk of this type in the second files."""
    chunks = (pack.chunks[n] for path in ("second.safetensors", "second.gguf") for n in pack.files[path].chunks)
    return next(chunk for chunk in chunks if chunk.coding == PREDICTED and chunk.type == kind)


def part(pack, kind):
    return pack.parts_of(predicted(pack, kind))[0]


def place_of(pack, chunk):
    """The fields of a part that starts at this chunk."""
    for number, path in enumerate(pack.files):
        chunks = pack.chunks_of(path)
        for position in np.flatnonzero(chunks["plain_hash"] == chunk.plain_hash):
            return {"file": number, "offset": chunks["length"][:position].sum()}


def predict_from(pack, kind, source):
    change(part(pack, kind), type=source, **place_of(pack, predicted(pack, source)))


def copy_from(pack, chunk, source):
    file, offset = place_of(pack, source).values()
    change(chunk, coding=COPY, planes=1, rotated=0, reference_file=file, reference_offset=offset)
    change(chunk, stored_hash=bytes(32), offset=0, shard=0, stored_size=0)


def source_of(pack, kind):
    """The chunk that a prediction starts in, as a view that can be changed."""
    (_, source, _), *_ = pack.overlapped(predicted(pack, kind))
    return next(chunk for chunk in pack.chunks if chunk.plain_hash == source.plain_hash)


def drop_feature(pack, name):
    """Puts a feature that the pack does not use in its place."""
    start = pack.manifest.index(struct.pack("<I", len(name)) + name.encode() + b"\0")
    struct.pack_into("<I7s", pack.manifest, start, 6, b"narrow")


def split_part(pack, chunk, count, **fields):
    """Gives a chunk `count` parts in place of its one, in a longer vector at the end of the manifest."""
    (whole,) = pack.parts_of(chunk)
    parts = np.repeat(pack.parts_of(chunk), count)
    change(parts, **fields)
    parts["skip"] = np.arange(count) * (whole["count"] // count)
    parts["count"] = np.diff(parts["skip"], append=whole["count"])
    change(chunk, reference_offset=len(pack.root.parts), part_count=count)
    at, _ = pack.root.places["parts"]
    struct.pack_into("<I", pack.manifest, at, len(pack.manifest) + 4 - at)
    added = struct.pack("<4xI", len(pack.root.parts) + count) + pack.root.parts.tobytes() + parts.tobytes()
    pack.chunks["offset"][pack.chunks["coding"] != COPY] += len(added)
    pack.manifest = pack.manifest + added


def in_many_parts(pack, count):
    """Each overlaps one small chunk."""
    chunk = next(chunk for chunk in pack.chunks if chunk.type == F32 and pack.cost(chunk) == 6)
    split_part(pack, chunk, count, row=pack.parts_of(chunk)[0]["count"])


def in_parts_on_large_chunks(pack, count):
    """Each overlaps two chunks of a mebibyte."""
    chunk = next(chunk for chunk in pack.chunks if chunk.type == F8_E4M3 and chunk.length == 1 << 20)
    split_part(pack, chunk, count, row=pack.parts_of(chunk)[0]["count"])


TOO_MUCH = "is predicted from too much"
PREDICTIONS_REFUSED_AT_ONCE = {
    "an unknown type": (lambda p: change(predicted(p, F16), type=Q6_K + 1), MALFORMED),
    "a chunk of type Zero": (lambda p: change(predicted(p, BYTE), type=ZERO), MALFORMED),
    "no whole block": (lambda p: change(predicted(p, Q8_0), length=33), MALFORMED),
    "a lead past the end": (lambda p: change(predicted(p, Q8_0), length=100, lead=200), MALFORMED),
    "no parts": (lambda p: change(predicted(p, F16), part_count=0), MALFORMED),
    "parts past the list": (lambda p: change(predicted(p, F16), reference_offset=len(p.root.parts)), MALFORMED),
    "a position that wraps": (lambda p: change(predicted(p, F16), reference_offset=2**64 - 1), MALFORMED),
    "too few elements": (lambda p: change(part(p, F16), count=part(p, F16)["count"] - 1), MALFORMED),
    "too many elements": (lambda p: change(part(p, F16), count=part(p, F16)["count"] + 1), MALFORMED),
    "a lead that takes a block": (lambda p: change(predicted(p, Q8_0), lead=1), MALFORMED),
    "a part of an unknown type": (lambda p: change(part(p, F16), type=Q6_K + 1), MALFORMED),
    "bytes for a float": (lambda p: change(part(p, F16), type=BYTE), MALFORMED),
    "floats for bytes": (lambda p: change(part(p, BYTE), type=F8_E4M3), MALFORMED),
    "an empty row": (lambda p: change(part(p, F16), row=0), MALFORMED),
    "no ways": (lambda p: change(part(p, F16), ways=0), MALFORMED),
    "no rows in a way": (lambda p: change(part(p, F16), rows_per_way=0), MALFORMED),
    "a row inside a block": (lambda p: change(part(p, F16), type=Q8_0, row=48), MALFORMED),
    "a huge group": (lambda p: change(part(p, F16), row=2**26 + 1), MALFORMED),
    "a group that wraps": (lambda p: change(part(p, F16), row=2**31 + 1, ways=2), MALFORMED),
    "skipping a whole group": (lambda p: change(part(p, F16), skip=1), MALFORMED),
    "a part in an unlisted file": (lambda p: change(part(p, F16), file=len(p.files)), "not listed"),
    "a part past its file": (lambda p: change(part(p, F16), offset=len(p.read("first.safetensors")) - 4), OUTSIDE),
    "a group past its file": (lambda p: change(part(p, F16), row=2**26), OUTSIDE),
    "an offset that wraps": (lambda p: change(part(p, F16), offset=2**64 - 4), MALFORMED),
    "a prediction on itself": (lambda p: predict_from(p, F16, F16), TOO_DEEP),
    "a prediction on a prediction": (lambda p: predict_from(p, BF16, F16), TOO_DEEP),
    "a cycle through a copy": (lambda p: copy_from(p, source_of(p, F32), predicted(p, F32)), TOO_DEEP),
    "a prediction on a copy of one": (lambda p: copy_from(p, source_of(p, F32), predicted(p, F16)), TOO_DEEP),
    "the coding without the feature": (lambda p: drop_feature(p, "predicted"), MALFORMED),
    "too many chunks beneath": (lambda p: in_many_parts(p, 1025), TOO_MUCH),
    "too many bytes beneath": (lambda p: in_parts_on_large_chunks(p, 33), TOO_MUCH),
}
PREDICTIONS_FAILING_WHEN_READ = {
    "the other row order": lambda p: change(part(p, BYTE), ways=32, rows_per_way=2),
    "no row order": lambda p: change(part(p, BYTE), ways=1, rows_per_way=1),
    "other elements": lambda p: change(part(p, Q4_0), offset=part(p, Q4_0).offset + 4),
    "a source of another type": lambda p: change(part(p, F32), type=F16),
    "zeros for a source": lambda p: change(part(p, F8_E4M3), type=ZERO),
    "F16 taken for BF16": lambda p: change(predicted(p, F16), type=BF16),
}


@pytest.mark.parametrize(("edit", "message"), PREDICTIONS_REFUSED_AT_ONCE.values(), ids=PREDICTIONS_REFUSED_AT_ONCE)
def test_a_prediction_refused_at_once(forms, edit, message):
    edit(forms)
    forms.reseal()
    assert message in refusal("ls", "--files", forms.path)
    with pytest.raises((AssertionError, LookupError, RecursionError)):
        Reader(forms.path).contents()


@pytest.mark.parametrize("edit", PREDICTIONS_FAILING_WHEN_READ.values(), ids=PREDICTIONS_FAILING_WHEN_READ)
def test_a_wrong_prediction_is_never_given(forms, edit):
    edit(forms)
    forms.reseal()
    assert "does not decode to what was packed" in refusal("extract", forms.path, "files", "out", status=1)
    assert not os.path.exists("out")


def test_a_cost_above_4_needs_the_feature(forms):
    Path("again.gguf").write_bytes(forms.read("second.gguf"))
    run("pack", "again.gguf", "again.tmpack", "--base", forms.path)
    again = Reader("again.tmpack")
    assert PREDICTED not in again.chunks["coding"] and max(map(again.cost, again.chunks)) > 4
    drop_feature(again, "predicted")
    again.reseal()
    assert TOO_DEEP in refusal("ls", "--files", again.path)


@pytest.mark.parametrize(("edit", "count"), [(in_many_parts, 1024), (in_parts_on_large_chunks, 32)])
def test_a_prediction_may_take_as_much_work_as_the_limits_allow(forms, edit, count):
    data = forms.read("second.safetensors")
    edit(forms, count)
    forms.reseal()
    is_the_same = cat(forms.path, "files/second.safetensors") == data == Reader(forms.path).read("second.safetensors")
    assert is_the_same


@pytest.fixture
def plain():
    for name in ("plain.tmpack", "plain-base.safetensors"):
        shutil.copy(Path(__file__).with_name("version2") / name, ".")
    return Reader("plain.tmpack")


PLAIN_BASES_REFUSED = {
    "a part past it": (lambda p: change(p.root.parts[0], offset=p.root.parts[0].offset + 2), OUTSIDE),
    "another size": (lambda p: p.put(p.root.base_files[0], "size", 1 << 40), "base is missing"),
    "another folder": (lambda p: p.put(p.root.base_files[0], "pack_name", "../base"), MALFORMED),
}


@pytest.mark.parametrize(("edit", "message"), PLAIN_BASES_REFUSED.values(), ids=PLAIN_BASES_REFUSED)
def test_a_plain_base_refused_at_once(plain, edit, message):
    edit(plain)
    plain.reseal()
    assert message in refusal("ls", "--files", plain.path)
