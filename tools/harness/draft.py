"""A random graph in the making: where each new operator finds its operands."""

import math
import random
from collections.abc import Callable, Sequence

import numpy as np

from harness.builder import Builder, Ints
from harness.model import Tensor
from harness.values import WIDTH, bounds, random_integers

NARROW = ("INT8", "INT16")
INTEGER = (*NARROW, "INT32")
MAX_ELEMENTS = 2000


class Draft(Builder):
    def __init__(self, rng: random.Random, foreign: bool) -> None:
        super().__init__()
        self.rng = rng
        self.foreign = foreign
        """Whether to use what the U55 plainly lacks."""
        self.results: list[Tensor] = []
        self._inputs: list[Tensor] = []
        self._constants: list[Tensor] = []
        self._used: set[Tensor] = set()
        self._direct = 0
        """How many operands were the latest result, just as it was."""
        self._numpy = np.random.default_rng(rng.getrandbits(32))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def types(self, native: Sequence[str], legal: Sequence[str]) -> Sequence[str]:
        return legal if self.foreign else native

    @property
    def any_type(self) -> Sequence[str]:
        return self.types(INTEGER, (*INTEGER, "BOOL"))

    def random_shape(self, rank: int) -> list[int]:
        sizes = [1, 1, 2, 3, 4, 5, 8, 17] if rank < 5 else [1, 1, 2, 3]
        shape = self.rng.choices(sizes, k=rank)
        if rank == 4 and self.chance(0.7):
            shape[0] = 1
        return shape if math.prod(shape) <= MAX_ELEMENTS else self.random_shape(rank)

    def factors(self, elements: int, rank: int) -> list[int]:
        """A random shape with that many elements; a rank of 4 or more tends to start with 1."""
        shape = [1] * rank
        first = 1 if rank > 3 and self.chance(0.7) else 0
        prime = 2
        while elements > 1:
            if elements % prime:
                prime += 1
            else:
                shape[self.rng.randrange(first, rank)] *= prime
                elements //= prime
        return shape

    def constant(self, dtype: str, shape: Ints, span: tuple[int, int] | None = None) -> Tensor:
        """Random values. Wide types mostly get small ones, so that sums stay defined."""
        if span is None:
            span = (-999, 999) if WIDTH[dtype] > 16 and self.chance(0.9) else bounds(dtype)
        tensor = self.const(dtype, random_integers(*span, tuple(shape), self._numpy))
        self._constants.append(tensor)
        return tensor

    def fresh(self, dtype: str, shape: Ints) -> Tensor:
        tensor = self.input(dtype, shape)
        self._inputs.append(tensor)
        return tensor

    def operand(self, dtypes: Sequence[str], ranks: Sequence[int] = range(7)) -> Tensor:
        """Mostly the latest result, converted and reshaped to fit."""
        known = [t for t in self._inputs + self.results if math.prod(t.shape) <= MAX_ELEMENTS]
        if not known or self.chance(0.08):
            likely = [rank for rank in (*ranks, 2, 3, 4, 4) if rank in ranks]
            source = self.constant if known and self.chance(0.4) else self.fresh
            return source(self.rng.choice(dtypes), self.random_shape(self.rng.choice(likely)))
        x = known[-1] if self.chance(0.7) else self.rng.choice(known)
        self._used.add(x)
        self._direct += x.dtype in dtypes and len(x.shape) in ranks and x in self.results[-1:]
        if x.dtype not in dtypes:
            x = self.convert(x, self.rng.choice(dtypes))
        if len(x.shape) not in ranks:
            rank = self.rng.choice([rank for rank in ranks if rank])
            x = self.reshape(x, self.factors(math.prod(x.shape), rank))
        return x

    def partner(self, dtype: str, shape: Ints, *, broadcast: bool = True) -> Tensor:
        """A further operand: an earlier value, a constant, an input or a rescaled input."""
        alike = [
            t for t in self._inputs + self.results if (t.dtype, t.shape) == (dtype, tuple(shape))
        ]
        if alike and self.chance(0.4):
            self._used.add(other := self.rng.choice(alike))
            return other
        if broadcast and self.chance(0.4):
            shape = [self.rng.choice([size, 1 if size > 1 else 2]) for size in shape]
        if self.chance(0.4):
            return self.constant(dtype, shape)
        if dtype == "INT32" and self.chance(0.5):
            return self.convert(self.fresh(self.rng.choice(NARROW), shape), dtype)
        return self.fresh(dtype, shape)

    def convert(self, x: Tensor, dtype: str) -> Tensor:
        widens = WIDTH[dtype] > WIDTH[x.dtype]
        if "BOOL" in (x.dtype, dtype) or ((widens or self.foreign) and self.chance(0.3)):
            return self.cast(x, dtype)
        return self.random_rescale(x, dtype)

    def zero_point(self, dtype: str) -> int:
        return self.rng.randint(-128, 127) if dtype == "INT8" and self.chance(0.4) else 0

    def random_rescale(self, x: Tensor, dtype: str) -> Tensor:
        """Factors of 1 and powers of two are frequent, because Vela fuses those most."""
        scale32 = x.dtype != "INT48" and self.chance(0.7)
        top = 30 if scale32 else 14
        surplus = max(min(WIDTH[x.dtype], 24) - WIDTH[dtype], 0)
        # TOSA wants the input to fit in `shift` bits, which limits how far it can be scaled up.
        headroom = min(top - 2, WIDTH[dtype] - WIDTH[x.dtype], top - WIDTH[x.dtype] - 1)
        count = x.shape[-1] if x.shape and self.chance(0.15) else 1
        style = self.rng.random()
        multipliers, shifts = [], []
        for _ in range(count):
            exponent = (
                0 if style < 0.4 else self.rng.randint(-surplus - 2, max(min(headroom, 20), 0))
            )
            multipliers.append(1 << top if style < 0.7 else self.rng.randrange(1 << top, 2 << top))
            shifts.append(top - exponent)
        points = [self.zero_point(x.dtype), self.zero_point(dtype)]
        unsigned = [False, False]
        if x.dtype in NARROW and dtype in NARROW and self.chance(0.08):
            unsigned[self.rng.randrange(2)] = True
        return self.rescale(
            x,
            dtype,
            multipliers,
            shifts,
            scale32=scale32,
            double_round=scale32 and self.chance(0.4),
            zero_points=points,
            unsigned=unsigned,
        )

    def bounded(self, dtype: str, shape: Ints, low: int, high: int) -> Tensor:
        """A constant or a run-time value within the range, such as a shift or an index."""
        if self.chance(0.5):
            return self.constant(dtype, shape, (low, high))
        x = self.partner(dtype, shape, broadcast=False)
        if dtype in NARROW:
            return self.clamp(x, low, high)
        x = self.binary("MAXIMUM", x, self.const(dtype, np.full([1] * len(shape), low)))
        return self.binary("MINIMUM", x, self.const(dtype, np.full([1] * len(shape), high)))

    def chain(self, steps: Sequence[Callable[["Draft"], Tensor]]) -> bool:
        """Takes the steps, and says whether each one read the result of the last directly."""
        for done, step in enumerate(steps):
            self.results.append(step(self))
            if self._direct < done:
                return False
        return True

    def choose_outputs(self) -> list[Tensor]:
        """The last result and most unused ones; now and then an inner value or a constant."""
        outputs = [t for t in self.results[:-1] if self.chance(0.1 if t in self._used else 0.85)]
        constants = [t for t in self._constants if t.dtype in INTEGER]
        if constants and self.chance(0.06):
            outputs.append(self.rng.choice(constants))
        return [*outputs, self.results[-1]]
