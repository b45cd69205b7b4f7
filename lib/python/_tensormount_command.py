"""Starts the tensormount program that is bundled in the package.

This module is outside the package, so that starting the program does not import NumPy.
"""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "tensormount", "tensormount")
    os.execv(program, [program, *sys.argv[1:]])
