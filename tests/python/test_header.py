"""What the package knows of C and of the command's options, against their own definitions."""

import ctypes
import re
import subprocess
from pathlib import Path

from support.tool import PROJECT, run
from tensormount import _errors, _native, _options, _source

HEADER = PROJECT / "lib/c/tensormount.h"


def evaluated_in_c(expressions):
    prints = "".join(f'printf("%zu\\n", (size_t)({expression}));' for expression in expressions)
    Path("values.c").write_text(f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{ {prints} }}')
    subprocess.run(["cc", "values.c", "-o", "values"], check=True)
    return dict(zip(expressions, map(int, subprocess.check_output(["./values"]).split()), strict=True))


def test_every_struct_has_the_headers_layout():
    assert set(_native.STRUCTURES) == set(re.findall(r"typedef struct tensormount_(\w+) \{", HEADER.read_text()))
    ours = {}
    for name, structure in _native.STRUCTURES.items():
        ours[f"sizeof(tensormount_{name})"] = ctypes.sizeof(structure)
        for member, _ in structure._fields_:
            ours[f"offsetof(tensormount_{name}, {member})"] = getattr(structure, member).offset
            ours[f"sizeof(((tensormount_{name}*)0)->{member})"] = getattr(structure, member).size
    assert ours == evaluated_in_c(ours)
    assert _source.RANGE.itemsize == ctypes.sizeof(_native.Range)
    assert all(_source.RANGE.fields[name][1] == getattr(_native.Range, name).offset for name in _source.RANGE.names)


def test_every_constant_has_the_headers_value():
    ours = {f"TENSORMOUNT_{kind.upper().replace(' ', '_')}": number for number, kind in enumerate(_errors.BY_KIND, 1)}
    ours |= {f"TENSORMOUNT_{name}": getattr(_native, name) for name in ("TENSOR", "TENSOR_AS_F32", "FILE", "ENTRY")}
    assert set(ours) == set(re.findall(r"(TENSORMOUNT_\w+) = ", HEADER.read_text()))
    assert ours == evaluated_in_c(ours)


def test_the_kinds_of_options_are_the_commands():
    usage = dict(re.findall(r"^  ([a-z_]+)=(\S+) ", run("--help").stdout, re.MULTILINE))
    assert {name for name, value in usage.items() if value.startswith("off|")} == _options.SWITCHES
    assert {name for name, value in usage.items() if value == "DIR"} == _options.FOLDERS
    assert {name for name, value in usage.items() if value == "SOURCE"} == _options.SOURCES
