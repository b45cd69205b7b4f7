"""What we write, in llama.cpp and the gguf package; and a GGUF against the Hub model that transformers makes of it."""

import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import transformers
from support.llama import generate, write_llama
from support.models import weights, write_safetensors
from support.tool import cat, report, run
from transformers.modeling_gguf_pytorch_utils import load_gguf_checkpoint


@pytest.fixture
def quantised():
    write_llama("plain.gguf")
    subprocess.run(["llama-quantize", "plain.gguf", "m.gguf", "Q4_K_M", "1"], check=True, capture_output=True)
    return Path("m.gguf")


def chat(path):
    options = ["--jinja", "-cnv", "-st", "-p", "Once", "-n", "1", "--verbose-prompt", "--special", "-t", "1"]
    result = subprocess.run(["llama-completion", "-m", path, *options], capture_output=True, check=True, input=b"")
    return result.stdout + result.stderr


def test_llama_cpp_uses_a_changed_chat_template(mount, quantised):
    Path("template").write_text("{% for m in messages %}MARK{{ 6 * 7 }}{{ m.content }}{% endfor %}")
    edited = mount(quantised, "set=tokenizer.chat_template:@template,cache_dir=cache") / "views/gguf/model.gguf"
    assert b"MARK42Once" in chat(edited) and b"MARK" not in chat(quantised)
    assert generate(edited) == generate(quantised)
    assert sum(path.stat().st_blocks for path in Path("cache").rglob("*")) * 512 < quantised.stat().st_size / 4


def test_every_way_back_gives_the_same_bytes(quantised):
    subprocess.run(["llama-gguf-split", "--split-max-tensors", "5", quantised, "part"], check=True, capture_output=True)
    run("extract", quantised, ".", "tree")
    for source, options in [(quantised, ""), (quantised, "only=*"), ("part-00002-of-00003.gguf", ""), ("tree", "")]:
        run("convert", source, "back.gguf", "--force", "-o", options)
        assert Path("back.gguf").read_bytes() == quantised.read_bytes(), source


def test_llama_cpp_runs_the_dequantised_model(mount, quantised):
    view = mount(quantised, "dequantize=f16") / "views/gguf/model.gguf"
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(quantised).tensors}
    for tensor in gguf.GGUFReader(view).tensors:
        expected = gguf.dequantize(stored[tensor.name].data, stored[tensor.name].tensor_type)
        assert np.array_equal(tensor.data, expected.astype("f2" if expected.ndim == 2 else "f4"))
    assert len(generate(view)) == 90


def test_the_gguf_package_reads_any_model_and_new_entries():
    arrays = weights()
    run("convert", write_safetensors("m", arrays, {"note": "7"}), "m.gguf")
    Path("edited").write_bytes(cat("m.gguf", "views/gguf/model.gguf", "-o", r"set=a:7,set=b:[0.5\,1],set=c:true"))
    reader = gguf.GGUFReader("edited")
    assert [reader.fields[key].contents() for key in ["note", "a", "b", "c"]] == ["7", 7, [0.5, 1], True]
    assert all(np.array_equal(tensor.data, arrays.pop(tensor.name)) for tensor in reader.tensors) and not arrays


ATTENTION = {"attn_q": (32, 32), "attn_k": (16, 32), "attn_v": (16, 32), "attn_output": (32, 32)}
MLP = {"ffn_gate": (64, 32), "ffn_up": (64, 32), "ffn_down": (32, 64)}
NORMS = {"attn_norm": (32,), "ffn_norm": (32,)}
BIASES = {"attn_q.bias": (32,), "attn_k.bias": (16,), "attn_v.bias": (16,)}
EXPERTS = 60  # The loader takes no other number.
LAYERS = {
    "llama": ATTENTION | MLP | NORMS,
    "qwen2": ATTENTION | MLP | NORMS | BIASES,
    "qwen3": ATTENTION | MLP | NORMS | {"attn_q_norm": (8,), "attn_k_norm": (8,)},
    "gemma2": ATTENTION | MLP | NORMS | {"post_attention_norm": (32,), "post_ffw_norm": (32,)},
    "phi3": NORMS | {"attn_qkv": (64, 32), "attn_output": (32, 32), "ffn_up": (128, 32), "ffn_down": (32, 64)},
    "qwen2moe": ATTENTION
    | NORMS
    | BIASES
    | {f"{name}_exps": (EXPERTS, *shape) for name, shape in MLP.items()}
    | {f"{name}_shexp": shape for name, shape in MLP.items()}
    | {"ffn_gate_inp": (EXPERTS, 32), "ffn_gate_inp_shexp": (32,)},
}


def write_decoder(path, family, quantise=""):
    writer, random = gguf.GGUFWriter(path, family), np.random.default_rng(0)
    writer.add_name("tiny")
    writer.add_block_count(2)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(64)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_vocab_size(40)
    shapes = {f"blk.{layer}.{name}": shape for layer in range(2) for name, shape in LAYERS[family].items()}
    for name, shape in (shapes | {"token_embd": (40, 32), "output_norm": (32,)}).items():
        kind = gguf.GGMLQuantizationType.Q4_0 if name == quantise else gguf.GGMLQuantizationType.F32
        values = gguf.quantize(random.integers(-999, 999, shape).astype("f4") / 1024, kind)
        writer.add_tensor(name if name.endswith("bias") else f"{name}.weight", values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("family", LAYERS)
def test_diff_pairs_a_gguf_with_its_hub_model(family):
    write_decoder("m.gguf", family)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 40, "pad_token_id": 0}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "num_experts": EXPERTS}
    sizes |= {"moe_intermediate_size": 64, "shared_expert_intermediate_size": 64}
    config = transformers.AutoConfig.for_model(family.replace("moe", "_moe"), **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    tensors = load_gguf_checkpoint("m.gguf", True, model)["tensors"]
    assert tensors.keys() == model.state_dict().keys() - {"lm_head.weight"}
    # Saving gives fused experts their names on the Hub again.
    model.save_pretrained("saved", state_dict={name: tensor.contiguous() for name, tensor in tensors.items()})
    Path("saved/model.safetensors").rename("hub")
    assert report("diff", "hub", "m.gguf", "--ignore-metadata")["equal_tensors"] == len(report("ls", "hub")["tensors"])

    if family == "llama":
        write_decoder("hurt.gguf", family, "blk.1.attn_k")
        (hurt,) = report("diff", "hurt.gguf", "hub", status=1)["tensors"]
        assert hurt["name"] == "model.layers.1.self_attn.k_proj.weight" and 0 < hurt["values"]["relative_error"] < 0.1
