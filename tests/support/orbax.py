"""Orbax checkpoints by the descriptions of Zarr and OCDBT, for the tests that go without JAX."""

import itertools
import json
import os
import struct
from pathlib import Path

import numpy as np
import zstandard
from support.tables import crc32c
from support.writers import varint

DATA_FILE = "ocdbt.process_0/d/0"
LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}


def with_crc(data):
    return data + struct.pack("<I", crc32c(data))


def cells(array, cell):
    """(position, cell) in C order. Cells at the edges are padded."""
    for position in itertools.product(*(range(-(-size // side)) for size, side in zip(array.shape, cell, strict=True))):
        part = array[(*(slice(at * side, (at + 1) * side) for at, side in zip(position, cell, strict=True)), ...)]
        padded = np.zeros(cell, array.dtype)
        padded[tuple(map(slice, part.shape))] = part
        yield position, padded


def encode(chunk, compress):
    return zstandard.compress(chunk.tobytes(), 1) if compress else chunk.tobytes()


def zarr2(array, cell, compress):
    metadata = {
        "zarr_format": 2,
        "shape": array.shape,
        "chunks": cell,
        "dtype": array.dtype.name if array.dtype.kind == "V" else array.dtype.str,
        "compressor": {"id": "zstd", "level": 1} if compress else None,
        "fill_value": None,
        "filters": None,
        "order": "C",
    }
    chunks = {".".join(map(str, position)) or "0": encode(chunk, compress) for position, chunk in cells(array, cell)}
    return {".zarray": json.dumps(metadata).encode(), **chunks}


def zarr3(array, cell, compress, inner=None):
    sharding = {
        "chunk_shape": inner or cell,
        "codecs": [LITTLE_ENDIAN, *[{"name": "zstd"}] * compress],
        "index_codecs": [LITTLE_ENDIAN, {"name": "crc32c"}],
    }
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": cell}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        "fill_value": 0,
    }
    values = {"zarr.json": json.dumps(metadata).encode()}
    for position, shard in cells(array, cell):
        data, index = b"", b""
        for place, chunk in cells(shard, inner or cell):
            if any(np.multiply(position, cell) + np.multiply(place, inner or cell) >= array.shape):
                index += b"\xff" * 16  # It lies beyond the array's edge.
                continue
            stored = encode(chunk, compress)
            index += struct.pack("<QQ", len(data), len(stored))
            data += stored
        values["/".join(["c", *map(str, position)])] = data + with_crc(index)
    return values


def column(numbers):
    return b"".join(map(varint, numbers))


def texts(items, between=b""):
    shared = [len(os.path.commonprefix(pair)) for pair in itertools.pairwise(items)]
    rests = [item[skip:] for item, skip in zip(items, [0, *shared], strict=True)]
    return column(shared) + column(map(len, rests)) + between + b"".join(rests)


def framed(magic, body, compress):
    body = zstandard.compress(body) if compress else body
    return with_crc(bytes.fromhex(magic) + struct.pack("<QBB", len(body) + 18, 0, compress) + body)


def write_ocdbt(folder, values, compress):
    """A root above leaves of three keys each. Values of over 200 bytes, but for metadata, lie outside the leaves."""
    data = bytearray()

    def store(content):
        data.extend(content)
        return len(data) - len(content), len(content)

    def node(height, entries):
        return store(framed("0cdb20de", bytes([height]) + b"\1" + texts([b"d/0"], b"\0") + entries, compress))

    values = {key.encode(): value for key, value in values.items()}
    outside = {key: store(value)[0] for key, value in values.items() if len(value) > 200 and value[:1] != b"{"}
    ordered, children = sorted(values), []
    for keys in (ordered[at : at + 3] for at in range(0, len(ordered), 3)):
        common = len(os.path.commonprefix(keys))
        offsets = [outside[key] for key in keys if key in outside]
        entries = varint(len(keys)) + texts([key[common:] for key in keys]) + column(len(values[key]) for key in keys)
        entries += bytes(key in outside for key in keys) + bytes(len(offsets)) + column(offsets)
        entries += b"".join(values[key] for key in keys if key not in outside)
        children.append((keys[0], common, *node(0, entries), len(keys)))
    firsts, commons, offsets, sizes, counts = zip(*children, strict=True)
    entries = varint(len(children)) + texts(firsts, column(commons)) + bytes(len(children))
    root = node(1, entries + column(offsets + sizes + counts + sizes) + bytes(len(children)))

    configuration = bytes(16) + column([0, 1024, 100_000_000, 4, 0])
    table = b"\1" + texts([DATA_FILE.encode()], varint(len("ocdbt.process_0/")))
    versions = column([1, 1, 1, 0, *root, len(values), 0, 0]) + bytes(8)
    (folder / DATA_FILE).parent.mkdir(parents=True)
    (folder / DATA_FILE).write_bytes(data)
    (folder / "manifest.ocdbt").write_bytes(framed("0cdb3a2a", configuration + table + versions + b"\0", compress))


def write_orbax(folder, leaves, cuts=1, version=2, ocdbt=True, compress=True, edit=None, **settings):
    """`leaves` are arrays, texts or None, by their keys joined with "/". Each axis is cut into `cuts` parts, or as a
    tuple of them says. `edit` may change the store's values, and `settings` go into _METADATA."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    values, tree, strings = {}, {}, {}
    for name, leaf in leaves.items():
        path, kind = name.replace("/", "."), {str: "string", type(None): "None"}.get(type(leaf), "jax.Array")
        tree[str(tuple(name.split("/")))] = {
            "key_metadata": [{"key": key, "key_type": 2} for key in name.split("/")],
            "value_metadata": {"value_type": kind, "skip_deserialize": leaf is None},
        }
        if kind == "string":
            strings[path] = leaf
        elif leaf is not None:
            parts = itertools.chain(cuts, itertools.repeat(1)) if isinstance(cuts, tuple) else itertools.repeat(cuts)
            cell = [max(1, -(-size // next(parts))) for size in leaf.shape]
            array = (zarr3 if version == 3 else zarr2)(leaf, cell, compress)
            values |= {f"{path}/{key}": value for key, value in array.items()}
    if edit:
        edit(values)
    if ocdbt:
        write_ocdbt(folder, values, compress)
    for key, value in {} if ocdbt else values.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(value)
    if strings:
        (folder / "_strings.json").write_text(json.dumps(strings))
    usual = {"use_ocdbt": ocdbt, "use_zarr3": version == 3, "store_array_data_equal_to_fill_value": True}
    (folder / "_METADATA").write_text(json.dumps({"tree_metadata": tree} | usual | settings))
    (folder / "_sharding").write_text("{}")
    return folder


def mark_step(folder, committed=True, trees=()):
    times = {"init_timestamp_nsecs": 1, "commit_timestamp_nsecs": 2 if committed else None}
    handlers = dict.fromkeys(trees, "orbax.checkpoint.StandardCheckpointHandler")
    Path(folder, "_CHECKPOINT_METADATA").write_text(json.dumps(times | {"item_handlers": handlers}))
