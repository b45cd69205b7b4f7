"""Descriptors, threads and patience: running short of one in one place stops nothing elsewhere."""

import http.server
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.models import served, weights, write_raw_safetensors, write_safetensors, write_sharded
from support.packs import files_of
from support.tool import TOOL, is_mounted, is_running, run, wait_until

DESCRIPTORS = 48
MIB = 1 << 20
# Less than the program waits for a server, and far more than anything here takes.
PATIENCE = 20


def run_with_few_descriptors(*arguments):
    return run(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS)))


@pytest.fixture
def mount_with_few_descriptors(fuse, tmp_path):
    def start(*arguments):
        run_with_few_descriptors(*arguments, "mnt")
        return tmp_path / "mnt"

    yield start
    if is_mounted(tmp_path / "mnt"):
        run("unmount", "mnt", "--lazy")


def many_tensors():
    """Each fills a shard."""
    random = weights(1, 2 * DESCRIPTORS, 12_000)["layer.0.weight"]
    return {f"w{number}": row for number, row in enumerate(random)}


def test_a_pack_of_more_shards_than_descriptors(mount_with_few_descriptors):
    arrays = many_tensors()
    Path("model").mkdir()
    write_safetensors("model/model.safetensors", arrays)
    run_with_few_descriptors("pack", "model", "p", "--shard-size", "64K")
    assert len(list(Path().glob("p.*"))) > DESCRIPTORS
    for command in [
        "verify p --against model",
        "diff p p",
        "pack p again --shard-size 64K",
        "pack model again --shard-size 72K --force",
        "extract again files back",
    ]:
        run_with_few_descriptors(*command.split())
    assert files_of("back") == files_of("model")
    point = mount_with_few_descriptors("p")
    assert all((point / "tensors" / name).read_bytes() == array.tobytes() for name, array in arrays.items())


@pytest.mark.parametrize("format", ["safetensors", "sbgli1"])
def test_a_set_of_more_shards_than_descriptors(format):
    write_safetensors("m", many_tensors())
    for command in [f"convert m set --to {format} --shard-size 48K --force"] * 2 + ["diff m set", "pack set p"]:
        run_with_few_descriptors(*command.split())
    assert len(os.listdir("set")) > DESCRIPTORS


def test_a_collection_of_more_models_than_descriptors(mount_with_few_descriptors):
    models = {f"m{seed}": weights(2, 4, 4, seed) for seed in range(2 * DESCRIPTORS)}
    for name, arrays in models.items():
        write_sharded(f"all/{name}", arrays, per_shard=1)
    point = mount_with_few_descriptors("all", "-o", "collection")
    # All are open before any is read, so that each has to get its files back.
    paths = {name: next((point / name).glob("*/tensors/layer.1.weight")) for name in models}
    files = {name: os.open(path, os.O_RDONLY) for name, path in paths.items()}
    read = {name: os.read(file, 1000) for name, file in files.items()}
    for file in files.values():
        os.close(file)
    assert read == {name: arrays["layer.1.weight"].tobytes() for name, arrays in models.items()}


def test_a_file_that_was_swapped_while_its_descriptor_was_given_up_is_not_served(mount_with_few_descriptors):
    Path("all").mkdir()
    for seed in range(2 * DESCRIPTORS):
        write_safetensors(f"all/m{seed}", weights(1, 4, 4, seed))
    point = mount_with_few_descriptors("all", "-o", "collection")
    assert all((point / f"m{seed}/tensors/layer.0.weight").exists() for seed in range(2 * DESCRIPTORS))
    times = os.stat("all/m0")
    os.utime("all/m1", ns=(times.st_atime_ns, times.st_mtime_ns))
    os.replace("all/m1", "all/m0")
    with pytest.raises(OSError):
        (point / "m0/tensors/layer.0.weight").read_bytes()


@pytest.mark.parametrize("point", ["all/mnt", "all/deeper/mnt", "linked/mnt"])
def test_a_collection_leaves_out_its_own_mount_point(mount, tmp_path, point):
    Path("all/deeper").mkdir(parents=True)
    arrays = weights(1)
    write_safetensors("all/deeper/m", arrays)
    os.symlink("all", "linked")
    os.symlink(tmp_path / point, "all/shortcut")
    os.symlink(tmp_path / point / "deeper/m/views/model/model.safetensors", "all/inside.safetensors")
    mounted = mount("all", "collection", point=(tmp_path / point).resolve())
    command = ["find", mounted.point, "-mindepth", "1", "-maxdepth", "2", "-printf", "%P\n"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as find:
        try:
            assert find.communicate(timeout=PATIENCE)[0].split() == ["deeper", "deeper/m"]
        except subprocess.TimeoutExpired:
            # No signal frees a daemon that waits for itself, or its readers.
            subprocess.run(["umount", "--force", "--lazy", "--no-canonicalize", mounted.point], check=True)
            raise
    assert (mounted / "deeper/m/tensors/layer.0.weight").read_bytes() == served(arrays)["layer.0.weight"][2]


class SilentServer(http.server.ThreadingHTTPServer):
    """Serves a model, but never answers for the body of its tensor `silent`."""

    request_queue_size = 256

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server = self.server
            if self.path != "/m":
                return self.send_error(404)
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            last = min(last, server.size - 1)
            if 32 * MIB < first < server.size - 32 * MIB or server.is_mute:
                server.waiting.append(first)
                return server.closing.wait()
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{server.size}")
            self.send_header("Content-Length", str(last + 1 - first))
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(server.head[first : last + 1].ljust(last + 1 - first, b"\0"))

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        sizes = {"answered": [0, 32 * MIB], "silent": [32 * MIB, 2048 * MIB]}
        header = {name: {"dtype": "U8", "shape": [b - a], "data_offsets": [a, b]} for name, (a, b) in sizes.items()}
        self.head = write_raw_safetensors("head", header).read_bytes()
        self.size = len(self.head) + 2048 * MIB
        self.url = f"http://127.0.0.1:{self.server_port}/m"
        self.waiting, self.is_mute, self.closing = [], False, threading.Event()

    def handle_error(self, *_):
        pass  # Clients hang up.


@pytest.fixture
def server():
    with SilentServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def start():
    """Starts a process, and ends it with the test."""
    processes = []

    def popen(*command):
        processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield popen
    for process in processes:
        process.kill()
    for process in processes:
        process.wait()


def read_command(path, mebibyte):
    return "dd", f"if={path}", "bs=4k", "count=1", f"skip={mebibyte * 256}"


def stall(mounted, server, start, count):
    path = mounted / "tensors/silent"
    readers = [start(*read_command(path, 16 * number)) for number in range(1, count + 1)]
    wait_until(lambda: server.waiting and all(has_open(reader.pid, path) for reader in readers))
    return readers


def has_open(pid, path):
    return os.readlink(f"/proc/{pid}/fd/0") == str(path)


def test_stalled_readers_hold_up_nobody_else(mount, start, server):
    mounted = mount(server.url)
    readers = stall(mounted, server, start, 48)
    for command in [
        ("ls", "-lR", mounted / "views"),
        ("cat", mounted / "index.json", mounted / ".status.json"),
        read_command(mounted / "tensors/answered", 16),
    ]:
        assert start(*command).wait(PATIENCE) == 0
    assert all(reader.poll() is None for reader in readers)


@pytest.mark.parametrize("ending", ["unmount", signal.SIGINT, signal.SIGTERM])
def test_a_mount_ends_without_waiting_for_the_server(mount, start, server, ending):
    mounted = mount(server.url, foreground=True)
    readers = stall(mounted, server, start, 4)
    if ending == "unmount":
        for reader in readers:
            reader.send_signal(signal.SIGINT)
        for reader in readers:
            reader.wait(PATIENCE)
        assert start(TOOL, "unmount", mounted.point).wait(PATIENCE) == 0
    else:
        mounted.process.send_signal(ending)
    mounted.process.wait(PATIENCE)
    assert not is_mounted(mounted.point) and all(reader.wait(PATIENCE) != 0 for reader in readers)


def test_unmount_does_not_wait_for_what_was_being_read_ahead(mount, start, server):
    mounted = mount(server.url)
    daemon = mounted.status()["pid"]
    # The request outlives its reader, so there is nobody to interrupt.
    advise = "import os, sys; os.posix_fadvise(os.open(sys.argv[1], 0), 64 << 20, 4096, os.POSIX_FADV_WILLNEED)"
    assert start(sys.executable, "-S", "-c", advise, mounted / "tensors/silent").wait(PATIENCE) == 0
    wait_until(lambda: server.waiting)
    assert start(TOOL, "unmount", mounted.point).wait(PATIENCE) == 0 and not is_running(daemon)


@pytest.mark.parametrize("is_mute", [False, True], ids=["midway", "from the start"])
@pytest.mark.parametrize(
    "command", ["pack {} out/p", "convert {} out/m --to safetensors", "extract {} tensors out/t", "cache warm {}"]
)
def test_ctrl_c_ends_a_command_that_waits_for_the_server(start, server, command, is_mute):
    Path("out").mkdir()
    server.is_mute = is_mute
    process = start(TOOL, *command.format(server.url).split())
    wait_until(lambda: server.waiting)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) != 0 and os.listdir("out") == []
