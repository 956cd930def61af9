"""Run Arm's TOSA reference model."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tosa_tools import tosa_serializer as ts

from harness.model import Model
from harness.values import Array, as_stored, random_inputs

PACKAGE = Path(ts.__file__).parents[1]
EXECUTABLE = PACKAGE / "bin" / "tosa_reference_model"


def run(model: Model, inputs: Sequence[Array]) -> list[Array] | None:
    """The outputs, or None if the graph is invalid or TOSA leaves them unpredictable."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        given = [f"input{index}.npy" for index in range(len(model.inputs))]
        wanted = [f"output{index}.npy" for index in range(len(model.outputs))]
        for name, port, value in zip(given, model.inputs, inputs, strict=True):
            np.save(work / name, as_stored(value, port.dtype))
        test = work / "test.json"
        test.write_text(
            json.dumps(
                {
                    "tosa_file": str(model.path.resolve()),
                    "ifm_name": [port.name for port in model.inputs],
                    "ifm_file": given,
                    "ofm_name": [port.name for port in model.outputs],
                    "ofm_file": wanted,
                }
            )
        )
        done = subprocess.run([EXECUTABLE, "--test_desc", test], capture_output=True, check=False)
        return None if done.returncode else [np.load(work / name) for name in wanted]


def examples(model: Model, count: int, seed: int = 0) -> Iterator[tuple[list[Array], list[Array]]]:
    """Up to `count` pairs of inputs and outputs.

    Inputs start at full width and narrow only while they overflow something in the graph.
    """
    rng = np.random.default_rng(seed)
    # An input may be a loop's number of turns, and the reference model has no bound on that.
    loops = any(op.kind == "WHILE_LOOP" for op in model.operators)
    for bits in (4, 1) if loops else (48, 30, 22, 15, 8, 4, 1):
        while count:
            inputs = random_inputs(model, bits, rng)
            outputs = run(model, inputs)
            if outputs is None:
                break
            yield inputs, outputs
            count -= 1


def agree(expected: Sequence[Array], found: Sequence[Array] | None) -> bool:
    """Whether the numbers are equal. Types may differ, as bool ports become int8."""
    if found is None or len(found) != len(expected):
        return False
    return all(
        np.array_equal(a.ravel(), b.ravel(), equal_nan=a.dtype.kind == "f")
        for a, b in zip(expected, found, strict=True)
    )
