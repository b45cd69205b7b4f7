"""Runs the tensormount command, for `python -m tensormount`."""

import os
import sys

from tensormount._process import PROGRAM

os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])
