"""Seeded random .tflite graphs of several operators, in int8, uint8 and 16x8.

They favour what converters seldom write: sizes of 1, odd scales and zero points, broadcasts and
fused activations. One in eight has a *quirk*, a scale or zero point that LiteRT may not expect.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from builder import Model, Shape, Steps, Tensor

MOST_ELEMENTS = 6000
Step = Callable[["Graph", Tensor], Tensor | None]
STEPS: list[tuple[Step, float, Sequence[str]]] = []


def step(weight: float, kinds: str = "INT8 UINT8 INT16") -> Callable[[Step], Step]:
    """Adds a way to grow a graph from one of its tensors. It gives None if that does not suit."""

    def add(grow: Step) -> Step:
        STEPS.append((grow, weight, kinds.split()))
        return grow

    return add


def reach(x: Tensor) -> float:
    return float(x.scale * (32768 if x.kind == "INT16" else 128))


class Graph(Model):
    def __init__(self, seed: int) -> None:
        super().__init__(np.random.default_rng(seed))
        self.quirks_left, self.has_quirk = self.chance(1 / 8), False
        kind = self.pick("INT8", "INT8", "UINT8", "INT16")
        shape = [self.pick(1, 1, 1, 2), self.side(), self.side(), self.depth()]
        if self.chance(0.1):
            first = self.emit(
                "QUANTIZE", [self.input("FLOAT32", shape)], self.result(kind, shape, 4)
            )
        else:
            first = self.fed(kind, shape)
        self.pool = [first]
        odds = np.array([weight for _, weight, _ in STEPS])
        wanted = self.pick(*range(3, 13))
        while len(self.graph.operators) < wanted:
            grow, _, kinds = STEPS[self.random.choice(len(STEPS), p=odds / odds.sum())]
            x = self.pool[-1] if self.chance(0.7) else self.pick(*self.pool)
            if x.kind in kinds and (y := grow(self, x)) and math.prod(y.shape) <= MOST_ELEMENTS:
                self.pool.append(y)
        read = {index for operator in self.graph.operators for index in operator.inputs}
        made = [index for operator in self.graph.operators for index in operator.outputs]
        self.graph.outputs = [index for index in made if index not in read or self.chance(0.15)]

    def chance(self, odds: float) -> bool:
        return bool(self.random.random() < odds)

    def quirk(self) -> bool:
        if found := self.quirks_left and self.chance(0.2):
            self.quirks_left, self.has_quirk = False, True
        return found

    def side(self) -> int:
        return int(self.pick(1, 1, 2, 3, 4, 5, 7, 8, 12, 17))

    def depth(self) -> int:
        return int(self.pick(1, 1, 2, 3, 4, 8, 9, 16, 20))

    def axis(self, x: Tensor) -> int:
        return int(self.random.integers(len(x.shape)))

    def odd_steps(self, kind: str, size: float) -> Steps:
        scale = size * 2 ** self.random.uniform(-1.5, 1.5) / (32768 if kind == "INT16" else 128)
        scale = self.pick(
            scale, scale, scale, 2.0 ** round(math.log2(scale)), float(f"{scale:.0e}")
        )
        if kind == "INT16":
            return scale, 100 * self.quirk()
        zero = self.pick(0, -128, 127, *self.random.integers(-100, 100, 5).tolist())
        return scale, zero + (128 if kind == "UINT8" else 0)

    def fed(self, kind: str, shape: Shape, steps: Steps | None = None) -> Tensor:
        x = self.input(kind, shape, steps or self.odd_steps(kind, 4))
        # One run stays near zero, where less saturates and more lies next to a tie.
        runs, limits = self.feeds[-1], np.iinfo(kind.lower())
        near = runs[1].astype(np.int32) // 8 + (x.steps or (0, 0))[1] - 16 * (kind == "UINT8")
        runs[1] = np.asarray(np.clip(near, limits.min, limits.max), runs[1].dtype)
        return x

    def floats(self, x: Tensor) -> Tensor:
        return self.emit("DEQUANTIZE", [x], self.tensor("FLOAT32", x.shape))

    def result(self, kind: str, shape: Shape, size: float) -> Tensor:
        return self.tensor(kind, shape, self.odd_steps(kind, min(max(size, 1e-3), 1e3)))

    def moved(self, x: Tensor, shape: Shape) -> Tensor:
        return self.result(x.kind, shape, reach(x)) if self.quirk() else self.like(x, shape)

    def prescribed(self, x: Tensor, scale: float, zero: int) -> Tensor:
        steps = {"INT8": (scale, zero), "UINT8": (scale, zero + 128), "INT16": (2**-15, 0)}[x.kind]
        return (
            self.result(x.kind, x.shape, 1) if self.quirk() else self.tensor(x.kind, x.shape, steps)
        )

    def partner(self, x: Tensor, shape: Shape, steps: Steps | None = None) -> Tensor:
        """A second operand: an earlier tensor, a constant or another input."""
        earlier = [y for y in self.pool if (y.kind, list(y.shape)) == (x.kind, list(shape))]
        earlier = [y for y in earlier if steps in (None, y.steps)]
        if earlier and self.chance(0.7):
            return earlier[self.random.integers(len(earlier))]
        steps = steps or self.pick(x.steps, *[self.odd_steps(x.kind, reach(x))] * 3)
        if self.chance(0.5):
            return self.constant(self.values(x.kind, shape), x.kind, steps)
        return self.fed(x.kind, shape, steps)

    def activation(self) -> dict[str, int]:
        return {"fusedActivationFunction": self.pick(0, 0, 0, 1, 1, 2, 3)}

    def emit(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        y: Tensor,
        table: str | None = None,
        **options: Any,
    ) -> Tensor:
        self.op(name, inputs, [y], table, **options)
        return y
