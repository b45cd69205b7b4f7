import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import corpus
from support.models import served, weights, write_safetensors, write_sbgli1, write_sharded
from support.pack_reader import HEADER, STORED, Reader
from support.packs import bf16, files_of, write_folder
from support.tool import TOOL, flip_bit, refusal, report, run, tensors_of, wait_until

NORMAL = np.random.default_rng(0).normal(0, 0.02, 600_000)
GAP_AND_SPARE = 2 * 4096


def packed(source="model", *arguments):
    run("pack", source, "p.tmpack", *arguments)
    return "p.tmpack"


@pytest.mark.parametrize("sharding", [[], ["--shard-size", "400K"]])
def test_a_folder_comes_back_byte_for_byte(mount, sharding):
    folder = write_folder("model")
    Path("blob").write_text("through a symlink")
    (folder / "link").symlink_to("../blob")
    tree = mount(packed(folder, *sharding))
    assert files_of(tree / "files") == files_of(folder)
    assert tree.tensors() == tensors_of(folder)
    assert {tensor["integrity"] for tensor in tree.index()["tensors"]} == {"xxh3"}
    run("extract", "p.tmpack", "files", "out")
    assert files_of("out") == files_of(folder) and not Path("out/link").is_symlink()
    assert "byte for byte" in run("verify", "p.tmpack", "--against", folder).stdout
    assert Reader("p.tmpack").contents() == files_of(folder)
    sizes = [path.stat().st_size for path in Path().glob("p.tmpack*")]
    assert len(sizes) > 2 and max(sizes) <= 400 << 10 if sharding else len(sizes) == 1


@pytest.mark.parametrize(
    ("tensor", "most"),
    [
        (bf16(NORMAL), 0.67),
        (NORMAL.astype("f4"), 0.835),
        (NORMAL.astype("f2"), 0.86),
        (NORMAL, 0.9),
        ((NORMAL.astype("f4").view("u4") & 0xFFFF0000).view("f4"), 0.335),
        (NORMAL.astype("f2").astype("f4"), 0.44),
        (("F8_E4M3", [600_000], (NORMAL.astype("f4").view("u4") >> 20 & 0x7F).astype("u1").tobytes()), 0.75),
        (np.zeros(1 << 20, "f4"), 0.001),
        (np.tril(np.ones((700, 700), "f4")), 0.005),
        (NORMAL > 0, 0.14),
    ],
    ids=["bf16", "f32", "f16", "f64", "widened bf16", "widened f16", "f8", "zeros", "mask", "bool"],
)
def test_each_kind_of_tensor_shrinks(tensor, most):
    summary = report("pack", write_safetensors("m", {"w": tensor}), "p.tmpack")
    assert summary["stored_bytes"] == os.path.getsize("p.tmpack") <= most * summary["bytes"] + GAP_AND_SPARE
    assert Reader("p.tmpack").read("m") == Path("m").read_bytes()


def test_noise_is_stored_and_equal_chunks_are_stored_once():
    noise = np.random.default_rng(0).integers(0, 256, 1 << 20, "u1")
    reader = Reader(packed(write_safetensors("m", {"a": noise, "b": noise})))
    _, first, second = reader.files["m"].chunks
    assert first == second and (reader.chunks[first].coding, reader.chunks[first].stored_size) == (STORED, 1 << 20)


def test_the_bytes_do_not_depend_on_the_threads():
    write_folder("model", rows=700)
    for threads in (1, 7):
        run("pack", "model", f"{threads}.tmpack", "-o", f"threads={threads}")
    assert Path("1.tmpack").read_bytes() == Path("7.tmpack").read_bytes()


def test_a_file_brings_its_set_and_nothing_else():
    folder = write_sharded("set", weights())
    expected = files_of(folder)
    (folder / "notes").write_text("unrelated")
    run("extract", packed(folder / "model-00002-of-00003.safetensors"), "files", "out")
    assert files_of("out") == expected


def test_excluded_files_are_left_out_and_missed_by_against():
    folder = write_folder("model")
    assert list(Reader(packed(folder, "--exclude", "sub", "--exclude", "*.json")).files) == ["model.safetensors"]
    run("verify", "p.tmpack", "--against", folder, "--exclude", "sub", "--exclude", "*.json")
    flip_bit(folder / "model.safetensors", 1234)
    assert [damage["message"] for damage in report("verify", "p.tmpack", "--against", folder, status=1)["damage"]] == [
        "model/config.json is not in the pack",
        "model/model.safetensors differs from the pack's copy at byte 1234",
        "model/sub/.hidden is not in the pack",
    ]


@pytest.mark.parametrize("target", ["nowhere", "."])
def test_a_link_that_cannot_be_followed_is_not_silently_dropped(target):
    (write_folder("model") / "link").symlink_to(target)
    assert "model/link" in refusal("pack", "model", "p.tmpack")


@pytest.mark.parametrize("count", [0, 2])
def test_several_models_or_none_still_mount(mount, count):
    Path("folder").mkdir()
    Path("folder/notes").write_text("text")
    for seed in range(count):
        write_safetensors(f"folder/m{seed}", weights(seed=seed))
    tree = mount(packed("folder"))
    assert files_of(tree / "files") == files_of("folder")
    assert ("2 models" if count else "no model") in (tree / "ERROR.txt").read_text()
    assert not count or tensors_of("p.tmpack", "-o", "model=m1") == served(weights(seed=1))


def test_a_fine_tune_shares_its_bases_cache_entries(mount):
    base = weights(4, 300, 300)
    run("pack", write_safetensors("base", base), "base.tmpack")
    run("cache", "warm", "base.tmpack")
    tuned = {"adapter": np.ones(5000, "f4")} | base
    tree = mount(packed(write_safetensors("tuned", tuned)))
    assert tree.tensors() == served(tuned)
    assert (tree.status()["blocks_decoded"], tree.status()["cache_hits"]) == (2, 4)


def test_a_damaged_chunk_costs_only_its_own_range():
    folder = write_folder("model")
    reader = Reader(packed(folder))
    chunks = reader.chunks_of("model.safetensors")
    for chunk in (chunks[2], chunks[4]):
        flip_bit("p.tmpack", chunk.offset + 9)
    assert [(damage["files"], damage["tensors"]) for damage in report("verify", "p.tmpack", status=1)["damage"]] == [
        (["model.safetensors"], ["layer.1.weight"]),
        (["model.safetensors"], ["half"]),
    ]
    refusal("extract", "p.tmpack", "files", "out", status=1)
    assert "model.safetensors.damaged" in refusal("extract", "p.tmpack", "files", "out", "--keep-going", status=1)
    expected = b"".join(
        bytes(int(chunk.length)) if index in (2, 4) else reader.decode(chunk) for index, chunk in enumerate(chunks)
    )
    assert Path("out/model.safetensors.damaged").read_bytes() == expected
    assert Path("out/config.json").read_bytes() == (folder / "config.json").read_bytes()


@pytest.mark.parametrize("offset", [0, 16, 100, -1, -100])
def test_one_damaged_manifest_is_survived_and_two_are_refused(offset):
    flip_bit(packed(write_folder("model")), offset)
    assert tensors_of("p.tmpack") == tensors_of("model")
    assert "copy of its manifest is damaged" in run("verify", "p.tmpack", status=1).stderr
    flip_bit("p.tmpack", -100 if offset >= 0 else 100)
    assert "both copies" in refusal("ls", "p.tmpack", status=1)


@pytest.mark.parametrize("offset", [8, 12, 20, 22], ids=["version", "shard", "count", "large count"])
def test_damage_to_a_field_that_no_hash_covers_is_survived(offset):
    flip_bit(packed(write_folder("model")), offset)
    assert tensors_of("p.tmpack") == tensors_of("model")
    assert "copy of its manifest is damaged" in run("verify", "p.tmpack", status=1).stderr


def test_a_newer_version_is_refused_by_name():
    with open(packed(write_folder("model")), "r+b") as file:
        for place in ((8, os.SEEK_SET), (8 - HEADER.size, os.SEEK_END)):
            file.seek(*place)
            file.write(b"\3")
    assert "format version 3" in refusal("ls", "p.tmpack")


def test_missing_swapped_and_cut_shards_are_refused_by_name_and_the_rest_can_be_saved():
    packed(write_folder("model"), "--shard-size", "400K")
    assert tensors_of("p.tmpack.002") == tensors_of("model")
    os.truncate("p.tmpack.002", 5000)
    assert "p.tmpack.002: it is cut short" in refusal("ls", "p.tmpack")
    shutil.copy("p.tmpack.001", "p.tmpack.002")
    assert "p.tmpack.002: this is not shard 2" in refusal("ls", "p.tmpack")
    os.unlink("p.tmpack.002")
    assert "p.tmpack.002: shard 2 of the pack is missing" in refusal("ls", "p.tmpack")
    run("extract", "p.tmpack", "files", "out", "--keep-going", "-o", "cache=off", status=1)
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors.damaged", "sub"]


@pytest.mark.parametrize("disturbance", [signal.SIGINT, signal.SIGKILL, "rewrite", "add"])
def test_a_disturbed_run_leaves_no_pack(disturbance):
    folder = write_sbgli1("model", weights())
    with open(folder / "large", "wb") as file:
        file.truncate(2 << 30)
    process = subprocess.Popen([TOOL, "pack", folder, "p.tmpack"], stderr=subprocess.PIPE, text=True)
    wait_until(Path(".p.tmpack.partial/unfinished").exists)
    if isinstance(disturbance, str):
        (folder / ("shard_0" if disturbance == "rewrite" else "new")).write_text("changed")
        assert "changed while" in process.communicate()[1] and process.returncode == 3
    else:
        process.send_signal(disturbance)
        assert process.wait() == -disturbance
    assert not list(Path().rglob("*.tmpack"))
    if disturbance == signal.SIGKILL:
        refusal("ls", ".p.tmpack.partial/unfinished")
        os.unlink(packed(folder, "--exclude", "large"))
    assert os.listdir() == ["model"]


@corpus.for_each(corpus.SAMPLES)
def test_corpus_samples_survive(fuse, sample):
    run("extract", packed(sample), "files", "out")
    files = [Path(file["name"]) for file in report("info", sample)["files"]]
    assert files_of("out") == {file.name: file.read_bytes() for file in files}
    shutil.copy(f"{sample}.expected.tsv", "p.tmpack.expected.tsv")
    subprocess.run([corpus.SHARED / "check-corpus", TOOL, "p.tmpack"], check=True)
