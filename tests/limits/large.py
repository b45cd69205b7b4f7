"""Sound models of any size. Each writer takes a count, and returns the source."""

import json
import random
import struct
import zlib
from pathlib import Path

import numpy as np
from support.models import marian_bytes, write_raw_safetensors, write_safetensors, write_sbgli1
from support.tool import run
from support.writers import gguf_header, message, pickled, raw_zip

VALUE = struct.pack("<f", 1.5)


def names(count):
    return (f"model.layers.{i // 1000}.experts.{i % 1000}.weight" for i in range(count))


def safetensors(count):
    entry = '"%s":{"dtype":"F32","shape":[1],"data_offsets":[%d,%d]}'
    header = ",".join(entry % (name, 4 * i, 4 * i + 4) for i, name in enumerate(names(count)))
    return write_raw_safetensors("m", b"{%s}" % header.encode(), VALUE * count)


def written(content, name="m"):
    Path(name).write_bytes(content)
    return name


def gguf(count):
    records = [(name.encode(), [1], 0, 32 * i) for i, name in enumerate(names(count))]
    return written(gguf_header(records) + VALUE.ljust(32) * count)


def marian(count):
    return written(marian_bytes([(name.encode(), 0x404, [1], VALUE) for name in names(count)]))


def onnx(count):
    graph = b"".join(message((5, message((1, 1), (2, 1), (8, name), (9, VALUE)))) for name in names(count))
    return written(message((1, 9), (7, graph)))


def stored(name, content):
    return name, content, len(content), zlib.crc32(content)


def pytorch(count):
    """As torch.save writes it: a storage for each tensor, and what they have in common memoised."""
    shared = b"(ctorch._utils\n_rebuild_tensor_v2\nq\1ctorch\nFloatStorage\nq\2"
    shared += b"Vstorage\nq\3Vcpu\nq\4ccollections\nOrderedDict\nq\5" + b"1"
    tensor = b"h\1((h\3h\2%sh\4K\1tQK\0K\1\x85K\1\x85\x89h\5)RtR"
    items = b"".join(pickled(name) + tensor % pickled(str(i)) for i, name in enumerate(names(count)))
    members = [stored("t/data.pkl", b"\x80\x02" + shared + b"}(" + items + b"u.")]
    return written(raw_zip(members + [stored(f"t/data/{i}", VALUE) for i in range(count)]))


def npz(count):
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}\n"
    content = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + VALUE
    return written(raw_zip([stored(f"{name}.npy", content) for name in names(count)]))


def converted(target, *options):
    def write(count):
        run("convert", safetensors(count), "out", "--to", target, *options)
        return "out"

    return write


def pack(count):
    run("pack", safetensors(count), "out")
    return "out"


def safetensors_set(count):
    Path("set").mkdir()
    shards = {name: f"model-{i + 1:05}-of-{count:05}.safetensors" for i, name in enumerate(names(count))}
    for name, shard in shards.items():
        write_safetensors(f"set/{shard}", {name: ("F32", [1], VALUE)}, {shard: "its own metadata"})
    Path("set/model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    return "set"


def gguf_set(count):
    Path("set").mkdir()
    for i, name in enumerate(names(count)):
        entries = [(key, 2, struct.pack("<H", value)) for key, value in [(b"split.no", i), (b"split.count", count)]]
        written(gguf_header([(name.encode(), [1], 0, 0)], entries) + VALUE, f"set/m-{i + 1:05}-of-{count:05}.gguf")
    return "set"


def sbgli1_set(count):
    """Its shards are of one size, and their names say nothing."""
    arrays = {name: np.array([1.5, i], "f4") for i, name in enumerate(names(count))}
    return write_sbgli1("set", arrays, shard_names=list(map(str, random.Random(1).sample(range(10**9), count))))


def packed_set(count):
    run("pack", safetensors_set(count), "out")
    return "out"


def long_header(size):
    return write_safetensors("m", {next(names(1)): ("F32", [1], VALUE)}, {"notes": '{"a": [1, 2]}, ' * (size // 17)})


# (what is counted, the count that is promised, {name: writer})
SCALES = [
    (
        "tensors",
        1_000_000,
        {
            "safetensors": safetensors,
            "GGUF": gguf,
            "PyTorch": pytorch,
            "ONNX": onnx,
            "NumPy": npz,
            "Marian": marian,
            "SBGLI1": converted("sbgli1"),
            "ModelContainer": converted("modelcontainer"),
            "pack": pack,
        },
    ),
    (
        "shards",
        10_000,
        {
            "safetensors": safetensors_set,
            "GGUF": gguf_set,
            "SBGLI1": sbgli1_set,
            "ModelContainer": converted("modelcontainer", "--shard-size", "4"),
            "pack": packed_set,
        },
    ),
    ("bytes of header", 100_000_000, {"safetensors": long_header}),
]
