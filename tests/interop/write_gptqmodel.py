"""Saves GPTQModel's FP8 layers, and beside each the weight that it gives back. Importing it patches transformers and
safetensors, so this is a process of its own."""

from pathlib import Path

import torch
from gptqmodel.nn_modules.qlinear.fp8 import TorchFP8Linear
from gptqmodel.quantization.config import FP8Config
from safetensors.torch import save_file

torch.manual_seed(0)
for method, kind, block in [("tensor", "e4m3fn", None), ("row", "e5m2", None), ("block", "e4m3fn", [16, 32])]:
    settings = FP8Config(format=f"float8_{kind}", weight_scale_method=method, weight_block_size=block)
    layer = TorchFP8Linear(8, -1, True, False, 96, 48, **settings.quant_linear_init_kwargs())
    layer.pack(torch.nn.Linear(96, 48, bias=False), None, None)
    Path(method).mkdir()
    settings.save_pretrained(method)
    save_file(layer.state_dict(prefix="m."), f"{method}/model.safetensors")
    torch.save({"m.weight": layer.dequantize_weight().T}, f"{method}.expected")
