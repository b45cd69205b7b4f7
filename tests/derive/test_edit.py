import struct
from pathlib import Path

import numpy as np
import pytest
from support.models import served, weights, write_safetensors
from support.tool import cat, refusal, report, run, tensors_of
from support.writers import gguf_header, gguf_string

A, B, C = weights(3).values()


def test_replace_takes_a_tensor_from_either_kind_of_file():
    write_safetensors("m", {"a": A, "b:c": B, "odd": ("F7", [1], b"x")})
    np.save("one.npy", np.asfortranarray(-A))
    write_safetensors("two", {"odd": C, "b:c": B.astype("f2")})
    options = r"replace=a:one.npy,replace=b\:c:two,replace=odd:two"
    assert "was F32 65x48, and is now F16" in run("convert", "m", "out.safetensors", "-o", options).stderr
    assert tensors_of("out.safetensors") == served({"a": -A, "b:c": B.astype("f2"), "odd": C})
    for wrong in ["replace=x:one.npy", "replace=a:two", "replace=a", "replace=a:"]:
        refusal("ls", "m", "-o", wrong, status=2)
    assert "gone" in refusal("ls", "m", "-o", "replace=a:gone")


@pytest.mark.parametrize(
    ("value", "expected"),
    [("x:y", b"x:y"), ("", b""), (r"a\,b", b"a,b"), (r"\@home", b"@home"), ("@file", "é,".encode())],
)
def test_set_changes_or_adds_an_entry(value, expected):
    write_safetensors("m", {"a": A}, {"old": "1", "other": "2"})
    Path("file").write_text("é,\n", "utf-8-sig")
    run("convert", "m", "out.safetensors", "-o", f"set=old:{value},set=new:{value}")
    assert [cat("out.safetensors", f"metadata/{key}") for key in ("old", "new", "other")] == [expected, expected, b"2"]


def test_an_entry_of_a_gguf_keeps_its_type():
    def file(count, name, numbers):
        array = struct.pack(f"<IQ{len(numbers)}f", 6, len(numbers), *numbers)
        return gguf_header([], [(b"n", 2, struct.pack("<H", count)), (b"s", 8, gguf_string(name)), (b"a", 9, array)])

    Path("m").write_bytes(file(1, b"x", []))
    Path("list").write_text("[1, -0,\r\n 0.1]\r\n")
    assert cat("m", "views/gguf/model.gguf", "-o", "set=n:7,set=s:7,set=a:@list") == file(7, b"7", [1, -0.0, 0.1])
    for wrong in ["n:65536", "n:-1", "n:1.5", "n:", "a:1", "a:[x]", r"a:[1\,]"]:
        assert "is of type" in refusal("ls", "m", "-o", f"set={wrong}", status=2)


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ("k:7", "u32"),
        ("k:-7", "i32"),
        ("k:1e-5", "f32"),
        ("k:false", "bool"),
        ('k:["a"]', "[string]"),
        ("k:[1]", "[i32]"),
    ]
    + [
        ("k:7B", "string"),
        ("k:[INST]", "string"),
        ("general.version:1.0", "string"),
        ("x.rope.freq_base:10000", "f32"),
    ],
)
def test_a_new_entry_of_a_gguf_has_the_type_that_it_looks_like(entry, kind):
    Path("m").write_bytes(gguf_header([]))
    assert report("ls", "m", "-o", f"set={entry}")["metadata"][0]["type"] == kind
