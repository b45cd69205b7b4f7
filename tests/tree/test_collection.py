import hashlib
import json
import os
from pathlib import Path

import pytest
from support import corpus
from support.models import weights, write_safetensors, write_sharded
from support.tool import cat, run

DATA = weights(1)["layer.0.weight"].tobytes()


@pytest.mark.parametrize("packed", [False, True])
def test_each_model_is_a_directory_and_a_broken_one_harms_no_other(mount, packed):
    write_sharded("models/unet", weights())
    write_sharded("models/models--org--name/snapshots/abc", weights())
    Path("models/models--org--name/refs").mkdir()
    Path("models/models--org--name/refs/main").write_text("abc")
    run("pack", "models/unet", "models/unet.tmpack", "--shard-size", "60K")
    os.truncate(write_safetensors("models/cut", weights()), 5000)
    Path("models/pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("models/notes.txt").write_text("not a model")
    if packed:
        run("pack", "models", "all.tmpack")
    tree = mount("all.tmpack" if packed else "models", "collection")
    assert os.listdir(tree.point) == ["cut", "models--org--name", "pointer", "unet", "unet.tmpack"]
    assert "the file ends inside" in (tree / "cut/ERROR.txt").read_text()
    assert "git lfs pull" in (tree / "pointer/ERROR.txt").read_text()
    assert os.listdir(tree / "unet") == ["model.safetensors.index.json"]
    for model in ("unet/model.safetensors.index.json", "models--org--name/model.safetensors.index.json", "unet.tmpack"):
        assert (tree / model / "tensors/layer.0.weight").read_bytes() == DATA


def test_ten_thousand_files_mount_without_being_read(mount):
    Path("many").mkdir()
    content = write_safetensors("many/m0", weights(1, 1, 1)).read_bytes()
    for number in range(1, 10_000):
        Path(f"many/m{number}").write_bytes(content)
    os.chmod("many/m7", 0o600)
    tree = mount("many", "collection")
    assert tree.status()["source_bytes_read"] == 0
    assert len(os.listdir(tree.point)) == 10_000 and len(os.listdir(f"/proc/{tree.status()['pid']}/fd")) < 20
    assert (
        (tree / "m9999/tensors/layer.0.weight").read_bytes()
        == cat("many", "m1/tensors/layer.0.weight", "-o", "collection")
        == content[-4:]
    )
    assert (tree / "m7").stat().st_mode & 0o777 == 0o500


@corpus.required
def test_the_corpus_as_a_collection(mount):
    tree = mount(corpus.CORPUS, "collection")
    for sample in corpus.SAMPLES:
        model, rows = tree / corpus.label(sample), []
        for tensor in json.loads((model / "index.json").read_bytes())["tensors"]:
            digest = hashlib.sha256((model / tensor["path"]).read_bytes()).hexdigest()
            rows.append("\t".join([tensor["name"], tensor["dtype"], ",".join(map(str, tensor["shape"])), digest]))
        assert sorted(rows) == sorted(filter(None, Path(f"{sample}.expected.tsv").read_text().split("\n"))), sample
