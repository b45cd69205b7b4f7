"""What is measured, and what each figure is held against."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from safetensors.torch import load_file
from support.models import weights as small_weights
from support.models import write_sharded
from zipnn import ZipNN

from benchmark import inputs
from benchmark.case import PLAIN_FUSE, THREADS, Case, Measure, seconds
from benchmark.inputs import FOLDER, extracted, run, weights
from benchmark.reading import (
    POINT,
    Mount,
    Reader,
    mounted,
    ours,
    preload,
    rate,
    read,
    read_16_at_once,
    read_at_random,
    settle,
    status,
    timed,
    touch_mapped,
)
from benchmark.server import serve, serve_from_afar


def over_weights(kind: str, work: Callable[[], object]) -> float:
    preload(weights(kind))
    return weights(kind).stat().st_size / 1e9 / seconds(work)


def sha256_speed() -> float:
    command = ["/usr/bin/openssl", "speed", "-seconds", "1", "-bytes", "16384", "sha256"]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1].rstrip(b"k")) / 1e6


def zipnn_encode(path: Path) -> None:
    data = memoryview(bytearray(weights("bf16").read_bytes()))
    with open(path, "wb") as file:
        file.write(ZipNN(bytearray_dtype="bfloat16", threads=THREADS).compress(data))
        os.fsync(file.fileno())


def zipnn_decode() -> float:
    """In memory: reading its file is not timed."""
    stored = inputs.made("bf16.znn", zipnn_encode).read_bytes()
    return over_weights("bf16", lambda: ZipNN(bytearray_dtype="bfloat16", threads=THREADS).decompress(stored))


def cat_pack() -> float:
    pack = inputs.packed(weights("bf16"))
    preload(pack)
    return over_weights("bf16", lambda: run("tensormount", "cat", pack, "files/bf16.safetensors", "-o", "cache=off"))


def writing(write: Callable[[Path], object]) -> float:
    (FOLDER / "written").unlink(missing_ok=True)
    return over_weights("bf16", lambda: write(FOLDER / "written"))


def first_byte(source: Path, tensor: str, memory: bool = False) -> float:
    preload(source)
    settle()
    start = time.perf_counter()
    with mounted(("tensormount", source)):
        with open(POINT / "tensors" / tensor, "rb", buffering=0) as file:
            file.read(1)
        milliseconds = 1e3 * (time.perf_counter() - start)
        peak = Path(f"/proc/{status()['pid']}/status").read_text().split("VmHWM:")[1].split()[0]
    return int(peak) / 1024 if memory else milliseconds


def on_a_busy_machine(mount: Mount) -> float:
    spinners = [subprocess.Popen(["sha1sum", "/dev/zero"]) for _ in range(THREADS)]
    try:
        return rate(mount, read)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def reading_cases() -> list[Case]:
    f32, bf16 = extracted(weights("f32")), extracted(weights("bf16"))
    pack, sbgli1, npz = inputs.packed(weights("bf16")), inputs.converted("sbgli1"), inputs.npz()
    squashfuse = {"squashfuse_ll": Mount(("squashfuse_ll", inputs.squashed(bf16)), bf16)}
    zips = {
        "fuse-zip": Mount(("fuse-zip", "-r", npz), f32, "{}.npy"),
        "ratarmount": Mount((sys.executable, "-m", "ratarmount", "--index-file", ":memory:", npz), f32, "{}.npy"),
    }
    cases = []

    def add(
        name: str, mount: Mount, target: float | None, peers: dict[str, Mount] | None = None, reader: Reader = read
    ) -> None:
        """Without `peers`, against plain FUSE serving the same files."""
        peers = peers or {PLAIN_FUSE: Mount(("ceiling", mount.expected), mount.expected)}
        unit = "k reads/s" if reader is read_at_random else "GB/s"
        cases.append(
            Case(name, timed(mount, reader), unit, {k: timed(peer, reader) for k, peer in peers.items()}, target)
        )

    def add_against(name: str, mount: Mount, reader: Reader, peers: dict[str, Measure], target: float | None) -> None:
        cases.append(Case(name, timed(mount, reader), "GB/s", peers, target))

    for how, reader in (("read", read), ("mmap", touch_mapped)):
        add(f"safetensors, {how}", ours(weights("f32"), f32), 0.9, None, reader)
        add(f"Marian, {how}", ours(inputs.converted("marian"), f32), 0.9, None, reader)
        add(f"BF16 pack, cache=off, {how}", ours(pack, bf16, "cache=off"), 1.5, squashfuse, reader)
        add(f"BF16 pack, empty cache, {how}", ours(pack, bf16), 1.25, squashfuse, reader)
    for name, source, files in (("BF16 pack", pack, bf16), ("SBGLI1", sbgli1, f32), ("deflated .npz", npz, f32)):
        add(f"{name}, full cache", ours(source, files, warm=True), 0.85)
    add("SBGLI1, empty cache", ours(sbgli1, f32), 0.8)
    add_against("SBGLI1, empty cache", ours(sbgli1, f32), read, {"SHA-256 alone, on one core": sha256_speed}, 0.9)
    for codec, their_codec in (("zstd", "zstd"), ("deflate", "gzip")):
        container = inputs.converted("modelcontainer", f"--compression={codec}", "--shard-size=200M")
        same_codec = {"squashfuse_ll": Mount(("squashfuse_ll", inputs.squashed(f32, their_codec)), f32)}
        add(
            f"ModelContainer set, {codec}, including mounting",
            ours(container, f32, counts_mounting=True),
            None,
            same_codec,
        )
    marian = inputs.converted("marian")
    alone = inputs.alone(marian)
    unzipping = (sys.executable, "-m", "ratarmount", "--index-file", ":memory:", inputs.gzipped(marian))
    gzipped = ours(inputs.gzipped(marian), f32, counts_mounting=True)
    add(
        "gzipped Marian, including mounting",
        gzipped,
        None,
        {"ratarmount": Mount(unzipping, alone, counts_mounting=True)},
    )
    add("deflated .npz, first mount", ours(npz, f32), 1.5, zips)
    add("deflated .npz, second mount", ours(npz, f32, warm=True), 10, zips)
    cached, uncached = (partial(on_a_busy_machine, ours(npz, f32, options)) for options in ("", "cache=off"))
    cases.append(Case("deflated .npz, empty cache, every core busy", cached, "GB/s", {"cache=off": uncached}, None))
    add("BF16 pack, random reads of 4 KiB", ours(pack, bf16), 8, squashfuse, read_at_random)
    for name, source in (("BF16", weights("bf16")), ("Q4_K", inputs.q4_k())):
        add(f"{name} through views/f32", ours(source, extracted(source, "views/f32"), "", "views/f32/{}"), 0.75)
    for name, mount in (("safetensors", ours(weights("f32"), f32)), ("BF16 pack", ours(pack, bf16))):
        add_against(f"{name}, 16 readers", mount, read_16_at_once, {"one reader": timed(mount, read)}, 1)
    library = partial(over_weights, "f32", lambda: [tensor.clone() for tensor in load_file(weights("f32")).values()])
    add_against(
        "safetensors, read", ours(weights("f32"), f32), read, {"its own load_file, without FUSE": library}, None
    )
    return cases


def packing_cases() -> list[Case]:
    expert = "model.layers.9.mlp.experts.9.down_proj.weight"
    small, large = inputs.many_tensors(25_000), inputs.many_tensors(250_000)
    pack = partial(writing, lambda path: run("tensormount", "pack", weights("bf16"), path))
    ours_small, ours_large = (partial(first_byte, source, expert) for source in (small, large))
    return [
        Case("cat of a pack", cat_pack, "GB/s", {"zipnn": zipnn_decode}, 1),
        Case("pack", pack, "GB/s", {"zipnn": partial(writing, zipnn_encode)}, 2.5),
        Case(
            "time to the first byte, gpt2",
            partial(first_byte, inputs.snapshot(inputs.GPT2), "wte.weight"),
            "ms",
            {},
            20,
        ),
        Case("time to the first byte, 250,000 tensors", ours_large, "ms", {"25,000 tensors": ours_small}, 10),
        Case("peak memory, 250,000 tensors", partial(first_byte, large, expert, True), "MiB", {}, 200),
    ]


def remote_cases() -> list[Case]:
    served = inputs.alone(weights("bf16"), "m")
    url = serve(served)
    first_read = partial(rate, ours(f"{url}/m", served, "", "files/{}"))
    curl = partial(writing, lambda path: run("curl", "-sS", "--fail", "-o", path, f"{url}/m"))
    rclone = Mount(("rclone", "mount", "--config", "/dev/null", "--daemon", "--http-url", url, ":http:"), served)
    return [
        Case("nearby server, read", first_read, "GB/s", {"curl to a file": curl}, 0.7),
        Case("nearby server, read", first_read, "GB/s", {"rclone mount": partial(rate, rclone)}, None),
        *distant_cases(served),
    ]


def distant_cases(served: Path) -> list[Case]:
    def mount_shards() -> float:
        run("rm", "-rf", FOLDER / "cache")
        start = time.perf_counter()
        with mounted(ours(f"{shards}/", served).command):
            return time.perf_counter() - start

    url, packs = serve_from_afar(served), serve_from_afar(inputs.alone(inputs.packed(served), "m.tmpack"))
    shards = serve_from_afar(inputs.made("160-shards", lambda path: write_sharded(path, small_weights(320))))
    plain, pack = (partial(rate, ours(one, served, "", "files/{}")) for one in (f"{url}/m", f"{packs}/m.tmpack"))
    command = ("rclone", "mount", "--config", "/dev/null", "--daemon", "--http-url", url, ":http:")
    peers: dict[str, Measure] = {
        f"rclone with {streams} streams of {size}": partial(
            rate, Mount((*command, "--vfs-read-chunk-streams", streams, "--vfs-read-chunk-size", size), served)
        )
        for streams, size in [(16, "4M"), (32, "4M")]
    }
    return [
        Case("distant server, mounting 160 shards", mount_shards, "s", {}, 1),
        Case("distant server, read", plain, "GB/s", peers, 0.9),
        Case("distant server, read from a BF16 pack", pack, "GB/s", {"the plain file": plain}, 1.3),
    ]
