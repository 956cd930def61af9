"""Time tosa-u55 beside `cp`, Arm's serializer and Arm's reference model, and check the targets.

Each figure is the least of several runs, with the files in the page cache. Needs GNU time.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from harness import TARGET, cpu_of_children
from harness.product import Product, add_tool_option
from harness.reference import EXECUTABLE as REFERENCE_MODEL

Command = Sequence[str | Path]

# It reports its own times, so that starting Python does not count against it.
ARM_SERIALIZER = """
import sys, time
from tosa_tools import tosa_serializer as ts
wall, cpu = time.perf_counter(), time.process_time()
serializer = ts.TosaSerializer()
serializer.loadTosaFlatbuffer(sys.argv[1])
assert serializer.saveFileTosaFlatbuffer(sys.argv[2]) == ts.TOSA_OK
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
REFERENCE_SECONDS = 6


def heavy(layers: int) -> Iterator[str]:
    """4 MiB of weights in each layer."""
    yield "input %x0: i8[1,1,1,2048]"
    for n in range(layers):
        weights = f"i8[2048,1,1,2048]({n}, -3, 7, ...)"
        yield f"%a{n}: i32[1,1,1,2048] = conv2d %x{n}, {weights}, i32(0), i8(0), i8(0)"
        yield f"%x{n + 1}: i8[1,1,1,2048] = rescale %a{n}, i32(1073741824), i8(40), i32(0), i8(0)"
    yield f"output %x{layers}"


def residual(rows: int) -> Iterator[str]:
    """Eight residual blocks on an image that is 128 pixels wide."""
    narrow, wide = f"i8[1,{rows},128,32]", f"i32[1,{rows},128,32]"
    yield f"input %x0: {narrow}"
    for n in range(8):
        operands = f"%x{n}, i8[32,3,3,32]({n}, -3, 7, ...), i32(0), i8(0), i8(0)"
        yield f"%a{n}: {wide} = conv2d {operands} {{pad = [1,1,1,1]}}"
        yield f"%b{n}: {narrow} = rescale %a{n}, i32(1073741824), i8(38), i32(0), i8(0)"
        yield f"%skip{n}: {wide} = cast %x{n}"
        yield f"%branch{n}: {wide} = cast %b{n}"
        yield f"%sum{n}: {wide} = add %skip{n}, %branch{n}"
        yield f"%x{n + 1}: {narrow} = rescale %sum{n}, i32(1073741824), i8(31), i32(0), i8(0)"
    yield "output %x8"


def chain(operators: int, needs: Literal["nothing", "casts", "emulation"]) -> Iterator[str]:
    """Rounds of ten operators, with constants: all legal, one to remove, or three to emulate."""
    narrow, wide = "i8[1,8,8,16]", "i32[1,8,8,16]"
    yield f"input %x0: {narrow}, %other: {wide}"
    for n in range(operators // 10):
        yield f"%wide{n}: {wide} = cast %x{n}"
        if needs == "emulation":
            yield f"%above{n}: bool[1,8,8,16] = greater %wide{n}, %other"
            yield f"%mixed{n}: {wide} = select %above{n}, %wide{n}, i32[1,1,1,1]({n % 100})"
            yield f"%sum{n}: {wide} = add %mixed{n}, i32[1,1,1,1]({n % 1000})"
            yield f"%top{n}: {wide} = maximum %sum{n}, %other"
            yield f"%low{n}: {wide} = sub %top{n}, %wide{n}"
            yield f"%same{n}: {narrow} = cast %low{n}"
        else:
            scaling = "i32(1073741824), i8(32), i32(0), i8(0)"
            yield f"%sum{n}: {wide} = add %wide{n}, %other"
            yield f"%top{n}: {wide} = maximum %sum{n}, %wide{n}"
            yield f"%low{n}: {narrow} = rescale %top{n}, {scaling}"
            yield f"%same{n}: {narrow} = {'cast' if needs == 'casts' else 'identity'} %low{n}"
        yield f"%x{n + 1}: {narrow} = clamp %same{n} {{min_val = -100, max_val = 100}}"
    yield f"output %x{operators // 10}"


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    mebibytes: float


class Bench:
    def __init__(self, tool: Product, folder: Path, runs: int, clock: Callable[[Cost], float]):
        self.tool, self.folder, self.runs, self.clock = tool.path, folder, runs, clock
        self.out = folder / "out.tosa"
        self.verdicts: list[tuple[str, float, float]] = []

    def model(self, name: str, lines: Iterable[str]) -> Path:
        """The model as Arm's serializer lays it out, as users' files are."""
        path, text = self.folder / f"{name}.tosa", "\n".join(lines).encode()
        subprocess.run([self.tool, "convert", "-", "-o", self.out], input=text, check=True)
        resave: Command = [sys.executable, "-c", ARM_SERIALIZER, self.out, path]
        subprocess.run(resave, stdout=subprocess.DEVNULL, check=True)
        return path

    def _once(self, command: Command) -> Cost:
        self.out.unlink(missing_ok=True)
        self.out.with_suffix(".tir").unlink(missing_ok=True)
        peak = self.folder / "peak"
        wall, cpu = time.perf_counter(), cpu_of_children()
        done = subprocess.run(
            ["time", "-f%M", "-o", peak, *command], capture_output=True, text=True, check=False
        )
        wall, cpu = time.perf_counter() - wall, cpu_of_children() - cpu
        # `check` fails a model whose casts have to go.
        if done.returncode and not (done.returncode == 1 and "check" in command):
            sys.exit(f"{command} failed:\n{done.stdout[:2000]}{done.stderr[:2000]}")
        if ARM_SERIALIZER in command:
            wall, cpu = map(float, done.stdout.split()[-2:])
        return Cost(wall, cpu, int(peak.read_text().split()[-1]) / 1024)

    def measure(self, title: str, commands: dict[str, Command]) -> dict[str, Cost]:
        """The commands take turns, so that a busy moment hits them alike."""
        rounds = [[self._once(command) for command in commands.values()] for _ in range(self.runs)]
        print(f"\n{title:<36}{'wall s':>9}{'CPU s':>9}{'MiB':>9}")
        costs = {}
        for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
            costs[name] = cost = Cost(
                min(run.wall for run in runs),
                min(run.cpu for run in runs),
                max(run.mebibytes for run in runs),
            )
            print(f"  {name:<34}{cost.wall:9.3f}{cost.cpu:9.3f}{cost.mebibytes:9.0f}", flush=True)
        return costs

    def rewrite(self, model: Path, *flags: str) -> Command:
        return [self.tool, "rewrite", model, "-o", self.out, "--no-verify", *flags]

    def side_by_side(self, title: str, model: Path) -> dict[str, Cost]:
        costs = self.measure(
            title,
            {
                "cp": ["cp", "--reflink=never", model, self.out],
                "Arm's serializer": [sys.executable, "-c", ARM_SERIALIZER, model, self.out],
                "convert": [self.tool, "convert", model, "-o", self.out],
                "inspect": [self.tool, "inspect", model],
                "check": [self.tool, "check", model],
                "rewrite": self.rewrite(model),
            },
        )
        # It refuses a cast to the same type, so it gets what `rewrite` has just written.
        print(f"  {'reference model, validation, once':<34}{_validation_time(self.out):>9}")
        return costs

    def compare(self, claim: str, cost: Cost, baseline: Cost, most: float) -> None:
        self.verdicts.append((claim, self.clock(cost) / self.clock(baseline), most))


def _validation_time(model: Path) -> str:
    ports = ["--ifm_name=-", "--ifm_file=-", "--ofm_name=-", "--ofm_file=-"]
    command: Command = [REFERENCE_MODEL, "--tosa_file", model, "--validate_only=1", *ports]
    start = time.perf_counter()
    try:
        done = subprocess.run(command, capture_output=True, timeout=REFERENCE_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return f"over {REFERENCE_SECONDS}"
    return "failed" if done.returncode else f"{time.perf_counter() - start:.3f}"


def weights(bench: Bench) -> None:
    costs = bench.side_by_side("256 MiB of weights", bench.model("weights", heavy(64)))
    bench.compare("rewrite / cp on 256 MiB", costs["rewrite"], costs["cp"], 1.5)
    for command in ("inspect", "check"):
        bench.verdicts.append((f"MiB for {command} on 256 MiB", costs[command].mebibytes, 32))


def operators(bench: Bench) -> None:
    for title, model, most in (
        ("100,000 legal operators", bench.model("legal", chain(100_000, "nothing")), 0.5),
        ("100,000 operators, 10,000 to remove", bench.model("casts", chain(100_000, "casts")), 0.5),
    ):
        costs = bench.side_by_side(title, model)
        claim = f"rewrite / Arm's serializer on {title}"
        bench.compare(claim, costs["rewrite"], costs["Arm's serializer"], most)


def _commands(
    bench: Bench, model: Path, inputs: Sequence[str], *, builds: bool
) -> dict[str, Command]:
    """Every command that takes a model: those that build firmware, or the others."""
    tool, out, text = bench.tool, bench.out, model.with_suffix(".tir")
    if builds:
        return {
            "compile --auto": [tool, "compile", model, "--auto", "-o", bench.folder / "firmware"],
            "profile --auto": [tool, "profile", model, "--auto"],
        }
    subprocess.run([tool, "convert", model, "-o", text], stdout=subprocess.DEVNULL, check=True)
    emulated = model.with_suffix(".emulated.tosa")
    emulate: Command = [tool, "rewrite", model, "-o", emulated, "--emulate", "--no-verify"]
    subprocess.run(emulate, stdout=subprocess.DEVNULL, check=True)
    return {
        "inspect": [tool, "inspect", model],
        "inspect --format svg": [tool, "inspect", model, "--format", "svg"],
        "check": [tool, "check", model],
        "convert to text": [tool, "convert", model, "-o", out.with_suffix(".tir")],
        "convert from text": [tool, "convert", text, "-o", out],
        "rewrite": bench.rewrite(emulated),
        "rewrite --emulate": bench.rewrite(model, "--emulate"),
        "rewrite --emulate --optimize": bench.rewrite(model, "--emulate", "--optimize"),
        "run": [tool, "run", model, *inputs],
        "verify": [tool, "verify", model, emulated],
    }


def _zeros(bench: Bench, name: str, dtype: str, *shape: int) -> str:
    np.save(path := bench.folder / f"{name}{shape[-1]}.npy", np.zeros(shape, dtype))
    return f"--input={name}={path}"


def _grow(bench: Bench, counts: dict[str, int], *, builds: bool) -> None:
    image = [_zeros(bench, "x0", "int8", 1, 8, 8, 16), _zeros(bench, "other", "int32", 1, 8, 8, 16)]
    kinds: dict[str, tuple[Callable[[int], Iterator[str]], list[str]]] = {
        "operators": (lambda count: chain(count, "emulation"), image),
        "weights": (heavy, [_zeros(bench, "x0", "int8", 1, 1, 1, 2048)]),
        "pixels": (residual, []),
    }
    for kind, count in counts.items():
        (lines, inputs), sizes = kinds[kind], (count, 10 * count)
        models = [bench.model(f"{kind}{size}", lines(size)) for size in sizes]
        few, many = (_commands(bench, model, inputs, builds=builds) for model in models)
        for name in few:
            pair = {f"{sizes[0]:,}": few[name], f"{sizes[1]:,}": many[name]}
            small, large = bench.measure(f"{name}, {kind}", pair).values()
            claim = f"{name} on ten times the {kind}"
            bench.compare(f"{claim}, time", large, small, 12)
            bench.verdicts.append((f"{claim}, memory", large.mebibytes / small.mebibytes, 12))


def scaling(bench: Bench) -> None:
    _grow(bench, {"operators": 10_000, "weights": 4}, builds=False)


def building(bench: Bench) -> None:
    _grow(bench, {"operators": 1_000, "weights": 1, "pixels": 32}, builds=True)


def main() -> int:
    parts = {part.__name__: part for part in (weights, operators, scaling, building)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_tool_option(parser)
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--runs", type=int, default=5, help="runs of each command (default: 5)")
    parser.add_argument("--cpu", action="store_true", help="judge by CPU time, on a busy machine")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the models there")
    args = parser.parse_args()
    TARGET.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TARGET) as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(args.tool, folder, args.runs, lambda it: it.cpu if args.cpu else it.wall)
        for name in [args.only] if args.only else parts:
            parts[name](bench)
    print()
    for claim, figure, most in bench.verdicts:
        print(f"{'met' if figure <= most else 'MISSED':<8}{claim}: {figure:.2f} (at most {most})")
    return 0 if all(figure <= most for _, figure, most in bench.verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
