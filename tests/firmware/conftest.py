"""The tests that need Vela and compilers. tools/test-firmware puts those on PATH."""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def run(*command, fails=False, **options):
    """Runs a command and returns all that it printed."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert (done.returncode != 0) == fails, done.stdout
    return done.stdout
