"""Files past the limits, and files that lie. Each writer returns the source."""

import gzip
import io
import os
import struct
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import zstandard
from limits import large
from limits.large import stored, written
from support import flat
from support.models import marian_bytes, write_raw_safetensors, write_safetensors, write_sbgli1
from support.writers import gguf_header, message, raw_zip, torch_tensor, varint

TOO_MANY = 2_200_000
HUGE = 1 << 60
STEP = 1 << 26
STEPS = 160  # 10 GiB


def sparse(start, size=20 << 30):
    os.truncate(written(start), size)
    return "m"


def gzip_bomb(start, filler=b"\0"):
    return written(gzip.compress(start) + gzip.compress(filler * STEP) * STEPS)


@cache
def long_zstd_frame():
    return zstandard.compress(bytes(4 * STEP))


def zstd_bomb(start):
    return written(zstandard.compress(start) + long_zstd_frame() * 4000)


def deflated(start, steps):
    """Raw deflate of `start` and then zeros, with its size."""
    packer = zlib.compressobj(wbits=-15)
    first, zeros = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, bytes(STEP)))
    return first + zeros * steps + packer.flush(), len(start) + steps * STEP


def zip_bomb(name, start):
    return written(raw_zip([(name, *deflated(start, STEPS), 1)]))


def section_bomb():
    content, _ = deflated(flat.build(flat.arrays_table({"w": np.ones(1)})), 31)
    section = {0: np.int8(flat.ARRAYS), 1: np.int64(len(content)), 2: np.int8(1), 3: np.int64(1024)}
    return written(flat.build({1: [section]}).ljust(1024, b"\0") + content)


def overlapping_zip():
    content = raw_zip([stored("0.npy", bytes(1 << 20))])
    start, end = content.index(b"PK\1\2"), content.index(b"PK\6\6")
    directory = content[start:end] * 1000
    return written(content[:start] + directory + struct.pack("<4s8xII2x", b"PK\5\6", len(directory), start))


def small_safetensors():
    return write_safetensors("m", {"w": np.ones(1)}).read_bytes()


def claims_a_terabyte():
    return write_raw_safetensors("m", {"w": {"dtype": "U8", "shape": [1 << 40], "data_offsets": [0, 1 << 40]}})


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def index(entries):
    return written(b'{"weight_map":{%s}}' % b",".join(entries))


def pickle(opcodes):
    return written(raw_zip([stored("t/data.pkl", opcodes + b"."), stored("t/data/0", bytes(4))]))


def nested_graphs(depth):
    heads, size = [], 0
    for number in [6, 5, 1] * depth:
        heads.append(varint(number << 3 | 2) + varint(size))
        size += len(heads[-1])
    return written(message((1, 9), (7, b"".join(reversed(heads)))))


def one_array_many_times(count):
    """An ArraysSection in the root whose list points again and again at one entry."""
    entry = flat.build({0: "w", 1: flat.array_table(np.ones(1))})
    root = struct.pack("<I8HiI", 20, 14, 8, 0, 0, 0, 0, 4, 0, 16, 12)
    section = struct.pack("<4HiII", 6, 8, 4, 0, 8, 4, count)
    start = len(root + section) + 4 * count
    target = start + struct.unpack_from("<I", entry)[0]
    offsets = target - np.arange(len(root + section), start, 4)
    return written(root + section + offsets.astype("<u4").tobytes() + entry)


def sbgli1_header(field, value):
    write_sbgli1("set", {"w": np.ones(1, "f4")}, edit=lambda records: records["header"].__setitem__(field, value))
    return sparse(Path("set/manifest.bin").read_bytes())


def java_manifest(stream):
    return written(struct.pack(">4sI3Q", b"SDNB", 1, 32, 4 + len(stream), 32) + b"\xac\xed\0\5" + stream)


GGUF = b"GGUF\3\0\0\0"
BOMB = "decompression bomb"

# {kind: {name: (writer, part of the message)}}
CASES = {
    "too many tensors": {
        "safetensors": (lambda: large.safetensors(TOO_MANY), "2,000,000 entries"),
        "index": (lambda: index(b'"%d":"s"' % i for i in range(TOO_MANY)), "2,000,000 entries"),
        "GGUF": (lambda: sparse(GGUF + struct.pack("<QQ", TOO_MANY, 0)), "past the limit"),
        "Marian": (lambda: sparse(struct.pack("<6Q", 1, TOO_MANY, 2, 0x404, 1, 4)), "2,000,000 tensors"),
        "ONNX": (
            lambda: written(message((1, 9), (7, message((5, message((2, 1), (9, b"1234")))) * TOO_MANY))),
            "2,000,000 tensors",
        ),
        "ONNX metadata": (lambda: written(message((1, 9)) * TOO_MANY), "2,000,000 metadata"),
        "PyTorch": (lambda: pickle(b"(" + torch_tensor("0", (), ()) + b"2" * TOO_MANY + b"l"), "2,000,000 tensors"),
        "zip": (lambda: written(raw_zip([stored("w.npy", b"")] * TOO_MANY)), "more members than the limit"),
        "SBGLI1": (lambda: sbgli1_header(3, TOO_MANY), "2,000,000 tensors"),
        "ModelContainer": (lambda: one_array_many_times(TOO_MANY), "2,000,000 entries"),
    },
    "too many shards": {
        "index": (lambda: index(b'"%d":"s%d"' % (i, i) for i in range(110_000)), "100,000 shards"),
        "SBGLI1": (lambda: sbgli1_header(5, 110_000), "100,000 shards"),
    },
    "too large a header": {
        "safetensors": (lambda: sparse(struct.pack("<Q", 600 << 20) + b"{"), "larger than 512"),
        "JSON values": (lambda: index([b'"":[%s0]' % (b"0," * 10**6)] * 40), "JSON values"),
        "GGUF text": (lambda: sparse(GGUF + struct.pack("<3Q", 0, 1, 1 << 30)), "past the limit"),
        "GGUF array": (lambda: sparse(GGUF + struct.pack("<3QIIQ", 0, 1, 0, 9, 0, 1 << 30)), "past the limit"),
        "pickle values": (lambda: pickle(b"]0" * 20_000_000), "past the limits"),
        "pickle stack": (lambda: pickle(b"N" + b"2" * 60_000_000), "past the limits"),
        "SBGLI1": (lambda: sbgli1_header(3, 1), "longer than its records"),
    },
    "counts or sizes that cannot be true": {
        "safetensors": (lambda: sparse(struct.pack("<Q", 500 << 20) + b"{"), "binary data"),
        "GGUF": (lambda: written(GGUF + struct.pack("<QQ", HUGE, HUGE)), "the file ends inside"),
        "Marian": (lambda: written(struct.pack("<6Q", 1, HUGE, 2, 0x404, 1, 4)), "the file ends inside"),
        "NumPy": (lambda: sparse(b"\x93NUMPY\2\0" + struct.pack("<I", 1 << 31)), "claims more than"),
        "ONNX": (lambda: written(message((1, 9)) + b"\x3a" + varint(HUGE)), "the file ends inside"),
        "pickle memo": (lambda: pickle(b"Nr\xff\xff\xff\x7f"), "past the limits"),
        "zip": (lambda: written(raw_zip([("t/data.pkl", b"\3\0", 1 << 26, 1)])), "cannot both be true"),
        "pack, version 1": (lambda: sparse(struct.pack("<8sIIQ", b"TMPACK\r\n", 1, 0, 1 << 30)), "both copies"),
        "pack": (lambda: sparse(struct.pack("<8s4I", b"TMPACK\r\n", 2, 0, 1 << 30, 1)), "both copies"),
        "pack shards": (lambda: written(struct.pack("<8s4I99x", b"TMPACK\r\n", 2, 0, 8, 2**32 - 1)), "both copies"),
    },
    "deep nesting": {
        "JSON": (lambda: write_raw_safetensors("m", b'{"w":' + b"[" * 200_000_000), "levels of nested JSON"),
        "GGUF": (lambda: written(gguf_header([], [(b"k", 9, struct.pack("<IQ", 9, 1) * 100_000)])), "too deeply"),
        "ONNX": (lambda: nested_graphs(100_000), "too deeply"),
        "pickle": (lambda: pickle(b"]" + b"\x85" * 5_000_000), "too deeply"),
        "Java": (lambda: java_manifest(b"s" * 1_000_000), "is damaged"),
    },
    "a pickle that refers to its values too often": {
        "nested pairs": (lambda: pickle(b"]" + b"2\x86" * 100), "too many times"),
        "every list in every other": (
            lambda: pickle(
                b"".join(b"]q%c0" % i for i in range(50))
                + b"".join(b"h%c(%se" % (i, b"".join(b"h%c" % j for j in range(50))) for i in range(50))
            ),
            "too many times",
        ),
        "nested pairs of a long call": (
            lambda: pickle(b"cm\nf\nq\0(" + b"h\0" * 200_000 + b"tR" + b"2\x86" * 8),
            "too many times",
        ),
        "nested pairs after padding": (lambda: pickle(b"]0" * 5_000_000 + b"]" + b"2\x86" * 100), "too many times"),
    },
    "decompression bombs": {
        "gzip of zeros": (lambda: gzip_bomb(b""), "not a model"),
        "gzip after safetensors": (lambda: gzip_bomb(small_safetensors()), BOMB),
        "gzip after GGUF": (lambda: gzip_bomb(gguf_header([])), BOMB),
        "gzip after Marian": (lambda: gzip_bomb(marian_bytes([(b"w", 0x404, [1], bytes(4))])), BOMB),
        "gzip after ONNX": (lambda: gzip_bomb(message((1, 9), (7, b""))), BOMB),
        "gzip in an index": (lambda: gzip_bomb(b'{"weight_map":', b" "), BOMB),
        "gzip claiming 1 TiB": (lambda: gzip_bomb(claims_a_terabyte().read_bytes()), BOMB),
        "zstd after NumPy": (lambda: zstd_bomb(npy(np.ones(1))), BOMB),
        "zstd claiming 1 TiB": (lambda: zstd_bomb(claims_a_terabyte().read_bytes()), BOMB),
        "pickle member": (lambda: zip_bomb("t/data.pkl", b"N."), BOMB),
        "npz member": (lambda: zip_bomb("w.npy", npy(np.ones(0))), BOMB),
        "sdz member": (lambda: zip_bomb("m.sdnb", b"SDNB"), BOMB),
        "overlapping members": (overlapping_zip, BOMB),
        "section": (section_bomb, BOMB),
    },
}
