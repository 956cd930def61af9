"""Steps of a random graph whose operators the U55 lacks."""

from collections.abc import Callable

from harness.draft import INTEGER, Draft
from harness.model import Tensor


def compare(d: Draft) -> Tensor:
    a = d.operand(["INT32"])
    pair = [a, d.partner("INT32", a.shape)]
    d.rng.shuffle(pair)
    return d.binary(d.rng.choice(["EQUAL", "GREATER", "GREATER_EQUAL"]), *pair)


def _bit_operator(d: Draft, family: str, x: Tensor) -> Tensor:
    kind = d.rng.choice(["AND", "OR", "XOR", "NOT"])
    if kind == "NOT":
        return d.unary(f"{family}_NOT", x)
    return d.binary(f"{family}_{kind}", x, d.partner(x.dtype, x.shape))


def logic(d: Draft) -> Tensor:
    return _bit_operator(d, "LOGICAL", d.operand(["BOOL"]))


def bitwise(d: Draft) -> Tensor:
    return _bit_operator(d, "BITWISE", d.operand(INTEGER))


def select(d: Draft) -> Tensor:
    flag = compare(d) if d.chance(0.5) else d.operand(["BOOL"])
    dtype = d.rng.choice(d.any_type)
    return d.select(flag, d.partner(dtype, flag.shape), d.partner(dtype, flag.shape))


def any_or_all(d: Draft) -> Tensor:
    x = d.operand(["BOOL"], range(1, 7))
    return d.reduce(d.rng.choice(["REDUCE_ANY", "REDUCE_ALL"]), x, d.rng.randrange(len(x.shape)))


def divide(d: Draft) -> Tensor:
    x = d.operand(["INT32"])
    span = d.rng.choice([(1, 9), (-300, -2), (1, 2**31 - 1), (16, 16)])
    shape = x.shape if d.chance(0.5) else [1] * len(x.shape)
    return d.binary("INTDIV", x, d.bounded("INT32", shape, *span))


def gather(d: Draft) -> Tensor:
    if d.chance(0.4):
        values = d.constant(d.rng.choice(INTEGER), d.random_shape(3))
    else:
        values = d.operand(INTEGER, [3])
    batch, rows, _ = values.shape
    return d.gather(values, d.bounded("INT32", [batch, d.rng.randint(1, 5)], 0, rows - 1))


def scatter(d: Draft) -> Tensor:
    values = d.operand(INTEGER, [3])
    batch, rows, channels = values.shape
    count = d.rng.randint(1, min(rows, 4))
    # Writing a row twice is undefined, so the indices are distinct constants or a plain input.
    if d.chance(0.5):
        indices = d.const("INT32", [d.rng.sample(range(rows), count) for _ in range(batch)])
    else:
        indices = d.input("INT32", [batch, count])
    update = d.partner(values.dtype, [batch, count, channels], broadcast=False)
    return d.scatter(values, indices, update)


WEIGHTS: dict[Callable[[Draft], Tensor], int] = {
    compare: 10,
    logic: 6,
    bitwise: 5,
    select: 8,
    any_or_all: 3,
    divide: 3,
    gather: 4,
    scatter: 2,
}
