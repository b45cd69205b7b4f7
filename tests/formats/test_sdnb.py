import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import flat
from support.models import served
from support.tool import cat, refusal, report, tensors_of

GRID = np.arange(6, dtype="f4").reshape(2, 3)


def java_text(raw):
    return struct.pack(">H", len(raw)) + raw


def java_manifest(blobs):
    """A map of names to pairs of longs, with the classes described each time."""
    pair = (
        b"sr"
        + java_text(b"Pair")
        + bytes(8)
        + b"\2\0\2"
        + (b"L" + java_text(b"f") + b"t" + java_text(b"L;")) * 2
        + b"xp"
    )
    long = b"sr" + java_text(b"Long") + bytes(8) + b"\2\0\1J" + java_text(b"value") + b"xp"
    out = b"\xac\xed\0\5sr" + java_text(b"HashMap") + bytes(8) + b"\3\0\0xpw\x08" + bytes(8)
    for name, extent in blobs.items():
        units = struct.unpack(f">{len(name.encode('utf-16-be')) // 2}H", name.encode("utf-16-be"))
        out += b"t" + java_text("".join(map(chr, units)).encode("utf-8", "surrogatepass")) + pair
        out += b"".join(long + struct.pack(">Q", number) for number in extent)
    return out + b"x"


def inline(array):
    return flat.array_table(array) | {0: np.array(array.shape, "i8"), 3: np.int8(np.isfortran(array))}


def variable(name, array=None, shape=(), role=0):
    return {1: name, 2: np.int8(5), 3: np.array(shape, "i8"), 5: np.int32(-1), 6: np.int8(role)} | (
        {4: array} if array else {}
    )


def sdnb(variables, blobs=None, graph=None):
    body, places = flat.build({1: variables} | (graph or {})), {}
    for name, array in (blobs or {}).items():
        places[name] = (32 + len(body), array.nbytes)
        body += array.tobytes()
    manifest = java_manifest(places)
    return struct.pack(">4sI3Q", b"SDNB", 1, 32 + len(body), len(manifest), 32) + body + manifest


def test_blobs_inline_arrays_and_updater_state():
    variables = [
        variable("big🙂", shape=(2, 3)),
        variable("small", inline(np.asfortranarray(GRID))),
        variable("x", role=3),
    ]
    Path("m").write_bytes(sdnb(variables, {"big🙂": GRID}, {8: [{0: "small", 1: ["M"], 2: [inline(GRID)]}]}))
    assert tensors_of("m") == served({"big🙂": GRID, "small": GRID, "updater/small/M": GRID})
    assert report("ls", "m")["skipped"] == []


def test_an_early_writers_unsaved_scalar_is_not_taken_for_an_empty_array():
    def described(shape):
        return {0: np.array(shape, "i8"), 2: np.int8(5)}

    Path("m").write_bytes(
        sdnb([variable("scalar", described(())), variable("w", described((2, 3)), (2, 3))], {"w": GRID})
    )
    assert tensors_of("m") == served({"w": GRID})
    assert report("ls", "m")["skipped"] == [{"name": "scalar", "reason": "it was saved without its data"}]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_shards_join_by_name_in_a_folder_or_a_zip(method):
    shards = {"m.shard1-of-2.sdnb": sdnb([variable("w", inline(GRID))]), "m.shard0-of-2.sdnb": sdnb([variable("w")])}
    with zipfile.ZipFile("zipped", "w", method) as archive:
        archive.writestr("config.json", "{}")
        for name, content in shards.items():
            archive.writestr(name, content)
            Path(name).write_bytes(content)
    for source in ("zipped", *shards):
        assert tensors_of(source) == served({"w": GRID}) and report("ls", source)["skipped"] == []
    assert cat("zipped", "files/config.json") == b"{}"
    Path("m.shard1-of-2.sdnb").unlink()
    assert "m.shard1-of-2.sdnb: this part of" in refusal("ls", "m.shard0-of-2.sdnb")


def test_an_unfinished_save_is_refused():
    content = sdnb([variable("w", shape=(2, 3))], {"w": GRID})
    for damaged, message in (
        (content[:-1], "ends before its manifest"),
        (content[:8] + b"\xff" * 16 + content[24:], "cut short"),
    ):
        Path("m").write_bytes(damaged)
        assert message in refusal("ls", "m")


def test_a_second_model_in_the_file_is_not_passed_over():
    content = sdnb([variable("w", shape=(2, 3))], {"w": GRID})
    Path("joined").write_bytes(content * 2)
    assert f"head -c {len(content)}" in refusal("convert", "joined", "out.safetensors")
