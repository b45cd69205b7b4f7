"""Dequantising against plain FUSE, and merging an adapter against PEFT."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from benchmark.case import PLAIN_FUSE, Case, Measure, seconds
from benchmark.inputs import FOLDER, SMOL, made, run, snapshot, weights
from benchmark.reading import Mount, ours, preload, rate, settle

MERGED = FOLDER / "merged"
# One layer of Llama 3 8B, whose matrices are too large for any processor's cache.
SHAPES = {"q": (4096, 4096), "k": (1024, 4096), "v": (1024, 4096), "o": (4096, 4096)}
SHAPES |= {"gate": (14336, 4096), "up": (14336, 4096), "down": (4096, 14336)}
# It times only the work, and so not the start of Python and its imports.
PEFT_SCRIPT = """
import os, sys, time
from peft import PeftModel
from transformers import LlamaForCausalLM
start = time.perf_counter()
base = LlamaForCausalLM.from_pretrained(sys.argv[1], dtype="auto")
PeftModel.from_pretrained(base, sys.argv[2]).merge_and_unload().save_pretrained(sys.argv[3])
os.sync()
print(time.perf_counter() - start)
"""

# From a weight, the tensors that are stored and the values that they stand for.
Quantiser = Callable[[torch.Tensor], tuple[dict[str, torch.Tensor], torch.Tensor]]


def as_fp8(weight: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    blocks = weight.unflatten(1, (-1, 128)).unflatten(0, (-1, 128))
    scales = blocks.abs().amax((1, 3), keepdim=True) / 448
    codes = (blocks / scales).to(torch.float8_e4m3fn)
    stored = {"weight": codes.reshape(weight.shape), "weight_scale_inv": scales.squeeze()}
    return stored, (codes.float() * scales).bfloat16()


def as_gptq(weight: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    groups = weight.unflatten(1, (-1, 128))
    scales = (groups.abs().amax(2, keepdim=True) / 7).half()
    codes = ((groups / scales).round() + 8).to(torch.uint8)
    stored = {
        "qweight": (codes[..., ::2] | codes[..., 1::2] << 4).flatten(1).view(torch.int32).T,
        "qzeros": torch.full((groups.shape[1], len(weight) // 8), 0x77777777, dtype=torch.int32),
        "scales": scales.squeeze().T,
        "g_idx": torch.arange(weight.shape[1], dtype=torch.int32) // 128,
    }
    return stored, (codes.half() - 8) * scales


def write_quantised(quantise: Quantiser, config: dict[str, object], folder: Path) -> None:
    """Real values, poured into those shapes. expected/ has a file for each weight."""
    values = torch.cat([tensor.flatten() for tensor in load_file(weights("bf16")).values()])
    (folder / "expected").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    tensors: dict[str, torch.Tensor] = {}
    for name, (rows, columns) in SHAPES.items():
        stored, expected = quantise(values[: rows * columns].view(rows, columns).float())
        values = values[rows * columns :]
        tensors |= {f"{name}.{part}": tensor.contiguous() for part, tensor in stored.items()}
        expected.view(torch.uint8).numpy().tofile(folder / "expected" / f"{name}.weight")
    save_file(tensors, folder / "model.safetensors")


def write_adapter(folder: Path) -> None:
    config = LoraConfig(r=16, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(snapshot(SMOL)), config).save_pretrained(str(folder))


def merge_command(adapter: Path) -> list[object]:
    run("rm", "-rf", MERGED)
    preload(snapshot(SMOL))
    return ["tensormount", "convert", snapshot(SMOL), MERGED, "--to", "safetensors", "-o", f"lora={adapter}"]


def merge_seconds(adapter: Path) -> float:
    return seconds(partial(run, *merge_command(adapter)))


def merge_memory(adapter: Path) -> float:
    command = list(map(str, ["time", "-f", "%M", *merge_command(adapter)]))
    return int(subprocess.run(command, capture_output=True, check=True).stderr.split()[-1]) / 1024


def peft_seconds(adapter: Path) -> float:
    run("rm", "-rf", MERGED)
    settle()
    return float(
        subprocess.check_output([sys.executable, "-c", PEFT_SCRIPT, snapshot(SMOL), adapter, MERGED]).split()[-1]
    )


def computed_cases() -> list[Case]:
    cases = []
    for name, quantise, dtype, settings in [
        ("FP8", as_fp8, "bfloat16", {"quant_method": "fp8", "weight_block_size": [128, 128]}),
        ("GPTQ", as_gptq, "float16", {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True}),
    ]:
        config: dict[str, object] = {"torch_dtype": dtype, "quantization_config": settings}
        folder = made(name, partial(write_quantised, quantise, config))
        expected = folder / "expected"
        ceiling: dict[str, Measure] = {PLAIN_FUSE: partial(rate, Mount(("ceiling", expected), expected))}
        cases.append(
            Case(
                f"reading {name} with -o dequantize",
                partial(rate, ours(folder, expected, "dequantize")),
                "GB/s",
                ceiling,
                0.75,
            )
        )
    adapter = made("adapter", write_adapter)
    peft: dict[str, Measure] = {"PEFT": partial(peft_seconds, adapter)}
    return [
        *cases,
        Case("merging a rank-16 adapter with convert", partial(merge_seconds, adapter), "s", peft, 0.5),
        Case("peak memory of that merge", partial(merge_memory, adapter), "MiB", {}, 300),
    ]
