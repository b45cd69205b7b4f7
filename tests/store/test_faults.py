"""Promise 8, at every system call that writes, in a command and in the daemon."""

import fcntl
import os
import shutil
import struct
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.stores import daemon_of, hashes_of, model, packs_in, read_afresh, save, tree_of, write_run
from support.syscalls import FAIL, FULL, KILL, CallNotReachedError, calls_of, changes_the_disk, run_with_fault
from support.tool import (
    mounts_under,
    run,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("store")


NO_EXCHANGE = ["renameat2:error=EINVAL"]
FAULTS = [KILL, FULL, FAIL]
DAEMON_CALLS = ["symlink", "linkat", "rename", "renameat2", "unlink", "write", "fsync", "ftruncate"]
EXT4_SHUT_DOWN, WITHOUT_FLUSHING_THE_LOG = 0x8004587D, 2


def settle():
    """As after a restart."""
    wait_until(lambda: all(run("store", verb, status=None).returncode == 0 for verb in ["unmount", "mount"]))


def start_afresh(command, store, top):
    """Two relatives, one of them under two names, and for `prune` two deleted files that they rest on."""
    if store.exists():
        run("store", "unmount")
    for folder in [store, top / "m"]:
        shutil.rmtree(folder, ignore_errors=True)
    paths = write_run(top / "m", 4 if command == "prune" else 2)
    os.link(paths[-1], top / "m/twice")
    Path(top, "m/notes").write_text("notes")
    before = hashes_of(top / "m")
    if command != "shrink":
        run("shrink", top / "m")
    if command == "prune":
        run("store", "unmount")
        for path in paths[:2]:
            del before[str(path)]
            name = tree_of(store) / path.relative_to(top / "m")
            for part in [*store.glob(f"folders/*/held/{name.readlink().name}.*"), name]:
                part.unlink()
    if top != Path():
        subprocess.run(["sync", "-f", top], check=True)
    return before


def arguments_of(command, top):
    words = ["store", "prune", "--yes"] if command == "prune" else [command, str(top / "m")]
    return [*words, "--store", str(top / "store"), "-o", "threads=1"]


def assert_nothing_is_lost_and_it_finishes(command, store, top, before, context):
    if (store / "packs").exists():
        settle()
    assert hashes_of(top / "m") == before, context
    run(*arguments_of(command, top))
    assert hashes_of(top / "m") == before and os.path.ismount(top / "m") == (command != "restore"), context
    run("store", "prune", "--yes")
    models = {sha256 for path, sha256 in before.items() if not path.endswith("notes")}
    assert packs_in(store) == (set() if command == "restore" else models), context
    assert len(list(store.glob("folders/*"))) == (command != "restore"), context


@pytest.mark.parametrize("always", [[], NO_EXCHANGE], ids=["exchange", "rename"])
@pytest.mark.parametrize("command", ["shrink", "restore", "prune"])
def test_a_fault_in_a_command_loses_nothing_and_a_second_run_finishes(store, effort, command, always):
    top = Path()

    def list_calls():
        start_afresh(command, store, top)
        calls = [call for call in calls_of(arguments_of(command, top), always) if changes_the_disk(call)]
        assert len(calls) > 15
        if always:
            calls = effort([call for call in calls if call.name == "rename"], calls)
        return effort([call for call in calls if call.name not in ("pwrite64", "write", "fchmod", "openat")], calls)

    def run_afresh(number, fault, attempts=5):
        before = start_afresh(command, store, top)
        try:
            return before, run_with_fault(arguments_of(command, top), calls[number], fault, always)
        except CallNotReachedError:
            if attempts == 1:
                raise
        # A command's last calls vary, since either it or its daemon may be first to write the store's `pruned` file.
        # So the new list may be shorter: count from its end.
        calls[number] = list_calls()[number - len(calls)]
        return run_afresh(number, fault, attempts - 1)

    calls = list_calls()
    for number, call in enumerate(calls):
        for fault in effort([FAULTS[number % 3]], FAULTS):
            before, result = run_afresh(number, fault)
            assert result.returncode in ([-9] if fault == KILL else [0, 1, 3]), (call, fault, result.stderr)
            assert_nothing_is_lost_and_it_finishes(command, store, top, before, (call, fault))


@contextmanager
def fault_in_daemon(store, call, number, fault):
    """Yields a function that says, afterwards, whether it came to that call."""
    options = ["-f", "-o", "daemon.log", f"--trace={call}", f"--inject={call}:{fault}:when={number}"]
    daemon = daemon_of(store)
    with subprocess.Popen(["strace", *options, "-p", str(daemon)], stderr=subprocess.PIPE) as tracer:
        assert b"attached" in tracer.stderr.readline()
        try:
            yield lambda: "INJECTED" in Path("daemon.log").read_text() or daemon_of(store) != daemon
        finally:
            tracer.kill()  # Asked to detach from a process that is dying, it can wait for ever.


def append_to(path):
    with suppress(OSError), open(path, "ab", buffering=0) as file:
        file.write(b"more")
        os.fsync(file.fileno())
        return True


def daemon_faults(store, top, operation, faults, afterwards=lambda: None):
    """Has each of the daemon's writing calls meet a fault in turn, and checks the file."""
    os.mkdir(top / "m")
    run("shrink", top / "m", "--once")
    path, twice, met = top / "m/a", top / "m/twice", 0
    for call in DAEMON_CALLS:
        for number in range(1, 100):
            fault, context = faults[met % len(faults)], (call, number)
            twice.unlink(missing_ok=True), path.unlink(missing_ok=True)
            content = save(path, model()).read_bytes()
            os.link(path, twice)
            modified = path.stat().st_mtime_ns
            if operation != "shrink":
                run("shrink", top / "m")
            subprocess.run(["sync", "-f", store], check=True)
            with fault_in_daemon(store, call, number, fault) as has_met:
                is_done = append_to(path) if operation == "append" else run("shrink", top / "m", status=None)
            if not has_met():
                break
            met += 1
            afterwards()
            settle()
            allowed = [content] if operation == "shrink" else [content + b"more"] + [content] * (not is_done)
            assert read_afresh(path) in allowed and path.samefile(twice) and path.stat().st_nlink == 2, context
            assert path.stat().st_mtime_ns == modified or operation == "append", context
            assert sorted(os.listdir(top / "m")) == ["a", "twice"], context
            run("store", "check")
    assert met > 12


@pytest.mark.parametrize("operation", ["shrink", "append"])
@pytest.mark.parametrize("faults", [[KILL], [FULL, FAIL]], ids=["kill", "failure"])
def test_a_fault_in_the_daemon_loses_nothing(root, store, operation, faults):
    daemon_faults(store, Path(), operation, faults)


@pytest.fixture
def cut_power(root, store, monkeypatch):
    """The store and `ext4/` are on a disk of their own, which the result restarts without what it has not synced."""
    subprocess.run("truncate -s 64M image && mkfs.ext4 -q image && mkdir ext4", shell=True, check=True)
    subprocess.run(mount := ["mount", "-o", "loop,noauto_da_alloc,commit=300", "image", "ext4"], check=True)
    monkeypatch.setenv("TENSORMOUNT_STORE", os.path.abspath("ext4/store"))

    def unmount():
        for point in mounts_under(Path("ext4").absolute()):
            subprocess.run(["umount", "-l", point], capture_output=True)
        return subprocess.run(["umount", "ext4"], capture_output=True).returncode == 0

    def cut():
        descriptor = os.open("ext4", os.O_RDONLY)
        fcntl.ioctl(descriptor, EXT4_SHUT_DOWN, struct.pack("I", WITHOUT_FLUSHING_THE_LOG))
        os.close(descriptor)
        wait_until(unmount)
        subprocess.run(mount, check=True)

    yield cut
    wait_until(unmount)


def test_a_power_cut_loses_what_was_not_synced(cut_power):
    """The control: replacing a file carelessly must not survive."""
    content = save("ext4/a", model()).read_bytes()
    subprocess.run(["sync", "-f", "ext4"], check=True)
    os.replace(shutil.copy("ext4/a", "ext4/b"), "ext4/a")
    subprocess.run(["sync", "ext4"], check=True)
    cut_power()
    assert Path("ext4/a").read_bytes() != content


@pytest.mark.parametrize("command", ["shrink", "restore", "prune"])
def test_a_power_cut_in_a_command_loses_nothing(cut_power, effort, command):
    top, store = Path("ext4"), Path("ext4/store").absolute()
    start_afresh(command, store, top)
    calls = [call for call in calls_of(arguments_of(command, top)) if call.name == "fsync"]
    assert len(calls) > 5
    for call in [*effort(calls[::3], calls), None]:
        before = start_afresh(command, store, top)
        run_with_fault(arguments_of(command, top), call, KILL) if call else run(*arguments_of(command, top))
        cut_power()
        assert_nothing_is_lost_and_it_finishes(command, store, top, before, call)


@pytest.mark.parametrize("operation", ["shrink", "append"])
def test_a_power_cut_in_the_daemon_loses_nothing(cut_power, operation):
    # The call fails, so that no supervisor mends anything before the cut.
    daemon_faults(Path("ext4/store").absolute(), Path("ext4"), operation, [FAIL], cut_power)
