"""Readers that compare every byte they get, and make the daemon serve it again each time."""

import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np


def check_read(path, expected, offset=0, size=None):
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.seek(offset)
        is_right = file.read(size) == expected[offset:][:size]
    assert is_right, f"{path}: wrong bytes from {offset}"


def check_mapped(path, expected, offset, size):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        # NumPy lets other threads run while it waits for a page.
        is_right = np.array_equal(*(np.frombuffer(data, "u1")[offset:][:size] for data in (mapped, expected)))
    assert is_right, f"{path}: wrong bytes from {offset}"


def check_all(tree, expected):
    for name, content in expected.items():
        check_read(tree / "tensors" / name, content)


@contextmanager
def repeatedly(tasks):
    """Calls each task again and again on a thread of its own. Yields how often each has returned so far."""
    stop, counts = threading.Event(), [0] * len(tasks)

    def repeat(index):
        while not stop.is_set() or counts[index] == 0:
            tasks[index]()
            counts[index] += 1

    with ThreadPoolExecutor(len(tasks)) as pool:
        running = [pool.submit(repeat, index) for index in range(len(tasks))]
        try:
            yield counts
        finally:
            stop.set()
            for task in running:
                task.result()
