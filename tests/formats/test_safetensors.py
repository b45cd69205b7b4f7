import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import zstandard
from safetensors.numpy import load_file, save_file
from support.models import served, weights, write_raw_safetensors, write_safetensors, write_sharded
from support.tool import cat, refusal, report, run, tensors_of


def entry(begin, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": [end - begin] if shape is None else shape, "data_offsets": [begin, end]}


def edit_index(folder, change):
    path = folder / "model.safetensors.index.json"
    index = json.loads(path.read_text())
    change(index)
    path.write_text(json.dumps(index))


@pytest.mark.parametrize("wrap", [bytes, gzip.compress, zstandard.compress])
def test_reads_what_the_library_wrote_whatever_its_name_or_wrapper(wrap):
    arrays = {code: np.arange(6).reshape(2, 3).astype(code) for code in "?bBhHiIlLefd"}
    arrays |= {"scalar": np.array(2.5, "f4"), "empty": np.zeros((0, 3), "f4")}
    save_file(arrays, "m", {"note": "hello"})
    Path("m").write_bytes(wrap(Path("m").read_bytes()))
    assert tensors_of("m") == served(arrays)
    assert cat("m", "metadata/note") == b"hello"


def test_accepts_what_the_library_accepts():
    twice = json.dumps(entry(0, 3) | {"extra": 1}).encode()
    write_raw_safetensors("m", b' {"__metadata__": null, "": %s, "": %s}\n' % (twice, twice), b"abc")
    assert tensors_of("m") == {"": ("U8", [3], b"abc")}
    assert tensors_of(write_raw_safetensors("none", {})) == {}


def test_the_last_of_a_repeated_entry_counts_as_in_the_library():
    first, last = (json.dumps(one).encode() for one in (entry(0, 4), entry(0, 4, "F32", [1])))
    write_raw_safetensors("m", b'{"a": %s, "a": %s}' % (first, last), b"abcd")
    assert tensors_of("m") == served(load_file("m")) == {"a": ("F32", [1], b"abcd")}


def test_an_unknown_type_costs_one_tensor():
    write_raw_safetensors("m", {"new": entry(0, 2, "F5"), "old": entry(2, 3, "F4", [2])}, b"abc")
    assert tensors_of("m") == {"old": ("F4", [2], b"c")}
    assert report("ls", "m")["skipped"] == [{"name": "new", "reason": 'its type "F5" is unknown'}]
    assert "skipped 1 item" in run("ls", "m").stderr


@pytest.mark.parametrize(
    ("header", "data", "message"),
    [
        ({"a": entry(0, 4)}, b"abc", 'the file ends inside the data of "a"'),
        ({"a": entry(0, 2)}, b"abc", "truncate -s"),
        ({"a": entry(0, 2), "b": entry(1, 3)}, b"abc", '"b" does not start where the one before ends'),
        ({"a": entry(0, 3, "F32")}, b"abc", "has 3 bytes, which is not 3 of F32"),
        ({"a": entry(0, 0, "F32", [1 << 62, 1 << 62])}, b"", "which is not"),
        ({"a": entry(0, 1, shape=[1.0])}, b"a", "other than a whole number"),
        ({"a": 5}, b"", "has no data_offsets"),
        (b'{"a": ', b"", "the header is not a valid JSON object"),
    ],
)
def test_explains_damage(header, data, message):
    assert message in refusal("ls", write_raw_safetensors("m", header, data))


@pytest.mark.parametrize("source", ["", "model.safetensors.index.json", "model-00002-of-00003.safetensors"])
def test_a_set_opens_from_its_folder_index_or_any_shard(source):
    assert tensors_of(write_sharded("set", weights()) / source) == served(weights())


def test_shards_may_be_compressed_or_elsewhere():
    folder = write_sharded("set", weights())
    Path("elsewhere").mkdir()
    for shard in folder.glob("*.safetensors"):
        Path("elsewhere", shard.name + ".gz").write_bytes(gzip.compress(shard.read_bytes()))
        shard.unlink()
    assert "set/model-00001-of-00003.safetensors: this part of" in refusal("ls", folder)
    assert tensors_of(folder, "-o", "shards=elsewhere") == served(weights())


def test_the_index_decides_which_shard_owns_a_name():
    arrays = weights(4)
    folder = write_sharded("set", arrays)
    first_two = dict(list(arrays.items())[:2])
    write_safetensors(folder / "model-00001-of-00002.safetensors", first_two | {"layer.3.weight": np.ones(1, "f4")})
    assert tensors_of(folder) == served(arrays)
    assert [skipped["name"] for skipped in report("ls", folder)["skipped"]] == ["layer.3.weight"]


def test_a_tensor_that_its_shard_lacks_fails_verify():
    folder = write_sharded("set", weights(2))
    edit_index(folder, lambda index: index["weight_map"].update(lost="model-00001-of-00001.safetensors"))
    assert "lost is lost" in refusal("verify", folder, status=1)


@pytest.mark.parametrize("name", ["../outside", "/etc/passwd", "a/../../outside"])
def test_an_index_cannot_reach_outside_its_folder(name):
    write_safetensors("outside", weights(1))
    folder = write_sharded("set", weights(1))
    edit_index(folder, lambda index: index.update(weight_map={"layer.0.weight": name}))
    assert "leads outside the model's folder" in refusal("ls", folder / "model.safetensors.index.json")


def test_an_index_reads_the_same_after_an_editor_saved_it():
    index = write_sharded("set", weights()) / "model.safetensors.index.json"
    content = json.loads(index.read_text()) | {"metadata": {"notes": "x" * 9000}}
    index.write_text(json.dumps(content, indent="\t"), encoding="utf-8-sig", newline="\r\n")
    assert tensors_of(index) == served(weights())


@pytest.mark.parametrize("word", ["NaN", "Infinity", "-Infinity"])
def test_an_index_may_hold_what_python_writes_for_a_float_that_is_not_finite(word):
    index = write_sharded("set", weights()) / "model.safetensors.index.json"
    metadata = {"note": f'a " {word} \\', "loss": float(word), "history": [1, float(word)]}
    index.write_text(json.dumps(json.loads(index.read_text()) | {"metadata": metadata}))
    assert tensors_of(index) == served(weights())
    texts = [cat(index, f"metadata/{key}").decode() for key in metadata]
    assert texts == [metadata["note"], word, f'[1,"{word}"]']


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace('"\n  }', '",\n  }').encode(), "line 10, column 3"),
        (lambda text: f"// edited\n{text}".encode(), "a comment"),
        (lambda text: text.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_an_index_that_an_edit_broke_says_how(edit, message):
    index = write_sharded("set", weights()) / "model.safetensors.index.json"
    index.write_bytes(edit(json.dumps(json.loads(index.read_text()), indent=2)))
    assert message in refusal("ls", index)


def test_the_last_entry_for_a_name_counts():
    index = write_sharded("set", weights()) / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"weight_map": {', '"weight_map": {"layer.0.weight": "gone", '))
    assert tensors_of("set") == served(weights())


def test_nesting_is_limited_in_a_small_header_too():
    def nested(depth):
        return write_raw_safetensors("m", b'{"__metadata__":{"k":%s0%s}}' % (b"[" * (depth - 2), b"]" * (depth - 2)))

    assert cat(nested(1000), "metadata/k").count(b"[") == 998
    assert "more than 1,000 levels of nested JSON" in refusal("info", nested(1001))
