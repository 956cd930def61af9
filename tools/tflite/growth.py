"""The operators with which graphs.py grows a graph."""

import math
from typing import Any

import numpy as np
from builder import Shape, Tensor
from graphs import Graph, reach, step


def weighted(g: Graph, x: Tensor, shape: Shape, axis: int, terms: int) -> tuple[Tensor, Tensor]:
    """Weights and a bias that keep the sums of so many terms about as large as `x`."""
    count = 1 if x.kind == "UINT8" else g.pick(1, shape[axis], shape[axis])
    scale = np.float32(g.random.uniform(0.5, 2, count) / (64 * math.sqrt(terms)))
    scale = np.float32(2 ** np.round(np.log2(scale))) if g.chance(0.15) else scale
    kind, zero = (
        ("UINT8", g.pick(0, 99, 128, 140)) if x.kind == "UINT8" else ("INT8", 9 * g.quirk())
    )
    values = g.values(kind, shape, None if kind == "UINT8" else (-127, 127))
    wide, most = ("INT64", 500_000) if x.kind == "INT16" else ("INT32", 3000)
    bias = g.values(wide, [shape[axis]], (-most, most))
    return g.constant(values, kind, (scale, zero), axis), g.constant(
        bias, wide, (scale * np.float32(x.scale), 0)
    )


def slide(g: Graph, x: Tensor, dilates: bool) -> tuple[list[int], list[int], dict[str, int]]:
    """A kernel that fits, the sides of its result, and the options."""
    valid, kernel, sides, options = g.pick(0, 1), [], [], g.activation()
    for size, name in zip(x.shape[1:3], "HW", strict=True):
        length, stride = g.pick(1, 1, 2, 3, 3, 5, size), g.pick(1, 1, 1, 2, 2, 3, 4)
        dilation = g.pick(1, 1, 1, 2, 3) if dilates else 1
        if valid and (length - 1) * dilation >= size:
            length, dilation = min(length, size), 1
        kernel.append(length)
        sides.append((size - valid * (length - 1) * dilation + stride - 1) // stride)
        options |= {f"stride{name}": stride} | (
            {f"dilation{name}Factor": dilation} if dilates else {}
        )
    return kernel, sides, options | {"padding": valid}


@step(5)
def conv_2d(g: Graph, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4 or x.shape[3] > 64:
        return None
    kernel, sides, options = slide(g, x, True)
    groups = 2 if x.shape[3] % 2 == 0 and g.chance(0.1) else 1
    shape = [g.depth() * groups, *kernel, x.shape[3] // groups]
    if math.prod(shape) > 8000:
        return None
    y = g.result(x.kind, [x.shape[0], *sides, shape[0]], reach(x))
    return g.emit(
        "CONV_2D", [x, *weighted(g, x, shape, 0, math.prod(shape[1:]))], y, "Conv2D", **options
    )


@step(3)
def depthwise_conv_2d(g: Graph, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4 or max(x.shape[1:]) > 40:
        return None
    (kernel, sides, options), times = slide(g, x, True), g.pick(1, 1, 1, 2, 3)
    operands = weighted(g, x, [1, *kernel, x.shape[3] * times], 3, math.prod(kernel))
    y = g.result(x.kind, [x.shape[0], *sides, x.shape[3] * times], reach(x))
    return g.emit(
        "DEPTHWISE_CONV_2D", [x, *operands], y, "DepthwiseConv2D", depthMultiplier=times, **options
    )


@step(1)
def transpose_conv(g: Graph, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4 or math.prod(x.shape) > 600:
        return None
    kernel, strides, valid = (
        [g.pick(1, 2, 3, 4) for _ in "hw"],
        [g.pick(1, 2, 2, 3) for _ in "hw"],
        g.pick(0, 1),
    )
    sides = [
        (x.shape[1 + i] - 1) * strides[i] + (kernel[i] if valid else strides[i]) for i in (0, 1)
    ]
    shape = [x.shape[0], *sides, g.depth()]
    weights, bias = weighted(g, x, [shape[3], *kernel, x.shape[3]], 0, 2 * x.shape[3])
    operands = [g.constant(shape), weights, x, bias][: g.pick(3, 4)]
    options = {"padding": valid, "strideH": strides[0], "strideW": strides[1]} | g.activation()
    return g.emit(
        "TRANSPOSE_CONV", operands, g.result(x.kind, shape, reach(x)), "TransposeConv", **options
    )


@step(3)
def fully_connected(g: Graph, x: Tensor) -> Tensor | None:
    keeps, units = g.chance(0.5), g.depth()
    depth = x.shape[-1] if keeps else math.prod(x.shape[g.axis(x) :])
    shape = [*x.shape[:-1], units] if keeps else [math.prod(x.shape) // depth, units]
    weights, bias = weighted(g, x, [units, depth], 0, depth)
    y, options = g.result(x.kind, shape, reach(x)), g.activation()
    return g.emit(
        "FULLY_CONNECTED",
        [x, weights, g.pick(bias, bias, None)],
        y,
        "FullyConnected",
        keepNumDims=keeps,
        **options,
    )


@step(1, "INT8 INT16")
def batch_matmul(g: Graph, x: Tensor) -> Tensor | None:
    if not 2 <= len(x.shape) <= 4:
        return None
    adj_x, adj_y, columns = g.chance(0.3), g.chance(0.5), g.depth()
    rows, depth = x.shape[:-3:-1] if adj_x else x.shape[-2:]
    shape = [*g.pick([], x.shape[:-2]), *([columns, depth] if adj_y else [depth, columns])]
    other = g.partner(x, shape)
    y = g.result(x.kind, [*x.shape[:-2], rows, columns], reach(x) * reach(other) * math.sqrt(depth))
    return g.emit("BATCH_MATMUL", [x, other], y, "BatchMatMul", adjX=adj_x, adjY=adj_y)


@step(3)
def pool(g: Graph, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4:
        return None
    kernel, sides, options = slide(g, x, False)
    y, name = g.moved(x, [x.shape[0], *sides, x.shape[3]]), g.pick("AVERAGE", "MAX")
    return g.emit(
        f"{name}_POOL_2D",
        [x],
        y,
        "Pool2D",
        filterHeight=kernel[0],
        filterWidth=kernel[1],
        **options,
    )


@step(2)
def resize(g: Graph, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4 or math.prod(x.shape) > 2000:
        return None
    sides = [
        g.pick(2 * size, 2 * size, 2 * size - 1, 3 * size, size, g.side(), g.side())
        for size in x.shape[1:3]
    ]
    name, table = g.pick(("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor"))
    corners, centers = g.pick((False, False), (True, False), (False, True))
    y = g.moved(x, [x.shape[0], *sides, x.shape[3]])
    return g.emit(
        f"RESIZE_{name}",
        [x, g.constant(sides)],
        y,
        f"Resize{table}",
        alignCorners=corners,
        halfPixelCenters=centers,
    )


def narrower(g: Graph, x: Tensor) -> Shape:
    """A shape that broadcasts to that of `x`."""
    ones = [g.pick(1, size) for size in x.shape]
    shape: Shape = g.pick(x.shape, x.shape, x.shape, ones, ones[g.axis(x) :], x.shape[-1:], [])
    return shape


@step(6)
def arithmetic(g: Graph, x: Tensor) -> Tensor | None:
    name, other = g.pick("Add", "Add", "Sub", "Mul"), g.partner(x, narrower(g, x))
    size = reach(x) * reach(other) if name == "Mul" else reach(x) + reach(other)
    options = g.activation() | ({} if name == "Mul" else {"potScaleInt16": False})
    return g.emit(
        name.upper(),
        g.pick([x, other], [other, x]),
        g.result(x.kind, x.shape, size),
        name,
        **options,
    )


@step(0.5, "INT8")
def squared_difference(g: Graph, x: Tensor) -> Tensor | None:
    other = g.partner(x, narrower(g, x))
    return g.emit(
        "SQUARED_DIFFERENCE", [x, other], g.result(x.kind, x.shape, (reach(x) + reach(other)) ** 2)
    )


@step(1)
def extreme(g: Graph, x: Tensor) -> Tensor | None:
    other = g.partner(x, narrower(g, x), x.steps)
    return g.emit(g.pick("MAXIMUM", "MINIMUM"), [x, other], g.moved(x, x.shape))


@step(0.7)
def compare_and_select(g: Graph, x: Tensor) -> Tensor | None:
    other = g.partner(x, narrower(g, x))
    # The kernels stop at a scale of 1 or more.
    if max(x.scale, other.scale) >= 1:
        return None
    name = g.pick("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOT_EQUAL")
    verdict = g.emit(name, [x, other], g.tensor("BOOL", x.shape))
    return g.emit(
        "SELECT_V2", [verdict, x, g.partner(x, narrower(g, x), x.steps)], g.moved(x, x.shape)
    )


@step(1)
def prelu(g: Graph, x: Tensor) -> Tensor | None:
    kind = "INT8" if x.kind == "INT16" else x.kind
    alpha = g.constant(
        g.values(kind, narrower(g, x) or [1]), kind, g.odd_steps(kind, g.pick(0.3, 1))
    )
    return g.emit("PRELU", [x, alpha], g.pick(g.like(x), g.result(x.kind, x.shape, reach(x))))


FUNCTIONS = {
    "INT8": "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU HARD_SWISH GELU ABS NEG EXP LOG ELU",
    "UINT8": "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU HARD_SWISH GELU",
    "INT16": "RELU RELU6 LEAKY_RELU GELU ABS NEG EXP LOG",
}


@step(4)
def function(g: Graph, x: Tensor) -> Tensor | None:
    name = g.pick(*FUNCTIONS[x.kind].split())
    # LiteRT's table of 8 bits overflows an int32 where the exponential is huge.
    if name == "EXP" and reach(x) > 6:
        return None
    tables: dict[str, tuple[str, dict[str, Any]]] = {
        "LEAKY_RELU": ("LeakyRelu", {"alpha": g.pick(0.01, 0.1, 0.2, 0.5, 1.3, -0.4)}),
        "GELU": ("Gelu", {"approximate": g.chance(0.5)}),
    }
    table, options = tables.get(name, (None, {}))
    y = g.like(x) if g.chance(0.3) else g.result(x.kind, x.shape, reach(x))
    return g.emit(name, [x], y, table, **options)


@step(3)
def squash(g: Graph, x: Tensor) -> Tensor | None:
    names = "LOGISTIC TANH SOFTMAX" + ("" if x.kind == "INT16" else " LOG_SOFTMAX L2_NORMALIZATION")
    name = g.pick(*names.split())
    # The kernel of SOFTMAX stops once its sum reaches 512.
    if ("SOFTMAX" in name and x.shape[-1] >= 512) or (
        name == "L2_NORMALIZATION" and len(x.shape) > 4
    ):
        return None
    steps = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "LOG_SOFTMAX": (1 / 16, 127)}
    y = g.prescribed(x, *steps.get(name, (1 / 128, 0)))
    if name == "SOFTMAX":
        return g.emit(name, [x], y, "Softmax", beta=g.pick(1.0, 1.0, 0.5, 2.5))
    return g.emit(name, [x], y, "L2Norm" if "L2" in name else None)


@step(1.5)
def quantize(g: Graph, x: Tensor) -> Tensor | None:
    kind = g.pick(x.kind, "INT8", "UINT8" if x.kind == "INT8" else "INT16")
    if g.chance(0.3):
        return g.emit("QUANTIZE", [g.floats(x)], g.result(kind, x.shape, reach(x)))
    return g.emit("QUANTIZE", [x], g.result(kind, x.shape, reach(x)))


@step(0.4)
def float_arithmetic(g: Graph, x: Tensor) -> Tensor | None:
    name, other = (
        g.pick("Add", "Mul", "Div"),
        g.constant(g.values("FLOAT32", narrower(g, x), (0.5, 3)), "FLOAT32"),
    )
    real = g.emit(
        name.upper(), [g.floats(x), other], g.tensor("FLOAT32", x.shape), name, **g.activation()
    )
    return g.emit("QUANTIZE", [real], g.result(x.kind, x.shape, reach(x)))


@step(2.5)
def reduction(g: Graph, x: Tensor) -> Tensor | None:
    axes = [1, 2] if len(x.shape) == 4 and g.chance(0.4) else sorted({g.axis(x), g.axis(x)})
    keeps = len(axes) == len(x.shape) or g.chance(0.5)
    shape = [
        1 if axis in axes else size
        for axis, size in enumerate(x.shape)
        if keeps or axis not in axes
    ]
    name, count = (
        g.pick("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"),
        math.prod(x.shape[i] for i in axes),
    )
    same = "REDUCE" in name or g.chance(0.3)
    y = (
        g.moved(x, shape)
        if same
        else g.result(x.kind, shape, reach(x) * (count**0.7 if name == "SUM" else 1))
    )
    return g.emit(name, [x, g.constant(axes)], y, "Reducer", keepDims=keeps)


@step(0.3, "INT8 UINT8")
def arg_extreme(g: Graph, x: Tensor) -> Tensor | None:
    axis, name = g.axis(x), g.pick("Max", "Min")
    y = g.tensor("INT32", [*x.shape[:axis], *x.shape[axis + 1 :]])
    g.emit(f"ARG_{name.upper()}", [x, g.constant([axis])], y, f"Arg{name}", outputType=2)
    return None


@step(2.5)
def reshape(g: Graph, x: Tensor) -> Tensor | None:
    rest, shape = math.prod(x.shape), []
    for _ in range(g.pick(0, 1, 2, 3, 3, 3, 3, 4)):
        shape.append(g.pick(1, *[size for size in range(1, 25) if rest % size == 0]))
        rest //= shape[-1]
    return g.emit(
        "RESHAPE", [x, g.constant([*shape, g.pick(rest, -1)])], g.moved(x, [*shape, rest])
    )


@step(1.5)
def transpose(g: Graph, x: Tensor) -> Tensor | None:
    order = g.random.permutation(len(x.shape)).tolist()
    return g.emit(
        "TRANSPOSE", [x, g.constant(order)], g.moved(x, [x.shape[axis] for axis in order])
    )


def resized(x: Tensor, axis: int, size: int) -> list[int]:
    return [*x.shape[:axis], size, *x.shape[axis + 1 :]]


@step(2)
def concatenation(g: Graph, x: Tensor) -> Tensor | None:
    axis, steps = g.axis(x), None if x.kind == "UINT8" or g.quirk() else x.steps
    parts = [
        g.partner(x, resized(x, axis, g.pick(1, 3, x.shape[axis], x.shape[axis])), steps)
        for _ in range(g.pick(1, 1, 2))
    ]
    parts.insert(g.pick(0, 1), x)
    y = g.moved(x, resized(x, axis, sum(part.shape[axis] for part in parts)))
    return g.emit("CONCATENATION", parts, y, "Concatenation", axis=axis)


@step(1.5)
def pad(g: Graph, x: Tensor) -> Tensor | None:
    mirrors = g.chance(0.2)
    amounts = [
        [min(g.pick(0, 0, 0, 1, 1, 2), size - 1 if mirrors else 2) for _ in "ab"]
        for size in x.shape
    ]
    y = g.moved(x, [size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)])
    if mirrors:
        return g.emit("MIRROR_PAD", [x, g.constant(amounts)], y, "MirrorPad", mode=g.pick(0, 1))
    if g.chance(0.2):
        return g.emit("PADV2", [x, g.constant(amounts), g.constant([77], x.kind, x.steps)], y)
    return g.emit("PAD", [x, g.constant(amounts)], y)


@step(2)
def part(g: Graph, x: Tensor) -> Tensor | None:
    starts = [g.pick(0, int(g.random.integers(size))) for size in x.shape]
    ends = [
        g.pick(size, int(g.random.integers(start, size)) + 1)
        for start, size in zip(starts, x.shape, strict=True)
    ]
    if g.chance(0.5):
        shape = np.subtract(ends, starts).tolist()
        return g.emit("SLICE", [x, g.constant(starts), g.constant(shape)], g.moved(x, shape))
    strides = [g.pick(1, 1, 2, 3) for _ in x.shape]
    y = g.moved(x, [len(range(*bounds)) for bounds in zip(starts, ends, strides, strict=True)])
    return g.emit(
        "STRIDED_SLICE", [x, *map(g.constant, (starts, ends, strides))], y, "StridedSlice"
    )


@step(1)
def split(g: Graph, x: Tensor) -> Tensor | None:
    axis, count = g.axis(x), g.pick(2, 2, 3)
    if x.shape[axis] % count:
        return None
    parts = [g.moved(x, resized(x, axis, x.shape[axis] // count)) for _ in range(count)]
    g.op("SPLIT", [g.constant(axis), x], parts, "Split", numSplits=count)
    g.pool += parts[1:]
    return parts[0]


@step(1.5)
def rearrange(g: Graph, x: Tensor) -> Tensor | None:
    axis, name = g.axis(x), g.pick("TILE", "REVERSE_V2", "GATHER", "PACK")
    if name == "TILE":
        times = [2 if place == axis else 1 for place in range(len(x.shape))]
        return g.emit(name, [x, g.constant(times)], g.moved(x, resized(x, axis, 2 * x.shape[axis])))
    if name == "GATHER":
        places = g.constant(g.values("INT32", [3], (0, x.shape[axis] - 1)))
        return g.emit(name, [x, places], g.moved(x, resized(x, axis, 3)), "Gather", axis=axis)
    if name == "PACK" and len(x.shape) < 5:
        y = g.moved(x, [*x.shape[:axis], 2, *x.shape[axis:]])
        return g.emit(
            name, [x, g.partner(x, x.shape, x.steps)], y, "Pack", valuesCount=2, axis=axis
        )
    return g.emit("REVERSE_V2", [x, g.constant([axis])], g.moved(x, x.shape))


@step(1.5, "INT8 UINT8")
def blocks(g: Graph, x: Tensor) -> Tensor | None:
    if len(x.shape) != 4:
        return None
    batch, height, width, depth = x.shape
    if depth % 4 == 0 and g.chance(0.6):
        y = g.moved(x, [batch, 2 * height, 2 * width, depth // 4])
        return g.emit("DEPTH_TO_SPACE", [x], y, "DepthToSpace", blockSize=2)
    if height % 2 or width % 2:
        return None
    y = g.moved(x, [batch, height // 2, width // 2, 4 * depth])
    return g.emit("SPACE_TO_DEPTH", [x], y, "SpaceToDepth", blockSize=2)
