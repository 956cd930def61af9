"""Time one inference in `tosa-u55 run` and in Arm's reference model, side by side.

Both are timed as whole processes, from reading the model to writing the .npy outputs, in turns and
on the same inputs. The outputs must agree.
"""

import argparse
import resource
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness import reference
from harness.model import Model
from harness.product import add_tool_option
from harness.values import as_stored


def child_seconds() -> float:
    """The CPU time of every finished child, which other work on the machine disturbs least."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .tosa file with static shapes")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--at-least", type=float, default=3, help="the speed-up required")
    add_tool_option(parser)
    args = parser.parse_args()

    model = Model(args.model)
    example = next(reference.examples(model, 1), None)
    if example is None:
        sys.exit("the reference model has no result for this model")
    inputs, expected = example
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        results = [Path(folder, f"output{index}.npy") for index in range(len(model.outputs))]
        flags = [
            f"--output={it.name}={path}" for it, path in zip(model.outputs, results, strict=True)
        ]
        for index, (port, value) in enumerate(zip(model.inputs, inputs, strict=True)):
            np.save(path := Path(folder, f"input{index}.npy"), as_stored(value, port.dtype))
            flags.append(f"--input={port.name}={path}")
        for _ in range(args.runs):
            start = child_seconds()
            done = args.tool.run("run", args.model, *flags)
            middle = child_seconds()
            reference.run(model, inputs)
            ours.append(middle - start)
            theirs.append(child_seconds() - middle)
            if done.returncode or not reference.agree(expected, [np.load(it) for it in results]):
                sys.exit(f"tosa-u55 disagrees with the reference model\n{done.stderr}")

    speed_up = statistics.median(theirs) / statistics.median(ours)
    print(f"median CPU seconds of {args.runs} runs")
    print(f"  tosa-u55 run          {statistics.median(ours):.3f}")
    print(
        f"  tosa_reference_model  {statistics.median(theirs):.3f}  ({speed_up:.1f} times as long)"
    )
    return int(speed_up < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
