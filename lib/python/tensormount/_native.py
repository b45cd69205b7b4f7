"""Bindings for tensormount.h. They use ctypes, which releases the GIL in each call and works with any Python."""

import _thread
import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from tensormount._errors import BY_KIND, Error

# The tests check these constants, and every structure below, against tensormount.h.
TENSOR, TENSOR_AS_F32, FILE, ENTRY = range(4)
STRUCTURES: dict[str, Any] = {}


def structure(name: str, /, **fields: Any) -> Any:
    STRUCTURES[name] = type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})
    return STRUCTURES[name]


Strings = POINTER(c_char_p)
Failure = structure("error", kind=c_int, message=c_char_p)
Text = structure("text", data=c_void_p, size=c_size_t)
Summary = structure(
    "summary",
    format=c_char_p,
    tensor_count=c_size_t,
    metadata_count=c_size_t,
    skipped_count=c_size_t,
    version=c_char_p,
    is_remote=c_int,
    has_metadata=c_int,
)
Tensor = structure(
    "tensor", name=Text, dtype=c_char_p, rank=c_size_t, shape=POINTER(c_uint64), size=c_uint64, order=c_char_p
)
Metadata = structure("metadata", key=Text, value=Text)
Skipped = structure("skipped", name=Text, reason=Text, is_weight=c_int, is_lost=c_int)
File = structure("file", path=Text, size=c_uint64, version=c_char_p)
Entry = structure("entry", path=Text, is_directory=c_int, size=c_uint64, index=c_size_t)
Range = structure(
    "range",
    subject=c_int,
    index=c_size_t,
    offset=c_uint64,
    size=c_uint64,
    buffer=c_void_p,
    rank=c_size_t,
    counts=c_void_p,
    strides=c_void_p,
)
ArrayToSave = structure(
    "array", name=Text, dtype=c_char_p, rank=c_size_t, shape=POINTER(c_uint64), data=c_void_p, size=c_uint64
)
SaveOptions = structure(
    "save_options",
    metadata=POINTER(Text),
    metadata_count=c_size_t,
    bases=Strings,
    options=Strings,
    parity=c_uint,
    smallest=c_int,
    shard_size=c_uint64,
)
Saved = structure("saved", size=c_uint64, stored_size=c_uint64, report=c_char_p, warnings=Strings)

FOLDER = os.path.dirname(os.path.abspath(__file__))
library = ctypes.CDLL(os.path.join(FOLDER, "libtensormount.so"))


def declare(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, f"tensormount_{name}")
    function.restype, function.argtypes = result, arguments
    return function


def fallible(name: str, *arguments: Any) -> Callable[..., None]:
    function = declare(name, POINTER(Failure), *arguments)

    def call(*values: object) -> None:
        if failure := function(*values):
            kind, message = failure[0].kind, failure[0].message.decode()
            error_free(failure)
            raise dict(enumerate(BY_KIND.values(), 1)).get(kind, Error)(message)

    return call


VERSION: str = declare("version", c_char_p)().decode()
error_free = declare("error_free", None, POINTER(Failure))
stop_new = fallible("stop_new", c_void_p)
stop_request = declare("stop_request", None, c_void_p)
stop_progress = declare("stop_progress", None, c_void_p, c_void_p, c_void_p)
open_model = fallible("open", c_char_p, c_void_p, c_void_p, c_void_p)
open_tree = fallible("open_tree", c_char_p, c_void_p, c_void_p, c_void_p)
describe = declare("describe", POINTER(Summary), c_void_p)
tensor_at = declare("tensor_at", POINTER(Tensor), c_void_p, c_size_t)
metadata_at = declare("metadata_at", POINTER(Metadata), c_void_p, c_size_t)
skipped_at = declare("skipped_at", POINTER(Skipped), c_void_p, c_size_t)
file_at = fallible("file_at", c_void_p, c_size_t, c_void_p)
find_entry = fallible("find_entry", c_void_p, c_char_p, c_void_p)
find_configuration = fallible("find_configuration", c_void_p, c_void_p)
entry_at = fallible("entry_at", c_void_p, c_void_p, c_size_t, c_void_p)
read = fallible("read_sized", c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)
save = fallible("save_sized", c_char_p, c_void_p, c_size_t, c_void_p, c_void_p, c_void_p, c_size_t, c_size_t)
saved_free = declare("saved_free", None, POINTER(Saved))
take_warning = declare("take_warning", c_char_p, c_void_p)


class Stop(c_void_p):
    _free = declare("stop_free", None, c_void_p)

    def __del__(self) -> None:
        self._free(self)


class Model(c_void_p):
    """A C model handle. It is closed only when it is garbage-collected, so never while a call is using it."""

    _close = declare("close", None, c_void_p)

    def __del__(self) -> None:
        self._close(self)


def text_of(text: Any) -> str:
    return ctypes.string_at(text.data, text.size).decode(errors="surrogateescape")


def strings_of(texts: Sequence[str]) -> Any:
    """Converts `texts` to a NULL-terminated array of C strings."""
    return (c_char_p * (len(texts) + 1))(*map(os.fsencode, texts))


def interruptibly(work: Callable[[Stop | None], None], watch: Callable[[int, int], None] | None = None) -> None:
    """Runs `work` so that Ctrl-C can interrupt it.

    Python runs signal handlers only in its main thread, and not during a C call. So `work` runs on another thread,
    and this one only waits.

    `watch` is called regularly with the bytes done and the total. If `watch` is given, an interrupt is raised only
    after `work` has cleaned up and ended. Without `watch`, `work` may go on for a moment after the interrupt, so it
    must keep its own references to the memory that it uses.
    """
    if watch is None and threading.current_thread() is not threading.main_thread():
        return work(None)
    stop, running = Stop(), _thread.allocate_lock()
    failures: list[BaseException] = []
    has_ended = False

    def run() -> None:
        nonlocal has_ended
        try:
            work(stop)
        except BaseException as failure:
            failures.append(failure)
        finally:
            has_ended = True
            running.release()

    def report() -> None:
        if watch is not None:
            done, total = c_uint64(), c_uint64()
            stop_progress(stop, byref(done), byref(total))
            watch(done.value, total.value)

    stop_new(byref(stop))
    running.acquire()
    has_started = False
    try:
        # Use _thread, since a threading.Thread takes three times as long to start.
        has_started = bool(_thread.start_new_thread(run, ()))
        # Wait with a timeout, since a signal that is delivered to another thread would not wake this one.
        while not running.acquire(timeout=0.1):
            report()
    except BaseException:
        stop_request(stop)
        if watch is not None and has_started and not has_ended:
            running.acquire()
        raise
    if failures:
        raise failures.pop()
    report()
