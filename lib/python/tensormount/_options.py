"""Converts Python values to command-line arguments and -o options."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensormount._errors import UsageError

Location = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# The -o options whose values need converting: on/off switches, folder paths, and models (a path, URL or Hub name). The
# tests check these sets against the command's own table of options.
SWITCHES = {"cache", "verify"}
FOLDERS = {"bases", "cache_dir", "shards"}
SOURCES = {"lora"}


def absolute(location: Location) -> str:
    """Makes a path absolute, so that it survives a change of working directory. A URL is returned unchanged."""
    text = os.fsdecode(location)
    if not text or "\0" in text:
        raise UsageError(f"{text!r}: this is not a path or URL; check it")
    text = os.path.expanduser(text)
    return text if re.match(r"\w+://|/", text) else os.path.join(os.getcwd(), text)


def source_of(location: Location) -> str:
    """Like `absolute`, but a Hub name (ORG/NAME) is returned unchanged unless it is also a local path.

    This function changes `location` only if it is certainly a path. The C++ library decides what any other ORG/NAME
    means (`AsHubName` in lib/open/place.cc).
    """
    text, path = os.fsdecode(location), absolute(location)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?", text, re.ASCII):
        return path
    # A path may lead into a pack, or name a TensorFlow checkpoint without its extension.
    is_path = os.path.lexists(path) or os.path.isfile(text.split("/")[0]) or os.path.lexists(path + ".index")
    return path if is_path else text


def listed(value: Any) -> list[Any]:
    """Makes a list of an argument that may be None, one string or path, or a sequence of them."""
    if value is None:
        return []
    return [value] if isinstance(value, str | bytes | os.PathLike) else list(value)


def second_half(name: str, value: Any) -> str:
    """Formats the VALUE of an option that takes KEY:VALUE, such as `rename`, `replace` or `set`.

    For `set`, a Path object names a file that holds the value, while a string is the value itself.
    """
    if name == "replace":
        return absolute(value)
    if name != "set":
        return str(value)
    if isinstance(value, os.PathLike):
        return "@" + absolute(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return "\\" + text if text.startswith("@") else text


def items_of(name: str, value: object) -> Iterator[str]:
    if isinstance(value, bool) and name in SWITCHES:
        yield f"{name}={'on' if value else 'off'}"
    elif value is True:
        yield name
    elif value is False or value is None:
        return
    elif isinstance(value, Mapping):
        for key, one in value.items():
            yield f"{name}=" + str(key).replace(":", r"\:") + ":" + second_half(name, one)
    elif isinstance(value, str | bytes | os.PathLike):
        spell = absolute if name in FOLDERS else source_of if name in SOURCES else os.fsdecode
        yield f"{name}={spell(value)}"
    elif isinstance(value, Sequence) and name == "views":
        yield f"views={'+'.join(value) or 'none'}"
    elif isinstance(value, Sequence):
        if not value and name == "only":
            raise UsageError("only: it is empty, so nothing would be kept; give a pattern")
        for one in value:
            yield from items_of(name, one)
    else:
        yield f"umask={value:o}" if name == "umask" else f"{name}={value}"


def lists_of(options: Mapping[str, object] | str | None) -> tuple[str, ...]:
    """Like `option_lists`, for options given as one argument: a mapping, or a string as passed to -o."""
    return option_lists({}, [options]) if isinstance(options, str) else option_lists(options or {})


def option_lists(named: Mapping[str, object], lists: Sequence[str] = ()) -> tuple[str, ...]:
    """Returns the options as strings, each of which is the argument of one -o."""
    result = (*lists, *(item.replace(",", r"\,") for name, value in named.items() for item in items_of(name, value)))
    if any("\0" in item for item in result):
        raise UsageError("options: one has a NUL in it; check them")
    return result


def has_option(lists: Sequence[str], name: str, ending: str = "") -> bool:
    """Whether `lists`, from `option_lists`, gives the option `name` a value that ends with `ending`."""
    # As in the library's parser, a comma separates options unless a backslash precedes it.
    items = (item.replace(r"\,", ",") for one in lists for item in re.split(r"(?<!\\),", one))
    return any(item.partition("=")[0] == name and item.endswith(ending) for item in items)
