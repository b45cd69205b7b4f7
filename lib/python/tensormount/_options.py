"""From Python's values to the command's words."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from tensormount._errors import UsageError

Location = str | bytes | os.PathLike[str] | os.PathLike[bytes]

SWITCHES = {"cache", "verify"}
LOCATIONS = {"bases", "shards"}


def absolute(location: Location) -> str:
    """So that it leads to the same place from another working folder."""
    text = os.fsdecode(location)
    if not text or "\0" in text:
        raise UsageError(f"{text!r}: this is no path or URL; check it")
    return text if re.match(r"\w+://|/", text) else os.path.join(os.getcwd(), text)


def items_of(name: str, value: object) -> Iterator[str]:
    if isinstance(value, bool) and name in SWITCHES:
        yield f"{name}={'on' if value else 'off'}"
    elif value is True:
        yield name
    elif value is False or value is None:
        return
    elif isinstance(value, Mapping):
        yield from (f"{name}=" + str(key).replace(":", r"\:") + f":{one}" for key, one in value.items())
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
