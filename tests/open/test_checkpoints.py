"""Distributed checkpoints wherever a model can be."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import write_by_rank, write_dcp, write_dcp_safetensors, write_zero
from support.models import served, weights, write_safetensors
from support.packs import tuned
from support.stores import hashes_of
from support.syscalls import calls_of
from support.tool import assert_eio, cat, flip_bit, refusal, report, run, tensors_of
from support.writers import torch_tensor, write_torch

ARRAYS = weights(3)
WRITERS = pytest.mark.parametrize(
    "write",
    [write_dcp, write_dcp_safetensors, write_by_rank, lambda folder, arrays: write_zero(folder, [arrays], 3)],
    ids=["dcp", "safetensors", "by rank", "zero"],
)


def files_read(*arguments):
    """{file: the ranges read from it}"""
    ranges = {}
    for call in calls_of([*arguments, "-o", "threads=1,cache=off"]):
        if found := re.search(r"pread64\(\d+<.*/c/(.*?)>.*, (\d+)\) = (\d+)$", call.line):
            ranges.setdefault(found[1], []).append(range(int(found[2]), int(found[2]) + int(found[3])))
    return ranges


def test_listing_reads_only_the_metadata_and_converting_only_what_is_kept():
    write_dcp("c", {"model.w": ARRAYS["layer.0.weight"], "optim.w": weights(1, 500, 500)["layer.0.weight"]})
    assert files_read("ls", "c").keys() == {".metadata"}
    ranges = files_read("convert", "c", "out", "--to", "safetensors", "-o", "drop=optim.*")
    for name in ["__0_0.distcp", "__1_0.distcp"]:
        assert max(one.stop for one in ranges[name]) == Path("c", name).read_bytes().index(b"PK\5\6") + 22


def test_rows_are_read_from_their_own_records_alone(mount):
    array = weights(1, 4096, 1024)["layer.0.weight"]
    write_dcp("c", {"w": array}, (4,))
    for rank in (0, 3):
        flip_bit(f"c/__{rank}_0.distcp", 2 << 20)
    descriptor = os.open(mount("c") / "tensors/w", os.O_RDONLY)
    assert os.pread(descriptor, 2048 * 4096, 1024 * 4096) == array[1024:3072].tobytes()
    assert_eio(lambda: os.pread(descriptor, 4096, 0))
    os.close(descriptor)


@WRITERS
def test_a_folder_of_steps_is_a_collection_plain_and_packed(mount, write):
    steps = {"step-1": ARRAYS, "step-2": tuned(ARRAYS)}
    folders = {name: write(f"run/{name}", arrays) for name, arrays in steps.items()}
    run("pack", "run", "run.tmpack")
    for source in ["run", "run.tmpack"]:
        tree = mount(source, "collection")
        for name, arrays in steps.items():
            assert tensors_of(tree / folders[name].relative_to("run") / "views/model/model.safetensors") == served(
                arrays
            )
        run("extract", source, ".", f"{source}.out", "-o", "collection")
    assert tensors_of("run.tmpack/step-2") == served(steps["step-2"])


def test_a_collection_still_shows_each_ranks_file(mount):
    write_by_rank("run/step", ARRAYS)
    assert (mount("run", "collection") / "step/model_world_size_2_rank_1.pt/index.json").exists()


def test_a_server_that_cannot_list_needs_only_the_metadata(server):
    write_dcp(server.root / "c", ARRAYS, (2, 2))
    for source in ["c/", "c/.metadata"]:
        assert tensors_of(f"{server.url}/{source}") == served(ARRAYS)


@pytest.mark.parametrize("place", ["c", "c/global_step7", "c/global_step7/huggingface"])
def test_the_configuration_is_found_where_trainers_keep_it(place):
    write_zero("c", [ARRAYS], 2)
    Path(place).mkdir(exist_ok=True)
    Path(place, "config.json").write_text("{}")
    assert cat("c", "views/model/config.json") == b"{}"


@WRITERS
def test_packs_and_the_store_see_its_tensors(store, write):
    arrays = weights(8, 512, 512)
    write("run/1", arrays)
    alone = report("pack", "run/1", "1.tmpack")
    write("run/2", later := tuned(arrays, rate=1e-7))
    assert alone["stored_bytes"] < 0.86 * alone["bytes"]
    assert report("pack", "run", "run.tmpack")["stored_bytes"] < 1.45 * alone["stored_bytes"]
    before = hashes_of("run")
    assert report("shrink", "run")["disk_bytes_after"] < 1.5 * alone["stored_bytes"] and hashes_of("run") == before
    assert np.array_equal(np.frombuffer(cat("run/2", "tensors/layer.1.weight"), "f4"), later["layer.1.weight"].ravel())


@pytest.mark.parametrize(("subfolder", "write"), [("actor", write_by_rank), ("pytorch_model_fsdp_0", write_dcp)])
def test_a_steps_weights_come_before_the_rest_of_its_state(subfolder, write):
    weights_folder = write(f"run/global_step_3/{subfolder}", ARRAYS)
    write_torch("run/global_step_3/data.pt", torch_tensor("0", (), ()), {"0": bytes(4)})
    Path("run/global_step_3/config.json").write_text("{}")
    Path("run/latest_checkpointed_iteration.txt").write_text("3")
    for source in ["run", "run/global_step_3"]:
        assert tensors_of(source) == served(ARRAYS) and cat(source, "views/model/config.json") == b"{}"
    shutil.rmtree(weights_folder)
    assert "has no weights" in refusal("ls", "run")


def test_a_folders_one_model_comes_before_what_is_left_of_a_checkpoint():
    (write_dcp("c", ARRAYS) / ".metadata").unlink()
    write_safetensors("c/final.safetensors", weights(1))
    assert tensors_of("c") == served(weights(1))


@pytest.mark.parametrize("source", ["run", "run/global_step_1", "run/global_step_1/actor"])
def test_a_megatron_step_of_verl_opens_with_its_configuration(source):
    actor = write_dcp("run/global_step_1/actor/dist_ckpt", ARRAYS).parent
    Path("run/latest_checkpointed_iteration.txt").write_text("1")
    (actor / "huggingface").mkdir()
    (actor / "huggingface/config.json").write_text("{}")
    assert tensors_of(source) == served(ARRAYS)
    assert cat(source, "views/model/config.json") == b"{}"
