"""Switch off each known fault's cure in turn, and see whether `compile` finds one by itself.

A fault that `compile` avoids anyway, such as one about variables, is not counted.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

from harness.product import Product, add_tool_option

ACCELERATORS = {"U55-32 and the U55-64": "ethos-u55-64", "U65-512": "ethos-u65-512"}
LEAST_SHARE = 0.8


def outcome(tool: Product, code: str) -> str | None:
    """`None` if the code is no fault of Vela's, or the build needs no cure."""
    page = tool.run("explain", code).stdout
    prose = " ".join(page.split())
    if "Cause in Vela" not in prose:
        return None
    npus = [npu for words, npu in ACCELERATORS.items() if f"Only the {words}" in prose]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "example.tir")
        model.write_text(page.split("\nExample\n")[1].split("\nRemedy\n")[0])
        flags = ["--emulate", "--allow", code, *(f"--accelerator={npu}" for npu in npus)]
        done = tool.run("compile", model, "-o", folder, "--format=json", *flags)
    if done.returncode:
        return "refused"
    notes = json.loads(done.stdout)["notes"]
    return next((note for note in notes if "cured by" in note), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tool_option(parser)
    tool = parser.parse_args().tool
    outcomes = []
    for code in re.findall(r"^U\d+", tool.run("explain").stdout, re.M):
        if found := outcome(tool, code):
            print(code, found, flush=True)
            outcomes.append(found)
    rescued = len(outcomes) - outcomes.count("refused")
    print(f"{rescued} of {len(outcomes)} rescued")
    return int(not outcomes or rescued < LEAST_SHARE * len(outcomes))


if __name__ == "__main__":
    sys.exit(main())
