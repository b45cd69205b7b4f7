"""Files that h5py wrote, in each of its ways, against what h5py reads from them."""

import ctypes
import hashlib
import json
import os
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from support.models import served
from support.tool import cat, flip_bit, refusal, report, run

VALUES = np.random.default_rng(0).integers(-9, 9, (5, 7, 6)).astype("f4")
VERSIONS = ["earliest", "v108", "v110", "latest"]
EVERY_FILTER = {"compression": "gzip", "shuffle": True, "fletcher32": True}


def assert_equals_h5py(path, *arguments, has=()):
    """`has` are the signatures of the structures that the file is meant to test."""
    arrays = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, one: arrays.update({name: one[...]}) if isinstance(one, h5py.Dataset) else None)
    expected = {name: (*one[:2], hashlib.sha256(one[2]).hexdigest()) for name, one in served(arrays).items()}
    listing = report("ls", path, "--sha256", *arguments)
    assert {one["name"]: (one["dtype"], one["shape"], one["sha256"]) for one in listing["tensors"]} == expected
    assert expected and not listing["skipped"]
    assert all(signature.encode() in Path(path).read_bytes() for signature in has)


def skip_reasons(path):
    return {one["name"]: one["reason"] for one in report("ls", path)["skipped"]}


def settings(*steps):
    """Those of a new dataset, from names of h5py's low-level setters and their arguments."""
    made = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for name, *arguments in steps:
        getattr(made, f"set_{name}")(*arguments)
    return made


@pytest.mark.parametrize("libver", VERSIONS)
def test_every_type(libver):
    with h5py.File("m", "w", libver=libver) as file:
        for code in [order + kind for order in "<>" for kind in "?bBhHiIlLefdFD"]:
            file[code] = VALUES[0].astype("i1").astype(code)
            file.create_dataset(f"chunked/{code}", data=file[code], chunks=(4, 4), **EVERY_FILTER)
        file["chunked"].create_dataset("enum", data=[1, 0], dtype=h5py.enum_dtype({"A": 0, "B": 1}, "i1"))
    assert_equals_h5py("m")


@pytest.mark.parametrize("libver", VERSIONS)
def test_named_types_and_compact_data(libver):
    with h5py.File("m", "w", libver=libver) as file:
        file["type"] = np.dtype(">i2")
        file.create_dataset("named", data=VALUES, dtype=file["type"])
        file.attrs.create("count", 7, dtype=file["type"])
        file.create_dataset("compact", data=VALUES, dcpl=settings(("layout", h5py.h5d.COMPACT)))
        file.create_dataset("empty", (0, 3), "f4", maxshape=(None, 3))
    assert_equals_h5py("m")
    assert cat("m", "metadata/count") == b"7"


def test_the_complex_class_of_hdf5_2():
    with h5py.File("m", "w", libver="latest") as file:
        kind, values = h5py.h5t.COMPLEX_IEEE_F32LE, VALUES[0, 0].view("c8")
        dataset = h5py.h5d.create(file.id, b"w", kind, h5py.h5s.create_simple(values.shape))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, values, kind)
    assert cat("m", "tensors/w") == values.tobytes() and report("ls", "m")["tensors"][0]["dtype"] == "C64"


@pytest.mark.parametrize("libver", VERSIONS)
@pytest.mark.parametrize("filters", [{}, EVERY_FILTER, {"compression": "lzf"}], ids=["plain", "gzip", "lzf"])
def test_each_chunk_index(libver, filters):
    with h5py.File("m", "w", libver=libver) as file:
        file.create_dataset("single", data=VALUES, chunks=VALUES.shape, **filters)
        limits = [None, (9, 12, 7), (None, 7, 6), (8, None, 11), (5, 7, None), (None, 9, None)]
        for number, limit in enumerate(limits):
            file.create_dataset(str(number), data=VALUES, chunks=(3, 4, 5), maxshape=limit, **filters)
    assert_equals_h5py("m", has=["FAHD", "EAHD", "BTHD"] if libver in ("v110", "latest") else ["TREE"])
    assert_equals_h5py("m", "-o", "verify=off")


def test_chunks_with_no_index():
    with h5py.File("m", "w", libver="latest") as file:
        for name, limit in [("full", None), ("roomy", (6, 13, 9))]:
            early = settings(("alloc_time", h5py.h5d.ALLOC_TIME_EARLY))
            file.create_dataset(name, data=VALUES, chunks=(3, 4, 5), maxshape=limit, dcpl=early)
    assert b"FAHD" not in Path("m").read_bytes()
    assert_equals_h5py("m")


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
@pytest.mark.parametrize("filters", [{}, {"fletcher32": True}], ids=["plain", "checked"])
def test_indexes_of_several_levels_and_pages(libver, filters):
    values = np.arange(9000, dtype="u2").reshape(90, 100)
    with h5py.File("m", "w", libver=libver) as file:
        for number, limit in enumerate([None, (None, 100), (None, None)]):
            file.create_dataset(str(number), data=values, chunks=(1, 1), maxshape=limit, **filters)
    assert_equals_h5py("m", has=["TREE"] if libver == "earliest" else ["EASB", "BTIN"])


def test_pages_that_were_never_written():
    with h5py.File("m", "w", libver="latest") as file:
        file.create_dataset("fixed", (3000,), "u1", chunks=(1,), fillvalue=5)[[3, 2999]] = [1, 2]
        # An extensible array has pages only after its first 131,060 elements.
        growing = file.create_dataset("growing", (136_000,), "u1", chunks=(1,), maxshape=(None,))
        for place in [3, 131_100, 134_500, 135_999]:
            growing[place] = place % 251
    assert_equals_h5py("m", has=["EASB"])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_fill_values_and_resizing(libver):
    with h5py.File("m", "w", libver=libver) as file:
        file.create_dataset("zeros", (9, 9), "f4", chunks=(2, 4))[3, 3] = 1
        file.create_dataset("chosen", (9, 9), ">f8", chunks=(2, 4), fillvalue=-1.5, **EVERY_FILTER)[8, 8] = 1
        file.create_dataset("constant", (3, 2), "i2", fillvalue=7)
        file.create_dataset("constant chunks", (3, 2), "i2", fillvalue=7, chunks=(2, 2))
        for name, shape in [("shrunk", (2, 4, 6)), ("grown", (9, 8, 6))]:
            file.create_dataset(name, data=VALUES, chunks=(3, 3, 6), maxshape=(None, 9, 6)).resize(shape)
    assert_equals_h5py("m")


def test_filters_in_any_order_and_skipped_for_one_chunk():
    with h5py.File("m", "w") as file:
        steps = [("fletcher32",), ("shuffle",), ("deflate", 1)]
        for name, order in [("a", steps), ("b", steps[::-1])]:
            made = settings(("chunk", (3, 4, 5)), *order)
            dataset = h5py.h5d.create(
                file.id, name.encode(), h5py.h5t.IEEE_F64LE, h5py.h5s.create_simple((5, 7, 6)), made
            )
            h5py.Dataset(dataset)[...] = VALUES
        partly = file.create_dataset("partly", data=VALUES[:2], chunks=(1, 7, 6), compression="gzip", shuffle=True)
        partly.id.write_direct_chunk((1, 0, 0), zlib.compress(VALUES[4].tobytes()), filter_mask=1)
    assert_equals_h5py("m")


def test_edge_chunks_that_are_left_unfiltered():
    made, dont_filter_partial_chunks = settings(("chunk", (3, 4, 5)), ("deflate", 1), ("fletcher32",)), 2
    # h5py does not wrap this call, but its modules link to the library that has it.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(made.id), dont_filter_partial_chunks) == 0
    with h5py.File("m", "w", libver="latest") as file:
        dataset = h5py.h5d.create(file.id, b"w", h5py.h5t.IEEE_F32LE, h5py.h5s.create_simple(VALUES.shape), made)
        h5py.Dataset(dataset)[...] = VALUES
        file.flush()
        assert dataset.get_chunk_info(1).size == 3 * 4 * 5 * VALUES.itemsize
    assert_equals_h5py("m")


def test_a_chunk_with_no_compression_possible_and_one_of_all_ones():
    with h5py.File("m", "w") as file:
        file.create_dataset("noise", data=np.random.default_rng(0).integers(0, 256, 999, "u1"), compression="lzf")
        file.create_dataset("ones", data=np.full(3_000_001, 255, "u1"), chunks=(3_000_001,), fletcher32=True)
    assert_equals_h5py("m")


def test_chunks_that_outgrow_the_cache_together(mount):
    values = np.arange(6_000_000, dtype="u4").reshape(3000, 2000)
    with h5py.File("m.h5", "w") as file:
        file.create_dataset("columns", data=values, chunks=(3000, 300), compression="gzip", compression_opts=1)
    assert_equals_h5py("m.h5", "-o", "memory=32M")
    assert (mount("m.h5") / "tensors/columns").read_bytes() == values.tobytes()


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(("name", "size"), [("m", 512), ("m", 2048), ("m.h5", 1 << 16)])
def test_a_user_block(libver, name, size):
    with h5py.File(name, "w", libver=libver, userblock_size=size) as file:
        file.create_dataset("g/w", data=VALUES, compression="gzip").attrs["note"] = "text"
        file["plain"] = VALUES
    assert_equals_h5py(name)
    assert cat(name, "metadata/g%2Fw%2Fnote") == b"text"
    Path("doubled.h5").write_bytes(b"{" * size + Path(name).read_bytes())
    assert_equals_h5py("doubled.h5")


@pytest.mark.parametrize("libver", [h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST])
@pytest.mark.parametrize("sizes", [(4, 4), (4, 8), (8, 4)])
def test_short_addresses_and_lengths(libver, sizes):
    creation, access = h5py.h5p.create(h5py.h5p.FILE_CREATE), h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    creation.set_sizes(*sizes)
    access.set_libver_bounds(libver, h5py.h5f.LIBVER_LATEST)
    with h5py.File(h5py.h5f.create(b"m", fcpl=creation, fapl=access)) as file:
        for number in range(10):
            file.create_dataset(str(number), data=VALUES[0], chunks=(4, 4), compression="gzip")
            file.attrs[str(number)] = "text"
    assert_equals_h5py("m")
    assert cat("m", "metadata/9") == b"text"


@pytest.mark.parametrize("options", [{"libver": "latest"}, {"track_order": True}])
@pytest.mark.parametrize("count", [3, 20, 3000])
def test_groups_and_attributes_of_any_size(options, count):
    # So many long names need a heap of two levels, and an index of three.
    names = [f"{number * 7919 % count}{'x' * (count // 15)}" for number in range(count)]
    texts = {name: f"value of {name[:5]}" for name in names} | {"large": "y" * 5000}
    with h5py.File("m", "w", **options) as file:
        first = file.create_dataset("gone", data=VALUES[0, 0])
        file.update(dict.fromkeys(names, first))
        del file["gone"]
        file.attrs.update(texts, numbers=np.arange(1200, dtype="i4"))
    assert sorted(one["name"] for one in report("ls", "m")["tensors"]) == sorted(names)
    run("extract", "m", "metadata", "out")
    found = {path.name: path.read_text() for path in Path("out").rglob("*") if path.is_file()}
    assert json.loads(found.pop("numbers")) == list(range(1200)) and found == texts


def test_what_is_not_read_is_named():
    with h5py.File("m", "w", libver="latest") as file:
        file.create_dataset("scaled", data=VALUES, scaleoffset=2)
        file.create_dataset("outside", data=VALUES, external="raw")
        file.create_dataset("holes", (4,), "f4", chunks=(2,), fill_time="never")[0] = 1
        file.create_dataset("unwritten", (4,), "f4", chunks=(2,))
        file.create_dataset("vast", (1 << 36,), "f4", chunks=(1 << 20,), compression="gzip")[0] = 1
        file.create_dataset("records", data=np.zeros(2, "f4,f4"))
        file["linked"] = h5py.ExternalLink("other.h5", "w")
        layout = h5py.VirtualLayout(VALUES.shape, "f4")
        layout[...] = h5py.VirtualSource(file["scaled"])
        file.create_virtual_dataset("virtual", layout)
    causes = {"scaled": "scale-offset", "outside": "another file", "holes": "no fill value", "vast": "fill the disk"}
    causes |= {"unwritten": "never given", "records": "not a tensor", "linked": "another file", "virtual": "virtual"}
    reasons = skip_reasons("m")
    assert reasons.keys() == causes.keys() and all(causes[name] in reasons[name] for name in causes), reasons


def test_too_many_chunks():
    with h5py.File("m", "w") as file:
        file.create_dataset("w", (1 << 30,), "u1", chunks=(1,))[0] = 1
    assert "more than 2,000,000 chunks" in refusal("ls", "m")


@pytest.mark.parametrize(
    ("filters", "cause", "integrity"),
    [({"fletcher32": True}, "Fletcher-32", "fletcher32"), ({"compression": "gzip"}, "is damaged", "none")],
)
def test_a_damaged_chunk_costs_only_its_tensor(filters, cause, integrity):
    with h5py.File("m", "w") as file:
        file.create_dataset("sound", data=VALUES, **filters)
        chunk = file.create_dataset("w", data=VALUES, chunks=(5, 7, 3), **filters).id.get_chunk_info(1)
    flip_bit("m", chunk.byte_offset + chunk.size - 1)
    assert cause in refusal("cat", "m", "tensors/w", status=1)
    assert cat("m", "tensors/sound") == cat("m", "tensors/w", "-o", "verify=off") == VALUES.tobytes()
    assert {one["integrity"] for one in report("ls", "m")["tensors"]} == {integrity}
    assert cause in report("verify", "m", status=1)["damage"][0]["message"]


@pytest.mark.parametrize("stored", [zlib.compress(bytes(15)), zlib.compress(bytes(17)), zlib.compress(bytes(16))[:-5]])
def test_a_chunk_of_the_wrong_size(stored):
    with h5py.File("m", "w") as file:
        file.create_dataset("w", (4,), "f4", compression="gzip").id.write_direct_chunk((0,), stored)
    assert 'a chunk of "w"' in refusal("cat", "m", "tensors/w", status=1)


def test_each_newer_structure_is_checked():
    with h5py.File("sound", "w", libver="latest") as file:
        file.create_dataset("fixed", data=VALUES[0], chunks=(4, 4))
        file.create_dataset("growing", data=np.ones(300, "u1"), chunks=(1,), maxshape=(None,))
        file.update({f"{number:020}": file["fixed"] for number in range(50)})
    sound = Path("sound").read_bytes()
    places = {b"\x89HDF": 30, b"OHDR": 30, b"FRHP": 60, b"FHDB": 60, b"FHIB": 30, b"FADB": 30, b"EASB": 30}
    places |= dict.fromkeys([b"BTHD", b"BTIN", b"BTLF", b"FAHD", b"EAHD", b"EAIB", b"EADB"], 14)
    for signature, offset in places.items():
        Path("m").write_bytes(sound)
        flip_bit("m", sound.index(signature) + offset)
        assert "fails its checksum" in refusal("ls", "m", status=1), signature


def test_a_file_that_is_still_being_written():
    with h5py.File("open", "w", libver="latest") as file:
        file["w"] = VALUES
        file.flush()
        Path("m").write_bytes(Path("open").read_bytes())
    assert "still being written" in refusal("ls", "m")
    os.truncate("open", os.path.getsize("open") - 1)
    assert "shorter than it says" in refusal("ls", "open")
