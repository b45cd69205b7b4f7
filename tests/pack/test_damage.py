"""Whatever happens to a pack or its bases, a read gives the right bytes or an error, and success is true."""

import os
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.damage import SECTOR, SHARD_LOSSES, put_back, snapshot, zero
from support.models import weights, write_safetensors, write_sharded
from support.packs import bf16, files_of
from support.tool import flip_bit, report, run
from support.writers import gguf_header, torch_tensor, write_torch

PACKS = ["grandparent.tmpack", "parent.tmpack", "child.tmpack"]


def write_family(choose):
    """Each has differences from the last, a copy of it, and a tensor of its own."""
    arrays, base = weights(5, 90, 100), []
    for number, pack in enumerate(PACKS):
        folder = Path(pack).with_suffix("")
        folder.mkdir()
        arrays |= {name: arrays[name] * np.float32(1.001) for name in list(arrays)[:4]}
        own = {"own": bf16(weights(1, 128, 128, number + 1)["layer.0.weight"]), "bias": np.arange(number, 50.0)}
        write_safetensors(folder / "model.safetensors", arrays | own)
        (folder / "config.json").write_text(f'{{"step": {number}}}')
        sharding = choose.choice([[], ["--shard-size", "48K"]])
        run("pack", folder, pack, *base, *sharding, "--parity", choose.choice([0, 5, 40]))
        base = ["--base", pack]


def harm(shard, choose):
    if not shard.exists() or not (size := shard.stat().st_size):
        return "nothing"
    # Headers and manifests are a small part, but the one that most depends on.
    near = choose.randrange(min(size, choose.choice([56, 3000])))
    offset = choose.choice([near, size - 1 - near, choose.randrange(size), choose.randrange(size)])
    length = choose.choice([1, 100, SECTOR, 30_000])
    harms = {
        "flip": lambda: flip_bit(shard, offset),
        "zero": lambda: zero(shard, offset, length),
        "cut": lambda: os.truncate(shard, offset),
        "remove": shard.unlink,
    }
    (kind,) = choose.choices(list(harms), [4, 4, 2, 1])
    harms[kind]()
    return f"{kind} {shard} at {offset} ({length})"


def read_all(options):
    """Whether it could. What it saves of a damaged file is right or zeros."""
    shutil.rmtree("out", ignore_errors=True)
    result = run("extract", PACKS[-1], "files", "out", "--keep-going", *options, status=None)
    assert result.returncode in (0, 1, 3) and (result.returncode == 0 or result.stderr)
    saved, expected = files_of("out"), files_of("child")
    assert (saved == expected) == (result.returncode == 0), result.stderr
    for name, data in saved.items():
        got, right = (np.frombuffer(one, "u1") for one in (data, expected[name.removesuffix(".damaged")]))
        assert np.all((got == right) | (got == 0) & name.endswith(".damaged")), name
    return result.returncode == 0


def read_through(mount):
    if run("ls", PACKS[-1], status=None).returncode != 0:
        return
    tree = mount(PACKS[-1])
    for name, content in files_of("child").items():
        with open(tree / "files" / name, "rb", buffering=0) as file:
            for offset in range(0, len(content), 16384):
                try:
                    data = os.pread(file.fileno(), 16384, offset)
                except OSError:
                    continue
                assert data and data == content[offset:][: len(data)]
    tree.unmount()


def check_and_repair(pack, sound, are_bases_sound, options):
    before = snapshot(pack)
    verdict = run("verify", pack, *options, status=None)
    assert verdict.returncode in (0, 1, 3)
    assert verdict.returncode != 0 or before == sound, "damage passed"
    assert verdict.returncode == 0 or before != sound or not are_bases_sound, verdict.stderr
    repair = run("repair", pack, *options, status=None)
    after = snapshot(pack)
    if repair.returncode == 0:
        run("verify", pack, "--against", Path(pack).stem, "-o", "cache=off")
    if are_bases_sound:
        is_promised = verdict.returncode == 0 or "can be repaired" in verdict.stderr
        assert (repair.returncode == 0) == is_promised, verdict.stderr + repair.stderr
    assert after == sound or (repair.returncode != 0 and after == before), "neither repaired nor left alone"
    return "sound" if before == sound else "repaired" if after == sound else "lost"


def test_random_damage_to_a_family(mount, effort, monkeypatch, tmp_path):
    outcomes = Counter()
    for seed in range(effort(3, 60)):
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))  # The cache is shared by all.
        choose = random.Random(seed)
        write_family(choose)
        sound = {pack: snapshot(pack) for pack in PACKS}
        for _ in range(effort(4, 15)):
            for _ in range(choose.choice([1, 1, 2, 4])):
                print(seed, harm(choose.choice(list(sound[choose.choice(PACKS)])), choose))
            options = ["-o", choose.choice(["cache=off", "cache=all"])]
            outcomes["read" if read_all(options) else "refused"] += 1
            read_through(mount)
            are_bases_sound = True
            for pack in PACKS:
                outcomes[outcome := check_and_repair(pack, sound[pack], are_bases_sound, options)] += 1
                are_bases_sound &= outcome != "lost"
            for shards in sound.values():
                put_back(shards)
        shutil.rmtree(tmp_path / str(seed))
    print(outcomes)
    assert len(outcomes) == 5


def write_gguf(folder, arrays):
    offsets = np.cumsum([0, *(array.nbytes for array in arrays.values())])
    records = [(name.encode(), arrays[name].shape, 0, at) for name, at in zip(arrays, offsets, strict=False)]
    (folder / "m.gguf").write_bytes(gguf_header(records) + b"".join(array.tobytes() for array in arrays.values()))


def write_pytorch(folder, arrays):
    tree = {name: torch_tensor(name, array.shape, (array.shape[1], 1)) for name, array in arrays.items()}
    write_torch(folder / "m.pt", tree, {name: array.tobytes() for name, array in arrays.items()})


FORMATS = {
    "safetensors": lambda folder, arrays: write_safetensors(folder / "m.safetensors", arrays),
    "gguf": write_gguf,
    "pytorch": write_pytorch,
    "set": write_sharded,
}


@pytest.fixture(params=FORMATS)
def arrays(request):
    arrays = weights(4, 64, 64)
    Path("model").mkdir()
    FORMATS[request.param](Path("model"), arrays)
    return arrays


def count_lost(arrays, place):
    """Every tensor must still be known by name, and be whole or marked."""
    shutil.rmtree("out", ignore_errors=True)
    result = run("extract", "p.tmpack", "tensors", "out", "--keep-going", "-o", "cache=off", status=None)
    saved = files_of("out")
    assert {name.removesuffix(".damaged") for name in saved} == set(arrays), f"{place}: {result.stderr}"
    whole = [name for name in arrays if name in saved]
    assert all(saved[name] == arrays[name].tobytes() for name in whole), place
    assert result.returncode == (len(whole) < len(arrays)), f"{place}: {result.stderr}"
    return len(arrays) - len(whole)


def test_no_sector_has_all_copies_of_a_manifest_or_a_header(arrays):
    run("pack", "model", "p.tmpack")
    sound, names = snapshot("p.tmpack"), report("ls", "p.tmpack")["tensors"]
    for offset in range(0, os.path.getsize("p.tmpack"), SECTOR):
        zero("p.tmpack", offset, SECTOR)
        assert report("ls", "p.tmpack", "-o", "cache=off")["tensors"] == names
        assert count_lost(arrays, offset) <= 2
        put_back(sound)


@pytest.mark.parametrize("loss", SHARD_LOSSES)
def test_no_shard_has_all_copies_of_a_manifest_or_a_header(arrays, loss):
    run("pack", "model", "p.tmpack", "--shard-size", "26K")
    sound = snapshot("p.tmpack")
    assert len(sound) > 3
    for shard in sound:
        SHARD_LOSSES[loss](shard)
        assert count_lost(arrays, shard) <= 1
        put_back(sound)
