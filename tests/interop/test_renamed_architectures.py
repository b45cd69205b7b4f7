"""lora= against PEFT, for every architecture whose weights transformers renames or fuses as it loads them."""

import warnings

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from safetensors.torch import load, load_file
from support.small_models import build_small, model_class_of
from support.tool import run
from transformers.conversion_mapping import _build_checkpoint_conversion_mapping

# These must be merged. Any other may be refused, but never merged wrongly.
COMMON = """
    ASTModel BeitModel CLIPTextModel CLIPVisionModel DeiTModel DetrModel Dinov2Model GPTNeoXForCausalLM Gemma3Model
    LlavaModel Qwen2VLForConditionalGeneration Qwen2VLModel Qwen2_5_VLForConditionalGeneration SegformerModel
    SiglipVisionModel ViTModel deepseek_v2 deepseek_v3 ernie4_5_moe gemma3 glm4_moe granitemoe internvl jamba llava
    llava_next llava_onevision minimax_m2 mistral3 mixtral mllama nemotron_h nomic_bert olmoe paligemma phimoe
    qwen2_audio qwen2_moe qwen3_5_moe_text qwen3_5_text qwen3_moe qwen3_next qwen3_vl_moe rt_detr swin voxtral
""".split()


def adapter_settings(model):
    """Adapts every linear layer, router and stack of experts, and trains every norm whole."""
    head = model.get_output_embeddings()
    modules = dict(model.named_modules())
    linear, parameters, norms = [], [], []
    for name, module in modules.items():
        own = dict(module.named_parameters(recurse=False))
        if type(module) is torch.nn.Linear and module is not head:
            if not name.endswith("mixer.out_proj"):  # PEFT refuses it.
                linear.append(name)
        elif name.endswith("experts"):
            parameters += [f"{name}.{key}" for key, value in own.items() if value.ndim == 3]
        elif name.endswith((".gate", ".router")) and "weight" in own and own["weight"].ndim == 2:
            parameters.append(f"{name}.weight")
        elif "Norm" in type(module).__name__ and own and "." in name and not list(module.children()):
            norms.append(name)
    # PEFT would also take every other name that ends with one of these.
    norms = [name for name in norms if sum(other.endswith(name) for other in modules) == 1]
    pattern = "|".join(linear).replace(".", r"\.")
    return {"target_modules": pattern, "target_parameters": parameters, "modules_to_save": norms}


def randomise(parameters):
    for parameter in parameters:
        if parameter.is_floating_point():
            parameter.data.normal_()


def save_case(key, folder):
    """Saves a base, an adapter, and PEFT's merge of the two."""
    model = build_small(model_class_of(key))
    randomise(model.parameters())
    model.save_pretrained(folder / "base")
    adapted = get_peft_model(model, LoraConfig(r=2, lora_alpha=3, **adapter_settings(model)))
    randomise(one for one in adapted.parameters() if one.requires_grad)
    adapted.save_pretrained(folder / "adapter", save_embedding_layers=False)
    adapted.merge_and_unload().save_pretrained(folder / "merged")


def outcome_of(key, folder):
    try:
        save_case(key, folder)
    except Exception as error:
        return "not built", repr(error)[:200]
    options = ["-o", f"lora={folder / 'adapter'}"]
    result = run("cat", folder / "base", "views/model/model.safetensors", *options, status=None, text=False)
    if result.returncode != 0:
        return "refused" if result.returncode in (2, 3) else "wrong", result.stderr.decode()
    ours, theirs = load(result.stdout), load_file(folder / "merged/model.safetensors")
    if ours.keys() != theirs.keys():
        return "wrong", sorted(ours.keys() ^ theirs.keys())[:3]
    different = [name for name in ours if not torch.allclose(ours[name], theirs[name], atol=1e-5, equal_nan=True)]
    return ("wrong", different[:3]) if different else ("equal", "")


@pytest.mark.timeout(1200)
def test_each_merge_equals_merge_and_unload_or_is_refused(tmp_path):
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        outcomes = {key: outcome_of(key, tmp_path / key) for key in _build_checkpoint_conversion_mapping()}
    for key, (outcome, detail) in sorted(outcomes.items(), key=lambda item: item[1][0]):
        print(outcome, key, detail)
    assert {key: detail for key, (outcome, detail) in outcomes.items() if outcome == "wrong"} == {}
    assert {key: outcomes[key] for key in COMMON if outcomes[key][0] != "equal"} == {}
