"""Runs the program under strace, to fail its calls on one file or to act in the middle of its work."""

import os
import signal
import subprocess
from pathlib import Path

from support.tool import TOOL, wait_until

LOG = Path("calls.log")


def start_traced(options, arguments):
    LOG.write_text("")
    # LeakSanitizer cannot work in a traced process.
    environment = os.environ | {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}
    command = map(str, ["strace", "-f", "-qq", "-o", LOG, *options, TOOL, *arguments])
    pipe = subprocess.PIPE
    return subprocess.Popen(list(command), stdout=pipe, stderr=pipe, text=True, errors="replace", env=environment)


def finish(process):
    output, errors = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def run_failing(calls, error, path, *arguments, when="1+"):
    """`calls` on `path`, or on anything if that is None, fail with `error`. `when` counts in each thread."""
    only = ["-P", Path(path).absolute()] if path else []
    options = [*only, "-e", f"trace={calls}", "-e", f"inject={calls}:error={error}:when={when}"]
    result = finish(start_traced(options, arguments))
    assert "(INJECTED)" in LOG.read_text(), f"no call failed: {result.stderr}"
    return result


def calls_of(calls, *arguments):
    """One line for each call of the first thread, with paths for descriptors."""
    result = finish(start_traced(["-y", "-e", f"trace=execve,{calls}", "-e", "signal=none"], arguments))
    assert result.returncode == 0, result.stderr
    first, *lines = LOG.read_text().splitlines()
    return [line for line in lines if line.split()[0] == first.split()[0] and "resumed>" not in line]


def run_pausing(calls, when, action, *arguments):
    """Does `action` while the program stands still after the `when`-th of `calls`."""
    options = ["-e", f"trace={calls}", "-e", f"inject={calls}:signal=STOP:when={when}"]
    process = start_traced(options, arguments)
    wait_until(lambda: "stopped by SIGSTOP" in LOG.read_text() or process.poll() is not None)
    assert process.poll() is None, f"it never got that far: {finish(process).stderr}"
    program = os.pidfd_open(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()))

    def has_ended():
        try:
            signal.pidfd_send_signal(program, signal.SIGCONT)  # Other threads and calls stop it again.
        except ProcessLookupError:
            return True

    try:
        action()
    finally:
        wait_until(has_ended)
        os.close(program)
    return finish(process)
