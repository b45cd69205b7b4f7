"""Small files that ask for much work."""

import io
import tarfile

import h5py
import numpy as np
from support.checkpoints import dcp_metadata, write_dcp
from support.models import weights, write_safetensors
from support.tool import refusal, report


def test_hdf5_groups_that_share_a_large_attribute():
    with h5py.File("m.h5", "w") as file:
        shared = file.create_group("shared")
        shared.attrs["values"] = np.zeros(60_000, "u1")
        file["padding"] = np.zeros(4 << 20, "u1")
        for number in range(100):
            file[str(number)] = shared
    assert "link to the same objects too many times" in refusal("info", "m.h5")


def test_a_dcp_box_that_is_larger_than_its_record():
    records, side = [], 1 << 24
    folder = write_dcp("step", {"w": np.zeros((4, 4), "f4")}, (1,), edit=records.extend)
    records[0][2] = (side, side)
    (folder / ".metadata").write_bytes(dcp_metadata({"w": ("float32", (side, side))}, records))
    assert "larger than its record" in report("verify", "step", status=1)["damage"][0]["message"]


def test_a_tar_of_deep_names():
    content = write_safetensors("m", weights(1)).read_bytes()
    with tarfile.open("model.tar", "w", format=tarfile.PAX_FORMAT) as archive:
        (member := tarfile.TarInfo("model.safetensors")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
        for number in range(500):
            archive.addfile(tarfile.TarInfo(f"{number}/{'a/' * 60}x"))
    assert "each counted by its depth" in refusal("info", "model.tar")
