"""Models that llama.cpp runs."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np


def write_llama(path, width=256, tokens=300):
    """A small llama with seeded weights and a vocabulary of bytes."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(128)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(width)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_chat_template("{{ messages[0].content }}")
    writer.add_token_list(
        ["<unk>", "<s>", "</s>", *(f"<0x{i:02X}>" for i in range(256)), *(f"w{i}" for i in range(tokens - 259))]
    )
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (tokens - 259))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", random.normal(0, 0.2, (width, width)).astype("f2"))
    for name in ("token_embd", "output"):
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.2, (tokens, width)).astype("f2"))
    for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, "f4"))
    finish(writer)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_vocabulary(writer, folder, splitter):
    tokenizer = json.loads(Path(folder, "tokenizer.json").read_text())
    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special else 1 for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )


def add_weight(writer, name, tensor):
    """Matrices as BF16, and the rest as F32."""
    if tensor.dim() == 1 or "position" in name:
        writer.add_tensor(name, tensor.float().numpy())
    else:
        import torch

        stored = tensor.bfloat16().contiguous().view(torch.uint8).numpy()
        writer.add_tensor(name, stored, raw_dtype=gguf.GGMLQuantizationType.BF16)


def convert(folder, path):
    """A Hub download of a Llama or GPT-2 model, with its matrices laid out as llama.cpp's own converter has them."""
    from safetensors.torch import load_file

    config = json.loads(Path(folder, "config.json").read_text())
    is_llama = config["model_type"] == "llama"
    writer = gguf.GGUFWriter(path, config["model_type"])
    if is_llama:
        layers, width, inner = config["num_hidden_layers"], config["hidden_size"], config["intermediate_size"]
        heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
        writer.add_head_count_kv(heads["k_proj"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config["rope_theta"])
    else:
        layers, width, inner, heads = config["n_layer"], config["n_embd"], 4 * config["n_embd"], {}
        writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_context_length(1024)
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(heads["q_proj"] if is_llama else config["n_head"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    add_vocabulary(writer, folder, "smollm" if is_llama else "gpt-2")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPT2, layers)
    for name, tensor in load_file(Path(folder, "model.safetensors")).items():
        module = name.split(".")[-2]
        if module in heads:
            tensor = tensor.reshape(heads[module], 2, -1, width).swapaxes(1, 2).reshape(tensor.shape)
        elif module in ("c_attn", "c_proj", "c_fc"):
            tensor = tensor.t()
        if module != "attn":  # That is GPT-2's mask.
            add_weight(writer, names.get_name(name, try_suffixes=(".weight", ".bias")), tensor)
    finish(writer)
    return Path(path)


def importance_matrix(model, text, path):
    options = ["-m", model, "-f", text, "-o", path, "-c", "256", "--chunks", "2", "--no-ppl"]
    subprocess.run(["llama-imatrix", *options], capture_output=True, check=True)
    return path


def quantise(model, path, kind, *options):
    subprocess.run(["llama-quantize", *options, model, path, kind], capture_output=True, check=True)
    return Path(path)


def generate(path, tokens=120):
    options = ["-p", "Once", "-n", str(tokens), "--temp", "0", "--ignore-eos", "-no-cnv", "-t", "1"]
    text = subprocess.run(["llama-completion", "-m", path, *options], capture_output=True, check=True).stdout
    return text[:90]  # Its logger may drop the last tokens as it exits.
