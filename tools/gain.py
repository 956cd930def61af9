"""Print the cycles, SRAM and flash of `compile --auto` beside Vela alone, for models or folders.

Vela alone compiles NAME.tflite if that lies beside NAME.tosa or in --originals, and else the model
itself. `compile` verifies each build on the simulator and counts the CPU's cycles too.

The exit status is 1 if a model does not compile, or is slower than Vela alone or than --baseline.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import vela
from harness.product import Product, add_tool_option

RECORDED = Path(__file__).resolve().parent.parent / "src/passes/target/cost/recorded.txt"
ACCELERATORS = ("ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-256")
SUFFIXES = (".tosa", ".tflite", ".tir")
ROW = "{:<40} {:>11} {:>11} {:>11} {:>10} {:>10}  {}"


@dataclass(frozen=True)
class Build:
    cycles: int
    sram_bytes: int
    flash_bytes: int


def build(tool: Product, model: Path, *flags: str) -> Build | None:
    with tempfile.TemporaryDirectory() as folder:
        done = tool.run("compile", "--format", "json", *flags, model, "-o", folder)
    if done.returncode:
        return None
    report = json.loads(done.stdout)
    return Build(report["cycles"], report["sram_bytes"], report["flash_bytes"])


def vela_alone(model: Path, originals: Path | None) -> int | None:
    original = (originals or model.parent) / f"{model.stem}.tflite"
    source = original if original.exists() else model
    if source.suffix == ".tir":
        return None
    verdict = vela.verdict(source)
    return verdict.cycles if verdict.compiles else None


def read_baseline(path: Path | None) -> dict[str, int]:
    """Cycles by the model's name, from the `model` and `cycles` columns of a table with tabs."""
    rows = csv.DictReader(path.read_text().splitlines(), delimiter="\t") if path else []
    return {Path(row["model"]).name: int(row["cycles"]) for row in rows if row["cycles"].isdigit()}


def show(name: str, numbers: list[int | None], remark: str) -> None:
    cells = ("-" if number is None else f"{number:,}" for number in numbers)
    print(ROW.format(name, *cells, remark).rstrip(), flush=True)


def measure(args: argparse.Namespace) -> int:
    found = [sorted(path.rglob("*")) if path.is_dir() else [path] for path in args.paths]
    models = [model for models in found for model in models if model.suffix in SUFFIXES]
    baseline, budgets = read_baseline(args.baseline), dict(args.max_sram)
    ratios: dict[str, list[float]] = {"Vela alone": [], "the baseline": []}
    failures = 0
    print(ROW.format("model", "Vela alone", "baseline", "cycles", "SRAM", "flash", "").rstrip())
    for model in models[:: args.every]:
        others = [vela_alone(model, args.originals), baseline.get(model.stem)]
        if args.without_cpu:
            emulated = build(args.tool, model, "--emulate", "--optimize")
            others[1] = emulated.cycles if emulated else None
        ours = build(args.tool, model, "--auto")
        if ours is None:
            show(model.stem, [*others, None, None, None], "does not compile")
            failures += 1
            continue
        for rival, cycles in zip(ratios.values(), others, strict=True):
            if cycles and ours.cycles:
                rival.append(ours.cycles / cycles)
        is_slower = any(cycles is not None and ours.cycles > cycles for cycles in others)
        figures = [ours.cycles, ours.sram_bytes, ours.flash_bytes]
        show(model.stem, [*others, *figures], "slower" if is_slower else "")
        failures += is_slower
        if budget := budgets.get(model.stem):
            failures += not show_fitted(args.tool, model, budget, ours)
    for rival_name, values in ratios.items():
        if values:
            mean = statistics.geometric_mean(values)
            print(f"{mean:.3f} times the cycles of {rival_name}: geometric mean of {len(values)}")
    return int(failures > 0)


def show_fitted(tool: Product, model: Path, budget: str, free: Build) -> bool:
    fitted = build(tool, model, "--auto", "--max-sram", budget)
    if fitted is None:
        show(f"  within {budget}", [None] * 5, "does not fit")
        return False
    figures = [fitted.cycles, fitted.sram_bytes, fitted.flash_bytes]
    remark = f"{fitted.cycles / free.cycles:.2f} times the cycles"
    show(f"  within {budget}", [None, None, *figures], remark)
    return True


def record(tool: Product) -> int:
    """Writes Vela's estimates into the headings of the graphs that test the cost model."""
    preface, *cases = RECORDED.read_text().split("## ")
    with tempfile.TemporaryDirectory() as folder:
        source, model = Path(folder, "case.tir"), Path(folder, "case.tosa")
        for index, case in enumerate(cases):
            heading, text = case.split("\n", 1)
            source.write_text(text)
            tool.run("convert", source, "-o", model).check_returncode()
            figures = []
            for accelerator in ACCELERATORS:
                verdict, log = vela.compile_model(model, accelerator=accelerator)
                if not verdict.compiles:
                    sys.exit(f"Vela fails on {heading}\n{log}")
                figures.append(f"{accelerator}={verdict.cycles}")
            cases[index] = f"{heading.split(':')[0]}: {' '.join(figures)}\n{text}"
    RECORDED.write_text("## ".join([preface, *cases]))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_tool_option(parser)
    parser.add_argument("paths", nargs="*", type=Path, help="models, or folders to search")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth model")
    parser.add_argument("--originals", type=Path, metavar="DIR", help="where the .tflite files are")
    parser.add_argument(
        "--baseline", type=Path, metavar="TSV", help="earlier figures: columns `model` and `cycles`"
    )
    parser.add_argument(
        "--without-cpu", action="store_true", help="the baseline is `compile --emulate --optimize`"
    )
    parser.add_argument(
        "--max-sram",
        action="append",
        default=[],
        type=lambda text: text.rpartition("=")[::2],
        metavar="NAME=SIZE",
        help="also build this model within this budget",
    )
    parser.add_argument(
        "--record", action="store_true", help="refresh the figures that test the cost model"
    )
    args = parser.parse_args()
    for path in args.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
    if not (args.paths or args.record):
        parser.error("name a model or a folder")
    return record(args.tool) if args.record else measure(args)


if __name__ == "__main__":
    sys.exit(main())
