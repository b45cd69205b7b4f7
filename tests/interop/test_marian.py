"""Marian itself, with a tiny model that it trains to write its input in capitals."""

import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.models import served
from support.tool import PROJECT, report, run, tensors_of

PORTABLE = ["intgemm8", "intgemm16"]
FOR_ONE_PROCESSOR = [
    "intgemm8ssse3",
    "intgemm8avx2",
    "intgemm8avx512",
    "intgemm8avx512vnni",
    "intgemm16sse2",
    "intgemm16avx2",
    "intgemm16avx512",
    "packed16",
    "packed8avx2",
    "packed8avx512",
]


def marian(command, text=None):
    program = PROJECT / "build/frameworks/bin/pymarian"
    return subprocess.run([program, *command.split()], input=text, capture_output=True, text=True, check=True).stdout


def translate(model):
    return marian(f"decode -m {model} -v s.yml t.yml --cpu-threads 1 -w 64 --n-best", "a b c\nh g\n")


@pytest.fixture
def arrays():
    generator = random.Random(0)
    text = "".join(" ".join(generator.choices("abcdefghijklmn", k=generator.randint(2, 5))) + "\n" for _ in range(600))
    Path("source").write_text(text)
    Path("target").write_text(text.upper())
    marian(
        "train --type transformer --train-sets source target --vocabs s.yml t.yml --model m.npz --dim-emb 64 "
        "--dim-vocabs 16 16 --transformer-heads 2 --transformer-dim-ffn 64 --enc-depth 1 --dec-depth 1 --after 300u "
        "--mini-batch 32 --learn-rate 0.003 --cpu-threads 1 --workspace 64 --seed 1"
    )
    return {name: one for name, one in np.load("m.npz").items() if not name.startswith("special:")}


def test_it_translates_with_what_we_write_and_serve(arrays, mount):
    expected = translate("m.npz")
    assert "A B C" in expected
    assert mount("m.npz").tensors() == served(arrays)
    run("convert", "m.npz", "ours.bin", "--to", "marian")
    run("pack", "ours.bin", "ours.tmpack")
    assert translate(mount("ours.tmpack") / "files/ours.bin") == expected
    assert "crashes" in run("convert", "m.npz", "half.bin", "--to", "marian", "--dtype", "f16").stderr


def test_each_type_that_it_writes_is_read_and_written_back(arrays):
    for kind in ["float32", *PORTABLE, *FOR_ONE_PROCESSOR]:
        written = subprocess.run(
            [PROJECT / "build/frameworks/bin/pymarian", "convert", "-f", "m.npz", "-t", f"{kind}.bin", "-g", kind],
            capture_output=True,
            text=True,
        )
        if written.returncode != 0 and "avx512" in kind:  # It packs with that processor's own instructions.
            continue
        assert written.returncode == 0, written.stderr
        index = report("ls", f"{kind}.bin")["tensors"]
        assert {one["name"]: one["shape"] for one in index} == {name: list(one.shape) for name, one in arrays.items()}
        assert {one["dtype"] for one in index} == {"F32", kind.replace("float32", "F32")}
        run("convert", f"{kind}.bin", "again.bin", "--to", "marian", "--force")
        # Its padding is whatever was in memory.
        assert report("diff", "again.bin", f"{kind}.bin")["equal"]
        assert Path("again.bin").stat().st_size == Path(f"{kind}.bin").stat().st_size
    assert tensors_of("float32.bin") == served(arrays)
    for kind in PORTABLE:
        steps = {one["name"]: 1 / one.get("multiplier", np.inf) for one in report("ls", f"{kind}.bin")["tensors"]}
        for name, (_, shape, data) in tensors_of(f"{kind}.bin", "-o", "dequantize=f32").items():
            assert np.abs(np.frombuffer(data, "f4").reshape(shape) - arrays[name]).max() <= 0.501 * steps[name], name


# It has codes for float16 and float64 too, and aborts on them.
@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4"])
def test_it_reads_each_plain_type_that_we_write(kind):
    values = {"counts": np.arange(24, dtype=kind).reshape(4, 6)}
    np.savez("m.npz", **values, **{"special:model.yml": np.frombuffer(b"type: s2s\n\0", "i1")})
    run("convert", "m.npz", "ours.bin", "--to", "marian")
    marian("convert -f ours.bin -t theirs.bin")
    assert tensors_of("theirs.bin") == served(values)
