"""Score tosa-u55 on Arm's integer conformance suite, which the first run generates.

  predict    `check` against Vela; invalid graphs must not pass either
  interpret  `run` against the reference model
  repair     `rewrite --emulate`, then Vela and the reference model
  baseline   Vela alone, on the graphs that `repair` is given

The exit status is 1 if there is a fault.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import TARGET, scoring
from harness.product import Product, add_tool_option
from harness.reference import EXECUTABLE, PACKAGE

EXTENSIONS = ["tosa-ext-int16", "tosa-ext-int4", "tosa-ext-doubleround", "tosa-ext-controlflow"]


def generate(suite: Path, jobs: int) -> None:
    """Fills `suite`/valid and `suite`/invalid with one .tosa file a test."""
    print(f"generating the suite in {suite}, which takes a few minutes", file=sys.stderr)
    suite.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=suite.parent) as folder:
        work = Path(folder).resolve()
        options = {
            "--tosa-version": "1.0.2",
            "--profile": "tosa-pro-int",
            "--output-type": "binary",
            "--ref-model-path": EXECUTABLE,
            "--schema-path": PACKAGE / "bin" / "tosa.fbs",
            "--flatc-path": PACKAGE / "bin" / "flatc",
            "--generate-lib-path": next(PACKAGE.glob("*/libtosa_reference_generate_lib.*")),
            "--build-directory": work / "build",
            "--output-directory": work / "tests",
            "--jobs": jobs,
        }
        generator = Path(sys.executable).with_name("tosa_verif_conformance_generator")
        arguments = [f"{flag}={value}" for flag, value in options.items()]
        # The generator starts its sibling programs by name.
        path = f"{generator.parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(
            [generator, *arguments, "--extension", *EXTENSIONS],
            check=True,
            env=os.environ | {"PATH": path},
        )
        for description in (work / "tests").rglob("desc.json"):
            test = json.loads(description.read_text())
            place = work / "suite" / ("invalid" if test["expected_failure"] else "valid")
            place.mkdir(parents=True, exist_ok=True)
            shutil.move(
                description.with_name(test["tosa_file"]), place / f"{description.parent.name}.tosa"
            )
        # Renamed last, so that an interrupted run leaves no half suite.
        (work / "suite").rename(suite)


def score(mode: str, tool: Product, flags: list[str], path: Path) -> scoring.Outcome:
    valid = path.parent.name != "invalid"
    if mode == "predict":
        return scoring.predict(tool, path, valid=valid)
    if not valid:
        return scoring.Outcome(scoring.Grade.SKIPPED, "invalid")
    if mode == "interpret":
        return scoring.interpret(tool, path)
    return scoring.repair(tool, path, flags) if mode == "repair" else scoring.baseline(tool, path)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=["predict", "interpret", "repair", "baseline"])
    add_tool_option(parser)
    parser.add_argument(
        "--suite",
        type=Path,
        default=TARGET / "conformance",
        help="a folder of .tosa files; generated if it is missing",
    )
    parser.add_argument("--match", default="*", help="only files whose name fits this pattern")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth file")
    parser.add_argument("--optimize", action="store_true", help="pass --optimize to `rewrite`")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("-v", "--verbose", action="store_true", help="list the good files too")
    args = parser.parse_args()

    if not args.suite.exists():
        generate(args.suite, args.jobs)
    files = sorted(args.suite.rglob(f"{args.match}.tosa"))[:: args.every]
    task = partial(score, args.mode, args.tool, ["--optimize"] if args.optimize else [])
    with ProcessPoolExecutor(args.jobs) as pool:
        outcomes = zip((file.stem for file in files), pool.map(task, files), strict=True)
        return scoring.summarize(outcomes, verbose=args.verbose)


if __name__ == "__main__":
    sys.exit(main())
