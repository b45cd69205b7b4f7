"""TensorFlow's and TFLite's files by their descriptions, for the tests that go without TensorFlow."""

from pathlib import Path

import flatbuffers
import numpy as np
from support import flat
from support.tables import masked_crc, table_around, table_block
from support.writers import message


def tensor_shape(shape):
    return message(*((2, message((1, size))) for size in shape))


def write_bundle(prefix, arrays, rows=None, **compression):
    """Of F32. `rows` has, for each tensor that is to be sliced, the first row and the count of each slice."""
    entries, data = {b"": message((1, 1))}, bytearray()

    def store(key, array):
        place = message((1, 1), (2, tensor_shape(array.shape)), (4, len(data)), (5, array.nbytes))
        entries[key] = place + b"\x35" + masked_crc(array.tobytes())
        data.extend(array.tobytes())

    for name, array in arrays.items():
        slices = (rows or {}).get(name, [])
        ranges = [(7, message((1, message((1, first), (2, count))), (1, b""))) for first, count in slices]
        entries[name.encode()] = message((1, 1), (2, tensor_shape(array.shape)), *ranges)
        for first, count in slices:
            store(b"\0%s\0\1\1\2%c%c\x80\x7f" % (name.encode(), 128 + first, 128 + count), array[first:][:count])
        if not slices:
            store(name.encode(), array)
    block = table_block(sorted(entries.items()), **compression)
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{prefix}.data-00000-of-00001").write_bytes(data)
    Path(f"{prefix}.index").write_bytes(table_around(block, **compression))
    return Path(f"{prefix}.index")


def graph_of(constants, *operations):
    def constant(name, array):
        values = (4, array.tobytes()) if len(set(array.flat)) > 1 else (5, array.flat[0].tobytes())
        value = message((8, message((1, 1), (2, tensor_shape(array.shape)), values)))
        return message((1, name), (2, "Const"), (5, message((1, "value"), (2, value))))

    nodes = [constant(*one) for one in constants.items()] + [message((1, "x"), (2, one)) for one in operations]
    return message(*((1, node) for node in nodes))


def write_tflite(path, tensors, buffers):
    builder = flatbuffers.Builder()
    builder.Finish(flat.add(builder, {0: np.uint32(3), 2: [{0: tensors}], 3: "tests", 4: [{}, *buffers]}), b"TFL3")
    Path(path).write_bytes(builder.Output())
    return Path(path)
