import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.models import served
from support.tool import cat, flip_bit, refusal, report, tensors_of
from support.writers import call, torch_tensor, write_sparse_torch, write_torch

BASE = np.arange(12, dtype="f4").reshape(3, 4)
WHOLE = torch_tensor("0", (3, 4), (4, 1))
STORAGES = {"0": BASE.tobytes()}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_views_of_one_storage(method):
    tree = {"model": {"t": torch_tensor("0", (4, 3), (1, 4)), 7: [torch_tensor("0", (2, 3), (0, 4), offset=1)]}}
    expected = {"model.t": BASE.T, "model.7.0": np.broadcast_to(BASE[:, 1], (2, 3))}
    assert tensors_of(write_torch("m", tree, STORAGES, method)) == served(expected)


def test_a_big_endian_machines_checkpoint():
    write_torch("w.pt", WHOLE, {"0": BASE.astype(">f4").tobytes()}, extra={"top/byteorder": "big"})
    assert tensors_of("w.pt") == served({"w": BASE})


def test_scalars_beside_the_tensors_are_metadata():
    loss = pickle.dumps(np.float64(0.25), 2)[2:-1]
    write_torch("m", {"w": WHOLE, "epoch": 3, "groups": [{"lr": 1e-3, "betas": (0.9, 0.99)}], "loss": loss}, STORAGES)
    found = {key: cat("m", f"metadata/{key}") for key in report("info", "m")["metadata"]}
    assert found == {"epoch": b"3", "groups.0.lr": b"0.001", "groups.0.betas": b"[0.9,0.99]", "loss": b"0.25"}


def test_nothing_is_called_and_unknown_classes_keep_their_tensors():
    write_torch("m", {"x": call("os.system", "touch called"), "y": call("my.Wrapper", WHOLE, 1)}, STORAGES)
    assert tensors_of("m") == served({"y.0": BASE})
    assert not os.path.exists("called")


def test_a_cycle_is_followed_once():
    assert list(tensors_of(write_torch("m", b"]q\0(h\0" + WHOLE + b"e", STORAGES))) == ["1"]


def test_what_is_not_dense_is_listed():
    tree = {"sparse": call("torch._utils._rebuild_sparse_tensor", 0), "gone": torch_tensor("9", (), ())}
    assert [skipped["name"] for skipped in report("ls", write_torch("m", tree, {}))["skipped"]] == ["sparse", "gone"]


def test_a_changed_bit_fails_the_crc_unless_crcs_were_switched_off():
    path = write_torch("m", {"w": WHOLE}, STORAGES)
    flip_bit(path, path.read_bytes().index(BASE.tobytes()))
    assert 'member "top/data/0" fails its CRC-32' in refusal("cat", "m", "tensors/w", status=1)
    write_sparse_torch("off", {"w": WHOLE}, {"0": 48})
    assert report("ls", "off")["tensors"][0]["integrity"] == "none" and cat("off", "tensors/w") == bytes(48)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (torch_tensor("0", (3, 4), (4, 1), offset=1), "reaches past the end of its storage"),
        (torch_tensor("0", (3,), (-1,)), "make no sense"),
        (b"R", "the pickle is malformed"),
        (b"\x82\1", "opcode 0x82"),
        (b"]" + b"\x85" * 100_000, "nested too deeply"),
        (b"]" + b"2\x86" * 100, "the same values too many times"),
    ],
    ids=range(6),
)
def test_explains_damage(tree, message):
    assert message in refusal("ls", write_torch("m", tree, STORAGES))


def test_a_cut_zip_and_zips_end_to_end_are_refused():
    content = write_torch("m", WHOLE, STORAGES).read_bytes()
    Path("m").write_bytes(content[:-30])
    assert "cut short" in refusal("ls", "m")
    Path("m").write_bytes(content * 2)
    assert "several zips" in refusal("ls", "m")
