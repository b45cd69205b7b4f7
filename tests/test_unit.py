"""Each GoogleTest case in a process of its own, so that one count covers everything."""

import subprocess

import pytest
from support.tool import BUILD

PROGRAM = BUILD / "tests/unit_tests"


def cases():
    suite = ""
    for line in subprocess.check_output([PROGRAM, "--gtest_list_tests"], text=True).splitlines():
        if line.startswith("  "):
            yield suite + line.split()[0]
        else:
            suite = line.split()[0]


@pytest.mark.parametrize("case", list(cases()))
def test_unit(case):
    result = subprocess.run([PROGRAM, f"--gtest_filter={case}"], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "[  PASSED  ] 1 test" in result.stdout, result.stdout + result.stderr
