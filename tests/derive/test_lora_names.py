"""lora= where the adapter's names are not those of the base's file."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.adapters import MERGED, A, B, W, pair, whole, write_adapter, write_model
from support.checkpoints import write_by_rank
from support.models import served, write_safetensors
from support.tool import cat, refusal, run, tensors_of


def merged(base="base", adapter="a"):
    return tensors_of(base, "-o", f"lora={adapter}")


@pytest.mark.parametrize(
    ("family", "in_file", "in_adapter"),
    [
        ("gpt_neox", "embed_out", "lm_head"),
        ("vit", "vit.encoder.layer.0.attention.attention.query", "vit.layers.0.attention.q_proj"),
        ("vit", "encoder.layer.0.output.dense", "vit.layers.0.mlp.fc2"),
        ("segformer", "encoder.block.2.1.mlp.dense1", "stages.2.blocks.1.mlp.fc1"),
        ("qwen2_vl", "model.layers.0.mlp.up_proj", "model.language_model.layers.0.mlp.up_proj"),
        ("qwen2_vl", "visual.blocks.0.attn.qkv", "model.visual.blocks.0.attn.qkv"),
        ("llava", "language_model.model.layers.0.mlp.up_proj", "model.language_model.layers.0.mlp.up_proj"),
        ("llava", "vision_tower.vision_model.encoder.fc1", "model.vision_tower.encoder.fc1"),
        # Trained under transformers 4, for a base that was saved under either name.
        ("llava", "language_model.model.layers.0.mlp.up_proj", "language_model.model.layers.0.mlp.up_proj"),
        ("llava", "model.language_model.layers.0.mlp.up_proj", "language_model.model.layers.0.mlp.up_proj"),
        ("mixtral", "layers.0.block_sparse_moe.experts.1.w3", "layers.0.block_sparse_moe.experts.1.w3"),
        # Wrappers.
        ("llama", "model.layers.0.q", "_orig_mod.model.layers.0.q"),
        ("llama", "model.layers.0.q", "module.model.layers.0.q"),
        ("llama", "model.layers.0.q", "model.layers.0._fsdp_wrapped_module._checkpoint_wrapped_module.q"),
        ("llama", "_orig_mod.model.layers.0.q", "model.layers.0.q"),
    ],
)
def test_a_renamed_weight_is_merged_and_keeps_the_name_in_its_file(family, in_file, in_adapter):
    write_model("base", {f"{in_file}.weight": W, "other": W}, model_type=family, tie_word_embeddings=False)
    write_adapter("a", pair(in_adapter))
    assert merged() == served({f"{in_file}.weight": MERGED, "other": W})


def test_the_renamings_of_another_family_do_not_apply():
    write_model("base", {"encoder.layer.0.output.dense.weight": W}, model_type="bert")
    write_adapter("a", pair("layers.0.mlp.fc2"))
    assert "matches no tensor" in refusal("ls", "base", "-o", "lora=a", status=2)


def test_an_unknown_renaming_is_named_as_a_likely_cause_and_the_remedy_works():
    write_model("base", {"old.m.weight": W, "other.weight": W}, model_type="future")
    write_adapter("a", pair("new.block.m"))
    message = refusal("ls", "base", "-o", "lora=a", status=2)
    assert "transformers renames this architecture's weights on loading" in message and "merge_and_unload" in message
    assert tensors_of("base", "-o", "rename=old.:new.block.,lora=a,rename=new.block.:old.") == served(
        {"old.m.weight": MERGED, "other.weight": W}
    )


def test_a_known_renaming_needs_the_configuration_and_says_so():
    write_model("base", {"embed_out.weight": W}, model_type="gpt_neox")
    Path("base/config.json").unlink()
    write_adapter("a", pair("lm_head"))
    assert "put the model's config.json beside it" in refusal("ls", "base", "-o", "lora=a", status=2)


def test_a_name_that_could_mean_two_tensors_is_refused():
    write_model("base", {"embed_out.weight": W, "lm_head.weight": W}, model_type="gpt_neox", tie_word_embeddings=False)
    write_adapter("a", pair("lm_head"))
    assert "matches no tensor" in refusal("ls", "base", "-o", "lora=a", status=2)


def test_saved_modules_replace_tensors_that_have_old_names():
    base = {"m.weight": W, "LayerNorm.gamma": W[0], "LayerNorm.beta": W[1]}
    write_model("base", base, model_type="bert")
    write_adapter("a", pair("m") | {"LayerNorm.weight": W[2], "LayerNorm.bias": W[3]}, modules_to_save=["LayerNorm"])
    assert merged() == served({"m.weight": MERGED, "LayerNorm.gamma": W[2], "LayerNorm.beta": W[3]})


def test_an_update_of_a_part_of_a_tensor_changes_only_those_rows():
    write_model("base", {"attn.Wqkv.weight": np.vstack([W, -W, W])}, model_type="nomic_bert")
    write_adapter("a", pair("self_attn.q_proj") | pair("self_attn.v_proj", b=-B))
    assert merged() == served({"attn.Wqkv.weight": np.vstack([MERGED, -W, W - 2 * B @ A])})


EXPERTS, RANK = 3, 2
STACKS = {"r": RANK, "target_parameters": ["experts.down_proj", "experts.gate_up_proj"], "peft_version": "0.22.0"}


def stack_update(module, outputs, inputs):
    """The adapter's matrices, and what they add as [experts, out, in]."""
    a, b = whole(EXPERTS * RANK, inputs), whole(outputs, RANK * EXPERTS)
    delta = 3 * np.einsum("ore,eri->eoi", b.reshape(outputs, RANK, EXPERTS), a.reshape(EXPERTS, RANK, inputs))
    return pair(module, a, b), delta


def apart(gate_up, down, names):
    """As a file has the experts: a tensor for each matrix."""
    gate, up = np.split(gate_up, 2, axis=1)
    stacks = zip(names, [gate, up, down], strict=True)
    return {name.format(expert) + ".weight": stack[expert] for name, stack in stacks for expert in range(EXPERTS)}


QWEN_NAMES = ["x.mlp.experts.{}." + name for name in ["gate_proj", "up_proj", "down_proj"]]
MIXTRAL_NAMES = ["x.block_sparse_moe.experts.{}." + name for name in ["w1", "w3", "w2"]]


@pytest.mark.parametrize("width", [5, 4, 8], ids=["not square", "gate_up is square", "down is square"])
@pytest.mark.parametrize(("family", "names"), [("qwen3_moe", QWEN_NAMES), ("mixtral", MIXTRAL_NAMES)])
def test_the_update_of_a_stack_reaches_each_experts_own_tensors(family, names, width):
    gate_up, down = whole(EXPERTS, 2 * width, 8), whole(EXPERTS, 8, width)
    write_model("base", apart(gate_up, down, names), model_type=family)
    inner, gate_up_delta = stack_update("x.mlp.experts.base_layer", 2 * width, 8)
    outer, down_delta = stack_update("x.mlp.experts", 8, width)
    write_adapter("a", inner | outer, **STACKS, alpha_pattern={r".*\.gate_up_proj": 12})
    assert merged() == served(apart(gate_up + 2 * gate_up_delta, down + down_delta, names))


def test_a_stack_that_lacks_an_expert_is_refused():
    tensors = apart(whole(EXPERTS, 10, 8), whole(EXPERTS, 8, 5), QWEN_NAMES)
    del tensors["x.mlp.experts.1.down_proj.weight"]
    write_model("base", tensors, model_type="qwen3_moe")
    write_adapter("a", stack_update("x.mlp.experts", 8, 5)[0], r=RANK, target_parameters=["down_proj"])
    assert "matches no tensor" in refusal("ls", "base", "-o", "lora=a", status=2)


@pytest.mark.parametrize(
    ("family", "version", "is_by_input"),
    [
        ("gpt_oss", None, True),
        ("gpt_oss", "0.18.1", True),
        ("gpt_oss", "0.19.0", None),
        ("gpt_oss", "0.19.1", True),
        ("qwen3_moe", "0.18.1", None),
        ("qwen3_moe", "0.22.0", False),
        ("next_years_moe", "0.22.0", None),
    ],
)
def test_a_stack_of_square_matrices_is_merged_only_if_its_axis_order_is_known(family, version, is_by_input):
    down = whole(EXPERTS, 8, 8)
    write_model("base", {"experts.down_proj": down}, model_type=family)
    tensors, delta = stack_update("experts", 8, 8)
    write_adapter("a", tensors, **STACKS | {"peft_version": version})
    if is_by_input is None:
        assert "square matrices" in refusal("ls", "base", "-o", "lora=a", status=2)
    else:
        assert merged() == served({"experts.down_proj": down + (delta.swapaxes(1, 2) if is_by_input else delta)})


def test_a_stack_that_is_not_square_shows_the_axis_order_of_one_that_is():
    gate_up, down = whole(EXPERTS, 8, 16), whole(EXPERTS, 8, 8)
    write_model("base", {"experts.gate_up_proj": gate_up, "experts.down_proj": down}, model_type="gpt_oss")
    (inner, first), (outer, second) = stack_update("experts.base_layer", 8, 16), stack_update("experts", 8, 8)
    write_adapter("a", inner | outer, **STACKS)
    assert merged() == served({"experts.gate_up_proj": gate_up + first, "experts.down_proj": down + second})


def test_a_routers_weight_as_a_targeted_parameter():
    write_model("base", {"x.block_sparse_moe.gate.weight": W}, model_type="mixtral")
    write_adapter("a", pair("x.mlp.gate"), target_parameters=["gate.weight"])
    assert merged() == served({"x.block_sparse_moe.gate.weight": MERGED})


WHOLE_PEFT_MODEL = {
    "base_model.model.m.base_layer.weight": W,
    "base_model.model.m.lora_A.default.weight": A,
    "base_model.model.m.lora_B.default.weight": B,
    "base_model.model.norm.weight": W[0],
}


@pytest.fixture
def verl_run():
    write_by_rank("step/actor", WHOLE_PEFT_MODEL)
    Path("step/actor/huggingface").mkdir()
    Path("step/actor/huggingface/config.json").write_text('{"model_type": "llama"}')


@pytest.mark.usefixtures("verl_run")
@pytest.mark.parametrize("adapter", ["step/actor/lora_adapter", "step/actor", "step"])
def test_a_verl_run_is_merged_under_the_names_of_its_base(adapter):
    if adapter.endswith("lora_adapter"):
        write_adapter(adapter, pair("m"))
    else:
        Path("step/actor/lora_train_meta.json").write_text(json.dumps({"r": 3, "lora_alpha": 6, "task_type": None}))
    run("extract", "step", "views/model", "out", "-o", f"lora={adapter}")
    assert tensors_of("out") == served({"m.weight": MERGED, "norm.weight": W[0]})


@pytest.mark.usefixtures("verl_run")
def test_a_verl_run_is_not_offered_unmerged_as_the_trained_model():
    assert "not merged" in run("ls", "step").stderr
    assert "-o lora=" in refusal("convert", "step/actor", "out.safetensors")
    assert "not merged" in refusal("extract", "step/actor", "views/model", "out")
    assert cat("step", "tensors/base_model.model.m.base_layer.weight") == W.tobytes()
    run("convert", "step", "adapter.safetensors", "-o", "only=*.lora_*")


@pytest.mark.usefixtures("verl_run")
def test_a_verl_run_refuses_an_adapter_of_other_modules():
    write_adapter("a", pair("other"))
    assert "whole PEFT model" in refusal("ls", "step/actor", "-o", "lora=a", status=2)


def test_a_whole_peft_model_with_no_config_json_converts_with_a_warning():
    write_safetensors("m", WHOLE_PEFT_MODEL)
    assert "not merged" in run("convert", "m", "out.safetensors").stderr
    assert tensors_of("out.safetensors") == served(WHOLE_PEFT_MODEL)


def test_an_adapter_and_a_model_that_keeps_adapters_as_its_parts_open_without_a_word():
    write_adapter("a", pair("lm_head") | {"lm_head.base_layer.weight": W})
    write_model("m", {name.removeprefix("base_model."): tensor for name, tensor in WHOLE_PEFT_MODEL.items()})
    assert run("ls", "a").stderr == run("ls", "m").stderr == ""
