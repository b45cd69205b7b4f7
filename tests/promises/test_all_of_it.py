"""Promise 7: a copy that lacks a weight, or has lost its values, does not pass for the model."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.models import served, weights, write_safetensors
from support.packs import files_of
from support.partial import (
    KEPT,
    SKIPPING,
    beside_a_tensor,
    indexed,
    lost_from_its_shard,
    new_safetensors_type,
    numpy_array,
)
from support.tool import cat, refusal, report, run, tensors_of


@pytest.mark.parametrize("write", SKIPPING)
def test_convert_leaves_out_a_weight_only_when_told_to(write):
    convert = ["convert", write("m"), "out", "--to", "safetensors"]
    assert '"ema"' in refusal(*convert)
    assert not Path("out").exists()
    assert report(*convert, "--keep-going", status=1)["tensors_left_out"] == ["ema"]
    assert tensors_of("out") == served({"kept": KEPT})


@pytest.mark.parametrize("write", SKIPPING)
def test_extract_leaves_out_a_weight_only_when_told_to(write):
    extract = ["extract", write("m"), "tensors", "out"]
    assert '"ema"' in refusal(*extract)
    assert not Path("out").exists()
    assert '"ema" is left out' in run(*extract, "--keep-going", status=1).stderr
    assert files_of("out") == {"kept": KEPT.tobytes()}


@pytest.mark.parametrize("path", [".", "views", "views/npy", "views/model", "views/accelerate", "views/zarr"])
def test_no_folder_of_the_tree_is_extracted_without_a_weight(path):
    assert '"ema"' in refusal("extract", new_safetensors_type("m"), path, "out")
    assert not Path("out").exists()


def test_a_view_is_not_extracted_without_a_tensor_that_it_cannot_show():
    write_safetensors("m", {"kept": KEPT, "complex": KEPT.astype("c8")})
    assert '"complex"' in refusal("extract", "m", "views/f32", "out")
    run("extract", "m", "tensors", "out")


def test_a_collection_is_not_extracted_without_one_of_its_models():
    os.makedirs("all/deep")
    write_safetensors("all/sound", {"kept": KEPT})
    os.truncate(cut := write_safetensors("all/deep/cut", {"kept": KEPT}), cut.stat().st_size - 1)
    extract = ["extract", "all", ".", "out", "-o", "collection"]
    assert "all/deep/cut" in refusal(*extract, status=1)
    assert "all/deep/cut" in run(*extract, "--keep-going", status=1).stderr
    assert Path("out/sound/tensors/kept").read_bytes() == KEPT.tobytes()


@pytest.mark.parametrize("write", [*SKIPPING, lost_from_its_shard])
def test_the_whole_model_is_not_offered_without_a_weight(write):
    refusal("cat", write("m"), "views/model/model.safetensors")
    assert cat("m", "views/model.skipped.txt").startswith(b"ema\t")
    assert cat("m", "tensors/kept") == KEPT.tobytes()


def test_a_mount_has_no_whole_model_without_a_weight(mount):
    tree = mount(numpy_array("m"))
    assert '"ema"' in tree.messages
    assert os.listdir(tree / "views/model") == []


def with_a_long_text(path):
    return beside_a_tensor(path, "a" * (2 << 20))


def with_a_stale_copy(path):
    indexed(path, {"kept": KEPT, "ema": KEPT - 1}, [])
    write_safetensors(f"{path}/ema.safetensors", {"ema": KEPT})
    index = '{"weight_map": {"kept": "part.safetensors", "ema": "ema.safetensors"}}'
    Path(path, "model.safetensors.index.json").write_text(index)
    return path


@pytest.mark.parametrize(("write", "names"), [(with_a_long_text, ["kept"]), (with_a_stale_copy, ["kept", "ema"])])
def test_what_is_no_weight_does_not_stand_in_the_way(write, names):
    run("convert", write("m"), "converted", "--to", "safetensors")
    run("extract", "m", "views/model", "view")
    assert tensors_of("converted") == tensors_of("view") == served(dict.fromkeys(names, KEPT))


@pytest.mark.parametrize(
    "arguments",
    [
        "extract m tensors out",
        "extract m . out",
        "extract m views/safetensors out",
        "extract p . out",
        "stats m --check",
        "diff m p",
    ],
)
def test_a_lost_weight_fails_the_command(arguments):
    run("pack", lost_from_its_shard("m"), "p")
    assert '"ema" is lost' in run(*arguments.split(), status=1).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("write", SKIPPING)
def test_stats_and_verify_name_the_weight_that_they_did_not_check(write):
    result = run("stats", write("m"), "--check", status=1)
    assert 'not checked: "ema"' in result.stderr and "1 unchecked" in result.stderr
    assert [one["name"] for one in report("verify", "m")["skipped"]] == ["ema"]


@pytest.mark.parametrize("path", ["index.json", "index.tsv", "tensors/kept"])
def test_a_pack_whose_model_does_not_open_is_not_an_empty_model(path):
    os.unlink(lost_from_its_shard("m") / "part.safetensors")
    run("pack", "m", "p")
    assert "part.safetensors" in refusal("cat", "p", path)
    assert "part.safetensors" in refusal("extract", "p", path, "out")
    run("extract", "p", "files", "out")
    assert files_of("out") == files_of("m")


@pytest.mark.parametrize(
    ("dtype", "overflowed"), [("f32", ["double"]), ("bf16", ["double", "edge"]), ("f16", ["double", "edge", "late"])]
)
def test_convert_names_the_tensors_that_overflowed(dtype, overflowed):
    tensors = {
        "double": np.array([-1e300]),
        "edge": np.array([np.finfo("f4").max]),  # Only rounding takes it beyond BF16.
        "late": np.append(np.zeros(300_000), 65520).astype("f4"),
        "fits": np.array([65519], "f4"),
        "mask": np.array([-np.inf, np.nan], "f4"),  # Not finite before, either.
    }
    convert = ["convert", write_safetensors("m", tensors), "--to", "safetensors", "--dtype", dtype]
    assert "too large" in refusal(*convert, "one")
    assert sorted(report(*convert, "one", "--keep-going", status=1)["overflowed"]) == overflowed
    warning = run(*convert, "set", "--shard-size", "100K", "--keep-going", status=1).stderr
    assert "infinite" in warning and [name for name in tensors if f'"{name}"' in warning] == overflowed


@pytest.mark.parametrize(
    "spoil", [lambda p: p.write_bytes(bytes(4096)), lambda p: p.symlink_to("gone")], ids=["zeros", "link"]
)
def test_a_collection_is_not_extracted_without_an_unrecognisable_model(spoil):
    os.mkdir("all")
    write_safetensors("all/a.safetensors", weights(1))
    spoil(Path("all/b.safetensors"))
    result = run("extract", "all", ".", "out", "-o", "collection", status=None)
    assert result.returncode != 0 and "b.safetensors" in result.stderr


def test_convert_keeps_going_past_a_lost_weight():
    summary = report("convert", lost_from_its_shard("m"), "out", "--to", "safetensors", "--keep-going", status=1)
    assert summary["tensors_left_out"] == ["ema"]
