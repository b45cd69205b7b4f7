"""Writes a small safetensors model with seeded random weights, for scripts/demo."""

import json
import math
import random
import struct
import sys
from pathlib import Path

SHAPES = {"embedding.weight": [1000, 128]} | {
    f"layers.{layer}.{name}": shape
    for layer in range(4)
    for name, shape in {"attention.weight": [384, 128], "mlp.weight": [512, 128], "norm.bias": [128]}.items()
}


def main(destination: Path) -> None:
    generator = random.Random(1)
    header: dict[str, object] = {"__metadata__": {"description": "random weights for the demo\n"}}
    data = bytearray()
    for name, shape in SHAPES.items():
        values = [round(generator.gauss(0, 0.02), 3) for _ in range(math.prod(shape))]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * len(values)]}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    destination.write_bytes(struct.pack("<Q", len(text)) + text + data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
