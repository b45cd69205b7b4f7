import json
import os
import zipfile
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
from support.models import served
from support.tool import cat, flip_bit, refusal, report, tensors_of
from support.writers import write_torch

GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = {f"types/{order}{code}": GRID.astype(order + code) for order in "<>" for code in "?bBhHiIlLefdFD"}


def write_hdf5(path, arrays, **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)
    return Path(path)


def test_every_type_and_a_group_of_many():
    arrays = ARRAYS | {f"many/{number}": np.array(number) for number in range(300)} | {"empty": np.ones((0, 2))}
    write_hdf5("m", arrays)
    mounted = {one["name"]: (one["dtype"], one["shape"]) for one in report("ls", "m")["tensors"]}
    assert mounted == {name: one[:2] for name, one in served(arrays).items()}
    assert tensors_of("m", "-o", "drop=many/*") == served(ARRAYS | {"empty": arrays["empty"]})


def test_attributes_links_and_what_is_not_read():
    half = GRID.astype(ml_dtypes.bfloat16)
    with h5py.File("m", "w") as file:
        file.attrs.update(config='{"é": 1}', names=np.array([b"a", b"bc"]), rate=0.5, counts=np.array([-1, 2], ">i2"))
        file["g/half"] = half.view("V2")
        file["g/half"].attrs["dtype"] = "bfloat16"
        file["g"].attrs["name"] = "dense"
        file.update({"g/up": file, "again": file["g/half"], "soft": h5py.SoftLink("/g"), "text": "a"})
        file.create_dataset("zipped", data=GRID, compression="gzip")
        file.create_dataset("chunked", data=GRID, chunks=True)
        file.create_dataset("unwritten", (2,), "f4")
    assert tensors_of("m") == served({"g/half": half, "again": half, "zipped": GRID, "chunked": GRID})
    values = [cat("m", f"metadata/{key}").decode() for key in ("config", "names", "rate", "counts", "g%2Fname")]
    assert values == ['{"é": 1}', '["a","bc"]', "0.5", "[-1,2]", "dense"]
    assert {one["name"] for one in report("ls", "m")["skipped"]} == {"soft", "text", "unwritten"}


@pytest.mark.parametrize("options", [{"libver": "latest"}, {"track_order": True}])
def test_newer_structures(options):
    assert tensors_of(write_hdf5("m", {"w": GRID}, **options)) == served({"w": GRID})


def test_a_cut_file():
    os.truncate(path := write_hdf5("m", {"w": GRID}), path.stat().st_size - 1)
    assert "shorter than it says" in refusal("ls", path)


def test_a_keras_file_is_checked():
    with zipfile.ZipFile("m.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.write(write_hdf5("model.weights.h5", {"w": GRID}))
    assert tensors_of("m.keras") == served({"w": GRID}) and cat("m.keras", "files/config.json") == b"{}"
    flip_bit("m.keras", -300)
    assert "CRC-32" in refusal("verify", "m.keras", status=1)


def test_shards():
    os.mkdir("set")
    for number in range(2):
        write_hdf5(f"set/m_{number}.weights.h5", {f"layer/vars/{number}": GRID + number})
    Path("set/m.weights.json").write_text(json.dumps({"weight_map": {"/layer/vars": sorted(os.listdir("set"))}}))
    for source in ["set", "set/m_1.weights.h5"]:
        assert tensors_of(source) == served({"layer/vars/0": GRID, "layer/vars/1": GRID + 1})
    os.link("set/m_0.weights.h5", "m_00000.weights.h5")
    assert "one shard" in refusal("convert", "m_00000.weights.h5", "out.gguf")
    os.remove("set/m_0.weights.h5")
    assert "is missing" in refusal("ls", "set")


@pytest.mark.parametrize("count", [2, 9, 60, 700])
def test_names_outside_ascii(count):
    names = [f"couche/entrée {number}" for number in range(count)] + ["输出"]
    assert {one["name"] for one in report("ls", write_hdf5("m", dict.fromkeys(names, GRID)))["tensors"]} == set(names)


def test_a_folder_does_not_open_as_what_lies_beside_the_model():
    os.mkdir("f")
    write_hdf5("f/tf_model.h5", {"w": GRID})
    write_torch("f/training_args.bin", {"rate": 1}, {})
    np.save("f/mean.npy", GRID[0])
    assert tensors_of("f") == served({"w": GRID})
    Path("f/best.pt").write_text("version https://git-lfs.github.com/spec/v1")
    assert "git lfs pull" in refusal("ls", "f")
