import json
import struct
from pathlib import Path

import pytest
from support.tool import cat, refusal, report, tensors_of
from support.writers import gguf_header, gguf_string


def write_part(number, count, total=2, name=None):
    numbers = {b"split.no": number, b"split.count": count, b"split.tensors.count": total}
    entries = [(key, 2, struct.pack("<H", value)) for key, value in numbers.items()]
    path = Path(name or f"set/m-{number + 1:05}-of-{count:05}.gguf")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gguf_header([(b"t%d" % number, [1], 24, 0)], entries) + bytes([number]))
    return path


@pytest.mark.parametrize("padding", range(0, 64, 9))
def test_alignment_is_honoured_wherever_the_header_ends(padding):
    entries = [(b"general.alignment", 4, struct.pack("<I", 64)), (b"x" * (padding + 1), 7, b"\1")]
    Path("m").write_bytes(gguf_header([(b"w", [2, 3], 24, 64)], entries, alignment=64) + bytes(64) + b"abcdef")
    assert tensors_of("m") == {"w": ("I8", [2, 3], b"abcdef")}


def test_big_endian_swaps_elements_and_block_scales():
    tensors = [(b"plain", [2], 25, 0), (b"blocks", [32], 8, 32), (b"undefined", [32], 3, 96)]
    Path("m").write_bytes(gguf_header(tensors, order=">") + b"abcd".ljust(32) + (b"xy" + b"q" * 32).ljust(84))
    assert tensors_of("m") == {"plain": ("I16", [2], b"badc"), "blocks": ("Q8_0", [32], b"yx" + b"q" * 32)}
    assert "no agreed big-endian form" in report("ls", "m")["skipped"][0]["reason"]


def test_an_unknown_or_reused_type_costs_one_tensor():
    tensors = [(b"new", [8], 99, 0), (b"fork", [64], 8, 32), (b"old", [1], 24, 64)]
    Path("m").write_bytes(gguf_header(tensors) + bytes(64) + b"z")
    assert tensors_of("m") == {"old": ("I8", [1], b"z")}
    assert [skipped["name"] for skipped in report("ls", "m")["skipped"]] == ["new", "fork"]


def test_metadata_is_text_or_valid_json():
    entries = [
        (b"name", 8, gguf_string(b"caf\xc3\xa9")),
        (b"epsilon", 6, struct.pack("<f", 1e-5)),
        (b"scores", 9, struct.pack("<IQ2f", 6, 2, 0.5, float("nan"))),
        (b"nested", 9, struct.pack("<IQIQ", 9, 1, 8, 1) + gguf_string(b"\xff\n")),
    ]
    Path("m").write_bytes(gguf_header([], entries, alignment=1))
    assert (cat("m", "metadata/name").decode(), cat("m", "metadata/epsilon")) == ("café", b"1e-05")
    assert [json.loads(cat("m", f"metadata/{key}")) for key in ("scores", "nested")] == [[0.5, None], [["\ufffd\n"]]]


def test_a_split_set_opens_from_any_part_and_must_be_whole():
    first, second = write_part(0, 2), write_part(1, 2)
    for source in ("set", first, second):
        assert tensors_of(source) == {"t0": ("I8", [1], b"\0"), "t1": ("I8", [1], b"\1")}
    write_part(0, 2, name=second)
    assert "it is not part 2 of 2" in refusal("ls", first)
    second.unlink()
    assert "m-00002-of-00002.gguf: this part of" in refusal("ls", first)
    assert "its name does not say so" in refusal("ls", write_part(0, 2, name="renamed"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gguf_header([], version=1), "GGUF v1"),
        (gguf_header([], version=4), "GGUF version 4 is unknown"),
        (gguf_header([(b"w", [4], 0, 0)]) + bytes(15), 'the file ends inside the data of "w"'),
        (gguf_header([], [(b"k", 9, struct.pack("<IQ", 0, 1 << 50))]), "the file ends inside an array"),
        (gguf_header([], [(b"k", 9, struct.pack("<IQ", 9, 1) * 99)]), "nested too deeply"),
        (gguf_header([], [(b"k", 13, b"x")]), "value type 13 is unknown"),
    ],
    ids=range(6),
)
def test_explains_damage(content, message):
    Path("m").write_bytes(content)
    assert message in refusal("ls", "m")
