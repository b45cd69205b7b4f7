"""What another form of the same weights costs, and that it comes back exactly."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import write_zero
from support.damage import snapshot
from support.forms import (
    FLOATS,
    FP8,
    QUANTISERS,
    form,
    forms,
    fp8_forms,
    interleaved,
    model,
    normal,
    rounded,
    through_q8_0,
    write_form,
    write_tensors,
)
from support.pack_reader import COPY, FAST_DIFFERENCE, PREDICTED, Reader
from support.packs import files_of, restored
from support.predicted_reader import TYPE_NAMES, values_of
from support.tool import cat, flip_bit, refusal, report, run
from support.writers import torch_tensor, write_torch

PACK = "p.tmpack"
MODEL = model()
# A file's header, and what a few exact predictions store.
HEADER = 300
# The bits for each weight that a type's scales take in its file.
SCALE_BITS = {"Q8_0": 0.5, "Q4_0": 0.5, "Q4_1": 1, "Q5_0": 0.5, "Q5_1": 1}
SCALE_BITS |= {"Q2_K": 0.625, "Q3_K": 0.4375, "Q4_K": 0.5, "Q5_K": 0.5, "Q6_K": 0.5625}


def size_of(arrays, bits):
    return sum(array.size for array in arrays.values()) * bits / 8


def exact(expected, pack=PACK):
    """Returns the second reader, once it and the program have given these files."""
    reader = Reader(pack)
    is_exact = restored(pack) == expected == reader.contents()  # An assertion would try to show the difference.
    assert is_exact
    return reader


def stored_for(reader, path):
    return int(reader.chunks_of(path)["stored_size"].sum())


def on_base(first, second):
    """Packs the second file on a pack of the first. Returns a reader, and what the second file stores."""
    run("pack", first, "first.tmpack")
    run("pack", second, PACK, "--base", "first.tmpack")
    reader = exact({second.name: second.read_bytes()})
    return reader, stored_for(reader, second.name)


def on_plain_base(first, second):
    run("pack", second, PACK, "--base", first)
    reader = exact({second.name: second.read_bytes()})
    assert "plain" in reader.root.features
    return reader, stored_for(reader, second.name)


def folder_of(*files):
    """Copies of the files, whose names sort in the order given."""
    Path("folder").mkdir()
    return [Path(shutil.copy(file, f"folder/{number}{file.suffix}")).name for number, file in enumerate(files)]


def together(first, second, order=1):
    """Packs both in one folder. What the second adds is counted, whichever of them is the source."""
    run("pack", first, "first.tmpack")
    names = folder_of(*[first, second][::order])
    run("pack", "folder", PACK)
    reader = exact(files_of("folder"))
    numbers = np.unique(np.concatenate([reader.files[name].chunks for name in names]))
    return reader, int(reader.chunks[numbers]["stored_size"].sum()) - stored_for(Reader("first.tmpack"), first.name)


def together_reversed(first, second):
    return together(first, second, -1)


def cost_of(first, second, way=on_base):
    """The same for two sets of tensors."""
    return way(write_tensors("first", first), write_tensors("second", second))


def types_of(reader):
    return {TYPE_NAMES[how.type] for how in reader.predictions}


def missed(reader):
    """The share of codes that were guessed wrongly."""
    return np.concatenate([how.misses for how in reader.predictions]).astype(bool).mean()


WAYS = [on_base, on_plain_base, together, together_reversed]
CASTS = [(source, target, way) for source, target in itertools.permutations(FLOATS, 2) for way in WAYS]


@pytest.mark.parametrize(("source", "target", "way"), CASTS)
def test_a_cast_stores_nothing(source, target, way):
    values = {name: rounded(array, source) for name, array in MODEL.items()}
    reader, stored = cost_of(forms(values, source), forms(values, target), way)
    assert stored <= HEADER and reader.predictions


@pytest.mark.parametrize(("source", "target", "bits"), [("BF16", "F32", 16), ("F16", "F32", 13), ("BF16", "F16", 3)])
def test_a_finer_float_stores_only_the_bits_that_its_source_lacks(source, target, bits):
    reader, stored = cost_of(forms(MODEL, source), forms(MODEL, target))
    assert stored <= size_of(MODEL, bits + 0.5) and types_of(reader) == {target}


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("target", QUANTISERS)
def test_a_quantisation_stores_only_its_scales(source, target):
    values = {name: rounded(array, source) for name, array in MODEL.items()}
    reader, stored = cost_of(forms(values, source), forms(values, target))
    assert stored <= size_of(MODEL, SCALE_BITS[target]) and types_of(reader) == {target} and missed(reader) < 0.002


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("target", ["Q4_0", "Q5_1", "Q3_K", "Q6_K"])
def test_so_does_one_that_was_made_from_q8_0(target, way):
    values = {name: through_q8_0(array) for name, array in MODEL.items()}
    reader, stored = cost_of(forms(MODEL, "Q8_0"), forms(values, target), way)
    assert stored <= size_of(MODEL, SCALE_BITS[target]) and types_of(reader) == {target} and missed(reader) < 0.002


@pytest.mark.parametrize(("target", "bits"), [("Q4_0", 0.6), ("Q4_K", 0.6), ("Q6_K", 1.1)])
def test_q8_0_predicts_most_codes_of_a_sibling(target, bits):
    reader, stored = cost_of(forms(MODEL, "Q8_0"), forms(MODEL, target))
    assert stored <= size_of(MODEL, bits) and all(how.misses.any() for how in reader.predictions)


@pytest.mark.parametrize("source", QUANTISERS)
def test_floats_that_were_made_from_a_quantisation_store_nothing(source):
    tensors, number = forms(MODEL, source), TYPE_NAMES.index(source)
    values = {name: values_of(number, data).reshape(shape) for name, (_, shape, data) in tensors.items()}
    reader, stored = cost_of(tensors, forms(values, "F16"))
    assert stored <= HEADER and types_of(reader) == {"F16"}


@pytest.mark.parametrize("through_bf16", [False, True])
@pytest.mark.parametrize("scaling", ["row", "tensor", "block"])
@pytest.mark.parametrize("target", FP8)
def test_fp8_stores_only_its_scales(target, scaling, through_bf16):
    values = {name: rounded(array, "BF16") for name, array in model(2, 200, 300).items()}
    tensors = fp8_forms(values, target, scaling, through_bf16)
    reader, stored = cost_of(forms(values, "BF16"), tensors)
    # They are in their own tensors, and again in the predicted chunks.
    scales = sum(len(data) for dtype, _, data in tensors.values() if dtype in FLOATS)
    assert stored <= HEADER + 2 * scales and types_of(reader) == {target}
    assert {(how.tiles.through_bf16, how.correction) for how in reader.predictions} == {(through_bf16, 0)}


def test_fp8_of_several_chunks_starts_inside_a_tile():
    values = {"w": rounded(normal(1100, 1000), "BF16")}
    reader, stored = cost_of(forms(values, "BF16"), fp8_forms(values, scaling="block"))
    assert stored <= HEADER + 600
    assert any(how.tiles.first_row and how.tiles.first_column for how in reader.predictions)


def cut(array, *rows):
    return {f"piece.{number}": piece for number, piece in enumerate(np.split(array, rows))}


WHOLE = rounded(normal(768, 256), "BF16")
EXPERTS = WHOLE.reshape(3, 256, 256)
# {name: (one layout, another)}
LAYOUTS = {
    "fused": (cut(WHOLE, 512, 640), {"qkv": WHOLE}),
    "fused in another order": (dict(reversed(cut(WHOLE, 512, 640).items())), {"qkv": WHOLE}),
    "stacked experts": ({f"expert.{i}": EXPERTS[i] for i in (2, 0, 1)}, {"experts": EXPERTS}),
    "other shards": (cut(WHOLE, 384), cut(WHOLE, 256, 512)),
}


@pytest.mark.parametrize("order", [1, -1], ids=["forth", "back"])
@pytest.mark.parametrize("target", ["BF16", "F32", "Q4_K"])
@pytest.mark.parametrize("layouts", LAYOUTS.values(), ids=LAYOUTS)
def test_another_layout_stores_nothing_but_scales(layouts, target, order):
    first, second = layouts[::order]
    _, stored = cost_of(forms(first, "BF16"), forms(second, target))
    assert stored <= (size_of(second, SCALE_BITS.get(target, 0)) or HEADER)


@pytest.mark.parametrize("target", ["BF16", "F32"])
@pytest.mark.parametrize("is_padding", [True, False], ids=["zeros", "new rows"])
def test_a_grown_vocabulary_stores_only_its_new_rows(is_padding, target):
    added = {"rows": np.zeros((16, 256), "f4") if is_padding else rounded(normal(16, 256), "BF16")}
    grown = np.vstack([WHOLE, added["rows"]])
    _, stored = cost_of({"embedding": form(WHOLE, "BF16")}, {"embedding": form(grown, target)})
    assert stored <= HEADER + size_of(added, 0 if is_padding else 12)


def test_a_cut_vocabulary_stores_nothing():
    _, stored = cost_of({"embedding": form(WHOLE, "BF16")}, {"embedding": form(WHOLE[:700], "BF16")})
    assert stored <= HEADER


@pytest.mark.parametrize("order", [1, -1], ids=["to llama.cpp", "from llama.cpp"])
@pytest.mark.parametrize("target", ["BF16", "F16", "Q8_0", "Q4_K"])
@pytest.mark.parametrize("head_size", [64, 128])
def test_reordered_rows_of_q_and_k(head_size, target, order):
    plain = {"q": WHOLE[:512], "k": WHOLE[512:]}
    reordered = {name: interleaved(array, len(array) // head_size) for name, array in plain.items()}
    first, second = [plain, reordered][::order]
    reader, stored = cost_of(forms(first, "BF16"), forms(second, target))
    assert stored <= (size_of(plain, SCALE_BITS.get(target, 0)) or HEADER)
    assert {(part.ways, part.rows_per_way) for part in reader.root.parts} == {(2, head_size // 2)[::order]}


def zero_parameters():
    """Matrices with biases and norms between them."""
    arrays = {}
    for name, array in model(4, 256, 192).items():
        arrays |= {name: array, f"{name}.bias": normal(256, seed=len(arrays)), f"{name}.norm": 1 + array[0]}
    return arrays


@pytest.mark.parametrize("ranks", [1, 3])
def test_weights_beside_an_optimisers_flat_buffers(ranks):
    arrays = zero_parameters()
    Path("folder").mkdir()
    flat = np.concatenate([*map(np.ravel, arrays.values())])
    for rank, piece in enumerate(np.array_split(flat, ranks)):
        tree = {"single_partition_of_fp32_groups": [torch_tensor("0", [piece.size], [1])]}
        write_torch(f"folder/rank_{rank}_optim_states.pt", tree, {"0": piece.tobytes()})
    weights = write_form("folder/model", arrays, "BF16")
    run("pack", "folder", PACK)
    small = {name: array for name, array in arrays.items() if array.ndim == 1}
    assert stored_for(exact(files_of("folder")), weights.name) <= 2 * HEADER + size_of(small, 16)


def test_flat_buffers_store_only_what_the_weights_lack():
    arrays = model(4, 256, 192)
    flat = np.concatenate([*map(np.ravel, arrays.values())])
    _, stored = cost_of(forms(arrays, "BF16"), forms(cut(flat, 70_001, 140_002), "F32"))
    assert stored <= size_of(arrays, 16.1)


def test_a_zero_checkpoint():
    arrays = zero_parameters()
    step = write_zero("folder", [arrays], stage=2, ranks=3)
    run("pack", "folder", PACK)
    reader = exact(files_of("folder"))
    (weights,) = step.glob("*model_states.pt")
    assert stored_for(reader, str(weights.relative_to("folder"))) <= size_of(arrays, 0.2)


@pytest.mark.parametrize(("target", "rows"), [("Q8_0", 1000), ("Q6_K", 1300)])
def test_chunks_that_start_inside_a_block(target, rows):
    values = {"w": rounded(normal(rows, 1024), "BF16")}
    reader, stored = cost_of(forms(values, "BF16"), forms(values, target))
    before, after = reader.predictions
    assert stored <= size_of(values, SCALE_BITS[target]) and before.tail and after.lead


def test_a_source_whose_chunks_start_inside_a_block():
    array = normal(1000, 1024)
    _, stored = cost_of({"w": form(array, "Q8_0")}, {"w": form(through_q8_0(array), "F16")})
    assert stored <= HEADER


def nudged(arrays):
    """With one weight in a hundred changed."""
    return {name: np.where(normal(*array.shape) > 0.0465, array * 1.01, array) for name, array in arrays.items()}


@pytest.mark.parametrize(("arrays", "coding", "bits"), [(MODEL, COPY, 0), (nudged(MODEL), FAST_DIFFERENCE, 0.15)])
def test_a_copy_or_a_difference_may_rest_on_a_prediction(arrays, coding, bits):
    cost_of(forms(MODEL, "F32"), forms(MODEL, "BF16"))
    third = write_form("third", {f"renamed.{name}": array for name, array in arrays.items()}, "BF16")
    run("pack", third, "third.tmpack", "--base", PACK)
    reader = exact({third.name: third.read_bytes()}, "third.tmpack")
    assert stored_for(reader, third.name) <= HEADER + size_of(MODEL, bits)
    assert [(chunk.coding, reader.cost(chunk)) for chunk in reader.chunks_of(third.name)[1:]] == [(coding, 6)] * 2
    assert "predicted" in reader.root.features


def test_a_prediction_may_rest_on_a_difference():
    cost_of(forms(MODEL, "F32"), forms(nudged(MODEL), "F32"))
    third = write_form("third", nudged(MODEL), "BF16")
    run("pack", third, "third.tmpack", "--base", PACK)
    reader = exact({third.name: third.read_bytes()}, "third.tmpack")
    assert stored_for(reader, third.name) <= HEADER and max(map(reader.cost, reader.chunks)) == 6


@pytest.mark.parametrize("target", ["F32", "F16", "F8_E4M3", "Q8_0", "Q2_K"])
def test_unrelated_tensors_leave_a_pack_standing_alone(target):
    reader, _ = on_base(write_form("first", model(seed=1), "BF16"), write_form("second", MODEL, target))
    assert not reader.root.base_files and not {"predicted", "bases", "references"} & set(reader.root.features)


@pytest.mark.parametrize(("rows", "count"), [(31, 0), (32, 1)])
def test_a_tensor_needs_16_kibibytes_to_be_predicted(rows, count):
    values = {"w": normal(rows, 256)}
    reader, _ = cost_of(forms(values, "F32"), forms(values, "BF16"))
    assert len(reader.predictions) == count


def family():
    """A folder of several forms, of which only the first stands alone. Returns their names."""
    return folder_of(*(write_form(dtype, MODEL, dtype) for dtype in ("F32", "BF16", "F8_E4M3", "Q8_0", "Q4_K")))


def test_the_thread_count_changes_nothing():
    family()
    write_tensors("folder/fused", {"fused": form(interleaved(np.vstack([*MODEL.values()]), 8), "F16")})
    for threads in (1, 4):
        run("pack", "folder", f"{threads}.tmpack", "-o", f"threads={threads}")
    is_the_same = Path("1.tmpack").read_bytes() == Path("4.tmpack").read_bytes()
    assert is_the_same and len(exact(files_of("folder"), "4.tmpack").predictions) >= 9


def damage(pack, path):
    """Flips a bit in the stored bytes of a file's first tensor."""
    chunk = Reader(pack).chunks_of(path)[1]
    flip_bit(pack, int(chunk.offset + chunk.stored_size // 2))


def test_a_damaged_source_is_reported_for_every_form():
    names = family()
    run("pack", "folder", PACK)
    damage(PACK, names[0])
    found = report("verify", PACK, status=1)["damage"]
    assert {file for entry in found for file in entry["files"]} == set(names)
    for name in names:
        result = run("cat", PACK, f"files/{name}", text=False, status=1)
        assert Path("folder", name).read_bytes().startswith(result.stdout)
    refusal("extract", PACK, "files", "out", status=1)
    assert not Path("out").exists()


def test_a_damaged_prediction_costs_only_itself():
    names = family()
    run("pack", "folder", PACK)
    assert Reader(PACK).chunks_of(names[3])[1].coding == PREDICTED
    damage(PACK, names[3])
    found = report("verify", PACK, status=1)["damage"]
    assert [entry["files"] for entry in found] == [[names[3]]]
    assert cat(PACK, f"files/{names[4]}") == Path("folder", names[4]).read_bytes()


@pytest.mark.parametrize("damaged", [0, 3], ids=["source", "prediction"])
def test_parity_heals_and_repair_gives_the_same_pack(damaged):
    names = family()
    run("pack", "folder", PACK, "--parity", 5)
    sound = snapshot(PACK)
    damage(PACK, names[damaged])
    assert report("verify", PACK, status=1)["repairable"]
    is_healed = restored(PACK) == files_of("folder")
    assert is_healed and "repaired" in run("repair", PACK).stdout
    is_the_same = snapshot(PACK) == sound
    assert is_the_same


@pytest.mark.parametrize("parity", [0, 5])
def test_a_damaged_base_is_reported_or_healed_by_its_own_parity(parity):
    first, second = write_form("first", MODEL, "F32"), write_form("second", MODEL, "Q4_K")
    run("pack", first, "first.tmpack", "--parity", parity)
    run("pack", second, PACK, "--base", "first.tmpack")
    damage("first.tmpack", first.name)
    if parity:
        assert restored(PACK) == {second.name: second.read_bytes()}
    else:
        assert "first.tmpack" in refusal("extract", PACK, "files", "out", status=1)


def test_a_changed_plain_base_is_reported():
    first = write_form("first", MODEL, "F32")
    on_plain_base(first, write_form("second", MODEL, "BF16"))
    # The exponent of a weight that lies between two windows of the sample hash.
    flip_bit(first, -1 - 4 * 2000)
    assert "first.safetensors has changed" in refusal("extract", PACK, "files", "out", "-o", "cache=off")
    assert not Path("out").exists()
