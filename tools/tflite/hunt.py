"""Compare tosa-u55 with LiteRT's reference kernels, on seeded random graphs or on given files.

By default a model goes through `run`. With --compile it goes through `compile --auto` and the
generated C, behind which the simulator in examples/npu plays the driver's calls.
Flags after `--` go to tosa-u55.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import builder
import growth  # noqa: F401 (it adds steps)
import numpy as np
from graphs import Graph

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BOARD = ROOT / "examples/qemu/board"
Runs = Sequence[Sequence[builder.Array]]


class Outcome(IntEnum):
    """The exit status of the process that tries one model."""

    EQUAL = 0
    FAILED = 1
    DIFFERENT = 2
    QUIRK_REFUSED = 3
    INVALID_FOR_LITERT = 4


class ToolError(Exception):
    """A command's exit status, and what it said."""


def call(folder: Path, *command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise ToolError(done.returncode, " ".join(done.stderr.split())[-400:])
    return done.stdout


def interpreted(args: argparse.Namespace, folder: Path, runs: Runs, like: Runs) -> Runs:
    flags = [f"--output={port}=out{port}.npy" for port in range(len(like[0]))]
    for port, frames in enumerate(zip(*runs, strict=True)):
        np.save(folder / f"in{port}.npy", np.stack(frames))
        flags.append(f"--input={port}=in{port}.npy")
    call(folder, args.tool, "run", "model.tflite", *flags, *args.flags)
    ports = [np.load(folder / f"out{port}.npy") for port in range(len(like[0]))]
    return list(zip(*ports, strict=True))


def compiled(args: argparse.Namespace, folder: Path, runs: Runs, like: Runs) -> Runs:
    flags = ["--auto", "--accelerator", args.accelerator, *([] if args.verify else ["--no-verify"])]
    command = [args.tool, "compile", "model.tflite", "-o", ".", "--format", "json", *flags]
    ports = json.loads(call(folder, *command, *args.flags))["inputs"]
    # As one unit, so that the compiler starts once.
    sources = [*sorted(folder.glob("model*.c")), BOARD / "driver.c", HERE / "play.c"]
    (folder / "all.c").write_text("".join(f'#include "{source}"\n' for source in sources))
    call(
        folder,
        "cc",
        "-pipe",
        f"-DRUNS={len(runs)}",
        "-I.",
        f"-I{BOARD}",
        "all.c",
        "-o",
        "play",
        "-lm",
    )
    # An input that nothing reads has no place.
    given = (it for run in runs for it, port in zip(run, ports, strict=True) if port["size"])
    (folder / "inputs.bin").write_bytes(b"".join(it.tobytes() for it in given))
    call(folder, "./play", env=os.environ | {"NPU": f"{args.simulator} {args.accelerator}"})
    with (folder / "outputs.bin").open("rb") as file:
        return [
            [np.fromfile(file, it.dtype, it.size).reshape(it.shape) for it in run] for run in like
        ]


def difference(expected: Runs, found: Runs) -> str | None:
    for run, (wanted, ours) in enumerate(zip(expected, found, strict=True)):
        for port, (right, left) in enumerate(zip(wanted, ours, strict=True)):
            if right.shape != left.shape:
                return f"output {port} has the shape {left.shape}, not {right.shape}"
            is_float = right.dtype.kind == "f"
            wrong = ~np.isclose(left, right, 1e-4, 1e-5, True) if is_float else left != right
            if wrong.any():
                example = f"{left[wrong][:3]} for {right[wrong][:3]}"
                return f"run {run}, output {port}: {wrong.sum()} of {wrong.size} differ: {example}"
    return None


def narrowed(runs: Runs) -> Runs:
    return [[it.astype(np.int32) if it.dtype == np.int64 else it for it in run] for run in runs]


def attempt(args: argparse.Namespace, subject: int | Path, folder: Path) -> Outcome:
    runs: Runs
    if isinstance(subject, Path):
        model, has_quirk = subject.read_bytes(), False
        runs = builder.runs_for(subject)
    else:
        graph = Graph(subject)
        model, has_quirk = graph.to_bytes(), graph.has_quirk
        runs = list(zip(*graph.feeds, strict=True))
    (folder / "model.tflite").write_bytes(model)
    try:
        expected = narrowed(builder.run(model, runs))
    except (RuntimeError, ValueError) as error:
        if args.verbose and not has_quirk:
            print(f"{subject}: LiteRT: {' '.join(str(error).split())[:200]}")
        return Outcome.INVALID_FOR_LITERT
    try:
        found = (compiled if args.compile else interpreted)(args, folder, narrowed(runs), expected)
    except ToolError as error:
        status, message = error.args
        if has_quirk and status == 2 and "is not supported" in message:
            return Outcome.QUIRK_REFUSED
        print(f"{subject}: exit status {status}: {message}")
        return Outcome.FAILED
    if message := difference(expected, found):
        print(f"{subject}: {message}")
        return Outcome.DIFFERENT
    return Outcome.EQUAL


def isolated(args: argparse.Namespace, subject: int | Path) -> Outcome:
    """LiteRT aborts on some models, so each gets a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        if (child := os.fork()) == 0:
            outcome = Outcome.FAILED
            # LiteRT warns of every int64 constant that its own bindings have not aligned.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            try:
                outcome = attempt(args, subject, Path(folder))
            except Exception:
                print(f"{subject}: {traceback.format_exc()}")
            finally:
                sys.stdout.flush()
                os._exit(outcome)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        outcome = Outcome.INVALID_FOR_LITERT if status < 0 else Outcome(status)
        if args.keep and outcome in (Outcome.FAILED, Outcome.DIFFERENT):
            shutil.copytree(folder, args.keep / Path(str(subject)).stem, dirs_exist_ok=True)
        return outcome


def main() -> int:
    cut = [*sys.argv, "--"].index("--")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="try these .tflite files instead")
    parser.add_argument("--seeds", type=int, default=200, help="how many graphs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--compile", action="store_true", help="go through the generated C")
    parser.add_argument("--verify", action="store_true", help="let `compile` verify itself too")
    parser.add_argument("--accelerator", default="ethos-u55-128")
    parser.add_argument("--tool", type=Path, default=ROOT / "target/debug/tosa-u55")
    parser.add_argument("--simulator", type=Path, help="by default examples/npu beside the tool")
    parser.add_argument("--keep", type=Path, help="keep the files of each failure in this folder")
    parser.add_argument("--verbose", action="store_true", help="say why LiteRT refuses a graph")
    args = parser.parse_args(sys.argv[1:cut])
    args.flags, args.tool = sys.argv[cut + 1 :], args.tool.resolve()
    args.simulator = (args.simulator or args.tool.parent / "examples/npu").resolve()

    subjects = args.models or range(args.first, args.first + args.seeds)
    counts = Counter(isolated(args, subject) for subject in subjects)
    print(", ".join(f"{counts[it]} {it.name.lower().replace('_', ' ')}" for it in Outcome))
    return int(counts[Outcome.FAILED] + counts[Outcome.DIFFERENT] > 0 or not counts[Outcome.EQUAL])


if __name__ == "__main__":
    raise SystemExit(main())
