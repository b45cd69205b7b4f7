"""Lists the system calls of a command's main thread, and makes a chosen one fail or be its last."""

import os
import re
import subprocess
from collections import Counter, namedtuple

from support.tool import TOOL

Call = namedtuple("Call", "name number line")  # The number counts calls of that name, from 1.

FAIL, FULL, KILL = "error=EIO", "error=ENOSPC", "signal=KILL"
# Every call that can report a disk's trouble. Nothing on a disk changes between two of them.
ON_FILES = "%file,%desc"
CHANGES = re.compile(
    r"(mkdir|rmdir|rename|(sym|un)?link|[fl]?ch(mod|own)|utimens|f(set|remove)xattr|p?write|f(data)?sync)\w*\("
    r"|open.*O_CREAT"
)


class CallNotReachedError(AssertionError):
    """The command made fewer calls of that name than when its calls were listed, so no fault was injected."""


def traced(arguments, calls, injections):
    """The result, and the trace's lines. An injection is CALL:FAULT[:when=NUMBER]."""
    names = ",".join([calls, *(injection.partition(":")[0] for injection in injections)])
    options = [f"--trace={names}", *(f"--inject={injection}" for injection in injections)]
    # The leak checker needs ptrace for itself.
    environment = os.environ | {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}
    with open(os.memfd_create("trace")) as trace:
        command = ["strace", "-y", "-o", f"/proc/{os.getpid()}/fd/{trace.fileno()}", *options, TOOL, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
        return result, trace.read().splitlines()


def calls_of(arguments, always=()):
    """Runs the command. Calls before it first looks at the working folder are the loader's, and are left out."""
    result, lines = traced(arguments, ON_FILES, always)
    assert result.returncode == 0, result.stderr
    seen, calls = Counter(), []
    for line in lines:
        name = line.partition("(")[0]
        seen[name] += 1
        if name.isidentifier() and name != "mmap" and (calls or name == "getcwd"):
            calls.append(Call(name, seen[name], line))
    return calls


def changes_the_disk(call):
    return bool(CHANGES.match(call.line)) and " = -1 " not in call.line and "<pipe:" not in call.line


def run_with_fault(arguments, call, fault, always=()):
    result, lines = traced(arguments, call.name, [*always, f"{call.name}:{fault}:when={call.number}"])
    if sum(line.startswith(f"{call.name}(") for line in lines) < call.number:
        raise CallNotReachedError(call)
    return result
