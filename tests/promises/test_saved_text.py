"""Text as editors and shells save it means what the clean text does."""

import struct
from pathlib import Path

import pytest
from support.models import served, weights, write_safetensors
from support.stores import add_to_hub_cache
from support.tool import cat, refusal, run, tensors_of
from support.writers import gguf_header, gguf_string

WAYS = {
    "clean": lambda text: text.encode(),
    "with a last newline": lambda text: f"{text}\n".encode(),
    "Notepad": lambda text: f"{text}\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: f"{text}\n".replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
}
every_way = pytest.mark.parametrize("saved", WAYS.values(), ids=WAYS)
VALUES = {"line": b"x", "lines": b"a\nb", "newline": b"\n", "odd": b"\xef\xbb\xbfa\r\n\xff\n"}
TEXT = "llama-bpe \u00e9\U0001f600"


@pytest.fixture(autouse=True)
def model():
    entries = [(key.encode(), 8, gguf_string(value)) for key, value in VALUES.items()]
    Path("m.gguf").write_bytes(
        gguf_header([(b"w", [8], 0, 0)], [*entries, (b"n", 4, struct.pack("<I", 1))]) + bytes(32)
    )


@every_way
def test_a_value_from_a_file(saved):
    Path("value").write_bytes(saved(TEXT))
    assert cat("m.gguf", "metadata/line", "-o", "set=line:@value") == TEXT.encode()


@every_way
def test_an_edited_tree_keeps_every_byte_of_what_was_not_edited(saved):
    edits = {"line": TEXT, "lines": "c\nd", "n": "7", "added": "e"}
    run("extract", "m.gguf", ".", "tree")
    for key, text in edits.items():
        Path("tree/metadata", key).write_bytes(saved(text))
    run("convert", "tree", "new.gguf")
    expected = VALUES | {key: text.encode() for key, text in edits.items()}
    assert {key: cat("new.gguf", f"metadata/{key}") for key in expected} == expected


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le"])
def test_another_encoding_is_named(encoding):
    run("extract", "m.gguf", ".", "tree")
    Path("tree/metadata/line").write_bytes("caf\u00e9".encode(encoding))
    assert "UTF-8" in refusal("ls", "tree") and "UTF-8" in refusal("ls", "m.gguf", "-o", "set=line:@tree/metadata/line")


@every_way
def test_notes_that_name_a_folder(saved):
    Path("run/step-20").mkdir(parents=True)
    write_safetensors("run/step-20/model.safetensors", weights(1))
    Path("run/latest").write_bytes(saved("step-20"))
    snapshot = add_to_hub_cache("hub", "m", weights(1)).parent
    Path("hub/models--org--m/refs/main").write_bytes(saved(snapshot.name))
    assert tensors_of("run") == tensors_of("hub/models--org--m") == served(weights(1))
