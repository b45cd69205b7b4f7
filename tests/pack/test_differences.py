"""What a relative costs, and that it comes back exactly."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.models import weights, write_safetensors, write_sharded
from support.pack_reader import COPY, FAST_DIFFERENCE, Reader
from support.packs import bf16, files_of, pack_model, restored, tuned
from support.tool import report, run
from support.writers import gguf_header, torch_tensor, write_torch

NORMAL, NOISE = np.random.default_rng(0).normal(0, 0.02, (2, 140_000))
BASE = weights(3, 200, 200)
STEPS = 30


def top_byte(name, array):
    return name, [len(array)], (array.astype("f2").view("u2") >> 8).astype("u1").tobytes()


def scaled(kind, scale, offset=0):
    return lambda array: (array * scale + offset).astype(kind)


# {name: (conversion, step)}
TYPES = {
    "F64": (scaled("f8", 1), 1e-9),
    "F32": (scaled("f4", 1), 1e-4),
    "F16": (scaled("f2", 1), 1e-2),
    "BF16": (bf16, 1e-2),
    "widened": (lambda array: array.astype("f2").astype("f4"), 1e-2),
    "F8_E5M2": (lambda array: top_byte("F8_E5M2", array), 1e-2),
    "F8_E4M3": (lambda array: top_byte("F8_E4M3", array), 1e-2),
    "C64": (lambda array: array.astype("f4").view("c8"), 1e-4),
    "I8": (scaled("i1", 1000), 1e-2),
    "U8": (scaled("u1", 1000, 128), 1e-2),
    "I16": (scaled("i2", 1e5), 1e-3),
    "I32": (scaled("i4", 1e9), 1e-5),
    "U64": (scaled("u8", 1e15, 1e15), 1e-9),
    "BOOL": (lambda array: array > 0, 1e-2),
}


def payload_of(pack):
    return Reader(pack).chunks["stored_size"].sum()


def codings_of(pack, path):
    return [chunk.coding for chunk in Reader(pack).chunks_of(path) if chunk.length >= 16 << 10]


def assert_exact(name):
    expected = {f"{name}.safetensors": Path(f"{name}.safetensors").read_bytes()}
    assert restored(f"{name}.tmpack") == expected == Reader(f"{name}.tmpack").contents()


def training_run():
    arrays = weights(1, 128, 128)
    return [arrays := tuned(arrays, seed) for seed in range(1, STEPS + 1)]


def decoded_for_one_tensor(tree):
    before = tree.status()["blocks_decoded"]
    data = (tree / "tensors/layer.0.weight").read_bytes()
    return data, tree.status()["blocks_decoded"] - before


@pytest.mark.parametrize(("convert", "step"), TYPES.values(), ids=TYPES)
def test_a_fine_tune_of_each_type_costs_its_difference(convert, step):
    base = pack_model("base", {"w": convert(NORMAL)})
    pack = pack_model("tuned", {"w": convert(NORMAL + NOISE * step)}, "--base", base)
    assert payload_of(pack) < 0.65 * payload_of(base)
    assert_exact("tuned")


@pytest.mark.parametrize("kind", ["f2", "f4", "f8"])
def test_odd_values_keep_their_bits(kind):
    limits = np.finfo(kind)
    odd = np.array([0, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, 1], kind)
    bits = np.concatenate([odd, -odd]).view(f"u{odd.itemsize}")
    bits = np.concatenate([bits, ~bits])
    before, after = NORMAL.astype(kind), NORMAL.astype(kind)
    for array, values in zip((before, after), np.meshgrid(bits, bits), strict=True):
        array.view(bits.dtype)[: values.size] = values.ravel()
    pack = pack_model("tuned", {"w": after}, "--base", pack_model("base", {"w": before}))
    assert codings_of(pack, "tuned.safetensors")[0] == FAST_DIFFERENCE
    assert_exact("tuned")


def test_tensors_are_matched_by_content_when_their_names_mislead():
    arrays = {str(seed): weights(1, 100, 100, seed)["layer.0.weight"] for seed in range(10, 22)}
    shuffled = dict(zip(["new", *arrays], reversed(tuned(arrays).values()), strict=False))
    pack = pack_model("tuned", shuffled, "--base", pack_model("base", arrays))
    assert codings_of(pack, "tuned.safetensors") == [FAST_DIFFERENCE] * 12
    assert_exact("tuned")


def test_the_closest_of_several_bases_is_chosen_for_each_tensor():
    far, other = tuned(BASE, 2, 1e-3), weights(1, 150, 150, seed=3)
    bases = {"far": far, "near": BASE, "stranger": weights(3, 200, 200, seed=4), "other": other}
    arguments = [word for name, arrays in bases.items() for word in ("--base", pack_model(name, arrays))]
    pack = pack_model("merged", tuned(BASE) | {"same": other["layer.0.weight"]}, *arguments)
    assert report("info", pack)["bases"] == ["near.tmpack", "other.tmpack"]
    assert codings_of(pack, "merged.safetensors") == [FAST_DIFFERENCE] * 3 + [COPY]
    assert_exact("merged")


def write_pt(path, array):
    write_torch(path, {"w": torch_tensor("0", array.shape, (array.shape[1], 1))}, {"0": array.tobytes()})


def write_gguf(path, array):
    Path(path).write_bytes(gguf_header([(b"w", array.shape, 0, 0)]) + array.tobytes())


@pytest.mark.parametrize("rate", [0, 1e-6], ids=["equal", "tuned"])
@pytest.mark.parametrize(("name", "write"), [("m.pt", write_pt), ("m.npz", np.savez), ("m.gguf", write_gguf)])
def test_relatives_are_found_across_formats(name, write, rate):
    arrays = weights(1, 300, 200)
    os.mkdir("both")
    write(f"both/{name}", *tuned(arrays, rate=rate).values())
    base = pack_model("base", arrays)
    run("pack", "both", "against.tmpack", "--base", base)
    assert restored("against.tmpack") == files_of("both")
    write_safetensors("both/m.safetensors", arrays)
    run("pack", "both", "beside.tmpack")
    assert restored("beside.tmpack") == files_of("both")
    most = (0.6 if rate else 0.05) * payload_of(base)
    assert payload_of("against.tmpack") < most and payload_of("beside.tmpack") < payload_of(base) + most


def test_a_base_may_be_split_differently():
    run("pack", write_sharded("set", BASE, per_shard=1), "base.tmpack")
    assert payload_of(pack_model("tuned", tuned(BASE), "--base", "base.tmpack")) < 0.6 * payload_of("base.tmpack")
    assert_exact("tuned")


def test_a_run_is_coded_against_itself_in_a_shallow_tree(mount):
    os.mkdir("run")
    steps = training_run()
    for number, arrays in enumerate(steps):
        write_safetensors(f"run/step{number}.safetensors", arrays)
    summary = report("pack", "run", "run.tmpack")
    assert summary["stored_bytes"] < 0.55 * summary["bytes"] and not summary["bases"]
    reader = Reader("run.tmpack")
    assert reader.contents() == files_of("run") == restored("run.tmpack")
    costs = [reader.cost(reader.chunks_of(f"step{number}.safetensors")[-1]) for number in range(STEPS)]
    assert costs.count(1) == 1 and max(costs) <= 4
    for number in (costs.index(max(costs)), STEPS - 1):
        data, decoded = decoded_for_one_tensor(mount("run.tmpack", f"cache=off,model=step{number}.safetensors"))
        assert data == steps[number]["layer.0.weight"].tobytes() and decoded <= costs[number]


def test_a_chain_of_packs_stays_shallow_and_small(mount):
    steps, packs = training_run(), []
    for number, arrays in enumerate(steps):
        packs.append(pack_model(f"step{number}", arrays, *(["--base", packs[-1]] if packs else [])))
    for pack in packs[1:]:
        reader = Reader(pack)
        assert reader.contents() == {f"{pack.stem}.safetensors": pack.with_suffix(".safetensors").read_bytes()}
        assert 2 <= max(map(reader.cost, reader.chunks)) <= 4
    data, decoded = decoded_for_one_tensor(mount(packs[-1], "cache=off"))
    assert data == steps[-1]["layer.0.weight"].tobytes() and decoded <= 4


def test_an_unrelated_base_costs_nothing_and_is_not_needed():
    arrays = weights(3, 200, 200, seed=1)
    alone, base = pack_model("a", arrays), pack_model("base", BASE)
    pack = pack_model("b", arrays, "--base", base)
    assert pack.stat().st_size <= 1.001 * alone.stat().st_size
    base.unlink()
    assert_exact("b")


def test_the_bytes_do_not_depend_on_the_threads():
    large = weights(2, 700, 700)
    base = pack_model("base", large)
    os.mkdir("run")
    for seed in (1, 2, 3):
        write_safetensors(f"run/step{seed}", large := tuned(large, seed, 1e-4))
    for threads in (1, 7):
        run("pack", "run", f"{threads}.tmpack", "--base", base, "--parity", 2, "-o", f"threads={threads}")
    assert Path("1.tmpack").read_bytes() == Path("7.tmpack").read_bytes()
    # The frozen pack is too small for several groups of parity.
    reader = Reader("1.tmpack")
    assert reader.root.data_size > 100 << 16 and reader.contents() == files_of("run")
