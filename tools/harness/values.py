"""Random tensor values that favour the edges of their type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.model import Model, Tensor

Array = NDArray[Any]

WIDTH = {"BOOL": 1, "INT4": 4, "INT8": 8, "INT16": 16, "INT32": 32, "INT48": 48, "INT64": 64}
_STORAGE = {"INT4": "int8", "INT48": "int64", "FP16": "float16", "FP32": "float32"}
_FLOATS = [0.0, -0.0, 0.25, -0.75, 1.0, 2.5, -130.0, 1000.0]


def as_stored(value: Array, dtype: str) -> Array:
    """The array as Arm's tools keep that type in a .npy file."""
    return np.asarray(value).astype(_STORAGE.get(dtype, dtype.lower()))


def bounds(dtype: str) -> tuple[int, int]:
    """The least and greatest value of an integer or bool type."""
    if dtype == "BOOL":
        return 0, 1
    top = (1 << (WIDTH[dtype] - 1)) - 1
    # TOSA's int4 is symmetric.
    return (-top if dtype == "INT4" else -top - 1), top


def random_integers(low: int, high: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """A third of the values sit at the ends of the range or around zero."""
    edges = np.clip([low, low + 1, -1, 0, 1, high - 1, high], low, high)
    uniform = rng.integers(low, high, shape, endpoint=True)
    return np.asarray(np.where(rng.random(shape) < 1 / 3, rng.choice(edges, shape), uniform))


def random_inputs(model: Model, bits: int, rng: np.random.Generator) -> list[Array]:
    """A value for each graph input, of at most `bits` bits and a sign."""
    return [_random_input(model, port, bits, rng) for port in model.inputs]


def _random_input(model: Model, port: Tensor, bits: int, rng: np.random.Generator) -> Array:
    if port.dtype not in WIDTH:
        return np.asarray(rng.choice(_FLOATS, port.shape))
    low, high = bounds(port.dtype)
    low, high = max(low, -(1 << bits) if bits > 1 else 0), min(high, (1 << bits) - 1)
    # Some second operands are defined on few values, which chance alone would miss.
    for op in model.operators:
        if op.kind.endswith(("CONV2D", "CONV3D")) and op.inputs[2] == port.name:
            # TOSA leaves a sum past the accumulator undefined, but the reference model wraps it.
            return random_integers(low // 4, high // 4, port.shape, rng)
        if op.inputs[1:2] != (port.name,):
            continue
        if op.kind.endswith("_SHIFT"):
            return random_integers(0, WIDTH[port.dtype] - 1, port.shape, rng)
        if op.kind == "INTDIV":
            divisors = random_integers(low, high, port.shape, rng)
            return np.asarray(np.where(np.isin(divisors, (-1, 0)), 7, divisors))
        if op.kind in ("GATHER", "SCATTER"):
            rows = model.tensors[op.inputs[0]].shape[1]
            if op.kind == "GATHER":
                return random_integers(0, rows - 1, port.shape, rng)
            return np.array([rng.permutation(rows)[: port.shape[1]] for _ in range(port.shape[0])])
    return random_integers(low, high, port.shape, rng)
