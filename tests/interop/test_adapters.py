"""lora= against PEFT."""

import copy
import json

import pytest
import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load, load_file, save_file
from support.hub import CHAT_MODEL, download
from support.small_models import build_small, model_class_of
from support.tool import cat, refusal, run

TOKENS = torch.arange(3, 19)[None]


def small(kind="llama", **changes):
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 37} if kind == "llama" else {}
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **sizes | changes))


def adapt(model, folder, **settings):
    """Saves an adapter whose every trainable tensor has moved, and returns the model with it."""
    adapted = get_peft_model(model, LoraConfig(**{"r": 4, "lora_alpha": 7} | settings))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) * 0.05
    adapted.save_pretrained(folder)
    return adapted.eval()


def merged_by_us(options, base="base"):
    return load(cat(base, "views/model/model.safetensors", "-o", options))


def units_apart(a, b):
    """In the last place, for each pair of 16-bit floats."""
    a, b = (torch.where(bits < 0, -(bits & 0x7FFF), bits) for bits in (one.view(torch.int16).int() for one in (a, b)))
    return (a - b).abs()


def assert_equal_to_merge(ours, theirs):
    assert ours.keys() - theirs.keys() == set() and theirs.keys() - ours.keys() <= {"lm_head.weight"}
    for name, tensor in ours.items():
        # Where the update all but cancels the weight, the order of a float32 sum shows.
        is_cancelled = (tensor - theirs[name]).abs() < 2**-30
        assert tensor.dtype == theirs[name].dtype and (is_cancelled | (units_apart(tensor, theirs[name]) <= 1)).all(), (
            name
        )


ALL = {"target_modules": "all-linear"}
PATTERNS = {"rank_pattern": {"layers.1.mlp.up_proj": 9}, "alpha_pattern": {"^model.layers.0.*v_proj": 30, "up_proj": 2}}


@pytest.mark.parametrize(
    ("kind", "changes", "settings"),
    [
        ("llama", {}, ALL),
        ("llama", {}, ALL | {"use_dora": True}),
        ("llama", {}, ALL | PATTERNS | {"use_rslora": True}),
        ("llama", {}, {"target_modules": ["embed_tokens", "lm_head"]}),
        ("llama", {}, {"target_modules": ["embed_tokens"], "use_dora": True}),
        ("llama", {}, {"modules_to_save": ["lm_head", "norm"]}),
        ("llama", {}, {"trainable_token_indices": [7, 3, 49]}),
        ("llama", {"attention_bias": True}, {"lora_bias": True}),
        ("llama", {"attention_bias": True}, {"bias": "all"}),
        ("llama", {}, {"init_lora_weights": "orthogonal"}),
        ("llama", {}, {"init_lora_weights": "nora"}),
        ("llama", {}, {"init_lora_weights": "mica"}),
        ("llama", {}, {"init_lora_weights": "eva"}),
        ("gpt2", {}, {"target_modules": ["c_attn", "c_proj"]}),
        ("gpt2", {}, {"target_modules": ["c_attn", "c_proj"], "use_dora": True}),
    ],
)
def test_a_variant_equals_merge_and_unload(kind, changes, settings):
    model = small(kind, **changes).bfloat16()
    model.save_pretrained("base")
    adapt(copy.deepcopy(model), "adapter", **settings)
    theirs = PeftModel.from_pretrained(model, "adapter").merge_and_unload().state_dict()
    assert_equal_to_merge(merged_by_us("lora=adapter"), theirs)
    run("diff", "base", "base", "--right", "lora=adapter", status=1)


def test_several_in_turn_and_a_file_without_the_prefix():
    model = small("gpt2").half()
    model.transformer.save_pretrained("base")
    for folder in ["first", "second"]:
        model = adapt(model, folder, use_dora=folder == "second").merge_and_unload()
    assert_equal_to_merge(merged_by_us("lora=first,lora=second"), model.transformer.state_dict())


def test_a_convolution():
    model = torch.nn.ModuleDict({"conv": torch.nn.Conv2d(5, 7, (3, 2))}).bfloat16()
    save_file(model.state_dict(), "base")
    theirs = adapt(model, "adapter", target_modules=["conv"], use_dora=True).merge_and_unload().state_dict()
    assert_equal_to_merge(merged_by_us("lora=adapter"), theirs)


@pytest.mark.parametrize(
    ("settings", "vocabulary"),
    [
        ({"target_modules": ["embed_tokens"]}, 50),
        ({"target_modules": ["lm_head"]}, 50),
        ({"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, 50),
        ({"modules_to_save": ["lm_head"]}, 50),
        ({"modules_to_save": ["embed_tokens"]}, 50),
        ({"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}, 50),
        ({"trainable_token_indices": [7, 3]}, 50),
        ({"trainable_token_indices": [7, 55]}, 56),
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, 56),
        ({}, 56),
    ],
)
def test_a_tied_model_loads_and_behaves_as_it_was_trained(settings, vocabulary):
    small(tie_word_embeddings=True).save_pretrained("base")
    model = transformers.AutoModelForCausalLM.from_pretrained("base")
    model.resize_token_embeddings(vocabulary, mean_resizing=False)
    expected = adapt(model, "adapter", **settings)(TOKENS).logits
    run("extract", "base", "views/model", "merged", "-o", "lora=adapter")
    merged = transformers.AutoModelForCausalLM.from_pretrained("merged")
    torch.testing.assert_close(merged(TOKENS).logits, expected)


SMALL_T5 = {"vocab_size": 50, "d_model": 24, "d_kv": 12, "d_ff": 37, "num_layers": 1, "num_heads": 2}
BERT = {"vocab_size": 50, "hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 37}
GPT2 = {"vocab_size": 50, "n_embd": 24, "n_layer": 1, "n_head": 2, "pad_token_id": 0}
BART = {"vocab_size": 50, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
MAMBA = {"vocab_size": 50, "hidden_size": 24, "num_hidden_layers": 1}


@pytest.mark.parametrize(
    ("kind", "sizes", "saved_as", "task", "vocabulary", "settings"),
    [
        ("mamba", MAMBA, "ForCausalLM", "ForCausalLM", 50, {"target_modules": ["embeddings"]}),
        ("gpt_neox", BERT, "ForCausalLM", "ForCausalLM", 50, {"target_modules": ["embed_in"]}),
        ("gpt_neox", BERT, "ForCausalLM", "ForCausalLM", 50, {"modules_to_save": ["lm_head"]}),
        ("gpt2", GPT2, "", "ForCausalLM", 50, {"target_modules": ["c_attn", "lm_head"]}),
        ("gpt2", GPT2, "", "ForCausalLM", 50, {"target_modules": ["wte"], "ensure_weight_tying": True}),
        ("gpt2", GPT2, "", "ForCausalLM", 50, {"modules_to_save": ["wte"], "ensure_weight_tying": True}),
        ("bart", BART, "ForSeq2SeqLM", "ForSeq2SeqLM", 56, {}),
        ("gpt2", GPT2, "", "ForSequenceClassification", 50, {"task_type": "SEQ_CLS"}),
        ("bert", BERT, "", "ForSequenceClassification", 50, {"task_type": "SEQ_CLS"}),
        ("bert", BERT, "ForMaskedLM", "ForMaskedLM", 56, {}),
        ("t5", SMALL_T5, "ForSeq2SeqLM", "ForSeq2SeqLM", 56, {}),
        ("llama", BERT, "ForCausalLM", "ForCausalLM", 56, {"modules_to_save": ["embed_tokens", "lm_head"]}),
    ],
)
def test_other_families_load_whole_and_behave_as_they_were_trained(kind, sizes, saved_as, task, vocabulary, settings):
    config = transformers.AutoConfig.for_model(kind, **sizes, tie_word_embeddings=True)
    getattr(transformers, "AutoModel" + saved_as).from_config(config).save_pretrained("base")
    loader = getattr(transformers, "AutoModel" + task)
    model = loader.from_pretrained("base")
    model.resize_token_embeddings(vocabulary, mean_resizing=False)
    inputs = {"input_ids": TOKENS} | ({"decoder_input_ids": TOKENS} if config.is_encoder_decoder else {})
    expected = adapt(model, "adapter", **settings)(**inputs).logits
    run("extract", "base", "views/model", "merged", "-o", "lora=adapter")
    merged, problems = loader.from_pretrained("merged", output_loading_info=True)
    assert not any(problems.values())
    torch.testing.assert_close(merged(**inputs).logits, expected)


def test_a_tie_that_cannot_be_undone_is_refused():
    transformers.T5ForConditionalGeneration(transformers.T5Config(**SMALL_T5)).save_pretrained("base")
    for module in ["shared", "lm_head"]:
        adapt(transformers.AutoModelForSeq2SeqLM.from_pretrained("base"), module, target_modules=[module])
        assert "cannot untie" in refusal("ls", "base", "-o", f"lora={module}", status=2)


@pytest.mark.parametrize(
    "settings", [{"target_modules": ["word_embeddings"]}, {"modules_to_save": ["word_embeddings"]}]
)
def test_a_masked_models_embedding_is_not_merged_into_its_head_too(settings):
    transformers.BertForMaskedLM(transformers.BertConfig(**BERT)).save_pretrained("base")
    adapt(transformers.AutoModelForMaskedLM.from_pretrained("base"), "adapter", **settings)
    assert "cannot untie" in refusal("ls", "base", "-o", "lora=adapter", status=2)


def load_merged(loader):
    run("extract", "base", "views/model", "merged", "-o", "lora=adapter")
    merged, problems = loader.from_pretrained("merged", output_loading_info=True)
    assert not problems["missing_keys"] and not problems["mismatched_keys"]
    return merged


@pytest.mark.parametrize("family", ["gemma3", "llava", "paligemma", "qwen2_vl", "qwen2_5_vl", "qwen3_vl"])
@pytest.mark.parametrize("saved", [["lm_head"], ["lm_head", "embed_tokens"]])
def test_a_tied_vision_language_model_loads_with_what_was_trained_whole(family, saved):
    loader = model_class_of(family)
    build_small(loader, tie_word_embeddings=True).save_pretrained("base")
    adapted = adapt(loader.from_pretrained("base"), "adapter", target_modules=["q_proj"], modules_to_save=saved)
    torch.testing.assert_close(load_merged(loader).state_dict(), adapted.merge_and_unload().state_dict())


BOTH_STACKS = {"target_modules": [], "target_parameters": ["experts.down_proj", "experts.gate_up_proj"]}


@pytest.mark.parametrize(
    ("family", "changes", "settings"),
    [
        ("mixtral", {}, {"target_modules": ["q_proj", "w1", "w2", "w3", "gate"]}),
        ("qwen3_moe", {}, ALL),
        ("qwen3_moe", {"moe_intermediate_size": 16}, BOTH_STACKS | {"use_rslora": True}),
        ("qwen3_moe", {}, BOTH_STACKS | {"rank_pattern": {"down_proj": 1}, "alpha_pattern": {"gate_up_proj": 20}}),
        ("deepseek_v3", {}, {"target_modules": ["gate_proj", "up_proj", "down_proj"]}),
        ("gpt_oss", {"intermediate_size": 32}, BOTH_STACKS),
        ("gpt_oss", {"intermediate_size": 32}, BOTH_STACKS | {"target_parameters": ["1.mlp.experts.down_proj"]}),
        ("llama4_text", {}, BOTH_STACKS),
    ],
)
def test_a_mixture_of_experts_equals_merge_and_unload(family, changes, settings):
    model = build_small(model_class_of(family), **changes).bfloat16()
    model.save_pretrained("base")
    adapt(model, "adapter", **settings).merge_and_unload().save_pretrained("theirs")
    assert_equal_to_merge(merged_by_us("lora=adapter"), load_file("theirs/model.safetensors"))


def test_a_bert_with_old_names_loads_as_a_classifier_with_its_labels():
    transformers.BertForMaskedLM(transformers.BertConfig(**BERT)).save_pretrained("base")
    tensors = load_file("base/model.safetensors").items()
    old = {key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): one for key, one in tensors}
    save_file(old, "base/model.safetensors")
    loader = transformers.AutoModelForTokenClassification
    model = loader.from_pretrained("base", num_labels=5)
    expected = adapt(model, "adapter", task_type="TOKEN_CLS", modules_to_save=["LayerNorm"])(TOKENS).logits
    merged = load_merged(loader)
    assert merged.config.architectures == ["BertForTokenClassification"]
    torch.testing.assert_close(merged(TOKENS).logits, expected)


def test_a_vit_with_no_head_loads_as_a_classifier_with_its_labels():
    build_small(transformers.ViTModel, image_size=32).save_pretrained("base")
    loader, image = transformers.AutoModelForImageClassification, torch.randn(1, 3, 32, 32)
    model = loader.from_pretrained("base", id2label=dict(enumerate(["cat", "dog", "fox"])))
    expected = adapt(model, "adapter", target_modules=["q_proj", "fc2"], modules_to_save=["classifier"])(image).logits
    model.config.save_pretrained("adapter")
    merged = load_merged(loader)
    assert merged.config.label2id == {"cat": 0, "dog": 1, "fox": 2}
    torch.testing.assert_close(merged(image).logits, expected)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("settings", [ALL, ALL | {"use_dora": True, "modules_to_save": ["lm_head", "norm"]}])
def test_the_state_dict_of_a_whole_peft_model_is_a_base(settings, is_tied):
    adapted = adapt(small(tie_word_embeddings=is_tied, architectures=["LlamaForCausalLM"]), "adapter", **settings)
    adapted.config.save_pretrained("base")
    torch.save(adapted.state_dict(), "base/model_world_size_1_rank_0.pt")
    assert "not merged" in refusal("convert", "base", "out.safetensors")
    torch.testing.assert_close(load_merged(transformers.AutoModelForCausalLM)(TOKENS).logits, adapted(TOKENS).logits)


def test_an_adapter_that_changed_its_base_is_refused():
    model = small()
    model.save_pretrained("base")
    adapt(model, "adapter", init_lora_weights="pissa")
    assert "pissa" in refusal("ls", "base", "-o", "lora=adapter")


def test_an_adapter_trained_on_a_real_model(mount):
    original = download(CHAT_MODEL)
    torch.manual_seed(0)
    model = get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(original), LoraConfig(r=16, **ALL))
    optimiser = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], 1e-3)
    for _ in range(2):
        model(TOKENS, labels=TOKENS).loss.backward()
        optimiser.step()
    model.save_pretrained("adapter")
    base = transformers.AutoModelForCausalLM.from_pretrained(original, dtype="auto")
    before = copy.deepcopy(base.state_dict())
    theirs = PeftModel.from_pretrained(base, "adapter").merge_and_unload().state_dict()

    folder = mount(original, "lora=adapter") / "views/model"
    ours = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto").state_dict()
    assert json.loads((folder / "config.json").read_text())["tie_word_embeddings"]
    assert sum(not torch.equal(before[name], ours[name]) for name in ours) == 210
    assert_equal_to_merge(ours, theirs)
