import json
import os
from pathlib import Path

import msgpack
import numpy as np
import pytest
from support.models import served
from support.tool import cat, refusal, report, tensors_of

GRID = np.arange(24, dtype="f4").reshape(2, 3, 4)


def array(values, shape=None, kind=None):
    return msgpack.ExtType(1, msgpack.packb([shape or values.shape, kind or values.dtype.name, values.tobytes()]))


def chunked(*numbers):
    chunks = {str(number): array(GRID.ravel()[2 * number :][:2]) for number in numbers}
    return {"__msgpack_chunked_array__": True, "shape": {"0": 2, "1": 3, "2": 4}, "chunks": chunks}


def write(path, tree):
    Path(path).write_bytes(msgpack.packb(tree))
    return path


def test_arrays_chunks_and_scalars():
    scalars = [5, -3, 200, -200, 70_000, -70_000, 1 << 63, -1 << 63, 0.1, True, "é" * 200]
    tree = {"a": {"w": array(GRID), "odd": array(GRID, kind="int3")}, "big": chunked(*sorted(range(12), key=str))}
    write("m", tree | {"s": scalars, "nothing": None})
    assert tensors_of("m") == served({"a/w": GRID, "big": GRID}) and len(report("ls", "m")["skipped"]) == 1
    assert len(report("info", "m")["metadata"]) == len(scalars)
    for number, value in enumerate(scalars):
        assert cat("m", f"metadata/s%2F{number}").decode() == str(value).lower()


@pytest.mark.parametrize(
    ("value", "cause"), [(array(GRID, [25]), "size that does not match its shape"), (chunked(0, 2), "do not make up")]
)
def test_explains_damage(value, cause):
    assert cause in refusal("ls", write("m", {"w": value}))


def test_shards():
    os.mkdir("set")
    names = {f"{key}/w": Path(write(f"set/{key}.msgpack", {key: {"w": array(GRID)}})).name for key in "ab"}
    Path("set/flax_model.msgpack.index.json").write_text(json.dumps({"weight_map": names}))
    assert tensors_of("set") == served({"a/w": GRID, "b/w": GRID})
