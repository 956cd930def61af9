"""The list of cases. Each builds a model of one type with random options."""

from collections.abc import Callable

from builder import Model

Build = Callable[[Model, str], None]
CASES: list[tuple[str, str, int, Build]] = []

SIGNED = "INT8 INT16"
QUANTIZED = "INT8 UINT8 INT16"
LAYERS = f"{QUANTIZED} FLOAT32"
NUMBERS = f"{LAYERS} INT32 INT64"


def case(kinds: str = "", count: int = 1, name: str = "") -> Callable[[Build], Build]:
    """Adds `count` cases for each type."""

    def add(build: Build) -> Build:
        for kind in kinds.split() or [""]:
            CASES.append((name or build.__name__, kind, count if kind != "FLOAT32" else 1, build))
        return build

    return add


def activation(m: Model) -> dict[str, int]:
    return {"fusedActivationFunction": m.pick(0, 0, 1, 2, 3)}
