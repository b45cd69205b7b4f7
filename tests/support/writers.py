"""Small writers of GGUF, PyTorch and protobuf, for the files that their libraries refuse to make."""

import io
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path


def gguf_string(text, order="<"):
    return struct.pack(f"{order}Q", len(text)) + text


def gguf_header(tensors, entries=(), order="<", version=3, alignment=32):
    """`tensors` are (name, shape, type, offset), and `entries` (key, type, packed value)."""
    out = bytearray(b"GGUF" + struct.pack(f"{order}IQQ", version, len(tensors), len(entries)))
    for key, kind, value in entries:
        out += gguf_string(key, order) + struct.pack(f"{order}I", kind) + value
    for name, shape, kind, offset in tensors:
        out += gguf_string(name, order)
        out += struct.pack(f"{order}I{len(shape)}QIQ", len(shape), *reversed(shape), kind, offset)
    return bytes(out) + bytes(-len(out) % alignment)


def pickled(value):
    """The opcodes that push `value`. Bytes are opcodes already."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, dict):
        return b"}(" + b"".join(pickled(key) + pickled(item) for key, item in value.items()) + b"u"
    if isinstance(value, tuple | list):
        return b"(" + b"".join(map(pickled, value)) + b"t"
    if isinstance(value, str):
        return b"X" + struct.pack("<I", len(value.encode())) + value.encode()
    return pickle.dumps(value, 2)[2:-1]


def call(function, *arguments):
    return b"c%s\n%s\n" % tuple(function.encode().rsplit(b".", 1)) + pickled(arguments) + b"R"


def torch_tensor(key, shape, strides, offset=0, storage="FloatStorage"):
    identifier = pickled(("storage", b"ctorch\n%s\n" % storage.encode(), key, "cpu", 0)) + b"Q"
    return call("torch._utils._rebuild_tensor_v2", identifier, offset, shape, strides, False, {})


def write_torch(path, tree, storages, method=zipfile.ZIP_STORED, extra=None):
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        archive.writestr("top/data.pkl", b"\x80\x02" + pickled(tree) + b".")
        for name, data in ({f"top/data/{key}": data for key, data in storages.items()} | (extra or {})).items():
            archive.writestr(name, data)
    return Path(path)


def write_zip64(file, members):
    """`members` are (name, stored, size, CRC). `stored` is deflate unless it is `size` long, and None for a hole."""
    directory = bytearray()
    for name, stored, size, crc in members:
        start, stored_size = file.tell(), size if stored is None else len(stored)
        file.write(struct.pack("<4s22xHH", b"PK\3\4", len(name), 0) + name.encode())
        file.seek(size, 1) if stored is None else file.write(stored)
        method = 0 if stored_size == size else 8
        directory += struct.pack("<4s6xH4xIiiHH10xi", b"PK\1\2", method, crc, -1, -1, len(name), 28, -1) + name.encode()
        directory += struct.pack("<HH3Q", 1, 24, size, stored_size, start)
    start = file.tell()
    file.write(directory + struct.pack("<4sQ12x4Q", b"PK\6\6", 44, *[len(members)] * 2, len(directory), start))
    file.write(struct.pack("<4s4xQI", b"PK\6\7", start + len(directory), 1))
    file.write(struct.pack("<4s4xhhiiH", b"PK\5\6", -1, -1, -1, -1, 0))


def raw_zip(members):
    write_zip64(file := io.BytesIO(), members)
    return file.getvalue()


def write_sparse_torch(path, tree, sizes):
    """With its CRCs switched off, and holes for storages."""
    pickle = b"\x80\x02" + pickled(tree) + b"."
    storages = [(f"top/data/{key}", None, size, 0) for key, size in sizes.items()]
    with open(path, "wb") as file:
        write_zip64(file, [("top/data.pkl", pickle, len(pickle), 0), *storages])
    return Path(path)


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf from (number, value) pairs: integers are varints, and the rest is sized."""
    out = b""
    for number, value in fields:
        value = value.encode() if isinstance(value, str) else value
        sized = not isinstance(value, int)
        out += varint(number << 3 | 2 * sized) + (varint(len(value)) + value if sized else varint(value))
    return out


def write_tar(path, members, mode="w", **options):
    """A member's content is bytes, or the type and the target of a link."""
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            header = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (header.type, header.linkname), content = content, b""
            header.size, header.mtime = len(content), 0.5
            archive.addfile(header, io.BytesIO(content))
    return Path(path)


def write_torch_tar(path):
    """Twelve floats as "w", and a part of them, transposed, as "view"."""

    def record(*items):
        return b"\x80\x02" + pickled(items if len(items) > 1 else items[0]) + b"."

    kind = b"ctorch\nFloatStorage\n"
    storages = record(1) + record(7, "cpu", kind) + struct.pack("<q12f", 12, *range(12)) + record([(8, 7, 2, 8)])
    tensors = record(2) + record(20, 7, kind) + struct.pack("<ii5q", 2, -1, 3, 4, 4, 1, 0)
    tensors += record(21, 8, kind) + struct.pack("<ii5q", 2, 0, 3, 2, 1, 3, 1)
    tree = record({"w": pickled("20") + b"Q", "view": pickled("21") + b"Q"})
    return write_tar(path, {"sys_info": record({}), "pickle": tree, "tensors": tensors, "storages": storages})
