import gzip
import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import flat
from support.models import served, weights
from support.tool import cat, flip_bit, refusal, report, tensors_of

GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = {
    "little": GRID.astype("<f4"),
    "big": GRID.astype(">i2"),
    "fortran": np.asfortranarray(GRID.astype(">f8")),
    "scalar": np.array(True),
    "empty": np.zeros((0, 2), "u4"),
}
NODE = {0: np.int32(7), 1: "sum", 2: np.int8(21), 6: [{0: np.int32(1), 1: np.int32(0)}], 16: "add"}


def test_a_bare_graph_shows_its_arrays_and_nodes():
    graph = flat.graph_table(ARRAYS, [NODE]) | {3: ["a string where a port belongs"]}
    graph[1].append({1: "text", 4: flat.array_table(np.zeros(1, "u1")) | {2: np.int8(50)}, 5: np.int32(-1)})
    Path("m").write_bytes(gzip.compress(flat.build(graph)))
    assert tensors_of("m") == served(ARRAYS)
    assert report("ls", "m")["skipped"] == [{"name": "text", "reason": "it holds strings", "is_weight": False}]
    assert json.loads(cat("m", "metadata/nodes.json")) == [
        {"id": 7, "name": "sum", "op_number": 0, "inputs": [[1, 0]], "op_type": "CUSTOM", "op_name": "add"}
    ]


def test_the_2018_layout_and_unreadable_nodes():
    variable = {1: "w", 3: flat.array_table(ARRAYS["big"]), 4: np.int32(-1)}
    Path("m").write_bytes(flat.build({1: [variable], 2: [{1: np.int32(1 << 30)}]}))
    assert tensors_of("m") == served({"w": ARRAYS["big"]})
    assert report("info", "m")["metadata"] == []


def test_strides_cannot_reach_past_the_buffer():
    graph = flat.graph_table({"w": ARRAYS["little"]})
    graph[1][0][4][0][4] += 1
    Path("m").write_bytes(flat.build(graph))
    assert 'gives "w" too little data for 2x3x4 of F32' in refusal("ls", "m")


def test_tables_in_the_root_are_read_and_arrays_win_over_the_graph():
    graph = flat.graph_table({"big": np.ones(1, "f4"), "only": np.ones(2, "f4")})
    flat.write_container("m", {2: flat.metadata_table({"key": "value"}), 3: graph, 4: flat.arrays_table(ARRAYS)})
    assert tensors_of("m") == served(ARRAYS | {"only": np.ones(2, "f4")})
    assert cat("m", "metadata/key") == b"value"
    assert report("info", "m")["format"] == "modelcontainer"


@pytest.mark.parametrize("packing", flat.PACKERS)
def test_sections_are_read_and_a_damaged_one_is_skipped(packing):
    sections = [
        (flat.METADATA, flat.metadata_table({"key": "value"})),
        (flat.ARRAYS, flat.arrays_table(weights())),
        (flat.ARRAYS, flat.arrays_table(ARRAYS)),
        (flat.GRAPH, flat.graph_table({}, [NODE])),
    ]
    offsets = flat.write_container("m", sections=sections, packing=packing)
    assert tensors_of("m") == served(weights() | ARRAYS)
    assert report("info", "m")["metadata"] == ["container_format_version", "key", "nodes.json"]
    assert report("verify", "m")["unchecked_tensors"] == 0

    flip_bit("m", offsets[1] + 5000)
    assert tensors_of("m") == served(ARRAYS)
    assert "section 1 fails its CRC-32 check" in report("ls", "m")["skipped"][0]["reason"]
    assert not report("verify", "m", status=1)["ok"]
    assert "is lost" in refusal("convert", "m", "out", "--to", "safetensors", status=1)


def test_only_verify_tests_the_headers_checksum():
    flat.write_container("m", sections=[(flat.ARRAYS, flat.arrays_table(ARRAYS))], header_checksum=1)
    assert tensors_of("m") == served(ARRAYS)
    assert "header's CRC-32" in refusal("verify", "m", status=1)


@pytest.mark.parametrize("in_root", [False, True])
def test_a_cut_file_is_refused(in_root):
    table = flat.arrays_table(weights())
    flat.write_container("m", *(({4: table}, []) if in_root else ({}, [(flat.ARRAYS, table)])))
    os.truncate("m", os.path.getsize("m") - 100)
    assert ("is cut short or damaged" if in_root else "the file ends inside section 0") in refusal("ls", "m")


def test_a_set_is_the_files_that_share_a_base_name():
    Path("set").mkdir()
    arrays = weights(3)
    for index, (name, array) in enumerate(arrays.items()):
        sections = [(flat.SHARD_INFO, flat.shard_table(index, 3)), (flat.ARRAYS, flat.arrays_table({name: array}))]
        flat.write_container(f"set/{'zyx'[index]}", sections=sections, packing="zstd")
    assert tensors_of("set") == served(arrays)
    flat.write_container("set/other", {4: flat.arrays_table(ARRAYS), 5: flat.shard_table(1, 3, "other")})
    assert tensors_of("set/y") == served(arrays)
    os.unlink("set/y")
    assert 'shard 1 of the 3 in set "model" is missing' in refusal("ls", "set/x")
