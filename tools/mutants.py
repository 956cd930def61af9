"""Measure how many single-value mutants of a model `tosa-u55 verify` catches.

A mutant has one weight, bias or table entry changed by one. Some change no output at all, so each
that `verify` passes is then compared on uniformly random inputs, and counts as missed only if
those show it.
"""

import argparse
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from harness.product import Product, add_tool_option

CONSTANT = re.compile(r'^(%\S+): i(8|16|32)\[([\d,]+)\] = const (x"[0-9a-f]+"|\([^)]*\))', re.M)
LAYER = re.compile(r"= \w*conv2d %[^\s,]+, (%[^\s,]+), (%[^\s,]+),")
TABLE = re.compile(r"= table %[^\s,]+, (%[^\s,]+)")
INPUT = re.compile(r"^input %(\S+): i(8|16)\[([\d,]+)\]", re.M)


def targets(text: str) -> dict[str, list[str]]:
    """The names of the constants of each kind."""
    layers = LAYER.findall(text)
    found = {
        "weight": [weight for weight, _ in layers],
        "bias": [bias for _, bias in layers],
        "table": TABLE.findall(text),
    }
    constants = {match[1] for match in CONSTANT.finditer(text)}
    found = {kind: [name for name in names if name in constants] for kind, names in found.items()}
    return {kind: names for kind, names in found.items() if names}


def mutate(text: str, name: str, rng: random.Random) -> str:
    match = next(match for match in CONSTANT.finditer(text) if match[1] == name)
    count, data = int(np.prod([int(dim) for dim in match[3].split(",")])), match[4]
    if data.startswith("x"):
        values = np.frombuffer(bytes.fromhex(data[2:-1]), f"<i{int(match[2]) // 8}", count).tolist()
    else:
        values = np.resize([int(word) for word in re.findall(r"-?\d+", data)], count).tolist()
    index = rng.randrange(count)
    values[index] += -1 if values[index] > 0 else 1
    return f"{text[: match.start(4)]}({', '.join(map(str, values))}){text[match.end(4) :]}"


def random_inputs(text: str, count: int, work: Path) -> list[str]:
    """The arguments that give each input `count` frames."""
    arguments, rng = [], np.random.default_rng(0)
    for index, (name, bits, dims) in enumerate(INPUT.findall(text)):
        half, shape = 1 << int(bits) - 1, [count, *map(int, dims.split(","))]
        np.save(work / f"{index}.npy", rng.integers(-half, half, shape).astype(f"int{bits}"))
        arguments += ["--input", f"{name}={work}/{index}.npy"]
    return arguments


def differs(tool: Product, *arguments: str | Path) -> bool:
    result = tool.run("verify", *arguments)
    if not result.stdout.startswith(("verified", "mismatch")):
        sys.exit(result.stdout + result.stderr)
    return result.returncode == 1


def measure(args: argparse.Namespace, model: Path, work: Path) -> Counter[str]:
    original, mutant = work / "original.tir", work / "mutant.tir"
    args.tool.run("rewrite", "--target", "tosa", "--batch", "1", model, "-o", original)
    text, rng = original.read_text(), random.Random(args.seed)
    frames, kinds = random_inputs(text, args.inputs, work), list(targets(text).items())
    tally: Counter[str] = Counter()
    for number in range(args.mutants):
        kind, names = kinds[number % len(kinds)]
        name = rng.choice(names)
        mutant.write_text(mutate(text, name, rng))
        if differs(args.tool, original, mutant):
            tally["caught"] += 1
        else:
            outcome = "missed" if differs(args.tool, original, mutant, *frames) else "not shown"
            tally[outcome] += 1
            print(f"{model.stem}: {kind} in {name}: {outcome}", flush=True)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="models with int8 or int16 inputs")
    parser.add_argument("--mutants", type=int, default=100, help="for each model")
    parser.add_argument("--inputs", type=int, default=3000, help="how many random ones")
    parser.add_argument("--seed", type=int, default=0)
    add_tool_option(parser)
    args = parser.parse_args()
    total: Counter[str] = Counter()
    for model in args.models:
        with tempfile.TemporaryDirectory() as work:
            tally = measure(args, model, Path(work))
        print(f"{model.stem}: {dict(tally)}", flush=True)
        total += tally
    shown = total["caught"] + total["missed"]
    print(f"caught {total['caught']} of the {shown} mutants that any input showed")
    return int(total["caught"] < 0.99 * shown)


if __name__ == "__main__":
    sys.exit(main())
