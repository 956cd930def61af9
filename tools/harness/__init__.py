"""What the scripts in tools/ share: Vela, Arm's reference model and serializer, and our binary.

Run those scripts with target/oracles/bin/python, which `tools/oracles` installs.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"
