import io
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.models import served, weights
from support.tool import cat, flip_bit, refusal, report, run, tensors_of

GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = {f"{order}{code}": GRID.astype(order + code) for order in "<>" for code in "?bBhHiIlLefdFD"} | {
    "fortran/big": np.asfortranarray(GRID.astype(">c8") * 1j),
    "scalar": np.array(1.5),
    "empty": np.zeros((3, 0)),
}


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_reads_as_numpy_wrote_it(save):
    save("m.npz", **ARRAYS, text=np.array(["a"]), objects=np.array([{}]), records=np.zeros(1, [("x", "f4", (2,))]))
    assert tensors_of("m.npz") == served(ARRAYS)
    assert [skipped["name"] for skipped in report("ls", "m.npz")["skipped"]] == ["text", "objects", "records"]
    assert np.load(io.BytesIO(cat("m.npz", "files/text.npy"))) == ["a"]
    assert report("verify", "m.npz")["unchecked_tensors"] == 0


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_lone_array_is_named_after_its_file(version):
    with open("w.npy", "wb") as file:
        np.lib.format.write_array(file, ARRAYS["fortran/big"], (version, 0))
    assert tensors_of("w.npy") == served({"w": ARRAYS["fortran/big"]})


@pytest.mark.parametrize(
    "header",
    [
        '{"shape":(1,2,),"fortran_order":False,"descr":"<u1"}',
        "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }\n",
    ],
)
def test_other_writers_spell_the_header_differently(header):
    Path("w").write_bytes(npy(header, b"abc"))
    assert tensors_of("w") == {"w": ("U8", [1, 2], b"ab")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", b"abcd"), "ends inside the data"),
        (npy("{'descr': '<f4', 'fortran_order': 0, 'shape': ()}"), "not a dictionary of descr"),
        (npy("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), "not a dictionary of descr"),
        (npy(" " * 500)[:300], "ends inside the header"),
    ],
    ids=range(4),
)
def test_explains_damage(content, message):
    Path("m").write_bytes(content)
    assert message in refusal("ls", "m")


def test_marians_configuration_is_metadata():
    np.savez("m.npz", **{"special:model.yml": np.frombuffer(b"type: s2s\n\0", "i1")})
    assert cat("m.npz", "metadata/special:model.yml") == b"type: s2s\n"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_member_serves_no_byte_and_spares_the_others(save):
    save("m.npz", **weights(2))
    flip_bit("m.npz", 9000)
    assert 'member "layer.0.weight.npy"' in refusal("cat", "m.npz", "tensors/layer.0.weight", status=1)
    assert cat("m.npz", "tensors/layer.1.weight") == weights(2)["layer.1.weight"].tobytes()


def test_members_cannot_lead_outside_the_destination():
    np.savez("m.npz", **weights(1))
    with zipfile.ZipFile("m.npz", "a") as archive:
        for name in ("../up", "/absolute", "notes/a", "notes/a/below"):
            archive.writestr(name, "text")
        archive.comment = b"a comment"
    run("extract", "m.npz", "files", "out")
    assert sorted(str(path) for path in Path().rglob("*") if "xdg" not in path.parts) == [
        "m.npz",
        "out",
        "out/notes",
        "out/notes/a",
    ]
    assert len(report("ls", "m.npz")["skipped"]) == 3


def test_a_random_read_in_a_large_member_is_cheap_after_a_remount_without_its_blocks(mount):
    array = np.random.default_rng(0).integers(0, 4, 48 << 20, "u1")
    with (
        zipfile.ZipFile("m.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("w.npy", "w") as member,
    ):
        np.save(member, array)
    assert mount("m.npz").status()["source_bytes_read"] < 1 << 16
    run("cache", "warm", "m.npz")
    run("cache", "clear", "m.npz")
    tree = mount("m.npz")
    with open(tree / "tensors/w", "rb") as file:
        file.seek(41 << 20)
        assert file.read(10) == array[41 << 20 :][:10].tobytes()
    assert tree.status()["blocks_decoded"] == 1 and tree.status()["source_bytes_read"] < 3 << 20


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("names", [["a.npy", "a.npy"], ["a", "a.npy"], ["a.npy", "a", "a.npy", "a"], ["a"]])
def test_a_name_means_what_it_does_to_numpy(names):
    with zipfile.ZipFile("m", "w") as archive:
        for number, name in enumerate(names):
            with archive.open(name, "w") as member:
                np.save(member, np.array([number]))
    assert tensors_of("m") == served({"a": np.load("m")["a"]})
    assert len(report("ls", "m")["skipped"]) == len(names) - 1


def test_arrays_that_were_saved_in_turn():
    with open("w.npy", "wb") as file:
        for array in [GRID, np.array(["text"]), {"k": GRID[1]}, GRID[0]]:
            np.save(file, array)
    assert tensors_of("w.npy") == served({"w": GRID, "w.2.k": GRID[1], "w.3": GRID[0]})
    Path("w.npy").write_bytes(Path("w.npy").read_bytes()[:-1])
    assert 'inside the data of "w.3"' in refusal("ls", "w.npy")


def test_types_that_numpy_saves_as_bytes():
    half, byte = GRID.astype(ml_dtypes.bfloat16), GRID.astype(ml_dtypes.float8_e4m3fn)
    np.savez("m.npz", half=half, unknown=half.view("V2"), byte=byte)
    raw = {"unknown": ("V2", [2, 3, 4], half.tobytes()), "byte": ("V1", [2, 3, 4], byte.tobytes())}
    assert tensors_of("m.npz") == served({"half": half}) | raw


def test_an_earlier_archive_in_the_same_file():
    with open("m.npz", "wb") as file:
        np.savez(file, a=GRID)
        np.savez(file, b=GRID)
    assert "earlier zip" in refusal("convert", "m.npz", "out.safetensors")
