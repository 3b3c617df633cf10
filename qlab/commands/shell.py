"""Commands that a user can paste, to do the next thing."""

import os
import shlex
import subprocess
import sys


def command_line(mode: str, *flags: object) -> str:
    """It starts the program as the present command did."""
    runner = ["uv", "run"] if "UV_RUN_RECURSION_DEPTH" in os.environ else []
    program = [*(runner or ["python"]), sys.argv[0]] if sys.argv[0].endswith(".py") else [*runner, "qlearn"]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([*program, "-m", mode, *map(str, flags)])
