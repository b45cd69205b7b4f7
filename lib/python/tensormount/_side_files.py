"""Copies a model's configuration and tokenizer to a temporary folder, since transformers needs real files."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from tensormount._tree import Entry, Tree

# The suffixes of files to copy. No weight format uses any of them.
SUFFIXES = (".json", ".jinja", ".txt", ".model", ".spm", ".bpe", ".codes", ".vocab", ".tiktoken", ".py")
SUBFOLDERS = ("additional_chat_templates", "custom_generate", "*tokenizer*", "*processor*")
LARGEST = 128 << 20


def side_files_in(tree: Tree, directory: Entry, with_subfolders: bool) -> Iterator[tuple[str, Entry]]:
    for entry in tree.children(directory):
        name = os.path.basename(entry.path)
        if not entry.is_directory:
            if name.endswith(SUFFIXES) and not name.endswith(".index.json") and entry.size <= LARGEST:
                yield name, entry
        elif with_subfolders and any(fnmatch(name, pattern) for pattern in SUBFOLDERS):
            yield from ((f"{name}/{inner}", file) for inner, file in side_files_in(tree, entry, False))


@functools.cache
def folder_of_process(process: int) -> Path:
    """Returns a temporary directory that lasts until the process exits.

    It must outlive loading, because a tokenizer's save_pretrained copies the files that it was loaded from.
    """
    folder = Path(tempfile.mkdtemp(prefix="tensormount-"))

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # A forked child must not delete its parent's directory.
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def write_side_files(tree: Tree, is_wanted: Callable[[str], bool]) -> Path:
    entries = dict(side_files_in(tree, tree.configuration(), True))
    contents = {name: tree.read(entry) for name, entry in sorted(entries.items()) if is_wanted(name)}
    # Name the directory by its contents, so that loading the same model again takes no more disk space.
    digest = hashlib.sha256(repr([(name, hashlib.sha256(data).digest()) for name, data in contents.items()]).encode())
    folder = folder_of_process(os.getpid()) / f"model_{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in contents.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            # Another thread may be loading the same model, and must not see half a file.
            with tempfile.NamedTemporaryFile(dir=folder.parent, delete=False) as file:
                file.write(data)
            os.replace(file.name, folder / name)
    return folder
