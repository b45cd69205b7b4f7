"""Real models in their other forms. Every file is alone in a folder, and has a name of its own."""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import torch
from safetensors.torch import load_file, save_file
from support.llama import convert, importance_matrix, quantise
from support.trainers import launch, train_with_zero

from benchmark import inputs
from benchmark.families import model_file
from benchmark.inputs import FOLDER, made

DISTILGPT2 = "distilbert/distilgpt2"
Tensors = dict[str, torch.Tensor]


def made_alone(name: str, make: Callable[[Path], object]) -> Path:
    def make_folder(folder: Path) -> None:
        folder.mkdir()
        make(folder / name)

    return made(Path(name).stem, make_folder) / name


def changed(model: Path, label: str, change: Callable[[Tensors], Tensors]) -> Path:
    return made_alone(f"{model.stem}-{label}.safetensors", lambda path: save_file(change(load_file(model)), path))


def smol() -> Path:
    return model_file("instruct", inputs.snapshot(inputs.SMOL))


def distilgpt2() -> Path:
    """Without its six equal masks, which would flatter a pack."""

    def make(path: Path) -> None:
        tensors = load_file(inputs.snapshot(DISTILGPT2) / "model.safetensors")
        save_file({name: tensor for name, tensor in tensors.items() if not name.endswith(".attn.bias")}, path)

    return made_alone("distilgpt2-F32.safetensors", make)


def as_gguf(model: str) -> Path:
    return made_alone(f"{model.split('/')[1]}-BF16.gguf", partial(convert, inputs.snapshot(model)))


def quantised(model: str, kind: str, is_weighted: bool = False) -> Path:
    """Every matrix of distilgpt2 gets that very type. SmolLM2 gets llama.cpp's usual mixture."""
    source, name = as_gguf(model), model.split("/")[1]
    options: list[object] = ["--pure"] if model == DISTILGPT2 else []
    if is_weighted:
        text = made("manual.txt", lambda path: path.write_text("\n".join(topics.values())[:20_000]))
        options += ["--imatrix", made(f"{name}-importance.gguf", partial(importance_matrix, source, text))]
    label = f"{kind}-weighted" if is_weighted else kind
    return made_alone(f"{name}-{label}.gguf", lambda path: quantise(source, path, kind, *options))


def ten_times_smol() -> tuple[Path, Path]:
    """As BF16 and as Q8_0. Each copy of a layer has its columns rolled further, so no two tensors are equal."""
    snapshot, copies = inputs.snapshot(inputs.SMOL), 13  # The embedding is not repeated.
    config = json.loads((snapshot / "config.json").read_text())
    layers = config["num_hidden_layers"]

    def repeat(tensors: Tensors) -> Tensors:
        repeated = dict(tensors)
        for name, tensor in tensors.items():
            if name.startswith("model.layers."):
                layer, rest = name.removeprefix("model.layers.").split(".", 1)
                for copy in range(1, copies):
                    repeated[f"model.layers.{copy * layers + int(layer)}.{rest}"] = tensor.roll(copy, -1)
        return repeated

    def make_quantised(path: Path) -> None:
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            Path(folder, "config.json").write_text(json.dumps(config | {"num_hidden_layers": copies * layers}))
            Path(folder, "model.safetensors").symlink_to(model)
            shutil.copy(snapshot / "tokenizer.json", folder)
            quantise(convert(folder, Path(folder, "model.gguf")), path, "Q8_0")

    model = changed(smol(), "ten-times", repeat)
    return model, made_alone("ten-times-Q8_0.gguf", make_quantised)


def mirrored(tensors: Tensors) -> Tensors:
    """The same names, types, shapes and values, but no relative."""
    return {name: tensor.flip(-1).contiguous() for name, tensor in tensors.items()}


def cast(dtype: torch.dtype, tensors: Tensors) -> Tensors:
    return {name: tensor.to(dtype) for name, tensor in tensors.items()}


def fused(tensors: Tensors) -> Tensors:
    """Only the joined matrices, as Phi-3 and vLLM have them."""
    joined = {}
    for whole, parts in {"qkv_proj": ["q_proj", "k_proj", "v_proj"], "gate_up_proj": ["gate_proj", "up_proj"]}.items():
        for name in tensors:
            if parts[0] in name:
                matrices = [tensors[name.replace(parts[0], part)] for part in parts]
                joined[name.replace(parts[0], whole)] = torch.cat(matrices)
    return joined


def grown(tensors: Tensors) -> Tensors:
    """Only the embedding, with eight new tokens."""
    name = "model.embed_tokens.weight"
    rows = torch.randn(8, tensors[name].shape[1], generator=torch.Generator().manual_seed(0)) / 50
    return {name: torch.cat([tensors[name], rows.to(tensors[name].dtype)])}


def as_fp8(preset: str, tensors: Tensors) -> Tensors:
    """Only the linear layers, with the scales and codes that compressed-tensors gives them."""
    from compressed_tensors import quantization  # type: ignore[import-not-found]

    arguments, stored = quantization.preset_name_to_scheme(preset, ["Linear"]).weights, {}
    for name, weight in tensors.items():
        if name.endswith("_proj.weight"):
            rows, columns = arguments.block_structure or (1, weight.shape[1])
            padded = torch.nn.functional.pad(weight, (0, -weight.shape[1] % columns, 0, -weight.shape[0] % rows))
            blocks = padded.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
            scale, zero = quantization.utils.calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), arguments)
            stored[name] = quantization.quantize(weight, scale, zero, arguments, torch.float8_e4m3fn).contiguous()
            stored[f"{name}_scale"] = scale
    return stored


def zero_checkpoint() -> tuple[Path, Path]:
    """Of distilgpt2, from ZeRO 2 on two ranks: a folder of the files that hold its masters, and its BF16 weights."""
    saved = made("distilgpt2-zero", partial(launch, 2, train_with_zero, arguments=[inputs.snapshot(DISTILGPT2), 2]))

    def link_masters(folder: Path) -> None:
        folder.mkdir()
        for path in saved.glob("step-1/*_optim_states.pt"):
            (folder / path.name).hardlink_to(path)

    weights = saved / "step-1/mp_rank_00_model_states.pt"
    return made("zero-masters", link_masters), made_alone("zero-weights.pt", lambda path: path.hardlink_to(weights))
