"""Starts the command that is inside the package. It stands outside, so that NumPy is not imported first."""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "tensormount", "tensormount")
    os.execv(program, [program, *sys.argv[1:]])
