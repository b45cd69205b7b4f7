import itertools
from pathlib import Path

import numpy as np
import pytest
from support.models import served, weights, write_safetensors, write_sharded
from support.tool import flip_bit, refusal, report, run, tensors_of

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"


def test_a_hub_cache_folder_opens_at_main_through_its_symlinks():
    repository = Path("models--org--name")
    for folder in ("refs", "blobs", "snapshots/new"):
        (repository / folder).mkdir(parents=True)
    write_sharded(repository / "snapshots/old", weights(seed=1))
    for number, file in enumerate(list(write_sharded("files", weights()).iterdir())):
        file.rename(repository / f"blobs/{number}")
        (repository / "snapshots/new" / file.name).symlink_to(f"../../blobs/{number}")
    assert "2 snapshots and no refs/main" in refusal("ls", repository)
    (repository / "refs/main").write_text("new\n")
    assert tensors_of(repository) == served(weights())
    assert tensors_of(repository / "snapshots/new/model-00003-of-00003.safetensors") == served(weights())


def test_standard_names_win_and_the_choice_is_reported():
    folder = write_sharded("model", weights())
    assert run("ls", folder).stderr == ""
    write_safetensors(folder / "consolidated.safetensors", weights(seed=1))
    assert tensors_of(folder) == served(weights())
    assert "using model/model.safetensors.index.json, not consolidated.safetensors\n" in run("ls", folder).stderr


def test_a_damaged_side_file_is_not_reported_as_another_model():
    Path("model").mkdir()
    write_safetensors("model/model.safetensors", weights())
    vocabulary = np.random.default_rng(0).bytes(3000)  # Incompressible, so that it can be found in the pack.
    Path("model/vocab.txt").write_bytes(vocabulary)
    run("pack", "model", "model.tmpack")
    flip_bit("model.tmpack", Path("model.tmpack").read_bytes().index(vocabulary))
    result = run("ls", "model.tmpack")
    assert "layer.0.weight" in result.stdout and result.stderr == ""


def test_other_ambiguity_lists_the_candidates():
    Path("run").mkdir()
    for step in (10, 2):
        write_safetensors(f"run/step{step}", weights(seed=step))
    assert "it holds 2 models: step2, step10" in refusal("ls", "run")
    assert tensors_of("run", "-o", "model=step2") == served(weights(seed=2))


def test_a_pipeline_points_to_its_subfolders():
    write_sharded("pipeline/unet", weights())
    assert "-o model=NAME: unet" in refusal("ls", "pipeline")
    assert tensors_of("pipeline", "-o", "model=unet") == served(weights())


@pytest.mark.parametrize("name", ["model.safetensors", "weights.bin"])
def test_a_clone_without_lfs_says_so(name):
    Path("clone").mkdir()
    Path("clone", name).write_bytes(LFS_POINTER)
    assert f"clone/{name}: this is a Git LFS pointer" in refusal("ls", "clone")


def test_prefixes_are_stripped_in_any_order():
    array = weights()["layer.0.weight"]
    write_safetensors("m", {"module._orig_mod.a": array, "_orig_mod.module.b": array, "c.module.": array})
    listed = report("ls", "m", "-o", "strip_prefix=module.,strip_prefix=_orig_mod.")["tensors"]
    assert [tensor["name"] for tensor in listed] == ["a", "b", "c.module."]


def write_npz(path):
    np.savez(path, w=np.ones(3))
    return path


@pytest.mark.parametrize(
    ("lesser", "write_lesser"),
    [("m/stats.npy", lambda path: np.save(path, np.ones(3))), ("m/results.npz", write_npz)],
)
def test_a_model_outranks_data_that_lies_beside_it(lesser, write_lesser):
    Path("m").mkdir()
    write_lesser(lesser)
    run("convert", write_safetensors("source", weights()), "m/net.gguf")
    assert tensors_of("m") == served(weights())
    Path("m/net.gguf").write_bytes(b"damaged" * 9)
    assert "net.gguf" in refusal("ls", "m")


def test_a_container_that_is_named_like_a_model_ranks_as_one():
    Path("m").mkdir()
    write_npz("m/weights.npz")
    np.savez("m/results.npz", loss=np.ones(9))
    assert list(tensors_of("m")) == ["w"]
    run("convert", write_safetensors("source", weights()), "m/net.gguf")
    assert all(name in refusal("ls", "m", status=None) for name in ("weights.npz", "net.gguf"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *itertools.product(["model.h5", "net.weights.h5", "flax_model.msgpack"], [LFS_POINTER, b"", bytes(4096)]),
        *itertools.product(["net.nemo", "my_model.msgpack", "net.pth.tar"], [LFS_POINTER]),
    ],
    ids=lambda value: value[:18],
)
def test_data_is_not_opened_in_place_of_a_damaged_model(name, content):
    Path("m").mkdir()
    write_npz("m/results.npz")
    Path("m", name).write_bytes(content)
    assert name in refusal("ls", "m")
    assert name in refusal("verify", "m", status=None)
