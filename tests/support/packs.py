"""A reader of packs written from docs/pack-format.md alone, and a folder worth packing."""

import hashlib
import struct
import zlib
from collections import namedtuple
from pathlib import Path

import numpy as np
import xxhash
import zstandard
from flatbuffers.table import Table
from support.models import weights, write_safetensors

LABEL = struct.Struct("<8sIIQ32s")
CHUNK = struct.Struct("<32sQQIIIBB?x")
Chunk = namedtuple("Chunk", "sha256 decoded_hash offset shard stored_size size codec planes rotated")


def files_of(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


def bf16(array):
    return "BF16", list(array.shape), (array.astype("f4").view("u4") >> 16).astype("u2").tobytes()


def write_folder(folder, rows=300):
    folder = Path(folder)
    (folder / "sub/empty").mkdir(parents=True)
    arrays = weights(3, rows, rows)
    write_safetensors(folder / "model.safetensors", arrays | {"half": bf16(arrays["layer.0.weight"])})
    (folder / "config.json").write_text('{"layers": 3}\n' * 50)
    (folder / "sub/.hidden").write_bytes(b"")
    return folder


class Reader:
    def __init__(self, path):
        self.path = path
        data = Path(path).read_bytes()
        magic, version, shard, size, digest = LABEL.unpack_from(data)
        self.manifest = data[LABEL.size :][:size]
        assert (magic, version, shard, digest) == (b"TMPACK\r\n", 1, 0, hashlib.sha256(self.manifest).digest())
        assert data.endswith(self.manifest + data[: LABEL.size])
        root = self.table(0)
        self.chunks = [Chunk(*CHUNK.unpack_from(self.manifest, at)) for at in self.vector(root, 2, CHUNK.size)]
        self.chunks_at = self.vector(root, 2, CHUNK.size)
        self.suffixes = [self.text(self.table(at)) for at in self.vector(root, 3)]
        self.files = {}
        for file in map(self.table, self.vector(root, 0)):
            self.files[self.text(file)] = [
                struct.unpack_from("<I", self.manifest, at)[0] for at in self.vector(file, 1)
            ]

    def table(self, at):
        return Table(self.manifest, at + struct.unpack_from("<I", self.manifest, at)[0])

    def text(self, table):
        return table.String(table.Pos + table.Offset(4)).decode()

    def vector(self, table, slot, width=4):
        field = table.Offset(4 + 2 * slot)
        return range(table.Vector(field), table.Vector(field) + width * table.VectorLen(field), width)

    def read(self, path):
        return b"".join(self.decode(self.chunks[number]) for number in self.files[path])

    def decode(self, chunk):
        stored = Path(f"{self.path}{self.suffixes[chunk.shard]}").read_bytes()[chunk.offset :][: chunk.stored_size]
        assert hashlib.sha256(stored).digest() == chunk.sha256
        unpack = [bytes, lambda data: zlib.decompress(data, -15), zstandard.decompress][chunk.codec]
        if chunk.planes == 1:
            data = unpack(stored)
        else:
            count, at, planes = chunk.size // chunk.planes, 4 * chunk.planes, []
            for size in struct.unpack_from(f"<{chunk.planes}I", stored):
                plane = stored[at : (at := at + size)]
                planes.append(plane if size == count else plane * count if size == 1 else unpack(plane))
            elements = np.stack([np.frombuffer(plane, "u1") for plane in planes], axis=1)
            if chunk.rotated:
                top = elements.view("<u2")[:, -1]
                top[:] = top >> 1 | top << 15
            data = elements.tobytes()
        assert len(data) == chunk.size and xxhash.xxh3_64_intdigest(data) == chunk.decoded_hash
        return data
