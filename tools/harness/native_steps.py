"""Steps of a random graph with operators that the U55 has, on both sides of its limits."""

import math
from collections.abc import Callable

from harness.builder import Ints, accumulator
from harness.draft import INTEGER, NARROW, Draft
from harness.model import Tensor
from harness.values import WIDTH, bounds

_RANKED = range(1, 7)


def arithmetic(d: Draft) -> Tensor:
    a = d.operand(["INT32"])
    pair = [a, d.partner("INT32", a.shape)]
    d.rng.shuffle(pair)
    return d.binary(d.rng.choice(["ADD", "SUB", "MINIMUM", "MAXIMUM"]), *pair)


def multiply(d: Draft) -> Tensor:
    a = d.operand(INTEGER)
    shift = d.rng.choice([0, 0, 1, 8, 31, 40]) if a.dtype == "INT32" else 0
    return d.mul(a, d.partner(a.dtype, a.shape), shift)


def shift(d: Draft) -> Tensor:
    x = d.operand(d.types(["INT32"], INTEGER))
    shape = x.shape if d.chance(0.5) else [1] * len(x.shape)
    amount = d.bounded(x.dtype, shape, 0, WIDTH[x.dtype] - 1)
    if d.chance(0.5):
        return d.binary("ARITHMETIC_RIGHT_SHIFT", x, amount, not d.foreign or d.chance(0.5))
    right = d.foreign and d.chance(0.5)
    return d.binary("LOGICAL_RIGHT_SHIFT" if right else "LOGICAL_LEFT_SHIFT", x, amount)


def unary(d: Draft) -> Tensor:
    if d.chance(0.5):
        return d.unary(d.rng.choice(["ABS", "CLZ"]), d.operand(["INT32"]))
    x = d.operand(INTEGER)
    return d.negate(x, [d.zero_point(x.dtype), d.zero_point(x.dtype)])


def activation(d: Draft) -> Tensor:
    x = d.operand(NARROW)
    if d.chance(0.5):
        return d.clamp(x, *sorted(d.rng.randint(*bounds(x.dtype)) for _ in range(2)))
    if x.dtype == "INT8":
        return d.table(x, d.constant("INT8", [256]))
    # Neighbouring entries may differ by at most the int16 range.
    y = d.table(x, d.constant("INT16", [513], (-16000, 16000)))
    return d.rescale(y, "INT16", [1 << 14], [21]) if d.chance(0.5) else y


def rescale(d: Draft) -> Tensor:
    return d.random_rescale(d.operand(INTEGER), d.rng.choice(INTEGER))


def cast(d: Draft) -> Tensor:
    x = d.operand(d.types(NARROW, d.any_type))
    return d.cast(x, d.rng.choice([dtype for dtype in d.any_type if dtype != x.dtype]))


def reduce(d: Draft) -> Tensor:
    kind = d.rng.choice(["REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN"])
    wide = kind == "REDUCE_SUM" or d.chance(0.4 if d.foreign else 0.05)
    x = d.operand(["INT32"] if wide else NARROW, _RANKED)
    return d.reduce(kind, x, d.rng.randrange(len(x.shape)))


def argmax(d: Draft) -> Tensor:
    x = d.operand(NARROW if d.foreign or d.chance(0.1) else ["INT8"], _RANKED)
    anywhere = d.foreign or d.chance(0.1)
    return d.argmax(x, d.rng.randrange(len(x.shape)) if anywhere else len(x.shape) - 1)


def reshape(d: Draft) -> Tensor:
    x = d.operand(d.any_type)
    if d.chance(0.2):
        return d.unary("IDENTITY", x)
    if d.chance(0.3) and len(x.shape) < 6:
        at = d.rng.randint(0, len(x.shape))
        return d.reshape(x, (*x.shape[:at], 1, *x.shape[at:]))
    elements = math.prod(x.shape)
    return d.reshape(x, d.factors(elements, d.rng.randint(int(elements > 1), 6)))


def transpose(d: Draft) -> Tensor:
    x = d.operand(d.any_type, _RANKED)
    return d.transpose(x, d.rng.sample(range(len(x.shape)), len(x.shape)))


def reverse(d: Draft) -> Tensor:
    x = d.operand(d.types(NARROW, d.any_type), _RANKED)
    return d.reverse(x, d.rng.randrange(len(x.shape)))


def take_slice(d: Draft) -> Tensor:
    x = d.operand(d.any_type, _RANKED)
    size = [whole if d.chance(0.5) else d.rng.randint(1, whole) for whole in x.shape]
    start = [d.rng.randint(0, whole - part) for whole, part in zip(x.shape, size, strict=True)]
    return d.slice(x, start, size)


def concat(d: Draft) -> Tensor:
    x = d.operand(d.any_type, _RANKED)
    axis = d.rng.randrange(len(x.shape))
    parts = [x]
    for _ in range(d.rng.choice([0, 1, 1, 1, 2, 3])):
        shape = list(x.shape)
        shape[axis] = d.rng.choice([shape[axis], 1, 3])
        parts.append(d.partner(x.dtype, shape, broadcast=False))
    d.rng.shuffle(parts)
    return d.concat(parts, axis)


def pad(d: Draft) -> Tensor:
    x = d.operand(d.any_type, _RANKED)
    padding = d.rng.choices([0, 0, 0, 1, 2], k=2 * len(x.shape))
    return d.pad(x, padding, d.rng.choice([0, d.rng.randint(*bounds(x.dtype))]))


def tile(d: Draft) -> Tensor:
    x = d.operand(d.any_type, _RANKED)
    return d.tile(x, d.rng.choices([1, 1, 1, 2, 3], k=len(x.shape)))


def matmul(d: Draft) -> Tensor:
    a = d.operand(d.types(["INT8"], NARROW), [3])
    b = d.partner(a.dtype, [a.shape[0], a.shape[2], d.rng.randint(1, 5)], broadcast=False)
    return _requantize(d, d.matmul(a, b, [d.zero_point(a.dtype), d.zero_point(a.dtype)]))


def _requantize(d: Draft, x: Tensor) -> Tensor:
    """Mostly adds the RESCALE that follows an accumulator; int48 always gets one."""
    if x.dtype != "INT48" and d.chance(0.3):
        return x
    if d.chance(0.1):
        shape = d.factors(math.prod(x.shape), d.rng.randint(1, 5))
        x = d.unary("IDENTITY", x) if x.dtype == "INT48" else d.reshape(x, shape)
    elif x.dtype == "INT48" and d.chance(0.05):
        d.results.append(d.random_rescale(x, "INT16"))
    return d.random_rescale(x, d.rng.choice(INTEGER))


def _window(d: Draft, size: int, dilation: int, *, pool: bool) -> tuple[int, int, list[int]]:
    """A kernel, a stride and padding that tile one axis exactly, as TOSA demands."""
    padded = d.chance(0.5)
    while True:
        kernel = d.rng.choice([1, 1, 2, 3, 3, 5, 9])
        stride = d.rng.choice([1, 1, 1, 2, 2, 3, 4, 6])
        most = kernel - 1 if pool or d.chance(0.8) else kernel + 2
        padding = [d.rng.randint(0, most) if padded else 0 for _ in range(2)]
        room = size - 1 + sum(padding) - (kernel - 1) * dilation
        if room >= 0 and room % stride == 0:
            return kernel, stride, padding


def _windows(d: Draft, sizes: Ints, dilations: Ints, *, pool: bool) -> tuple[Ints, Ints, Ints]:
    axes = [_window(d, *axis, pool=pool) for axis in zip(sizes, dilations, strict=True)]
    return [a[0] for a in axes], [a[1] for a in axes], [side for a in axes for side in a[2]]


def pool(d: Draft) -> Tensor:
    x = d.operand(NARROW, [4])
    kind = d.rng.choice(["MAX_POOL2D", "AVG_POOL2D"])
    points = [d.zero_point(x.dtype), d.zero_point(x.dtype)]
    return d.pool(kind, x, *_windows(d, x.shape[1:3], (1, 1), pool=True), points)


def _parameter(d: Draft, dtype: str, shape: Ints) -> Tensor:
    """Weights or a bias: nearly always a plain constant."""
    span = (-99999, 99999) if WIDTH[dtype] > 16 else None
    if dtype in INTEGER and d.chance(0.15 if d.foreign else 0.02):
        return d.partner(dtype, shape, broadcast=False)
    if dtype in INTEGER and d.chance(0.06):
        return d.reshape(d.constant(dtype, [math.prod(shape)], span), shape)
    return d.constant(dtype, shape, span)


def convolution(d: Draft) -> Tensor:
    kind = d.rng.choice(["CONV2D"] * 3 + ["DEPTHWISE_CONV2D"] * 2 + ["TRANSPOSE_CONV2D", "CONV3D"])
    x = d.operand(["INT8", "INT8", "INT16"], [5 if kind == "CONV3D" else 4])
    if len(x.shape) == 4 and d.chance(0.15):
        x = d.pad(x, [0, 0, *d.rng.choices([0, 1, 2], k=4), 0, 0], d.rng.choice([0, 0, -128]))
    dilation = d.rng.choices([1, 1, 1, 1, 1, 2, 3, 4], k=len(x.shape) - 2)
    kernel: Ints
    stride: Ints
    padding: Ints
    if kind == "TRANSPOSE_CONV2D":
        kernel = d.rng.choices([1, 2, 3, 4], k=2)
        stride = d.rng.choice([(1, 1), (2, 2), (2, 2), (1, 2), (2, 1), (3, 3), (4, 2)])
        padding = [d.rng.randint(-((size - 1) // 2), 1) for size in kernel for _ in range(2)]
    else:
        kernel, stride, padding = _windows(d, x.shape[1:-1], dilation, pool=False)
    if kind == "DEPTHWISE_CONV2D":
        shape = [*kernel, x.shape[-1], d.rng.choice([1, 1, 2, 3])]
        channels = shape[2] * shape[3]
    else:
        channels = d.rng.choice([1, 2, 4, 7])
        shape = [channels, *kernel, x.shape[-1]]
    weight = _parameter(d, "INT4" if x.dtype == "INT8" and d.chance(0.1) else "INT8", shape)
    bias = _parameter(d, accumulator(x.dtype), [channels if d.chance(0.9) else 1])
    points = [d.zero_point(x.dtype), d.zero_point(weight.dtype) if d.chance(0.3) else 0]
    return _requantize(d, d.conv(kind, x, weight, bias, stride, padding, dilation, points))


def resize(d: Draft) -> Tensor:
    x = d.operand(NARROW, [4])
    factors = [d.rng.choice([1, 2, 2, 2, 3, 4, 8])] * 2
    if d.chance(0.2):
        factors[d.rng.randrange(2)] = d.rng.choice([1, 2, 4])
    style = d.rng.choice(["half pixel", "half pixel", "align corners", "asymmetric"])
    half = style == "half pixel"
    scale = [part for k in factors for part in ((2 * k, 2) if half else (k, 1))]
    offset = [1 - k if half else 0 for k in factors]
    border = [0 if style == "align corners" else k - 1 for k in factors]
    if d.chance(0.5 if d.foreign else 0.05):
        return _requantize(d, d.resize(x, "BILINEAR", scale, offset, border))
    return d.resize(x, "NEAREST", scale, offset, border)


WEIGHTS: dict[Callable[[Draft], Tensor], int] = {
    arithmetic: 8,
    multiply: 4,
    shift: 3,
    unary: 4,
    activation: 5,
    rescale: 8,
    cast: 3,
    reduce: 5,
    argmax: 2,
    reshape: 7,
    transpose: 5,
    reverse: 2,
    take_slice: 4,
    concat: 4,
    pad: 3,
    tile: 2,
    matmul: 2,
    pool: 3,
    convolution: 7,
    resize: 2,
}
