"""A tree that `extract` wrote as a SOURCE, and GGUF as a destination."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from support import quantised
from support.models import served, weights, write_safetensors
from support.tool import cat, refusal, report, run, tensors_of
from support.writers import gguf_header, gguf_string


def every_kind_of_gguf(order="<"):
    def array(kind, *items):
        return struct.pack(f"{order}IQ", kind, len(items)) + b"".join(items)

    numbers = zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True)
    entries = [(f"n/{kind}".encode(), kind, struct.pack(order + code, 100)) for kind, code in numbers]
    floats = [struct.pack(f"{order}f", number) for number in (-0.0, 7.038531e-26, 1e-45, 3.4e38, float("nan"))]
    texts = [gguf_string(text, order) for text in ('é"\0\n'.encode(), b"", b"\xff")]
    entries += [(b"floats", 9, array(6, *floats[:-1])), (b"nan", 9, array(6, *floats)), (b"none", 9, array(5))]
    entries += [(b"texts", 9, array(8, *texts[:-1])), (b"bytes", 9, array(8, *texts)), (b"\xff", 8, texts[-1])]
    entries += [(b"nested", 9, array(9, array(0, b"\1"), array(6, floats[0])))]
    entries += [(b"general.alignment", 4, struct.pack(f"{order}I", 64))]
    data = struct.pack(f"{order}e32b30x3f52x", 0.5, *range(32), 1, 2, 3)
    return gguf_header([(b"q", [1, 32], 8, 0), (b".f/\xfe", [3], 0, 64)], entries, order, alignment=64) + data


@pytest.mark.parametrize("order", "<>")
def test_a_gguf_comes_back_byte_for_byte(order):
    Path("m").write_bytes(every_kind_of_gguf(order))
    run("extract", "m", ".", "tree")
    # What is written anew is little-endian.
    for source, options, expected in [("m", "", order), ("m", "only=*", "<"), ("tree", "", "<")]:
        run("convert", source, "out.gguf", "--force", "-o", options)
        assert Path("out.gguf").read_bytes() == every_kind_of_gguf(expected)
        assert cat(source, "views/gguf/model.gguf", "-o", options) == every_kind_of_gguf(expected)


def test_edits_reach_the_result():
    arrays = weights(2)
    run("extract", write_safetensors("m", arrays, {"format": "pt", "a": "1", "b": "2"}), ".", "tree")
    assert "equal" in run("diff", "m", "tree").stdout and report("verify", "tree")["models"]
    arrays["layer.0.weight"] = np.arange(6, dtype="f2").reshape(2, 3)
    arrays["layer.0.weight"].tofile("tree/tensors/layer.0.weight")
    assert "index.json" in refusal("ls", "tree")
    index = json.loads(Path("tree/index.json").read_text())
    index["tensors"][0] |= {"dtype": "F16", "shape": [2, 3]}
    Path("tree/index.json").write_text(json.dumps(index, indent=4, sort_keys=True), "utf-8-sig")
    for name in ["metadata/a", "metadata/c%2Fd", "metadata/a~", "tensors/.DS_Store"]:
        Path("tree", name).write_text("new")
    os.remove("tree/metadata/b")
    run("convert", "tree", "out.safetensors")
    assert tensors_of("out.safetensors") == served(arrays) and cat("out.safetensors", "metadata/a") == b"new"
    assert report("info", "out.safetensors")["metadata"] == ["format", "a", "c/d"]


def test_a_typed_entry_may_be_edited_only_into_its_type():
    Path("m").write_bytes(every_kind_of_gguf())
    run("extract", "m", ".", "tree")
    Path("tree/metadata/n%2F0").write_text("255\n")
    Path("tree/metadata/bytes").write_text('["a"]\n')
    run("convert", "tree", "out.gguf")
    assert [cat("out.gguf", f"metadata/{key}") for key in ("n%2F0", "bytes")] == [b"255", b'["a"]']
    Path("tree/metadata/n%2F0").write_text("256\n")
    assert "metadata/n%2F0" in refusal("convert", "tree", "bad.gguf")


def test_a_tree_that_is_not_whole_does_not_convert():
    run("extract", write_safetensors("m", weights(2)), ".", "tree")
    os.rename("tree/tensors/layer.0.weight", "tree/tensors/renamed")
    assert "is missing" in refusal("convert", "tree", "out.gguf", status=1)
    Path("tree/tensors/layer.0.weight").write_bytes(Path("tree/tensors/renamed").read_bytes())
    assert "does not list it" in refusal("convert", "tree", "out.gguf")
    write_safetensors("odd", {"a": np.ones(1), "odd": ("F7", [1], b"x")})
    run("extract", "odd", ".", "partial", "--keep-going", status=1)
    assert "F7" in refusal("convert", "partial", "out.gguf")


def test_the_index_cannot_lead_out_of_the_tree():
    run("extract", write_safetensors("m", {"a": np.zeros(4, "u1")}), ".", "tree")
    Path("secret").write_text("1234")
    Path("tree/index.json").write_text(Path("tree/index.json").read_text().replace("tensors/a", "../secret"))
    refusal("ls", "tree")


def test_a_tree_of_the_first_releases_and_in_a_collection():
    arrays = weights(2)
    os.mkdir("all")
    run("extract", write_safetensors("m", arrays, {"a/b": "1"}), ".", "all/tree")
    index = json.loads(Path("all/tree/index.json").read_text())
    del index["metadata"]
    Path("all/tree/index.json").write_text(json.dumps(index))
    assert report("info", "all/tree")["metadata"] == ["a/b"]
    assert cat("all", "tree/tensors/layer.0.weight", "-o", "collection") == arrays["layer.0.weight"].tobytes()


def test_the_format_comes_from_the_name_only_if_that_is_clear():
    write_safetensors("m", {"mask": np.ones(2, bool)})
    assert "--to" in refusal("convert", "m", "out.bin", status=2)
    assert "no type BOOL" in refusal("convert", "m", "out.gguf")
    assert report("convert", "m", "out.gguf", "--to", "safetensors")["format"] == "safetensors"


@pytest.mark.parametrize("name", ["model.safetensors", "scratch.safetensors"])
def test_a_model_that_is_saved_in_a_tree_does_not_take_its_place(name):
    run("extract", write_safetensors("m", weights(2)), ".", "tree")
    write_safetensors(f"tree/{name}", {"other": np.ones(1)})
    assert tensors_of("tree") == tensors_of("m") and name in run("ls", "tree").stderr


def test_a_tree_replaces_all_of_an_earlier_one():
    run("extract", write_safetensors("old", weights(3), {"stale": "1"}), ".", "tree")
    Path("tree/notes").write_text("mine")
    run("extract", write_safetensors("new", weights(2), {"fresh": "1"}), ".", "tree", "--force")
    assert "equal" in run("diff", "new", "tree").stdout and Path("tree/notes").exists()


def test_a_tree_does_not_take_the_configuration_that_its_tensors_no_longer_fit():
    tensors, settings, _ = quantised.gptq(8, 96)
    run("pack", quantised.write_quantised("q", tensors, settings), "q.tmpack")
    run("extract", "q.tmpack", ".", "codes")
    run("extract", "q.tmpack", ".", "floats", "-o", "dequantize")
    assert tensors_of("codes", "-o", "dequantize") == tensors_of("floats")
    refusal("cat", "floats", "views/model/config.json")
    run("extract", "q.tmpack", "views/model/config.json", "floats", "-o", "dequantize")
    assert b"gptq" not in cat("floats", "views/model/config.json")


def test_what_ggml_would_refuse_is_said():
    write_safetensors("m", {"n" * 64: np.ones(1, "f4")}, {"general.architecture": "llama"})
    warnings = run("convert", "m", "m.gguf").stderr
    assert "as long as" in warnings and "becomes text" in warnings
    assert "power of two" in refusal("ls", "m.gguf", "-o", "set=general.alignment:48", status=2)
    assert cat("m.gguf", "metadata/flag", "-o", "set=flag:False") == b"false"
