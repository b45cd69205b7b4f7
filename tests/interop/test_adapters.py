"""lora= against PEFT."""

import copy
import json

import pytest
import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load
from support.hub import CHAT_MODEL, download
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
    from safetensors.torch import save_file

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


def test_a_head_that_the_file_has_under_another_name_is_not_added_twice():
    transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(**BERT, tie_word_embeddings=True)).save_pretrained(
        "base"
    )
    adapt(transformers.AutoModelForCausalLM.from_pretrained("base"), "adapter", modules_to_save=["lm_head"])
    assert "matches no tensor" in refusal("ls", "base", "-o", "lora=adapter", status=2)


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
