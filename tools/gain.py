"""Measure what `rewrite --optimize` saves, by Vela's cycle estimate, on .tosa files or folders.

Each model is rewritten with --emulate --integer-io --batch 1, with and without --optimize. The two
results have to give the same numbers on Arm's reference model. A NAME.tflite beside NAME.tosa is
compiled too, for comparison.

The exit status is 1 if a model gets slower, gives other numbers or no longer compiles.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import reference, scoring, vela
from harness.model import Model
from harness.product import Product, add_tool_option
from harness.scoring import Grade, Outcome

FLAGS = ("--emulate", "--integer-io", "--batch", "1")


def measure(tool: Product, path: Path) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        plain, optimized = Path(folder, "plain.tosa"), Path(folder, "optimized.tosa")
        if tool.status("rewrite", *FLAGS, path, "-o", plain):
            return Outcome(Grade.SKIPPED, "refused")
        done = tool.run("rewrite", *FLAGS, "--optimize", path, "-o", optimized)
        if done.returncode:
            return Outcome(Grade.FAULT, "refused only with --optimize", done.stderr)
        before, after = vela.verdict(plain), vela.verdict(optimized)
        if not before.compiles:
            return Outcome(Grade.SKIPPED, "Vela fails without --optimize")
        if after.error is not None:
            return Outcome(Grade.FAULT, "Vela fails", after.error)
        detail = f"from {before.cycles}{_against_tflite(path, after.cycles)}"
        if after.cycles > before.cycles:
            return Outcome(Grade.FAULT, "slower", detail, after.cycles)
        if plain.read_bytes() != optimized.read_bytes() and not _agree(plain, optimized):
            return Outcome(Grade.FAULT, "wrong values")
        kind = "faster" if after.cycles < before.cycles else "as fast"
        return Outcome(Grade.GOOD, kind, detail, after.cycles)


def _agree(plain: Path, optimized: Path) -> bool:
    return all(
        reference.agree(expected, reference.run(Model(optimized), inputs))
        for inputs, expected in reference.examples(Model(plain), scoring.EXAMPLES)
    )


def _against_tflite(path: Path, cycles: int) -> str:
    original = path.with_suffix(".tflite")
    if not original.exists() or not (verdict := vela.verdict(original)).compiles:
        return ""
    return f"; {cycles / verdict.cycles:.3f} times the .tflite's {verdict.cycles}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_tool_option(parser)
    parser.add_argument("paths", nargs="+", type=Path, help=".tosa files, or folders to search")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth model")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("-v", "--verbose", action="store_true", help="list every model")
    args = parser.parse_args()
    for path in args.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")

    found = [sorted(path.rglob("*.tosa")) if path.is_dir() else [path] for path in args.paths]
    models = [model for models in found for model in models][:: args.every]
    with ProcessPoolExecutor(args.jobs) as pool:
        outcomes = pool.map(partial(measure, args.tool), models)
        names = (model.stem for model in models)
        return scoring.summarize(zip(names, outcomes, strict=True), verbose=args.verbose)


if __name__ == "__main__":
    sys.exit(main())
