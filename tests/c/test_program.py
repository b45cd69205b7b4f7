import re
from pathlib import Path

import numpy as np
from support.packs import bf16, pack_model
from support.system import in_own_system
from support.tool import PROJECT


def test_the_manuals_program_builds_against_the_installed_header(root):
    Path("first.c").write_text(re.search(r"```c\n(.*?)```", (PROJECT / "docs/library.md").read_text(), re.DOTALL)[1])
    pack_model("m", {"a": np.zeros(3), "w": bf16(np.array([-1.5, 2]))})
    result = in_own_system("""
        ldconfig
        cc -std=c99 -Wall -Wextra -Wpedantic -Werror first.c $(pkg-config --cflags --libs tensormount) -o first
        ./first m.tmpack w
        ./first m.tmpack x || echo $?
        cd "$(pkg-config --variable=libdir tensormount)"
        nm -D --defined-only libtensormount.so | sed '/ tensormount_/Id'
    """)
    assert result.stdout == "BF16 -1.5\n1\n" and "has no tensor" in result.stderr
