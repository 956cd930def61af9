"""Cases of arithmetic on single elements, and of reductions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from builder import NARROW, Model, Steps, Tensor, dtype
from cases import LAYERS, NUMBERS, QUANTIZED, SIGNED, activation, case

BROADCASTS = [([4, 8], [4, 8]), ([2, 3, 5], [5]), ([3, 1], [2, 1, 4]), ([], [12])]


def sweep(m: Model, kind: str, steps: Steps | None = None, positive: bool = False) -> Tensor:
    """An input with every 8-bit value, or with random ones and both ends."""
    steps = steps or m.steps(kind)
    values = m.values(kind, [256 if kind in NARROW else 24], None)
    if kind in NARROW:
        limits = np.iinfo(dtype(kind))
        values[:3] = limits.min, limits.max, 0
        values = values if kind == "INT16" else np.arange(256).astype(dtype(kind))
    if positive:
        values = np.maximum(values, steps[1]) if steps else np.abs(values)
    return m.bounded(m.input(kind, values.shape, steps, runs=[values]))


def unary(name: str, kinds: str, table: str | None = None, **choices: Sequence[Any]) -> None:
    @case(kinds, 2, name.lower())
    def build(m: Model, kind: str) -> None:
        x = sweep(m, kind, positive=name in ("SQRT", "RSQRT") or (name, kind) == ("LOG", "FLOAT32"))
        y = m.pick(m.like(x), *[m.tensor(kind, (), m.steps(kind))] * 2)
        m.op(name, [x], [y], table, **{key: m.pick(*values) for key, values in choices.items()})


for function in "CEIL", "COS", "FLOOR", "ROUND", "SIN":
    unary(function, "FLOAT32")
for function in "EXP", "LOG", "RSQRT":
    unary(function, f"{SIGNED} FLOAT32")
for function in "RELU", "RELU6":
    unary(function, LAYERS)
for function in "RELU_0_TO_1", "RELU_N1_TO_1", "HARD_SWISH":
    unary(function, "INT8 UINT8 FLOAT32")
unary("ABS", f"{SIGNED} INT32 FLOAT32")
unary("NEG", f"{SIGNED} INT32 INT64 FLOAT32")
unary("SIGN", "INT32 FLOAT32")
unary("ELU", "INT8 FLOAT32")
unary("SQRT", "INT8 FLOAT32")
unary("SQUARE", "FLOAT32")
unary("LOGICAL_NOT", "BOOL")
unary("GELU", LAYERS, "Gelu", approximate=[False, True])
unary("LEAKY_RELU", LAYERS, "LeakyRelu", alpha=[0.1, 0.5, 1.7, -0.3])


def fixed(kind: str, scale: float, zero_point: int, int16_scale: float = 2**-15) -> Steps | None:
    """The quantization that a kernel prescribes for its result."""
    return {
        "INT8": (scale, zero_point),
        "UINT8": (scale, zero_point + 128),
        "INT16": (int16_scale, 0),
    }.get(kind)


def sigmoid(name: str, scale: float, zero_point: int) -> None:
    @case(f"{LAYERS}", 2, name.lower())
    def build(m: Model, kind: str) -> None:
        x = sweep(m, kind, m.steps(kind, m.pick(2, 12)))
        m.op(name, [x], [m.tensor(kind, (), fixed(kind, scale, zero_point))])

    for input_scale in 2**-12, 2**-11, 0.01, 16.9:

        @case("INT16", 1, f"{name.lower()}_at_{input_scale}")
        def at_scale(m: Model, kind: str, input_scale: float = input_scale) -> None:
            m.op(name, [sweep(m, kind, (input_scale, 0))], [m.tensor(kind, (), (2**-15, 0))])


sigmoid("LOGISTIC", 1 / 256, -128)
sigmoid("TANH", 1 / 128, 0)


@case(LAYERS, 6)
def softmax(m: Model, kind: str) -> None:
    shape = m.pick([1, 10], [40, 2], [2, 3, 2, 5], [7], [3, 1])
    x, steps = m.input(kind, shape, m.steps(kind, m.pick(1, 6, 40))), fixed(kind, 1 / 256, -128)
    m.op("SOFTMAX", [x], [m.tensor(kind, (), steps)], "Softmax", beta=m.pick(1.0, 0.6))


@case("INT8", 2)
def softmax_to_int16(m: Model, kind: str) -> None:
    y = m.tensor("INT16", (), (2**-16, -32768))
    m.op("SOFTMAX", [m.input(kind, [16, m.pick(2, 9)])], [y], "Softmax", beta=1.0)


@case("INT8")
def softmax_of_many(m: Model, kind: str) -> None:
    x = m.input(kind, [1, 600], (0.4, 0))
    m.op("SOFTMAX", [x], [m.tensor(kind, (), (1 / 256, -128))], "Softmax", beta=1.0)


@case("INT8 UINT8 FLOAT32", 4)
def log_softmax(m: Model, kind: str) -> None:
    x = m.input(kind, m.pick([12, 5], [2, 2, 20]), m.steps(kind, m.pick(1, 6, 40)))
    m.op("LOG_SOFTMAX", [x], [m.tensor(kind, (), fixed(kind, 1 / 16, 127))])


@case("INT8 UINT8 FLOAT32", 3)
def l2_normalization(m: Model, kind: str) -> None:
    steps, span = fixed(kind, 1 / 128, 0), m.pick(None, (126, 130) if kind == "UINT8" else (-2, 2))
    x = m.input(kind, m.pick([16, 2], [2, 2, 20]), steps, span)
    m.op("L2_NORMALIZATION", [x], [m.tensor(kind, (), steps)], "L2Norm")


def binary(name: str, kinds: str, table: str | None = None, count: int = 1, to: str = "") -> None:
    @case(kinds, count, name.lower())
    def build(m: Model, kind: str) -> None:
        left, right = m.pick(*BROADCASTS)
        a = m.input(kind, left)
        shared = name in ("MAXIMUM", "MINIMUM") or m.pick(True, False, False)
        steps = a.steps if shared else m.steps(kind)
        values = m.values(kind, right)
        if "DIV" in name or "MOD" in name:
            values[values == (steps[1] if steps else 0)] += 1
        if m.pick(True, False, False):
            b = m.constant(values, kind, steps)
        else:
            b = m.input(kind, right, steps, runs=[values, values[::-1].copy(), values])
        # The kernel of DIV is undefined where a quotient rounds to zero.
        reach = 0.02 if name == "DIV" else 8
        y = m.like(a) if "MUM" in name else m.tensor(to or kind, (), m.steps(to or kind, reach))
        m.op(name, [m.bounded(a), m.bounded(b)], [y], table, **(activation(m) if table else {}))


binary("ADD", NUMBERS, "Add", 4)
binary("SUB", NUMBERS, "Sub", 3)
binary("MUL", NUMBERS, "Mul", 2)
binary("DIV", f"{LAYERS} INT32", "Div", 2)
binary("FLOOR_DIV", "INT32 FLOAT32")
binary("FLOOR_MOD", "INT32 INT64 FLOAT32")
binary("SQUARED_DIFFERENCE", "INT8 INT32 FLOAT32", count=2)
for function in "MAXIMUM", "MINIMUM":
    binary(function, NUMBERS)
for function in "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL":
    binary(function, NUMBERS, to="BOOL")
for function in "EQUAL", "NOT_EQUAL":
    binary(function, f"BOOL {NUMBERS}", to="BOOL")
for function in "LOGICAL_AND", "LOGICAL_OR":
    binary(function, "BOOL")


@case("INT16")
def squared_difference_on_micro(m: Model, kind: str) -> None:
    m.on_micro = True
    a, b = m.input(kind, [32]), m.input(kind, [32])
    m.op("SQUARED_DIFFERENCE", [a, b], [m.tensor(kind, [32], m.steps(kind, 30))])


@case(SIGNED, 4)
def add_at_powers_of_two(m: Model, kind: str) -> None:
    finer = m.pick(1, 0.5, 0.125)
    a, b = m.input(kind, [48], (2**-8, 0)), m.input(kind, [48], (2**-8 * finer, 0))
    y = m.tensor(kind, (), (2**-8 if kind == "INT16" else 2**-7, 0))
    name = m.pick("Add", "Sub")
    m.op(name.upper(), [a, b], [y], name, potScaleInt16=m.pick(True, False))


@case("INT32 FLOAT32")
def add_n(m: Model, kind: str) -> None:
    m.op("ADD_N", [m.input(kind, [2, 3]) for _ in range(3)], [m.tensor(kind)])


@case(LAYERS, 4)
def prelu(m: Model, kind: str) -> None:
    x, held = m.input(kind, [1, 3, 4, 5]), "INT8" if kind == "INT16" else kind
    steps = m.steps(held, m.pick(0.3, 2))
    alpha = m.constant(m.values(held, m.pick([1, 1, 5], [4, 1])), held, steps)
    m.op("PRELU", [x, alpha], [m.pick(m.like(x), m.tensor(kind, (), m.steps(kind)))])


@case("INT8 FLOAT32", 2)
def select(m: Model, kind: str) -> None:
    x = m.input(kind, [3, 4])
    name, shape = m.pick(("SELECT", [3]), ("SELECT", [3, 4]))
    first, second = m.like(x), m.like(x)
    m.op(name, [m.input("BOOL", shape), x, m.input(kind, [3, 4], x.steps)], [first])
    m.op("SELECT_V2", [m.input("BOOL", [4]), first, m.input(kind, [3, 1], x.steps)], [second])


def reduction(name: str, kinds: str, count: int = 1) -> None:
    @case(kinds, count, name.lower())
    def build(m: Model, kind: str) -> None:
        x = m.input(kind, [m.pick(1, 2), 3, 4, 5], span=(-2, 2) if "PROD" in name else None)
        x = m.bounded(x, 2 if "PROD" in name else 9)
        axes = m.pick([1, 2], [1, 2], [-1], [0, 2], [1], [3, 1, 1])
        y = m.like(x) if "REDUCE" in name else m.tensor(kind, (), m.steps(kind))
        m.op(name, [x, m.constant(axes)], [y], "Reducer", keepDims=m.pick(False, True))


reduction("MEAN", LAYERS, 4)
reduction("SUM", NUMBERS, 2)
reduction("REDUCE_MAX", NUMBERS)
reduction("REDUCE_MIN", NUMBERS)
reduction("REDUCE_PROD", "INT32 INT64 FLOAT32")
reduction("REDUCE_ALL", "BOOL")
reduction("REDUCE_ANY", "BOOL")


@case("INT8 UINT8 INT32 FLOAT32", 2)
def arg_max_and_min(m: Model, kind: str) -> None:
    x, axis = m.input(kind, [2, 4, 5], span=m.pick(None, (0, 2))), m.constant([m.pick(-1, 0, 1)])
    largest, least = m.tensor("INT32"), m.tensor("INT64")
    m.op("ARG_MAX", [x, axis], [largest], "ArgMax", outputType=schema.TensorType.INT32)
    m.op("ARG_MIN", [x, axis], [least], "ArgMin", outputType=schema.TensorType.INT64)
    m.outputs(largest, least)


@case("INT32 INT64 FLOAT32", 3)
def cumsum(m: Model, kind: str) -> None:
    x, options = (
        m.bounded(m.input(kind, [3, 6])),
        {key: m.pick(False, True) for key in ("exclusive", "reverse")},
    )
    m.op("CUMSUM", [x, m.constant(m.pick(0, -1))], [m.like(x)], "Cumsum", **options)


def conversions(source: str, targets: str) -> None:
    for target in targets.split():

        @case(source, 1, f"quantize_to_{target}")
        def build(m: Model, kind: str, target: str = target) -> None:
            x = sweep(m, kind, (0.3, 0) if kind == "INT32" else None)
            m.op("QUANTIZE", [x], [m.tensor(target, (), m.steps(target) or (1e-5, 0))])


conversions("INT8 UINT8", "INT8 UINT8")
conversions("UINT8", "INT16")
conversions("INT16", "INT8 INT16 INT32")
conversions("INT32", "INT8 INT16")


@case(QUANTIZED, 2)
def quantize_near_ties(m: Model, kind: str) -> None:
    steps = m.steps(kind) or (1, 0)
    scale = np.float32(m.pick(steps[0], steps[0], 2**-6))
    reach = 33000 if kind == "INT16" else 200
    ties = (np.append(m.random.integers(-reach, reach, 62), [-1, 0]) + 0.5).astype(
        np.float32
    ) * scale
    near = [ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf), ties * np.float32(300)]
    m.op("QUANTIZE", [m.input("FLOAT32", [64], runs=near)], [m.tensor(kind, (), (scale, steps[1]))])


@case(QUANTIZED)
def dequantize(m: Model, kind: str) -> None:
    m.op("DEQUANTIZE", [m.input(kind, [16])], [m.tensor("FLOAT32")])


@case("INT4 INT8 FLOAT16")
def dequantize_weights(m: Model, kind: str) -> None:
    steps = None if kind == "FLOAT16" else ([0.1, 0.2, 0.3], [0, 0, 0])
    weights, x = m.tensor("FLOAT32"), m.input("FLOAT32", [3])
    m.op("DEQUANTIZE", [m.constant(m.values(kind, [2, 3], (-7, 7)), kind, steps, 1)], [weights])
    m.op("MUL", [x, weights], [m.like(x)], "Mul")


@case("INT8")
def floats_between_integers(m: Model, kind: str) -> None:
    real, sine = m.tensor("FLOAT32"), m.tensor("FLOAT32")
    m.op("DEQUANTIZE", [sweep(m, kind)], [real])
    m.op("SIN", [real], [sine])
    m.op("QUANTIZE", [sine], [m.tensor(kind, (), m.steps(kind, 1))])


@case(f"BOOL {NUMBERS}")
def cast(m: Model, kind: str) -> None:
    x = m.input(kind, [12])
    left_out = ("UINT8", "INT64") if kind == "FLOAT32" else ()
    targets = [m.tensor(to) for to in f"BOOL {NUMBERS}".split() if to not in left_out]
    for target in targets:
        m.op("CAST", [x], [target])
    m.outputs(*targets)
