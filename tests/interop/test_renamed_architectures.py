"""lora= against PEFT, for every architecture whose weights transformers renames or fuses as it loads them."""

import re
import tempfile
import warnings
from pathlib import Path

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from safetensors.torch import load, load_file, save_file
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
"""
# These too, which have no conversion of their own, though their parts may.
COMMON_WITH_NO_ENTRY = "clip gemma4 glm4v gpt_oss llama4 qwen3_5 qwen3_5_moe qwen3_vl siglip smolvlm whisper"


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
    if parameters:  # PEFT then goes by last steps alone, and a number would match a whole layer.
        linear = [name for name in linear if not name.rpartition(".")[2].isdigit()]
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


def merge(folder):
    options = ["-o", f"lora={folder / 'adapter'}"]
    result = run("cat", folder / "base", "views/model/model.safetensors", *options, status=None, text=False)
    assert result.returncode in (0, 2, 3), result.stderr
    return result


def merge_what_matches(folder, result):
    """Takes out of the adapter each kind of module that is refused. A name may still match the wrong tensor."""
    path = folder / "adapter/adapter_model.safetensors"
    tensors = load(path.read_bytes())

    def kind_of(name):
        return re.sub(r"\.\d+\.", ".", re.sub(r"(\.base_layer)*(\.lora_[AB])?\.\w+$", "", name))

    while refused := re.search(r'the adapter\'s "(base_model[^"]*)"', result.stderr.decode()):
        kept = {name: tensor for name, tensor in tensors.items() if kind_of(name) != kind_of(refused[1])}
        assert len(kept) < len(tensors), result.stderr
        save_file(tensors := kept, path)
        result = merge(folder)
    return load(result.stdout) if result.returncode == 0 else None


def outcome_of(key, folder):
    try:
        save_case(key, folder)
    except Exception as error:
        return "not built", repr(error)[:200]
    result = merge(folder)
    is_refused = result.returncode != 0
    ours = merge_what_matches(folder, result) if is_refused else load(result.stdout)
    if ours is not None:
        base, theirs = (load_file(folder / name / "model.safetensors") for name in ["base", "merged"])
        if ours.keys() != theirs.keys():
            return "wrong", sorted(ours.keys() ^ theirs.keys())[:3]
        for name, tensor in ours.items():
            is_right = torch.isclose(tensor, theirs[name], atol=1e-5, equal_nan=True)
            if not (is_right | (tensor == base[name]) if is_refused else is_right).all():
                return "wrong", name
    return ("refused", result.stderr.decode().strip()) if is_refused else ("equal", "")


@pytest.mark.timeout(1200)
def test_each_merge_equals_merge_and_unload_or_is_refused(tmp_path):
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    outcomes = {}
    for key in dict.fromkeys([*_build_checkpoint_conversion_mapping(), *COMMON_WITH_NO_ENTRY.split()]):
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory(dir=tmp_path) as folder:
            outcomes[key] = outcome_of(key, Path(folder))
    for key, (outcome, detail) in sorted(outcomes.items(), key=lambda item: item[1][0]):
        print(outcome, key, detail)
    assert {key: detail for key, (outcome, detail) in outcomes.items() if outcome == "wrong"} == {}
    required = COMMON.split() + COMMON_WITH_NO_ENTRY.split()
    assert {key: outcomes[key] for key in required if outcomes[key][0] != "equal"} == {}
