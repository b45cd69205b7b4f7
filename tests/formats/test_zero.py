import shutil

import numpy as np
import pytest
from support.checkpoints import write_zero
from support.models import served, write_safetensors
from support.tool import cat, flip_bit, refusal, run, tensors_of

RANDOM = np.random.default_rng(0)
GROUPS = [
    {name: RANDOM.normal(size=shape).astype("f4") for name, shape in group.items()}
    for group in [{"z": (7, 5), "a": (3, 5), "scalar": ()}, {"bias": (3,), "one": (1,)}]
]
FROZEN = {"frozen": RANDOM.normal(size=(5, 3)).astype("f2")}
BUFFERS = {"count": np.arange(3), "mean": np.ones(2, "f2")}
STAGES = pytest.mark.parametrize("stage", [1, 2, 3])


@STAGES
@pytest.mark.parametrize("ranks", [1, 2, 11])
def test_the_exact_weights_are_cut_from_the_optimisers_files(stage, ranks):
    step = write_zero("c", GROUPS, stage, ranks, FROZEN, BUFFERS, {"head": "z"})
    expected = GROUPS[0] | GROUPS[1] | FROZEN | BUFFERS | {"head": GROUPS[0]["z"], "mean": np.ones(2, "f4")}
    assert tensors_of(step) == served(expected) and run("diff", step, "c")
    assert cat("c", "metadata/global_steps") == b"7"
    assert cat("c", "metadata/optimizer_state_dict.param_groups.0.lr") == b"0.5"


@STAGES
@pytest.mark.parametrize("rank", [0, 2])
def test_a_missing_rank_is_refused_by_name(stage, rank):
    name = f"bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt"
    (write_zero("c", GROUPS, stage, 3) / name).unlink()
    assert f"{name}: this part" in run("ls", "c", status=3).stderr
    run("verify", "c", status=3)


@STAGES
def test_a_rank_of_another_save_is_refused(stage):
    name = "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt"
    step = write_zero("c", GROUPS, stage)
    shutil.copy(write_zero("other", [GROUPS[0] | {"more": np.ones(40, "f4")}, GROUPS[1]], stage) / name, step)
    assert "its shapes account for" in refusal("ls", step, status=None)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("mp_rank_01_model_states.pt", "tensor"),
        ("layer_02-model_00-model_states.pt", "pipeline"),
        ("layer_0_expert_1_mp_rank_00_model_states.pt", "expert"),
    ],
)
def test_other_parallelism_is_refused_by_name_but_can_be_verified(name, kind):
    step = write_zero("c", GROUPS, 2)
    shutil.copy(step / "mp_rank_00_model_states.pt", step / name)
    assert f"{name}: this ZeRO checkpoint is {kind}" in refusal("ls", step)
    run("verify", "c")


@STAGES
def test_automatic_expert_parallelism_is_refused_by_name(stage):
    step = write_zero("c", GROUPS, stage, ds_autoep_layers=[{"module_path": "experts"}])
    assert "is AutoEP expert parallel" in refusal("ls", step)
    run("verify", "c")
    assert tensors_of(write_zero("dense", GROUPS, stage, ds_autoep_layers=None)) == served(GROUPS[0] | GROUPS[1])


@STAGES
def test_verify_covers_what_is_not_served(stage):
    file = write_zero("c", GROUPS, stage) / "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt"
    run("verify", "c")
    flip_bit(file, file.read_bytes().index(np.float32(7.25).tobytes() * 2))
    assert file.name in run("verify", "c", status=1).stderr


def test_a_folders_own_weights_and_a_steps_files_open_as_themselves():
    step = write_zero("c", GROUPS, 2)
    assert "module.z" in tensors_of(step / "mp_rank_00_model_states.pt")
    assert "one rank's part" in run("info", step / "bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt").stdout
    write_safetensors("c/model.safetensors", FROZEN)
    assert tensors_of("c") == served(FROZEN)


def test_a_note_that_names_no_step_is_refused():
    shutil.rmtree(write_zero("c", GROUPS, 2))
    assert "global_step7" in refusal("ls", "c")


@STAGES
def test_a_rank_of_another_step_is_refused(stage):
    name = "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt"
    shutil.copy(write_zero("other", GROUPS, stage, steps=6) / name, step := write_zero("c", GROUPS, stage))
    assert f"{name}: this rank is from another step" in refusal("ls", step)
