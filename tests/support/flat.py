"""SameDiff's FlatBuffers by slot number, so that a mistake in the project's schemas cannot hide."""

import zlib
from pathlib import Path

import flatbuffers
import numpy as np
import zstandard

TYPES = {"?": 1, "e": 3, "f": 5, "d": 6, "b": 7, "h": 8, "i": 9, "l": 10, "B": 11, "H": 12, "I": 13, "L": 14}
HEADER, METADATA, GRAPH, ARRAYS, SHARD_INFO = range(5)
PACKERS = {
    "none": (0, lambda data: data),
    "zlib": (1, zlib.compress),
    "raw": (1, lambda data: zlib.compress(data)[2:-4]),
    "zstd": (2, zstandard.compress),
}


def add(builder, value):
    """A table is {slot: value}. NumPy scalars and arrays are inline numbers and vectors; lists hold offsets."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [add(builder, element) for element in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    offsets = {slot: add(builder, field) for slot, field in value.items() if not isinstance(field, np.generic)}
    builder.StartObject(max(value, default=-1) + 1)
    for slot, field in value.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            getattr(builder, f"Prepend{field.dtype.name.capitalize()}Slot")(slot, int(field), 0)
    return builder.EndObject()


def build(root):
    builder = flatbuffers.Builder()
    builder.ForceDefaults(True)
    builder.Finish(add(builder, root))
    return bytes(builder.Output())


def array_table(array):
    """Dialect A, keeping the array's byte order and its C or Fortran layout."""
    strides = [stride // array.itemsize for stride in array.strides]
    record = [array.ndim, *array.shape, *strides, 8 if array.size == 0 else 0, 1, 99]
    return {
        0: np.array(record, "i8"),
        1: np.frombuffer(array.tobytes("A"), "u1"),
        2: np.int8(TYPES[array.dtype.char]),
        3: np.int8(array.dtype.byteorder == ">"),
    }


def arrays_table(arrays):
    return {0: [{0: name, 1: array_table(array)} for name, array in arrays.items()]}


def metadata_table(entries):
    return {0: [{0: key, 1: value} for key, value in entries.items()]}


def graph_table(arrays, nodes=()):
    variables = [{1: name, 2: array_table(a)[2], 4: array_table(a), 5: np.int32(-1)} for name, a in arrays.items()]
    return {1: variables, 2: list(nodes)}


def shard_table(index, count, base="model"):
    return {0: np.int32(index), 1: np.int32(count), 2: "weights", 3: base}


def write_container(path, root=None, sections=(), packing="none", header_checksum=None):
    """`sections` are (type, table). Returns where each lies."""
    method, pack = PACKERS[packing]
    stored = [pack(build(table)) for _, table in sections]
    offsets = [(1 << 14) + sum(map(len, stored[:index])) for index in range(len(stored))]
    checksum = zlib.crc32(b"".join(stored)) if header_checksum is None else header_checksum
    headers = [
        {0: np.int8(kind), 1: np.int64(len(data)), 2: np.int8(method), 3: np.int64(at), 4: np.int64(zlib.crc32(data))}
        for (kind, _), data, at in zip(sections, stored, offsets, strict=True)
    ]
    head = build({0: {0: np.int32(1), 1: np.int32(len(stored)), 2: np.int64(checksum)}, 1: headers} | (root or {}))
    assert not stored or len(head) <= offsets[0]
    Path(path).write_bytes(head.ljust(offsets[0] if stored else 0, b"\0") + b"".join(stored))
    return offsets
