"""The library as a guest in someone else's process."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensormount
from support.models import weights, write_safetensors
from support.packs import pack_model
from support.servers import scripted_server

NAME = "layer.0.weight"


def python(script, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(tensormount.__file__).parents[1])}
    command = [sys.executable, "-c", f"import os, pickle, signal, sys, threading, tensormount\n{script}", *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def output_of(script, *arguments):
    process = python(script, *arguments)
    output, log = process.communicate(timeout=120)
    assert (process.returncode, log) == (0, "")
    return output


def test_a_pickle_is_small_and_is_read_from_another_folder():
    arrays = weights(2, 500, 500)
    tensor = tensormount.open(pack_model("m", arrays), rename={"layer.": ""})["1.weight"]
    assert Path("sent").write_bytes(pickle.dumps(tensor)) < 1000
    script = "sent = open('sent', 'rb'); os.chdir('/'); print(pickle.load(sent)[7, 3].item())"
    assert float(output_of(script)) == arrays["layer.1.weight"][7, 3]


@pytest.mark.parametrize("write", [write_safetensors, pack_model])
def test_a_source_that_has_changed_since_the_pickle_is_an_error(write):
    path = write("m", weights())
    sent, times = pickle.dumps(tensormount.open(path)[NAME]), path.stat()
    write("other", weights(seed=1)).rename(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(tensormount.TemporaryError, match="changed"):
        pickle.loads(sent)[0]


def test_a_source_that_is_rewritten_while_open_is_an_error():
    tensor = tensormount.open(write_safetensors("m", weights()))[NAME]
    write_safetensors("m", weights(seed=1))
    with pytest.raises(tensormount.TemporaryError, match="changed"):
        tensor.numpy()


def folder_with_config(name, text, seconds):
    Path(name).mkdir()
    write_safetensors(f"{name}/model.safetensors", weights(seed=seconds))
    Path(name, "config.json").write_text(text)
    for path in Path(name).iterdir():
        os.utime(path, (seconds, seconds))
    return Path(name)


def test_a_file_that_has_changed_since_it_was_listed_is_an_error():
    file = tensormount.open(folder_with_config("m", "1", 1)).files["config.json"]
    sent = pickle.dumps(file)
    assert pickle.loads(sent).read_text() == "1"
    Path("m/config.json").write_text("2")
    for stale in (file, pickle.loads(sent)):
        with pytest.raises(tensormount.TemporaryError, match="changed"):
            stale.read_text()


def test_old_weights_do_not_get_the_files_of_the_folder_that_replaced_theirs():
    model = tensormount.open(folder_with_config("m", "1", 1))
    os.rename("m", "old")
    folder_with_config("m", "2", 2)
    with pytest.raises(tensormount.TemporaryError, match="changed"):
        model.files["config.json"]


def test_threads_share_a_model():
    arrays = weights(8, 600, 600)
    model = tensormount.open(pack_model("m", arrays), memory="2M")
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda name: np.array_equal(model[name][1:], arrays[name][1:]), list(arrays) * 4))


def test_children_that_are_forked_during_reads_read_too():
    pack_model("m", weights(1, 1500, 1000))
    script = f"""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
tensor = tensormount.open("m.tmpack", memory="1M")["{NAME}"]
expected = tensor.tobytes()
def churn():
    while True: tensor[:]
threading.Thread(target=churn, daemon=True).start()
for _ in range(20):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        sys.exit(tensor.tobytes() != expected)
    print(os.waitpid(child, 0)[1], end="")
"""
    assert output_of(script) == "0" * 20


def test_no_signal_is_handled_and_nothing_is_cached(server):
    pack_model("m", weights(1, 1500, 1000)).rename(server.root / "m")
    script = """
def handlers(): return [line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn", "SigBlk"))]
threading.Thread().start()  # glibc takes a signal with the first thread.
before = handlers()
model = tensormount.open(sys.argv[1]); [one.numpy() for one in model.values()]
print(handlers() == before)
"""
    assert output_of(script, f"{server.url}/m") == "True\n" and not Path("xdg").exists()


READ = f"open(sys.argv[1])['{NAME}'].numpy()"


@pytest.mark.parametrize("call, stalls_from", [(READ, 0), (READ, 3 << 20), ("mount(sys.argv[1]).__enter__()", 0)])
def test_ctrl_c_ends_a_wait_while_other_threads_run(request, call, stalls_from):
    if call != READ:
        request.getfixturevalue("fuse")
    write_safetensors("m", weights(1, 1500, 1000))
    script = f"""
threading.Thread(target=lambda: print(input(), flush=True)).start()
try: tensormount.{call}
except KeyboardInterrupt: print("interrupted")
"""
    stalled, released = threading.Event(), threading.Event()

    def stall(_, offset):
        if offset >= stalls_from:
            stalled.set()
            released.wait()

    with scripted_server() as server:
        server.status_for = stall
        process = python(script, f"{server.url}/m")
        try:
            assert stalled.wait(60)
            print("running", file=process.stdin, flush=True)
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60), process.returncode) == (("interrupted\n", ""), 0)
        finally:
            process.kill()
            released.set()
