"""Cases at the edges of the arithmetic: ties, overflows, and sizes of 1 or of thousands."""

import numpy as np
from builder import Model, Tensor, dtype, floats
from cases import LAYERS, QUANTIZED, case
from layers import result
from pointwise import sweep


def next_to_ties(m: Model, kind: str, depth: int, ratio: float, bias: int = 0) -> None:
    """Of a million sums, this runs those that lie nearest to a tie."""
    held, wide = (
        ("UINT8", 128) if kind == "UINT8" else ("INT8", 0),
        "INT64" if kind == "INT16" else "INT32",
    )
    most, scales = np.iinfo(dtype(kind)).max, floats(m.random.uniform(0.5, 1, 3))
    count = 1 if kind == "UINT8" else m.pick(1, 2)
    # Two inputs vary, with the weights 127 and 1, and all others are the largest or the least.
    pairs, signs = m.values(kind, [1 << 20, 2]).astype(int), m.random.integers(0, 2, 1 << 20)
    ends = np.array([np.iinfo(dtype(kind)).min, most])[signs]
    sums = pairs @ [127, 1] + ends * 127 * (depth - 2) + bias
    step = np.float32(scales[0] * scales[1] / ratio)
    levels = sums * (float(scales[0]) * float(scales[1]) / float(step))
    nearest = np.argsort(np.abs(levels % 1 - 0.5))[: max(4, 256 // depth)]
    rows = np.hstack([pairs[nearest], np.repeat(ends[nearest, None], depth - 2, 1)])
    x = m.input(kind, rows.shape, (scales[0], 0), runs=[rows.astype(dtype(kind))])
    weights = np.tile([127, 1, *[127] * (depth - 2)], (2, 1)) + held[1]
    operands = [x, m.constant(weights, held[0], (scales[1 : 1 + count], held[1]))]
    operands.append(m.constant([bias] * 2, wide, (scales[1 : 1 + count] * scales[0], 0)))
    y = m.tensor(kind, (), (step, 128 if kind == "UINT8" else 0))
    m.op("FULLY_CONNECTED", operands, [y], "FullyConnected")


@case("INT16", 8)
def fully_connected_next_to_ties(m: Model, kind: str) -> None:
    next_to_ties(m, kind, 2, m.pick(1e-4, 3e-3, 7e-3, 0.7) * m.random.uniform(0.5, 1))


@case("INT16", 4)
def fully_connected_next_to_ties_of_wide_sums(m: Model, kind: str) -> None:
    next_to_ties(m, kind, m.pick(300, 1200), m.random.uniform(3e-6, 5e-6), m.pick(0, -12345, 2**32))


@case("INT8 UINT8", 4)
def fully_connected_next_to_ties_of_large_sums(m: Model, kind: str) -> None:
    bias = m.pick(2**28, -(2**30) - 999)
    next_to_ties(m, kind, 2, 100.5 / abs(bias), bias)


@case("INT8")
def fully_connected_with_uneven_ties(m: Model, kind: str) -> None:
    """The kernel's doubles round these ties now up and now down."""
    x = m.input(kind, [256, 2], (7, 0))
    weights = m.constant([[127, 1], [64, 0], [-127, 64]], kind, (1 / 128, 0))
    m.op("FULLY_CONNECTED", [x, weights, None], [m.tensor(kind, (), (20, 0))], "FullyConnected")


@case("UINT8")
def conv_2d_next_to_ties(m: Model, kind: str) -> None:
    """Rounding the product of the two scales to a float would move these edges."""
    scales, step = floats(m.random.uniform(0.5, 1, 2)), 2.0**21
    edges = (np.arange(0.5, 128, 4) * step) / np.prod(scales, dtype=float)
    x = m.input(
        kind,
        [1, 1, 64, 1],
        (scales[0], 32),
        runs=[np.arange(64, dtype=np.uint8).reshape(1, 1, 64, 1)],
    )
    weights = m.constant(np.ones([32, 1, 1, 1]), kind, (scales[1], 0))
    bias = m.constant(edges - 0.5 / np.prod(scales), "INT32", (np.prod(scales), 0))
    y = m.tensor(kind, (), (step, 0))
    m.op("CONV_2D", [x, weights, bias], [y], "Conv2D", strideH=1, strideW=1)


def bilinear(title: str, shape: list[int], *sizes: list[int]) -> None:
    @case(LAYERS, 2, f"bilinear_{title}")
    def build(m: Model, kind: str) -> None:
        x, (corners, centers) = (
            m.input(kind, shape),
            m.pick((False, False), (True, False), (False, True)),
        )
        operands = [x, m.constant(m.pick(*sizes))]
        m.op(
            "RESIZE_BILINEAR",
            operands,
            [m.like(x)],
            "ResizeBilinear",
            alignCorners=corners,
            halfPixelCenters=centers,
        )


bilinear("of_one_row", [1, 1, 3, 2], [3, 6], [5, 7])
bilinear("of_one_column", [1, 4, 1, 2], [8, 3], [7, 6])
bilinear("far_smaller", [1, 50, 3, 1], [3, 5], [2, 2])


@case("INT16")
def average_of_thousands(m: Model, kind: str) -> None:
    """The sum lies just short of a tie."""
    image = np.full([1, 130, 131, 1], 32766, np.int16)
    image.reshape(-1)[: 130 * 131 // 2 - 1] += 1
    x = m.input(kind, image.shape, runs=[image, -image])
    options = {"filterHeight": 130, "filterWidth": 131, "strideH": 70, "strideW": 50}
    outputs = [m.like(x), m.like(x)]
    for padding, y in enumerate(outputs):
        m.op("AVERAGE_POOL_2D", [x], [y], "Pool2D", padding=padding, **options)
    m.outputs(*outputs)


@case("INT8")
def log_softmax_of_thousands(m: Model, kind: str) -> None:
    row = np.resize(m.values(kind, [50]), [1, 9000])
    x = m.input(kind, row.shape, (0.02, 0), runs=[row])
    m.op("LOG_SOFTMAX", [x], [m.tensor(kind, (), (1 / 16, 127))])


def steep(name: str, table: str | None = None, **options: bool) -> None:
    @case("INT16", 3, f"{name.lower()}_at_every_entry")
    def build(m: Model, kind: str) -> None:
        levels = np.append(np.arange(-32768, 32768, 128), np.arange(1, 128, 9)).astype(np.int16)
        x = m.input(kind, levels.shape, m.steps(kind, m.pick(1.5, 900)), runs=[levels])
        m.op(name, [x], [m.tensor(kind, (), m.steps(kind, 0.4))], table, **options)


steep("LOG")
steep("GELU", "Gelu", approximate=True)


@case(QUANTIZED, 2)
def mul_that_wraps(m: Model, kind: str) -> None:
    x, steps = sweep(m, kind), m.steps(kind, m.pick(1e-33, 1e-6))
    m.op("MUL", [x, m.input(kind, [1])], [m.tensor(kind, (), steps)], "Mul")


@case("INT8", 2)
def svdf_that_overflows(m: Model, kind: str) -> None:
    def weights(of: str, shape: list[int], least: int, most: int) -> Tensor:
        return m.constant(m.values(of, shape, (least, most)), of, (0.01, 0))

    x = m.input(kind, [1, 4], (0.05, 0), runs=[m.values(kind, [1, 4], (20, 127)) for _ in range(9)])
    state = m.tensor("INT16", [1, 24], (0.0003, 0), isVariable=True)
    bias = m.constant([2**31 - 9, -(2**31), 5], "INT32", (0.0003 * 0.01, 0))
    operands = [
        x,
        weights(kind, [3, 4], 60, 127),
        weights("INT16", [3, 8], 20000, 32767),
        bias,
        state,
    ]
    m.op(
        "SVDF", operands, [result(m, kind, [1, 3], 7000)], "SVDF", rank=1, fusedActivationFunction=1
    )


@case()
def division_to_the_last_bit(m: Model, _: str) -> None:
    """A quotient from 2^23 to 2^24 is whole, so the integer shows every bit."""
    divisors = floats(np.append(np.arange(1, 256), m.random.uniform(1, 2, 257)))
    runs = [divisors, floats(divisors * m.random.uniform(2**23, 2**24, 512))]
    operands = [
        m.input("FLOAT32", [512], runs=runs),
        m.input("FLOAT32", [512], runs=[divisors] * 2),
    ]
    m.op("DIV", operands, [quotient := m.tensor("FLOAT32")], "Div")
    m.op("CAST", [quotient], [m.tensor("INT32")])


@case()
def floor_div_of_decimals(m: Model, _: str) -> None:
    """The float 0.1 is a little more than a tenth, so 1 holds it only 9 times."""
    x = m.input("FLOAT32", [40, 1], runs=[floats(np.arange(-20, 20)).reshape(40, 1)])
    divisors, results = m.constant([0.1, -0.2, 0.7, 1 / 3], "FLOAT32"), [m.like(x), m.like(x)]
    for name, y in zip(("FLOOR_DIV", "FLOOR_MOD"), results, strict=True):
        m.op(name, [x, divisors], [y])
    m.outputs(*results)


@case()
def through_uint32(m: Model, _: str) -> None:
    m.op("CAST", [m.input("INT16", [6])], [unsigned := m.tensor("UINT32")])
    m.op("CAST", [unsigned], [m.tensor("INT32")])
