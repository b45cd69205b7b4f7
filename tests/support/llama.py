"""A model that llama.cpp runs."""

import subprocess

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
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def generate(path):
    options = ["-p", "Once", "-n", "120", "--temp", "0", "--ignore-eos", "-no-cnv", "-t", "1"]
    text = subprocess.run(["llama-completion", "-m", path, *options], capture_output=True, check=True).stdout
    return text[:90]  # Its logger may drop the last tokens as it exits.
