"""from_pretrained and save_file, against transformers' and safetensors' own from a plain folder."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import tensormount
import torch
import transformers
from support.checkpoints import write_dcp
from support.tool import flip_bit, run
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig, LlamaConfig, LlamaForCausalLM

TOKENS = torch.arange(8)[None]
SMALL = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def save_small(folder="m", config=None):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config or LlamaConfig(**SMALL, tie_word_embeddings=True)).bfloat16()
    model.generation_config = GenerationConfig(max_new_tokens=5, repetition_penalty=1.5)
    model.save_pretrained(folder)
    return Path(folder)


def packed(folder):
    run("pack", folder, "m.tmpack", "--force")
    return "m.tmpack"


def assert_same(ours, theirs):
    assert type(ours).__name__ == type(theirs).__name__ and ours.dtype == theirs.dtype and not ours.training
    assert torch.equal(ours(TOKENS).logits, theirs(TOKENS).logits)
    for setting in vars(GenerationConfig()):
        assert getattr(ours.generation_config, setting) == getattr(theirs.generation_config, setting), setting
    assert ours.config.to_diff_dict() == theirs.config.to_diff_dict()
    assert ours.config._attn_implementation == theirs.config._attn_implementation


def edit_config(folder, edit):
    config = json.loads((folder / "config.json").read_text())
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("cls", [AutoModelForCausalLM, LlamaForCausalLM])
@pytest.mark.parametrize(
    "keywords",
    [{}, {"dtype": "auto"}, {"dtype": torch.float32}, {"device_map": "cpu"}, {"device_map": "auto"}]
    + [{"attn_implementation": "eager", "rms_norm_eps": 0.5}, {"use_cache": False, "local_files_only": True}],
    ids=str,
)
def test_keywords_work_as_from_a_folder(cls, keywords):
    folder = save_small()
    ours = tensormount.from_pretrained(cls, packed(folder), **keywords)
    assert_same(ours, cls.from_pretrained(folder, **keywords))
    assert ours.lm_head.weight is ours.model.embed_tokens.weight and ours.name_or_path.endswith("m.tmpack")


def test_the_type_and_the_generation_settings_may_be_missing_from_their_files():
    folder = save_small()
    edit_config(folder, lambda config: (config.pop("dtype"), config.update(eos_token_id=9)))
    (folder / "generation_config.json").unlink()
    ours = tensormount.from_pretrained(AutoModelForCausalLM, packed(folder))
    assert_same(ours, AutoModelForCausalLM.from_pretrained(folder))
    assert ours.dtype == torch.bfloat16 and ours.generation_config.eos_token_id == 9


def test_experts_are_fused_as_from_a_folder_and_layers_may_be_offloaded():
    folder = save_small(config=transformers.MixtralConfig(**SMALL, num_key_value_heads=2, num_local_experts=3))
    theirs = AutoModelForCausalLM.from_pretrained(folder)
    assert_same(tensormount.from_pretrained(AutoModelForCausalLM, packed(folder)), theirs)
    places = {"model.layers.0": "cpu", "model.layers.1": "disk", "lm_head": "cpu"}
    places |= {f"model.{part}": "cpu" for part in ("embed_tokens", "norm", "rotary_emb")}
    assert_same(
        tensormount.from_pretrained(AutoModelForCausalLM, "m.tmpack", device_map=places, offload_folder="o"), theirs
    )


def test_a_distributed_checkpoint_and_a_computed_model():
    import peft

    folder = save_small()
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    write_dcp("step", {f"trainer.{name}": weight.numpy() for name, weight in plain.state_dict().items()}, (2,))
    for name in ("config.json", "generation_config.json"):
        shutil.copy(folder / name, "step")
    with pytest.raises(tensormount.AbsentError, match="strip_prefix"):
        tensormount.from_pretrained(AutoModelForCausalLM, "step")
    options = {"strip_prefix": "trainer."}
    assert_same(tensormount.from_pretrained(AutoModelForCausalLM, "step", options=options, dtype="float32"), plain)

    adapted = peft.get_peft_model(plain, peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False))
    adapted.save_pretrained("adapter")
    ours = tensormount.from_pretrained(
        AutoModelForCausalLM, "step", options="strip_prefix=trainer.,lora=adapter,assume=right_base", dtype="float32"
    )
    torch.testing.assert_close(ours(TOKENS).logits, adapted.merge_and_unload()(TOKENS).logits)
    with pytest.raises(tensormount.UnsupportedError, match="adapter"):
        tensormount.from_pretrained(AutoModelForCausalLM, "adapter")


def test_no_weight_is_ever_random():
    pack = packed(save_small())
    with pytest.raises(tensormount.AbsentError, match="model.norm.weight"):
        tensormount.from_pretrained(AutoModelForCausalLM, pack, options={"drop": "model.norm.*"})
    with pytest.raises(tensormount.AbsentError, match="score.weight"):
        tensormount.from_pretrained(transformers.AutoModelForSequenceClassification, pack)
    with pytest.raises(tensormount.AbsentError, match="mlp"):
        tensormount.from_pretrained(AutoModelForCausalLM, pack, intermediate_size=8, ignore_mismatched_sizes=True)
    flip_bit(pack, Path(pack).stat().st_size // 2)
    with pytest.raises(tensormount.DamagedError):
        tensormount.from_pretrained(AutoModelForCausalLM, pack)


def test_a_configuration_is_loaded_or_given():
    folder = save_small()
    config = tensormount.from_pretrained(AutoConfig, packed(folder))
    assert config.to_diff_dict() == AutoConfig.from_pretrained(folder).to_diff_dict()
    tensormount.save_file(safetensors.torch.load_file(folder / "model.safetensors"), "bare.tmpack")
    for cls in (AutoModelForCausalLM, transformers.AutoTokenizer):
        with pytest.raises(tensormount.AbsentError, match="it has no config"):
            tensormount.from_pretrained(cls, "bare.tmpack")
    ours = tensormount.from_pretrained(AutoModelForCausalLM, "bare.tmpack", config=config)
    assert torch.equal(ours(TOKENS).logits, AutoModelForCausalLM.from_pretrained(folder)(TOKENS).logits)


def test_a_models_own_code_runs_only_if_it_is_trusted(monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(Path("modules").absolute()))
    folder = save_small()
    (folder / "own.py").write_text("from transformers import LlamaForCausalLM\nclass Own(LlamaForCausalLM): pass\n")
    edit_config(folder, lambda config: config.update(auto_map={"AutoModelForCausalLM": "own.Own"}))
    assert type(tensormount.from_pretrained(AutoModelForCausalLM, packed(folder))) is LlamaForCausalLM
    assert type(tensormount.from_pretrained(AutoModelForCausalLM, "m.tmpack", trust_remote_code=True)).__name__ == "Own"


def test_save_file_writes_the_bytes_that_safetensors_does():
    kinds = [torch.bfloat16, torch.float32, torch.int64, torch.bool, torch.float8_e4m3fn]
    tensors = {str(kind): torch.arange(12).reshape(3, 4).to(kind) for kind in kinds}
    tensors |= {"scalar": torch.tensor(2.0), "empty": torch.empty(0, 3), "trained": torch.nn.Parameter(torch.ones(2))}
    tensors |= {"pairs": torch.arange(12, dtype=torch.uint8).reshape(3, 4).view(torch.float4_e2m1fn_x2)}
    views = {"transposed": tensors["torch.float32"].T, "negated": torch._neg_view(tensors["torch.float32"])[1:]}
    tensormount.save_file(tensors | views, "m.tmpack", {"format": "pt"})
    run("extract", "m.tmpack", "files/model.safetensors", "ours")
    copies = {name: view.resolve_neg().contiguous() for name, view in views.items()}
    assert safetensors.torch.save(safetensors.torch.load_file("ours")) == safetensors.torch.save(tensors | copies)
    assert tensormount.open("m.tmpack")["torch.bfloat16"].torch(1, dtype=torch.float64, device="cpu").tolist() == [
        4,
        5,
        6,
        7,
    ]


def test_save_file_refuses_a_tensor_whose_values_are_elsewhere():
    freed = torch.ones(100)
    freed.untyped_storage().resize_(0)
    for tensor in [torch.ones(2, device="meta"), torch.eye(2).to_sparse(), freed]:
        with pytest.raises(tensormount.UsageError, match="tensor 'w'"):
            tensormount.save_file({"w": tensor}, "m.tmpack")


def save_tokenizer(folder, template):
    from tokenizers import Tokenizer, models

    core = Tokenizer(models.WordLevel({"a": 0, str(folder): 1}, unk_token="a"))
    transformers.TokenizersBackend(tokenizer_object=core, chat_template=template).save_pretrained(folder)


def test_side_files_come_from_the_chosen_folder_alone():
    save_tokenizer(save_small("run"), {"default": "root", "tools": "root's tools"})
    (save_small("run/step") / "generation_config.json").unlink()
    save_tokenizer("run/step", "step")
    save_tokenizer("run/alone", "alone")
    save_small("run/bare")
    for source in ("run", packed("run")):
        for folder in ("", "step", "alone"):
            options = {"model": folder or None}
            ours = tensormount.from_pretrained(transformers.AutoTokenizer, source, options=options)
            theirs = transformers.AutoTokenizer.from_pretrained(Path("run", folder))
            assert (ours.chat_template, ours.get_vocab()) == (theirs.chat_template, theirs.get_vocab())
        ours = tensormount.from_pretrained(AutoModelForCausalLM, source, options={"model": "step"})
        assert_same(ours, AutoModelForCausalLM.from_pretrained("run/step"))
        with pytest.raises(ValueError, match="tokenizer"):
            tensormount.from_pretrained(transformers.AutoTokenizer, source, options={"model": "bare"})


def test_an_adapters_tokenizer_takes_nothing_from_the_bases():
    import peft

    save_tokenizer(save_small(), {"default": "base", "tools": "base's tools"})
    adapted = peft.get_peft_model(AutoModelForCausalLM.from_pretrained("m"), peft.LoraConfig(target_modules=["q_proj"]))
    adapted.save_pretrained("adapter")
    save_tokenizer("adapter", None)
    assert (
        tensormount.from_pretrained(transformers.AutoTokenizer, "m", options={"lora": "adapter"}).chat_template is None
    )


def test_other_weights_than_the_usual_are_never_passed_over():
    folder = save_small()
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    safetensors.torch.save_file({name: 2 * one for name, one in weights.items()}, folder / "ema.safetensors")
    edit_config(folder, lambda config: config.update(transformers_weights="ema.safetensors"))
    for keywords in ({}, {"use_safetensors": False}):
        with pytest.raises(tensormount.UsageError):
            tensormount.from_pretrained(AutoModelForCausalLM, folder, **keywords)
    ours = tensormount.from_pretrained(AutoModelForCausalLM, folder, options={"model": "ema.safetensors"})
    assert_same(ours, AutoModelForCausalLM.from_pretrained(folder))
