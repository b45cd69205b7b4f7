import os
import shutil

import numpy as np
import pytest
from support.checkpoints import placement, write_by_rank, write_sharded_tensors
from support.models import served
from support.tool import refusal, report, run, tensors_of

W = np.arange(35, dtype="f4").reshape(5, 7)
ARRAYS = {"w": W, "one row": W[:1].astype("f2"), "plain": np.array(3)}


@pytest.mark.parametrize("mesh", [(1,), (2,), (12,), (2, 3)])
def test_ranks_are_joined_in_the_order_of_their_numbers(mesh):
    write_by_rank("c", {"moment": W}, mesh, kind="optim")
    assert tensors_of(write_by_rank("c", ARRAYS, mesh)) == served(ARRAYS)
    run("verify", "c")


def test_one_ranks_file_says_what_it_is_a_part_of():
    file = write_by_rank("c", ARRAYS) / "model_world_size_2_rank_1.pt"
    assert "only rank 1's part of these 2" in run("info", file).stdout
    assert tensors_of(file)["w.1._local_tensor"] == served({"w": W[3:]})["w"]
    for source in [file, shutil.copy(file, "renamed.pt")]:
        assert "part" in refusal("convert", source, "out", "--to", "safetensors", "-o", "only=plain")


def test_a_missing_rank_is_refused_by_name():
    (write_by_rank("c", ARRAYS, (3,)) / "model_world_size_3_rank_2.pt").unlink()
    assert "model_world_size_3_rank_2.pt: this part" in refusal("ls", "c")
    run("verify", "c", status=3)


@pytest.mark.parametrize(
    ("placements", "words"),
    [
        ([placement("Partial")], "Partial"),
        ([placement("_StridedShard", dim=0)], "_StridedShard"),
        ([placement("Shard", dim=1)], "where its placement gives 5x4"),
        ([placement("Replicate")], "where its placement gives 5x7"),
    ],
)
def test_what_cannot_be_placed_is_skipped_by_name(placements, words):
    listing = report("ls", write_by_rank("c", {"w": W}, placements=placements))
    assert listing["tensors"] == [] and words in listing["skipped"][0]["reason"]


def test_plain_tensors_alone_are_not_taken_for_the_whole():
    assert "no DTensors" in refusal("ls", write_by_rank("c", {"flat": np.array(3)}))
    assert "one by one" in run("verify", "c").stderr


def test_copies_that_differ_are_not_taken_for_one():
    name = "model_world_size_2_rank_1.pt"
    shutil.copy(write_by_rank("other", ARRAYS | {"plain": np.array(4)}) / name, write_by_rank("c", ARRAYS))
    assert [one["name"] for one in report("ls", "c")["skipped"]] == ["plain"] and "plain" not in tensors_of("c")


def test_verify_misses_no_rank_of_the_optimiser():
    write_by_rank("c", ARRAYS)
    write_by_rank("c", ARRAYS, kind="optim")
    assert run("verify", "c").stderr == ""
    os.unlink("c/optim_world_size_2_rank_1.pt")
    assert "optim_world_size_2_rank_1.pt: this rank's file is missing" in run("verify", "c", status=3).stderr


TOP, BOTTOM, LEFT, RIGHT = np.s_[0:2, 0:7], np.s_[2:5, 0:7], np.s_[2:5, 0:3], np.s_[2:5, 3:7]


@pytest.mark.parametrize("ranks", [[[TOP], [BOTTOM]], [[], [RIGHT, TOP], [LEFT]], [[TOP], [BOTTOM], [TOP], [BOTTOM]]])
def test_sharded_tensors_are_joined_by_their_recorded_offsets(ranks):
    assert tensors_of(write_sharded_tensors("c", W, ranks)) == served({"w": W})
    run("verify", "c")


@pytest.mark.parametrize(
    ("ranks", "words"),
    [([[TOP], [LEFT]], "leave gaps"), ([[TOP, LEFT], [BOTTOM]], "overlap"), ([[], []], "no rank has a shard")],
)
def test_a_sharded_tensor_that_is_not_whole_is_lost(ranks, words):
    listing = report("ls", write_sharded_tensors("c", W, ranks))
    assert listing["tensors"] == [] and words in listing["skipped"][0]["reason"]
    run("verify", "c", status=1)


def test_flat_parameters_are_refused_by_name_and_are_no_damage():
    write_sharded_tensors("c", W, [[TOP], [LEFT]], "layer._flat_param")
    assert "LOCAL_STATE_DICT" in refusal("convert", "c", "out.safetensors")
