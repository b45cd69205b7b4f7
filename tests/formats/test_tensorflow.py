import os
from pathlib import Path

import numpy as np
import pytest
from support.frameworks import graph_of, write_bundle, write_tflite
from support.models import served, weights
from support.tables import snappy_literals
from support.tool import cat, flip_bit, refusal, report, tensors_of
from support.writers import message

ARRAYS = weights(2, 9, 4)


def test_a_checkpoint_by_each_of_its_names():
    write_bundle("run/c-1", weights(1, 2, 2))
    write_bundle("run/c-2", ARRAYS, {"layer.1.weight": [(0, 2), (2, 8)]})
    assert "2 models" in refusal("ls", "run")
    Path("run/checkpoint").write_text('model_checkpoint_path: "/elsewhere/c-2"\n')
    for source in ["run", "run/c-2", "run/c-2.index", "run/c-2.data-00000-of-00001"]:
        assert tensors_of(source) == served(ARRAYS)
    assert report("verify", "run")["unchecked_tensors"] == 0
    Path("run/checkpoint").write_text('model_checkpoint_path: "c-3"\n')
    assert "c-3.index" in refusal("ls", "run") and "c-3.index" in refusal("verify", "run")
    os.remove("run/checkpoint")
    os.remove("run/c-1.index")
    assert "without the .index" in refusal("verify", "run")


@pytest.mark.parametrize(
    "path", [r"C:\\Users\\me\\l\'\303\251t\303\251-2", r"\\\\host\\run/l'été-2", r"C:\new\run\l'été-2"]
)
def test_the_latest_was_saved_on_windows(path):
    write_bundle("run/c-1", weights(1, 2, 2))
    write_bundle("run/l'été-2", ARRAYS)
    Path("run/checkpoint").write_text(f'model_checkpoint_path: "{path}"\r\nall_model_checkpoint_paths: "c-1"\r\n')
    assert tensors_of("run") == served(ARRAYS)


def test_a_compressed_index():
    index = write_bundle("c", ARRAYS, {"layer.1.weight": [(0, 2), (2, 8)]}, compress=snappy_literals)
    assert tensors_of(index) == served(ARRAYS)
    assert "not valid Snappy" in refusal("ls", write_bundle("d", ARRAYS, compress=lambda x: snappy_literals(x)[:-1]))
    assert "other than Snappy" in refusal("ls", write_bundle("e", ARRAYS, compress=snappy_literals, kind=2))


def test_damage_is_found_wherever_it_is():
    index, data = write_bundle("c", ARRAYS, {"layer.1.weight": [(0, 2), (2, 8)]}), "c.data-00000-of-00001"
    flip_bit(data, -1)
    assert "CRC-32C" in refusal("cat", index, "tensors/layer.1.weight", status=1)
    assert cat(index, "tensors/layer.0.weight") == ARRAYS["layer.0.weight"].tobytes()
    os.truncate(data, 200)
    assert "ends inside" in refusal("ls", index)
    flip_bit(index, 20)
    assert "CRC-32C" in refusal("ls", index, status=1)
    os.truncate(index, 50)
    assert "lost its end" in refusal("ls", index)
    assert "gaps" in refusal("verify", write_bundle("gap", ARRAYS, {"layer.1.weight": [(0, 2)]}), status=1)


def test_a_saved_model_has_its_variables_and_its_constants():
    constants = {"fixed": ARRAYS["layer.0.weight"], "filled": np.full((3, 2), 0.5, "f4")}
    Path("saved").mkdir()
    Path("saved/saved_model.pb").write_bytes(message((1, 1), (2, message((2, graph_of(constants, "VarHandleOp"))))))
    assert "variables.index" in refusal("ls", "saved")
    write_bundle("saved/variables/variables", ARRAYS)
    assert tensors_of("saved") == served(ARRAYS | constants) and len(report("verify", "saved")["models"]) == 1
    Path("frozen.pb").write_bytes(graph_of(constants))
    assert tensors_of("frozen.pb") == served(constants)
    Path("graph.pb").write_bytes(graph_of(constants, "VariableV2"))
    assert "not frozen" in refusal("ls", "graph.pb")


@pytest.mark.parametrize(("name", "graphs"), [("saved_model.pb", 2), ("renamed", 1)])
def test_a_saved_model_with_no_schema_version(name, graphs):
    Path(name).write_bytes(graphs * message((2, message((2, graph_of(ARRAYS))))))
    assert tensors_of(name) == served(ARRAYS)


def tensor(name, buffer, kind=9, **slots):
    fields = {0: np.array([2, 3], "i4"), 1: np.uint8(kind), 2: np.uint32(buffer), 3: name}
    return fields | {int(slot[1:]): value for slot, value in slots.items()}


def test_tflite():
    codes, scales, zeros = np.arange(6, dtype="i1").reshape(2, 3), np.array([0.5, 2], "f4"), np.array([0, 1])
    tensors = [tensor("input", 0), tensor("w", 1, _4={2: scales, 3: zeros}), tensor("", 1, 17), tensor("after", 2)]
    tensors += [tensor("new", 1, 99), tensor("short", 1, 0)]
    path = write_tflite("m", tensors, [{0: codes.view("u1").ravel()}, {1: np.uint64(4000), 2: np.uint64(6)}])
    assert "cut short" in refusal("ls", path)
    path.write_bytes(path.read_bytes().ljust(4000, b"\0") + codes.tobytes())
    expected = served({"w": codes, "w.q_scale": scales, "w.q_zero_point": zeros, "after": codes})
    assert tensors_of(path) == expected | {"buffer_1": ("I4", [2, 3], b"\0\1\2")}
    assert [one["name"] for one in report("ls", path)["skipped"]] == ["new", "short"]
    path.write_bytes(2 * write_tflite("one", tensors[:2], [{0: codes.view("u1").ravel()}]).read_bytes())
    assert "another model follows" in refusal("convert", path, "out.safetensors")


@pytest.mark.parametrize("buffer", [2, 1 << 31])
def test_a_buffer_that_is_not_there(buffer):
    assert "damaged" in refusal("ls", write_tflite("m", [tensor("w", buffer)], [{}]))


def dense_level(size):
    return {1: np.int32(size)}


def compressed_level(segments, indices, kind="u1"):
    code = np.uint8({"i4": 1, "u2": 2, "u1": 3}[kind])
    return {0: np.uint8(1), 2: code, 3: {0: np.array(segments, kind)}, 4: code, 5: {0: np.array(indices, kind)}}


def write_sparse(values, order, levels, blocked_axes=(), kind=9):
    sparsity = {0: np.array(order, "i4"), 1: np.array(blocked_axes, "i4"), 2: levels}
    return write_tflite("m", [tensor("w", 1, kind, _6=sparsity)], [{0: np.array(values, "u1")}])


@pytest.mark.parametrize(
    "layout",
    [
        ([1, 2], [0, 1], [dense_level(2), compressed_level([0, 1, 2], [2, 0])]),
        ([2, 1], [1, 0], [dense_level(3), compressed_level([0, 1, 1, 2], [1, 0], "u2")]),
        ([1, 2], [0, 1], [compressed_level([0, 2], [0, 1]), compressed_level([0, 1, 2], [2, 0], "i4")]),
        ([0, 2, 1, 0], [0, 1, 2], [dense_level(1), compressed_level([0, 2], [0, 2]), dense_level(2)], [0]),
    ],
    ids=["rows", "columns", "both", "blocks"],
)
def test_a_sparse_tensor_is_served_dense(layout):
    assert tensors_of(write_sparse(*layout)) == served({"w": np.array([[0, 0, 1], [2, 0, 0]], "i1")})


def test_a_sparse_tensor_with_no_values_is_zeros():
    path = write_sparse([], [0, 1], [dense_level(2), compressed_level([0, 0, 0], [])])
    assert tensors_of(path) == served({"w": np.zeros((2, 3), "i1")})


@pytest.mark.parametrize(
    ("order", "rows", "segments", "indices", "status", "cause"),
    [
        ([0, 0], 2, [0, 1, 2], [2, 0], 3, "do not fit"),
        ([0, 1], 3, [0, 1, 2, 2], [2, 0], 3, "do not fit"),
        ([0, 1], 2, [0, 2], [2, 0], 3, "do not fit"),
        ([0, 1], 2, [0, 1, 3], [2, 0, 1], 3, "do not fit"),
        ([0, 1], 2, [0, 1, 2], [3, 0], 1, "outside its shape"),
        ([0, 1], 2, [0, 1, 9], [2, 0], 1, "outside its shape"),
        ([0, 1], 2, [0, 2, 2], [1, 1], 1, "an index twice"),
    ],
)
def test_sparse_indices_that_are_wrong(order, rows, segments, indices, status, cause):
    path = write_sparse([1, 2], order, [dense_level(rows), compressed_level(segments, indices)])
    assert cause in refusal("cat", path, "tensors/w", status=status)
