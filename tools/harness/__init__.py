"""What the scripts in tools/ share: Vela, Arm's reference model and serializer, and our binary.

Run those scripts with target/oracles/bin/python, which `tools/oracles` installs.
"""

import resource
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"


def cpu_of_children() -> float:
    """The seconds that all finished child processes have taken so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
