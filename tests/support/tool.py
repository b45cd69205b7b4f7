"""Runs the built program as a user would."""

import errno
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
BUILD = PROJECT / os.environ.get("TENSORMOUNT_BUILD", "build")
TOOL = BUILD / "tensormount"
IS_SANITIZED = BUILD.name in ("build-address", "build-thread")


def run(*arguments, status=0, text=True, **keywords):
    result = subprocess.run([TOOL, *map(str, arguments)], capture_output=True, text=text, timeout=600, **keywords)
    assert status is None or result.returncode == status, result.stderr
    return result


def report(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout, parse_constant=reject_constant)


def reject_constant(name):
    raise ValueError(f"{name} is not JSON")


def refusal(*arguments, status=3):
    """The one line that a failing command prints."""
    result = run(*arguments, status=status)
    assert result.stdout == "" and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def cat(source, path, *arguments):
    return run("cat", source, path, *arguments, text=False).stdout


def tensors_of(source, *arguments):
    """{name: (dtype, shape, bytes)}, without mounting."""
    index = report("ls", source, *arguments)["tensors"]
    return {t["name"]: (t["dtype"], t["shape"], cat(source, t["path"], *arguments)) for t in index}


def on_terminal(columns, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    subprocess.run([TOOL, *arguments], stdout=theirs, check=True)
    return os.read(ours, 1 << 16).decode().splitlines()


def assert_eio(action):
    with pytest.raises(OSError) as failure:
        action()
    assert failure.value.errno == errno.EIO


def is_mounted(point):
    return f" {point} " in Path("/proc/self/mounts").read_text()


def mounts_under(folder):
    table = subprocess.run(["findmnt", "--json", "--list", "-t", "fuse.tensormount"], capture_output=True).stdout
    points = [Path(mount["target"]) for mount in json.loads(table or "{}").get("filesystems", [])]
    return [point for point in points if point.is_relative_to(folder)]


def is_served(point):
    """Unlike a mount whose daemon has died."""
    try:
        return bool((point / ".status.json").read_bytes())
    except OSError:
        return False


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def cache_writers(pid):
    """The child that a process starts at its first write to the cache, if it has."""
    found = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True)
    return [int(child) for child in found.stdout.split()]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def flip_bit(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_SET if offset >= 0 else os.SEEK_END)
        byte = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte[0] ^ 1]))


def anonymous_memory(pid):
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) << 10


class Mount:
    """A real mount. In the foreground, its log goes to a file beside the mount point."""

    def __init__(self, source, point, options=None, foreground=False):
        self.point = point
        self.process = None
        arguments = [source, point, *(["-o", options] if options else [])]
        if foreground:
            self.log = point.with_suffix(".log")
            with self.log.open("w") as log:
                self.process = subprocess.Popen([TOOL, *arguments, "-f"], stderr=log)
            wait_until(lambda: is_served(point) or self.process.poll() is not None)
            assert is_mounted(point), self.log.read_text()
        else:
            self.messages = run(*arguments).stderr

    def __truediv__(self, path):
        return self.point / path

    def index(self):
        return json.loads((self / "index.json").read_bytes())

    def status(self):
        return json.loads((self / ".status.json").read_bytes())

    def tensors(self):
        return {t["name"]: (t["dtype"], t["shape"], (self / t["path"]).read_bytes()) for t in self.index()["tensors"]}

    def unmount(self):
        run("unmount", self.point)
        assert self.process is None or self.process.wait(60) == 0
