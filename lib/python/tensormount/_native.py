"""tensormount.h, through ctypes, which releases the GIL for each call and serves every version of Python."""

import _thread
import ctypes
import os
import threading
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from tensormount._errors import BY_KIND, Error

TENSOR, TENSOR_AS_F32, FILE = range(3)


def structure(name: str, /, **fields: Any) -> Any:
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


Failure = structure("Failure", kind=c_int, message=c_char_p)
Text = structure("Text", data=c_void_p, size=c_size_t)
Summary = structure(
    "Summary", format=c_char_p, tensors=c_size_t, metadata=c_size_t, skipped=c_size_t, version=c_char_p, is_remote=c_int
)
Tensor = structure("Tensor", name=Text, dtype=c_char_p, rank=c_size_t, shape=POINTER(c_uint64), size=c_uint64)
Metadata = structure("Metadata", key=Text, value=Text)
Skipped = structure("Skipped", name=Text, reason=Text, is_weight=c_int, is_lost=c_int)
File = structure("File", path=Text, size=c_uint64, version=c_char_p)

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
open_model = fallible("open", c_char_p, c_void_p, c_void_p, c_void_p)
describe = declare("describe", POINTER(Summary), c_void_p)
tensor_at = declare("tensor_at", POINTER(Tensor), c_void_p, c_size_t)
metadata_at = declare("metadata_at", POINTER(Metadata), c_void_p, c_size_t)
skipped_at = declare("skipped_at", POINTER(Skipped), c_void_p, c_size_t)
file_at = fallible("file_at", c_void_p, c_size_t, c_void_p)
read = fallible("read", c_void_p, c_void_p, c_size_t, c_void_p)
take_warning = declare("take_warning", c_char_p, c_void_p)


class Stop(c_void_p):
    _free = declare("stop_free", None, c_void_p)

    def __del__(self) -> None:
        self._free(self)


class Model(c_void_p):
    """Closed with its last reference, and so never during a call."""

    _close = declare("close", None, c_void_p)

    def __del__(self) -> None:
        self._close(self)


def text_of(text: Any) -> str:
    return ctypes.string_at(text.data, text.size).decode(errors="surrogateescape")


def interruptibly(work: Callable[[Stop | None], None]) -> None:
    """Python runs signal handlers only in its main thread, and not during a call. So that thread only waits.

    `work` must hold whatever it writes to, since it may go on for a moment after an interrupt.
    """
    if threading.current_thread() is not threading.main_thread():
        return work(None)
    stop, running = Stop(), _thread.allocate_lock()
    failures: list[BaseException] = []

    def run() -> None:
        try:
            work(stop)
        except BaseException as failure:
            failures.append(failure)
        finally:
            running.release()

    stop_new(byref(stop))
    running.acquire()
    try:
        _thread.start_new_thread(run, ())  # A threading.Thread takes three times as long to start.
        # With a timeout, since the signal may have gone to another thread.
        while not running.acquire(timeout=0.1):
            pass
    except BaseException:
        stop_request(stop)
        raise
    if failures:
        raise failures.pop()
