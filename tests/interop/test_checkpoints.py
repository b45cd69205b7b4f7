"""Against the trainers' own writers, and their own scripts for joining."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.hub import CHAT_MODEL, download, logits_of
from support.stores import du
from support.tool import cat, run
from support.trainers import launch, save_every_way, save_with_fsdp, save_with_fsdp1, save_with_zero, whole_tensors
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save


def converted(source):
    # That layout does not record its ranks, and these saves have no config.json to show them.
    options = ["-o", "assume=all_ranks"] if Path(source).name == "shards" else []
    run("verify", source, *options)
    run("convert", source, "out.safetensors", "--to", "safetensors", "--force", *options)
    return {name: tensor.clone() for name, tensor in load_file("out.safetensors").items()}


def assert_equal(found, expected, source):
    torch.testing.assert_close(found, dict(expected), rtol=0, atol=0, msg=lambda text: f"{source}: {text}")


@pytest.mark.parametrize("ranks", [2, 4])
def test_what_pytorch_saves_equals_what_it_joins(ranks):
    launch(ranks, save_every_way, "saved")
    sources = sorted(Path("saved").glob("*/*"))
    assert len(sources) == {2: 12, 4: 30}[ranks]
    for source in sources:
        assert_equal(converted(source), whole_tensors(), source)
        assert "plain data" not in run("pack", source, "p.tmpack", "--force").stderr
    for source in Path("saved").glob("*/dcp"):
        dcp_to_torch_save(source, "joined.pt")
        joined = torch.load("joined.pt")
        assert (
            cat(source, "metadata/step")
            == cat(source.with_name("records"), "metadata/step")
            == b"%d" % joined.pop("step")
        )
        assert_equal(converted(source), joined, source)


def test_what_fsdp1_saves_for_each_rank_equals_the_whole():
    launch(3, save_with_fsdp1, "saved")
    assert b"ShardedTensor" in Path("saved/model_world_size_3_rank_2.pt").read_bytes()
    assert_equal(converted("saved"), torch.load("saved.pt"), "saved")


@pytest.mark.parametrize("ranks", [2, 4])
def test_what_deepspeed_saves_equals_what_it_joins(ranks, monkeypatch):
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

    launch(ranks, save_with_zero, "saved")
    for stage in (1, 2, 3):
        source = f"saved/stage-{stage}"
        found, joined = converted(source), get_fp32_state_dict_from_zero_checkpoint(source)
        if stage == 1:  # The script leaves these out.
            module = torch.load(f"{source}/global_step1/mp_rank_00_model_states.pt", weights_only=False)["module"]
            joined |= {name: module[name] for name in ("frozen.weight", "frozen.bias")}
        assert_equal(found, joined, source)


def test_transformers_loads_a_step_of_fsdp_with_nothing_written(mount):
    original = download(CHAT_MODEL.removesuffix("-Instruct"))
    launch(4, save_with_fsdp, "step", [original])
    for file in original.iterdir():
        if file.suffix != ".safetensors":
            shutil.copy(file, "step")
    assert du("step") > 6 * (original / "model.safetensors").stat().st_size, "it has the optimiser's state, in F32"
    before = du("step")
    tree = mount("step", "only=model.*,rename=model.:")
    assert np.array_equal(logits_of(tree / "views/model"), logits_of(original))
    os.makedirs(os.environ["XDG_CACHE_HOME"], exist_ok=True)
    assert du("step") == before and du(os.environ["XDG_CACHE_HOME"]) < 0.002 * before
