"""A reader of packs, written from docs/pack-format.md, docs/pack-format-1.md and their schemas alone.

It insists on every hash and every copy, so it reads only undamaged packs.
"""

import hashlib
import struct
import zlib
from collections import namedtuple
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import zstandard
from flatbuffers.table import Table
from support.predicted_reader import ZERO, decode_predicted, part_size
from xxhash import xxh3_64_intdigest as fast_hash

MAGIC = b"TMPACK\r\n"
HEADER = struct.Struct("<8sIIII32s")
STORED, DEFLATE, ZSTD, NARROW, DIFFERENCE, COPY, FAST, FAST_DIFFERENCE, PREDICTED = range(9)
REFERRING = {DIFFERENCE, COPY, FAST_DIFFERENCE}
FEATURES = {"narrow", "references", "bases", "parity", "fast", "predicted", "plain"}
RUN, BLOCK = 16384, 32768


def record(**fields):
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


# The schemas. A dict is a table, a list is a vector, and the rest but `str` lies inline.
HASH = "V32"
RANGE = record(offset="u8", length="u8")
STAMP = record(seconds="i8", nanoseconds="u4", permissions="u4")
SKETCH = record(offset="u8", length="u8", kind="u8", sample="V128")
# `length` is the schema's `size`, a name that NumPy has taken.
PLACE = {"shard": "u4", "stored_size": "u4", "length": "u4", "coding": "u1", "planes": "u1", "rotated": "u1"}
REFERENCE = {"reference_offset": "u8", "reference_file": "u4"}
PREDICTION = {"type": "u1", "part_count": "u2", "lead": "u1", "padding": "u1"}
CHUNK = record(stored_hash=HASH, plain_hash=HASH, fast_hash="u8", offset="u8", **REFERENCE, **PLACE, **PREDICTION)
ORDER = {"row": "u4", "ways": "u2", "rows_per_way": "u2"}
PART = record(offset="u8", file="u4", skip="u4", count="u4", **ORDER, type="u1", padding="V3")
LANDMARK = record(offset="u8", length="u8", position="u8", row="u4", type="u1", is_widened="u1", values="(64,)u2")
FILE = {"path": str, "chunks": ["u4"], "sha256": HASH, "stamp": STAMP, "link": "u4"}
FILE |= {
    "header_ranges": [RANGE],
    "header_chunks": ["u4"],
    "sketches": [SKETCH],
    "origin": str,
    "landmarks": [LANDMARK],
}
BASE_FILE = {"sha256": HASH, "size": "u8", "pack_name": str, "path": str, "version_1_manifest": HASH}
BASE_FILE |= {"plain": {"sample_hash": "u8", "repository": str, "revision": str}}
MANIFEST = {
    "features": [str],
    "files": [FILE],
    "folders": [{"path": str, "stamp": STAMP}],
    "chunks": [CHUNK],
    "base_files": [BASE_FILE],
    "payload_sizes": ["u8"],
    "shard_limit": "u8",
    "gap": "u8",
    "data_size": "u8",
    "parity": "u4",
    "parts": [PART],
}
CHUNK_1 = record(stored_hash=HASH, fast_hash="u8", offset="u8", **PLACE)
MANIFEST_1 = {
    "files": [{"path": str, "chunks": ["u4"]}],
    "folders": [str],
    "chunks": [CHUNK_1],
    "shards": [{"suffix": str}],
}

Difference = namedtuple("Difference", "width mantissa zeros groups tags")
Code = namedtuple("Code", "low_bits levels")


def parse(buffer, at, kind):
    """Vectors of numbers and structs are views of `buffer`. A table's `places` say where its fields lie."""
    if not (kind is str or isinstance(kind, dict | list)):
        value = np.frombuffer(buffer, kind, 1, at)[0]
        return value if value.dtype.names else value.item()
    at += struct.unpack_from("<I", buffer, at)[0]
    count = struct.unpack_from("<I", buffer, at)[0]
    if kind is str:
        return buffer[at + 4 : at + 4 + count].decode()
    if isinstance(kind, list):
        if kind[0] is str or isinstance(kind[0], dict):
            return [parse(buffer, at + 4 + 4 * i, kind[0]) for i in range(count)]
        return np.frombuffer(buffer, kind[0], count, at + 4)
    table = SimpleNamespace(places={})
    for slot, (name, field) in enumerate(kind.items()):
        if offset := Table(buffer, at).Offset(4 + 2 * slot):
            table.places[name] = at + offset, field
        absent = [] if isinstance(field, list) else 0 if field in ("u4", "u8") else None
        setattr(table, name, parse(buffer, at + offset, field) if offset else absent)
    return table


def sha256(data):
    return hashlib.sha256(data).digest()


def leaf_hash(data):
    return sha256(b"".join(sha256(data[at : at + 32768]) for at in range(0, len(data), 32768)))


def sample_hash(data):
    window, seed = min(len(data), 4096), 0
    for i in range(16):
        start = (len(data) - window) // 15 * i
        seed = fast_hash(data[start : start + window], seed)
    return seed


def u8(data):
    return np.frombuffer(data, "u1")


def decode_planes(stored, chunk):
    unpack = {STORED: bytes, DEFLATE: lambda data: zlib.decompress(data, -15), ZSTD: unzstd}[chunk.coding]
    if chunk.planes == 1:
        return unpack(stored)
    count, at, planes = int(chunk.length // chunk.planes), 4 * int(chunk.planes), []
    for size in struct.unpack_from(f"<{chunk.planes}I", stored):
        plane = stored[at : (at := at + size)]
        planes.append(u8(plane if size == count else plane * count if size == 1 else unpack(plane)))
    assert at == len(stored)
    return interleave(planes, chunk.rotated)


def interleave(planes, rotated):
    elements = np.stack(planes, axis=1)
    if rotated:
        top = elements.view("<u2" if len(planes) > 1 else "u1")[:, -1]
        top[:] = top >> 1 | top << 8 * top.itemsize - 1
    return elements.tobytes()


def unzstd(frame):
    return zstandard.ZstdDecompressor().decompress(frame, max_output_size=16 << 20, allow_extra_data=False)


def decode_narrow(stored, size):
    quarter = size // 8
    bias, rest = int.from_bytes(stored[:2], "little"), u8(stored[2 : 2 + 3 * quarter]).astype("u2")
    tops = rest.reshape(3, quarter) >> 6
    low = np.concatenate([rest & 63, tops[0] | tops[1] << 2 | tops[2] << 4])
    v = u8(unzstd(stored[2 + 3 * quarter :])).astype("u2") << 5 | low & 31
    return (np.where(v == 0, 0, v + bias) | low >> 5 << 15).tobytes()


def read_code(stored, at):
    """Returns the code, each level's values, and where they end."""
    code, values, at = Code(stored[at], []), [], at + 1
    assert code.low_bits <= 7
    while not code.levels or code.levels[-1] not in (0, 8):
        k, at = stored[at], at + 1
        assert k in (0, 1, 2, 4, 8) and len(code.levels) < 12
        count = {0: 1, 8: 0}.get(k, 2**k - 1)
        code.levels.append(k)
        values.append(np.frombuffer(stored, "u1", count, at))
        at += count
    return code, values, at


def read_fields(stored, at, count, k):
    """Returns `count` fields of k bits, and where they end."""
    packed = np.frombuffer(stored, "u1", -(-count * k // 8), at)
    fields = (packed[:, None] >> np.arange(0, 8, k, "u1") & 2**k - 1).ravel()
    assert not fields[count:].any()
    return fields[:count], at + len(packed)


def decode_symbols(stored, at, count, levels, values):
    """Returns the symbols of the first of `levels`, and where the fields of the last end."""
    k = levels[0]
    if k == 0:
        return values[0].repeat(count), at
    fields, at = read_fields(stored, at, count, k)
    if k == 8:
        return fields, at
    symbols, escapes = values[0].take(fields, mode="clip"), fields == 2**k - 1
    symbols[escapes], at = decode_symbols(stored, at, int(escapes.sum()), levels[1:], values[1:])
    return symbols, at


def decode_cascade(stored, at, length, code, values):
    """Returns the bytes and where their last run ends."""
    string = np.zeros(length, "u1")
    for start in range(0, length, RUN):
        run = string[start : start + RUN]
        run[:], at = decode_symbols(stored, at, len(run), code.levels, values)
        for k in (4, 2, 1):
            if code.low_bits & k:
                fields, at = read_fields(stored, at, len(run), k)
                run[:] = run << k | fields
    return string, at


def decode_block(stored, at, count, plane_codes, rotated):
    """Returns the bytes of `count` elements, and where the block ends."""
    planes = []
    for code, values in plane_codes:
        plane, at = decode_cascade(stored, at, count, code, values)
        planes.append(plane)
    return interleave(planes, rotated), at


def decode_fast(stored, chunk, codes):
    size, width = int(chunk.length), int(chunk.planes)
    assert width in (1, 2, 4, 8) and size % width == 0
    index = np.frombuffer(stored, [("hash", "<u8"), ("end", "<u4")], -(-size // BLOCK))
    at, plane_codes, blocks = index.nbytes, [], []
    for _ in range(width):
        code, values, at = read_code(stored, at)
        codes.append(code)
        plane_codes.append((code, values))
    for number, entry in enumerate(index.tolist()):
        block, at = decode_block(stored, at, min(BLOCK, size - number * BLOCK) // width, plane_codes, chunk.rotated)
        assert entry == (fast_hash(block, (int(chunk.fast_hash) + number) % 2**64), at)
        blocks.append(block)
    assert at == len(stored)
    return b"".join(blocks)


def decode_string(stored, at, length, tags, codes, depth=0):
    """Returns the bytes and where the next string starts."""
    tag, at = stored[at], at + 1
    tags.add(tag)
    if tag == 0:
        return u8(stored[at : at + length]), at + length
    if tag == 1:
        return np.full(length, stored[at], "u1"), at + 1
    if tag == 2:
        end = at + 4 + struct.unpack_from("<I", stored, at)[0]
        return u8(unzstd(stored[at + 4 : end])), end
    if tag == 4:
        code, values, at = read_code(stored, at)
        codes.append(code)
        return decode_cascade(stored, at, length, code, values)
    assert tag == 3 and depth < 4
    mask, at = decode_string(stored, at, -(-length // 8), tags, codes, depth + 1)
    bits = np.unpackbits(mask, bitorder="little").astype(bool)
    assert not bits[length:].any()
    string = np.zeros(length, "u1")
    string[bits[:length]], at = decode_string(stored, at, int(bits.sum()), tags, codes, depth + 1)
    return string, at


def decode_difference(stored, reference, codes):
    """Returns the bytes and how they were coded."""
    width, mantissa, zeros, top = struct.unpack_from("<BBBH", stored)
    r = np.frombuffer(reference, f"<u{width}")
    sign = r.dtype.type(1 << 8 * width - 1 if mantissa else 0)
    groups = np.clip(top - ((r & ~sign) >> mantissa).astype("i8"), 0, 7) if mantissa else np.zeros(len(r), int)
    z, at, tags = np.zeros_like(r), 5, set()
    for group in np.unique(groups):
        members = groups == group
        for byte in range(width):
            string, at = decode_string(stored, at, int(members.sum()), tags, codes)
            z[members] |= string.astype(r.dtype) << 8 * byte
    assert at == len(stored)
    x = (((z >> 1) ^ -(z & 1)) << zeros) + (r & ~sign)
    x = np.where(x & sign, x ^ ~sign, x)
    data = ((x >> zeros << zeros) ^ (r & sign)).tobytes()
    return data, Difference(width, mantissa, zeros, len(np.unique(groups)), tags)


class Stream:
    """What is left of a predicted chunk's stored bytes."""

    def __init__(self, stored, codes):
        self.rest, self.codes = stored, codes

    def take(self, size):
        assert size <= len(self.rest)
        data, self.rest = self.rest[:size], self.rest[size:]
        return data

    def string(self, length):
        string, end = decode_string(self.rest, 0, length, set(), self.codes)
        assert len(string) == length
        self.take(end)
        return string

    def difference(self, reference):
        return decode_difference(self.take(len(self.rest)), reference, self.codes)[0]


@cache
def quotients():
    """`quotients()[d][x]` is x / d in GF(256)."""
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] << 1 ^ (0x11D if powers[-1] & 128 else 0))
    logs = np.zeros(256, int)
    logs[powers] = range(255)
    table = np.array(powers, "u1")[(logs - logs[:, None]) % 255]
    table[:, 0] = 0
    return table


def parity_records(data, percent):
    count = -(-len(data) // (100 * 65536))
    size = -(-len(data) // (100 * count * 64)) * 64
    cells = u8(data.ljust(100 * count * size, b"\0")).reshape(100, count, size)
    records = []
    for j, group in np.ndindex(percent, count):
        total = np.bitwise_xor.reduce([quotients()[(100 + j) ^ i][cells[i, group]] for i in range(100)])
        body = total.tobytes() + struct.pack("<100Q", *(fast_hash(cell.tobytes()) for cell in cells[:, group]))
        records.append(body + struct.pack("<Q", fast_hash(body, len(records))))
    return b"".join(records)


def overlapping(chunks, start, size):
    """Yields (chunk, slice of it) for a range of the file that has these chunks."""
    end = start + size
    for chunk in chunks:
        if start < chunk.length and end > 0:
            yield chunk, slice(max(start, 0), end)
        start, end = start - int(chunk.length), end - int(chunk.length)
    assert end <= 0


def joined(pieces):
    return b"".join(pack.decode(chunk)[part] for pack, chunk, part in pieces)


class PlainBase:
    """An ordinary file, in which any range is a chunk."""

    Chunk = namedtuple("Chunk", "offset length")

    def __init__(self, path):
        self.path, self.data = path, path.read_bytes()

    def pieces(self, path, start, size):
        assert start + size <= len(self.data)
        return [(self.Chunk(start, size), slice(None))]

    def cost(self, chunk):
        return 1

    def decode(self, chunk):
        return self.data[chunk.offset : chunk.offset + chunk.length]


def find_base(folder, wanted):
    """Returns a pack or a plain base that has the file, and the file's path in it."""
    named = folder / wanted.pack_name
    for path in filter(Path.is_file, [named, named / wanted.path, *sorted(folder.iterdir())]):
        if path.stat().st_size == wanted.size and sha256(path.read_bytes()) == wanted.sha256:
            assert wanted.plain is None or wanted.plain.sample_hash == sample_hash(path.read_bytes())
            return PlainBase(path), None
        if (path == named or path.suffix == ".tmpack") and (data := path.read_bytes()).startswith(MAGIC):
            base = (Reader1 if HEADER.unpack_from(data)[1] == 1 else Reader)(path)
            if (found := base.find(wanted)) is not None:
                assert base.chunks_of(found)["length"].sum() == wanted.size
                return base, found
    raise FileNotFoundError(named)


class Reader1:
    """Enough of version 1 to serve as a base."""

    def __init__(self, path):
        self.path = Path(path)
        data = self.path.read_bytes()
        *_, size, _, self.digest = HEADER.unpack_from(data)
        assert sha256(data[HEADER.size :][:size]) == self.digest
        self.root = parse(data[HEADER.size :][:size], 0, MANIFEST_1)
        self.shards = [Path(f"{path}{shard.suffix}").read_bytes() for shard in self.root.shards]
        self.files = {file.path: file for file in self.root.files}

    def chunks_of(self, path):
        return self.root.chunks[self.files[path].chunks]

    def pieces(self, path, start, size):
        return overlapping(self.chunks_of(path), start, size)

    def cost(self, chunk):
        return 1

    def decode(self, chunk):
        stored = self.shards[chunk.shard][chunk.offset :][: chunk.stored_size]
        assert sha256(stored) == bytes(chunk.stored_hash)
        data = decode_planes(stored, chunk)
        assert (len(data), fast_hash(data)) == (chunk.length, chunk.fast_hash)
        return data

    def find(self, wanted):
        return wanted.path if wanted.version_1_manifest == self.digest else None


class Reader:
    """Bases are looked for beside the pack."""

    def __init__(self, path):
        self.path = Path(path)
        first = self.path.read_bytes()
        magic, version, number, size, count, digest = HEADER.unpack_from(first)
        assert (magic, version, number) == (MAGIC, 2, 0)
        self.manifest = bytearray(first[HEADER.size :][:size])
        assert sha256(self.manifest) == digest
        self.root = parse(self.manifest, 0, MANIFEST)
        assert set(self.root.features) <= FEATURES and len(self.root.payload_sizes) == count
        self.chunks, self.files = self.root.chunks, {file.path: file for file in self.root.files}
        self.paths = [self.path, *(Path(f"{path}.{number:03}") for number in range(1, count))]
        self.shards = [first, *(shard.read_bytes() for shard in self.paths[1:])]
        self.payloads = [
            shard[HEADER.size + (size if number == 0 else 0) :][:length]
            for number, (shard, length) in enumerate(zip(self.shards, self.root.payload_sizes, strict=True))
        ]
        assert self.shards == self.sealed()
        self.bases, self.decoded, self.differences, self.codes, self.predictions = {}, {}, [], [], []

    def sealed(self):
        count, manifest, shards = len(self.payloads), bytes(self.manifest), []
        for number, payload in enumerate(self.payloads):
            header = HEADER.pack(MAGIC, 2, number, len(manifest), count, sha256(manifest))
            shards.append(header + manifest * (number == 0) + payload + manifest * (number == count - 1) + header)
        return shards

    def put(self, table, name, value):
        """Changes a number, or text without lengthening it. Chunks and other vectors are simply assigned to."""
        at, kind = table.places[name]
        if kind is str:
            at += struct.unpack_from("<I", self.manifest, at)[0]
            assert len(value) <= len(getattr(table, name))
            struct.pack_into(f"<I{len(value) + 1}s", self.manifest, at, len(value), value.encode())
        else:
            np.frombuffer(self.manifest, kind, 1, at)[0] = value

    def reseal(self):
        """Writes the pack with its edited manifest, so that it is malformed and not damaged."""
        for path, shard in zip(self.paths, self.sealed(), strict=True):
            path.write_bytes(shard)

    def chunks_of(self, path):
        file = self.files[path]
        return self.chunks[(self.root.files[file.link - 1] if file.link else file).chunks]

    def find(self, wanted):
        return next((path for path, file in self.files.items() if file.sha256 == wanted.sha256), None)

    def referred_file(self, number):
        if number < len(self.root.files):
            return self, self.root.files[number].path
        if number not in self.bases:
            wanted = self.root.base_files[number - len(self.root.files)]
            self.bases[number] = find_base(self.path.parent, wanted)
        return self.bases[number]

    def pieces(self, path, start, size):
        return overlapping(self.chunks_of(path), start, size)

    def under(self, file, start, size):
        """Lists (pack, chunk, slice of it) for a range of a numbered file."""
        pack, path = self.referred_file(int(file))
        return [(pack, *piece) for piece in pack.pieces(path, int(start), int(size))]

    def parts_of(self, chunk):
        parts = self.root.parts[int(chunk.reference_offset) :][: chunk.part_count]
        assert len(parts) == chunk.part_count
        return parts

    def under_part(self, part):
        size = part_size(part)
        assert bytes(part.padding) == bytes(3)
        return [] if part.type == ZERO else self.under(part.file, part.offset, size)

    def overlapped(self, chunk):
        """Lists (pack, chunk, slice of it) for the reference or the parts, if there are any."""
        if chunk.coding == PREDICTED:
            return [piece for part in self.parts_of(chunk) for piece in self.under_part(part)]
        if chunk.coding in REFERRING:
            return self.under(chunk.reference_file, chunk.reference_offset, chunk.length)
        return []

    def cost(self, chunk):
        costs = [pack.cost(other) for pack, other, _ in self.overlapped(chunk)]
        cost = 4 + max(costs, default=1) if chunk.coding == PREDICTED else 1 + sum(costs)
        assert cost <= (8 if "predicted" in self.root.features else 4)
        return cost

    def predict(self, chunk):
        sizes = [int(other.length) for _, other, _ in self.overlapped(chunk)]
        assert len(sizes) <= 1024 and sum(sizes) <= 64 << 20
        parts = [(part, joined(self.under_part(part))) for part in self.parts_of(chunk)]
        data, how = decode_predicted(chunk, parts, stream := Stream(self.stored(chunk), self.codes))
        assert not stream.rest
        self.predictions.append(how)
        return data

    def stored(self, chunk):
        return self.shards[chunk.shard][chunk.offset :][: chunk.stored_size]

    def decode(self, chunk):
        if chunk.tobytes() in self.decoded:
            return self.decoded[chunk.tobytes()]
        assert self.cost(chunk) and chunk.coding != DEFLATE and (chunk.planes == 1 or chunk.coding in (ZSTD, FAST))
        assert chunk.padding == 0 and (chunk.coding == PREDICTED or chunk.type == chunk.part_count == chunk.lead == 0)
        assert chunk.rotated in ((0, 1) if chunk.planes > 1 or chunk.coding == FAST else (0,))
        stored = self.stored(chunk)
        data = self.predict(chunk) if chunk.coding == PREDICTED else joined(self.overlapped(chunk))
        if chunk.coding == COPY:
            assert (bytes(chunk.stored_hash), chunk.offset, chunk.shard, chunk.stored_size) == (bytes(32), 0, 0, 0)
        else:
            assert leaf_hash(stored) == bytes(chunk.stored_hash)
        if chunk.coding in (DIFFERENCE, FAST_DIFFERENCE):
            data, how = decode_difference(stored, data, self.codes)
            assert 4 not in how.tags or chunk.coding == FAST_DIFFERENCE
            self.differences.append(how)
        elif chunk.coding == FAST:
            data = decode_fast(stored, chunk, self.codes)
        elif chunk.coding == NARROW:
            data = decode_narrow(stored, int(chunk.length))
        elif chunk.coding not in (COPY, PREDICTED):
            data = decode_planes(stored, chunk)
        assert (len(data), fast_hash(data), leaf_hash(data)) == (chunk.length, chunk.fast_hash, bytes(chunk.plain_hash))
        self.decoded[chunk.tobytes()] = data
        return data

    def read(self, path):
        file, data = self.files[path], b"".join(map(self.decode, self.chunks_of(path)))
        assert sha256(data) == file.sha256
        spare = b"".join(self.decode(self.chunks[number]) for number in file.header_chunks)
        assert spare == b"".join(data[part.offset :][: part.length] for part in file.header_ranges)
        return data

    def contents(self):
        """Checks everything, and returns what `files_of` gives for the packed folder."""
        stream, root = b"".join(self.payloads), self.root
        assert stream[root.gap :][:4096] == bytes(4096)
        assert stream[root.data_size :] == parity_records(stream[: root.data_size], root.parity)
        assert not root.shard_limit or max(map(len, self.shards)) <= root.shard_limit
        codings = set(self.chunks["coding"])
        used = {"narrow": NARROW in codings, "references": codings & REFERRING}
        used |= {"bases": root.base_files, "parity": root.parity, "fast": codings & {FAST, FAST_DIFFERENCE}}
        used["predicted"] = any(self.cost(chunk) > 4 for chunk in self.chunks)
        used["plain"] = any(base.plain for base in root.base_files)
        assert self.chunks["part_count"].sum() <= len(root.parts)
        assert set(root.features) == {name for name, is_used in used.items() if is_used}
        folders = {folder.path: False for folder in root.folders if folder.path}
        return folders | {path: self.read(path) for path in self.files}
