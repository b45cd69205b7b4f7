"""What the system and other programs do at a bad moment."""

import hashlib
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.damage import snapshot
from support.interference import LOG, finish, run_failing, run_pausing, start_traced
from support.models import served, weights, write_safetensors
from support.packs import pack_model
from support.syscalls import FAIL, calls_of, run_with_fault
from support.tool import BUILD, flip_bit, run, wait_until

ARRAYS = weights(3, 70, 64)


@pytest.mark.parametrize(
    ("command", "taken"),
    [
        ("pack m out", "out"),
        ("convert m out --to gguf", "out"),
        ("extract m tensors/layer.0.weight out", "out"),
        ("extract m tensors folder", "folder/layer.1.weight"),
    ],
)
def test_a_file_made_just_before_the_rename_is_not_overwritten(command, taken):
    write_safetensors("m", ARRAYS)
    Path("folder").mkdir()
    injection = "--inject=rename,renameat2:delay_enter=500000"
    process = start_traced([injection], command.split())
    wait_until(lambda: " rename" in LOG.read_text())
    Path(taken).write_text("the only copy")
    assert finish(process).returncode == 3 and Path(taken).read_text() == "the only copy"


def test_the_lock_is_not_taken_on_a_staging_folder_that_has_gone():
    write_safetensors("m", ARRAYS)
    holders = []

    def give_the_name_to_another_command():
        shutil.rmtree(".out.partial")
        Path(".out.partial").mkdir()
        holders.append(
            subprocess.Popen(
                ["flock", ".out.partial", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        holders[0].stdout.readline()

    result = run_pausing("flock", 1, give_the_name_to_another_command, "pack", "m", "out")
    holders[0].communicate()
    assert result.returncode == 3 and "another command is writing it" in result.stderr


def test_commands_go_on_with_the_threads_that_they_have():
    pack_model("m", weights(3, 700, 640))
    # It needs one for its signals, and ThreadSanitizer starts one before that.
    when = "3+" if BUILD.name == "build-thread" else "2+"
    result = run_failing("clone,clone3", "EAGAIN", None, "verify", "m.tmpack", "--against", "m.safetensors", when=when)
    assert result.returncode == 0, result.stderr


def test_reads_go_on_at_the_limit_on_threads(mount, root):
    arrays = weights(3, 700, 640)
    tree = mount(pack_model("m", arrays), "cache=all")
    injection = ["-e", "trace=clone,clone3", "-e", "inject=clone,clone3:error=EAGAIN"]
    tracer = subprocess.Popen(
        ["strace", "-f", "-o", "trace", *injection, "-p", str(tree.status()["pid"])], stderr=subprocess.PIPE
    )
    try:
        tracer.stderr.readline()
        assert tree.tensors() == served(arrays)
    finally:
        tracer.terminate()
        tracer.communicate()
    assert "(INJECTED)" in Path("trace").read_text() and tree.status()["errors"] == 0


READER = """
import hashlib, mmap, os, signal, sys
for number in (signal.SIGTERM, signal.SIGINT):
    signal.signal(number, lambda *_: None)
file = os.open(sys.argv[1], os.O_RDONLY)
print(flush=True)
data = bytes(mmap.mmap(file, 0, prot=mmap.PROT_READ)) if sys.argv[2] == "mmap" else os.read(file, 1 << 30)
print(hashlib.sha256(data).hexdigest())
"""


@pytest.mark.parametrize(
    ("number", "way"), [(signal.SIGTERM, "mmap"), (signal.SIGINT, "mmap"), (signal.SIGTERM, "read")]
)
def test_a_reader_that_handles_a_signal_gets_its_slow_read(mount, server, number, way):
    arrays = weights(3, 700, 640)
    write_safetensors(server.root / "m", arrays)
    tree = mount(f"{server.url}/m")
    server.process.send_signal(signal.SIGSTOP)
    reader = subprocess.Popen(
        [sys.executable, "-c", READER, tree / "tensors/layer.1.weight", way], stdout=subprocess.PIPE, text=True
    )
    try:
        reader.stdout.readline()
        wait_until(lambda: ") D" in Path(f"/proc/{reader.pid}/stat").read_text())
        reader.send_signal(number)
        time.sleep(1.5)  # Several rounds of the daemon's look at its waiting readers.
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert reader.communicate()[0].strip() == hashlib.sha256(arrays["layer.1.weight"]).hexdigest()


def test_one_failed_read_does_not_change_what_repair_writes():
    sound = snapshot(pack_model("m", ARRAYS))
    arguments = ["repair", "m.tmpack", "-o", "threads=1"]
    flip_bit("m.tmpack", -1)
    calls = [call for call in calls_of(arguments) if call.name == "pread64" and "/m.tmpack>" in call.line]
    for call in calls:
        flip_bit("m.tmpack", -1)
        run_with_fault(arguments, call, FAIL)
        run(*arguments)
        assert snapshot("m.tmpack") == sound, call.line
    assert calls
