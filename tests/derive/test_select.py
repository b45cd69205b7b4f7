import os

import pytest
from support.models import served, weights, write_safetensors, write_sharded
from support.tool import refusal, report, run, tensors_of

A, B, C = weights(3).values()
ARRAYS = {"model.model.a": A, "model.head": B, "optim.a": C}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("only=model.*,rename=model.:", {"model.a": A, "head": B}),
        ("drop=optim.*,drop=*head", {"model.model.a": A}),
        ("only=*.a,only=model*", {"model.model.a": A}),
        ("rename=optim:x:y,rename=:_,only=_x*", {"_x:y.a": C}),
        ("only=a,strip_prefix=model.", {"a": A}),
    ],
)
def test_passes_apply_in_order_after_the_prefixes(options, expected):
    assert tensors_of(write_safetensors("m", ARRAYS), "-o", options) == served(expected)


@pytest.mark.parametrize(
    "options",
    [
        "only=x",
        "drop=x",
        "rename=x:y",
        "rename=model.:,only=model.head",
        "rename=a",
        "rename=optim.a:",
        "rename=optim:model.model",
        "only=",
    ],
)
def test_one_that_matches_nothing_or_loses_a_name_is_wrong_usage(options):
    run("pack", write_safetensors("m", ARRAYS), "p")
    for source in ["m", "p"]:
        refusal("ls", source, "-o", options, status=2)


def test_every_command_and_view_sees_the_result(mount):
    write_safetensors("m", ARRAYS)
    write_safetensors("wanted", {"head": B})
    options = "only=*head,rename=model.:"
    run("convert", "m", "out", "--to", "safetensors", "-o", options)
    for other in ["out", mount("m", options) / "views/model/model.safetensors"]:
        assert tensors_of(other) == served({"head": B})
    run("diff", "m", "wanted", "--left", options)
    assert [one["name"] for one in report("stats", "m", "-o", options)["tensors"]] == ["head"]
    assert "as they are" in refusal("pack", "m", "p", "-o", options, status=2)


def test_a_skipped_tensor_can_be_left_out_but_a_missing_shard_cannot():
    write_safetensors("m", {"w": A, "odd": ("F7", [1], b"x")})
    run("convert", "m", "out", "--to", "safetensors", "-o", "drop=odd")
    assert report("ls", "m", "-o", "rename=odd:new")["skipped"][0]["name"] == "new"
    (write_sharded("set", weights()) / "model.safetensors.index.json").unlink()
    os.unlink("set/model-00002-of-00003.safetensors")
    refusal("convert", "set/model-00001-of-00003.safetensors", "x", "--to", "safetensors", "-o", "only=layer.*")
