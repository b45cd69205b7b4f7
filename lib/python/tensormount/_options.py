"""From Python's values to the command's words."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensormount._errors import UsageError

Location = str | bytes | os.PathLike[str] | os.PathLike[bytes]

SWITCHES = {"cache", "verify"}
LOCATIONS = {"bases", "lora", "shards"}


def absolute(location: Location) -> str:
    """So that it leads to the same place from another working folder."""
    text = os.fsdecode(location)
    if not text or "\0" in text:
        raise UsageError(f"{text!r}: this is no path or URL; check it")
    return text if re.match(r"\w+://|/", text) else os.path.join(os.getcwd(), text)


def second_half(name: str, value: Any) -> str:
    """Of NAME:VALUE. To `set`, a path is a file to read, and a string is itself whatever it starts with."""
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
        yield f"{name}={absolute(value) if name in LOCATIONS else os.fsdecode(value)}"
    elif isinstance(value, Sequence) and name == "views":
        yield f"views={'+'.join(value) or 'none'}"
    elif isinstance(value, Sequence):
        if not value and name == "only":
            raise UsageError("only: it is empty, so nothing would be kept; give a pattern")
        for one in value:
            yield from items_of(name, one)
    else:
        yield f"umask={value:o}" if name == "umask" else f"{name}={value}"


def option_lists(named: Mapping[str, object], lists: Sequence[str] = ()) -> tuple[str, ...]:
    """Each is what one -o takes."""
    result = (*lists, *(item.replace(",", r"\,") for name, value in named.items() for item in items_of(name, value)))
    if any("\0" in item for item in result):
        raise UsageError("options: one has a NUL in it; check them")
    return result
