"""A zip or tar as a folder."""

import os
import pickle
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zstandard
from support.checkpoints import write_dcp
from support.models import served, weights, write_safetensors, write_sharded
from support.tool import cat, flip_bit, refusal, report, run, tensors_of
from support.writers import write_tar, write_torch

ARRAYS = weights(3, 4, 6)


def model_bytes(arrays=ARRAYS):
    return write_safetensors("scratch", arrays).read_bytes()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "zstd"])
@pytest.mark.parametrize("write", [write_sharded, write_dcp])
def test_one_model_at_any_depth(kind, write):
    os.makedirs("top/run")
    write("top/run/model", ARRAYS)
    Path("top/run/model/config.json").write_text("{}")
    np.save("top/run/model/.hidden.npy", 1)
    archive = Path(shutil.make_archive("a", kind.replace("zstd", "tar"), "top"))
    if kind == "zstd":
        archive.write_bytes(zstandard.compress(archive.read_bytes()))
    run("pack", archive, "a.tmpack")
    for source in [archive, "a.tmpack", archive / "run/model"]:
        assert tensors_of(source) == served(ARRAYS) and cat(source, "views/model/config.json") == b"{}"
        assert report("verify", source)["tensors"] == len(ARRAYS)
    assert cat(archive, "files/run/model/config.json") == b"{}"
    assert cat("a.tmpack", f"files/{archive.name}") == archive.read_bytes()


def test_several_are_a_collection(mount):
    other = weights(1, 2, 2)
    write_tar("m.nemo", {"./rank_0/w.ckpt": model_bytes(), "./rank_1/w.ckpt": model_bytes(other), "notes": b"x"})
    os.chmod("m.nemo", 0o600)
    tree = mount("m.nemo")
    assert sorted(os.listdir(tree / "rank_1/w.ckpt/tensors")) == list(other)
    assert not (tree / "rank_1/w.ckpt/tensors/layer.0.weight").stat().st_mode & 0o077
    assert "rank_0, rank_1" in refusal("ls", "m.nemo") and len(report("verify", "m.nemo")["models"]) == 2
    assert tensors_of("m.nemo", "-o", "model=rank_1") == tensors_of("m.nemo/rank_1/w.ckpt") == served(other)
    assert cat(".", "m.nemo/rank_0/w.ckpt/index.tsv", "-o", "collection") == cat("m.nemo/rank_0", "index.tsv")
    refusal("convert", "m.nemo/rank_0", "m.nemo", "--to", "safetensors", "--force")


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_long_names_links_and_repeats(form):
    folder = "é" * 40 + "/" + "d" * 60
    members = [("blob", b"stale"), ("blob", model_bytes()), (".first", (tarfile.LNKTYPE, "./blob")), ("blob", b"new")]
    members += [(f"{folder}/model.safetensors", (tarfile.SYMTYPE, "../../.first"))]
    members += [("../outside", b"x"), ("link", (tarfile.SYMTYPE, "/etc/passwd"))]
    assert tensors_of(write_tar("a", members, format=form)) == served(ARRAYS)
    warnings = run("extract", "a", "files", "out").stderr
    assert "outside" in warnings and '"link"' in warnings and sorted(os.listdir("out")) == [".first", "blob", "é" * 40]


@pytest.mark.parametrize("form", ["pax", "gnu"])
def test_a_member_of_over_8_gib_and_a_sparse_one(form):
    header = tarfile.TarInfo("padding")
    header.size = 9 << 30
    with open("large.tar", "wb") as file:
        file.write(header.tobuf(getattr(tarfile, f"{form.upper()}_FORMAT")))
        file.seek(header.size, os.SEEK_CUR)
        file.write(write_tar("rest", {"m": model_bytes()}).read_bytes())
    assert tensors_of("large.tar") == served(ARRAYS)
    os.truncate("rest", 1 << 24)
    subprocess.run(["tar", "-Scf", "sparse.tar", f"--format={form}", "rest"], check=True)
    assert "sparse" in refusal("ls", "sparse.tar")


def test_damage():
    content = write_tar("a", {"m": model_bytes(), "other": bytes(600)}, format=tarfile.GNU_FORMAT).read_bytes()
    for size in [700, 1536, 2100]:
        Path("cut").write_bytes(content[:size])
        assert "ends" in refusal("ls", "cut")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("model.safetensors", model_bytes())
        archive.writestr("notes", "x" * 999)
    flip_bit("a.zip", -500)
    assert "CRC-32" in run("verify", "a.zip", status=1).stderr


def test_a_folder_still_opens_as_the_model_beside_them():
    os.mkdir("f")
    write_safetensors("f/weights", ARRAYS)
    write_tar("f/old-model.tar", {"m": model_bytes(weights(1))})
    write_tar("f/model-notes.tar", {"notes": b"x"})
    Path("f/mean.pkl").write_bytes(pickle.dumps(np.ones(1)))
    assert tensors_of("f") == served(ARRAYS) and "old-model.tar" in run("ls", "f").stderr
    verified = report("verify", "f")
    assert len(verified["models"]) == 3 and verified["unchecked_files"] == ["f/model-notes.tar"]
    assert "holds no model" in refusal("ls", "f/model-notes.tar")


def test_tensors_in_an_archive_are_packed_as_tensors():
    write_tar("m.nemo", {"./model_weights.ckpt": model_bytes(weights(2, 512, 512))})
    sizes = [Path(name + ".tmpack") for name in ("m.nemo", "scratch")]
    for pack in sizes:
        run("pack", pack.stem, pack)
    assert sizes[0].stat().st_size < 1.02 * sizes[1].stat().st_size


def test_archives_within_archives_end():
    content = model_bytes()
    for depth in range(4):
        content = write_tar(f"model{depth}.tar", {"model.tar": content}).read_bytes()
    assert tensors_of("model2.tar") == served(ARRAYS) and "within each other" in refusal("ls", "model3.tar")


def test_verify_covers_every_model_in_one():
    write_tar("a.tar", {"model.safetensors": model_bytes(), "older/m.safetensors": model_bytes()[:-1]})
    assert tensors_of("a.tar") == served(ARRAYS)
    for source in ["a.tar", "."]:
        assert "older/m.safetensors" in run("verify", source, status=3).stderr


def test_a_trainers_settings_do_not_hide_its_steps():
    settings = write_torch("settings", {"rate": 1}, {}).read_bytes()
    assert tensors_of(write_tar("a", {"training_args.bin": settings, "step/m": model_bytes()})) == served(ARRAYS)


def test_other_kinds_of_compression():
    os.mkdir("f")
    write_safetensors("f/m", ARRAYS)
    with zipfile.ZipFile("f/notes.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("notes", "x")
    assert tensors_of("f") == served(ARRAYS)
    for kind in ["xz", "bz2"]:
        assert "unpack it" in refusal("ls", write_tar("a", {"m": model_bytes()}, f"w:{kind}"))
