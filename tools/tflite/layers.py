"""Cases with weights, windows or state."""

from typing import Any

import numpy as np
from builder import Model, Shape, Tensor
from cases import LAYERS, SIGNED, activation, case


def weights_and_bias(
    m: Model, x: Tensor, shape: Shape, axis: int = 0, narrow_bias: bool = False, int4: bool = False
) -> list[Tensor]:
    channels = shape[axis]
    if x.kind == "FLOAT32":
        return [m.constant(m.values(x.kind, dims, (-1, 1)), x.kind) for dims in (shape, [channels])]
    scale = m.random.uniform(0.002, 0.006, 1 if x.kind == "UINT8" else m.pick(1, channels))
    kind, zero, span = ("UINT8", 120, None) if x.kind == "UINT8" else ("INT8", 0, (-127, 127))
    if int4 and x.kind == "INT8":
        kind, span, scale = "INT4", (-7, 7), scale * 16
    wide = "INT64" if x.kind == "INT16" and not narrow_bias else "INT32"
    return [
        m.constant(m.values(kind, shape, span), kind, (scale, zero), axis),
        m.constant(m.values(wide, [channels], (-3000, 3000)), wide, (scale * x.scale, 0)),
    ]


def result(m: Model, kind: str, shape: Shape = (), reach: float = 6) -> Tensor:
    return m.tensor(kind, shape, m.steps(kind, reach))


def window(m: Model) -> dict[str, int]:
    return {"padding": m.pick(0, 1), "strideH": m.pick(1, 2, 3), "strideW": m.pick(1, 2, 4)}


def convolution(m: Model) -> dict[str, int]:
    dilation = {"dilationHFactor": m.pick(1, 2), "dilationWFactor": m.pick(1, 1, 3)}
    return window(m) | dilation | activation(m)


@case(LAYERS, 6)
def conv_2d(m: Model, kind: str) -> None:
    x, narrow = m.input(kind, [m.pick(1, 2), 6, 7, 4]), m.pick(False, True)
    shape = [4, m.pick(1, 2, 3), m.pick(1, 3), m.pick(4, 4, 2)]
    operands = weights_and_bias(m, x, shape, 0, narrow, m.pick(False, False, True))
    bias_type = {"quantizedBiasType": 2 if narrow and kind == "INT16" else 0}
    m.op("CONV_2D", [x, *operands], [result(m, kind)], "Conv2D", **convolution(m), **bias_type)


@case(LAYERS, 4)
def depthwise_conv_2d(m: Model, kind: str) -> None:
    x, times = m.input(kind, [1, 6, 7, 3]), m.pick(1, 2)
    operands = [x, *weights_and_bias(m, x, [1, m.pick(2, 3), m.pick(1, 3), 3 * times], 3)]
    options = convolution(m) | {"depthMultiplier": times}
    m.op("DEPTHWISE_CONV_2D", operands, [result(m, kind)], "DepthwiseConv2D", **options)


@case("INT8")
def conv_2d_with_a_dead_channel(m: Model, kind: str) -> None:
    x, scales = m.input(kind, [1, 2, 2, 3]), np.array([0.004, 1e-14])
    weights = m.constant(m.values(kind, [2, 1, 1, 3]), kind, (scales, 0))
    bias = m.constant([0, -(2**30) - 99999], "INT32", (scales * x.scale, 0))
    m.op("CONV_2D", [x, weights, bias], [result(m, kind)], "Conv2D", strideH=1, strideW=1)


@case("INT8 UINT8", 4)
def pad_and_conv_2d(m: Model, kind: str) -> None:
    x = m.input(kind, [1, 6, 7, 2])
    padded, border = m.like(x), [[0, 0], [m.pick(0, 1), 1], [1, m.pick(0, 2, 3)], [0, 0]]
    m.op("PAD", [x, m.constant(border)], [padded])
    operands = [padded, *weights_and_bias(m, x, [2, 3, 3, 2])]
    m.op("CONV_2D", operands, [result(m, kind)], "Conv2D", **convolution(m))


@case(LAYERS, 4)
def transpose_conv(m: Model, kind: str) -> None:
    x, options, kernel = m.input(kind, [1, 3, 2, 3]), window(m), [m.pick(2, 3, 4), m.pick(1, 3)]
    strides = options["strideH"], options["strideW"]
    sides = [
        (size - 1) * stride + (reach if options["padding"] else m.pick(1, stride))
        for size, stride, reach in zip((3, 2), strides, kernel, strict=True)
    ]
    weights, bias = weights_and_bias(m, x, [2, *kernel, 3])
    operands = [m.constant([1, *sides, 2]), weights, x, bias][: m.pick(3, 4)]
    m.op("TRANSPOSE_CONV", operands, [result(m, kind)], "TransposeConv", **options, **activation(m))


@case(LAYERS, 4)
def fully_connected(m: Model, kind: str) -> None:
    x = m.input(kind, m.pick([1, 12], [2, 3, 12], [1, 2, 2, 12]))
    weights, bias = weights_and_bias(m, x, [5, 12])
    options = activation(m) | {"keepNumDims": m.pick(False, True)}
    operands = [x, weights, m.pick(bias, None)]
    m.op("FULLY_CONNECTED", operands, [result(m, kind)], "FullyConnected", **options)


@case("INT8")
def fully_connected_at_ties(m: Model, kind: str) -> None:
    x, weights = m.input(kind, [64, 1], (0.5, 0)), m.constant([[1], [3]], kind, (0.5, 0))
    m.op("FULLY_CONNECTED", [x, weights, None], [m.tensor(kind, (), (1, 0))], "FullyConnected")


@case("INT16")
def fully_connected_past_32_bits(m: Model, kind: str) -> None:
    x, weights = m.input(kind, [1, 600], span=(30000, 32767)), np.full([2, 600], 127)
    operands = [x, m.constant(weights * [[1], [-1]], "INT8", (0.001, 0)), None]
    m.op("FULLY_CONNECTED", operands, [result(m, kind, reach=2000)], "FullyConnected")


@case(f"{SIGNED} FLOAT32", 5)
def batch_matmul(m: Model, kind: str) -> None:
    adj_x, adj_y = m.pick(False, True), m.pick(False, True)
    a = m.input(kind, [*m.pick([], [2], [2, 1]), *([5, 3] if adj_x else [3, 5])])
    shape = [*m.pick([], [], [2]), *([4, 5] if adj_y else [5, 4])]
    known = m.pick(False, True)
    b = m.constant(m.values(kind, shape), kind, m.steps(kind)) if known else m.input(kind, shape)
    y = result(m, kind, reach=30)
    m.op("BATCH_MATMUL", [a, b], [y], "BatchMatMul", adjX=adj_x, adjY=adj_y)


def pool(name: str, kinds: str) -> None:
    @case(kinds, 3, name.lower())
    def build(m: Model, kind: str) -> None:
        x, size = m.input(kind, [1, 6, 7, 2]), {"filterHeight": m.pick(1, 2, 6)}
        options = window(m) | activation(m) | size | {"filterWidth": m.pick(2, 3, 7)}
        m.op(name, [x], [m.like(x)], "Pool2D", **options)


pool("AVERAGE_POOL_2D", LAYERS)
pool("MAX_POOL_2D", LAYERS)
pool("L2_POOL_2D", "FLOAT32")


def resize(name: str, table: str, title: str, kinds: str, sizes: list[list[int]]) -> None:
    @case(kinds, 6, title)
    def build(m: Model, kind: str) -> None:
        x = m.input(kind, m.pick([1, 3, 5, 2], [1, 3, 5, 2], [2, 3, 5, 1], [1, 1, 1, 2]))
        corners, centers = m.pick((False, False), (True, False), (False, True))
        size = m.constant(m.pick(*sizes) if sizes else [5, 17] if corners else [6, 20])
        m.op(name, [x, size], [m.like(x)], table, alignCorners=corners, halfPixelCenters=centers)


SIZES = [[6, 10], [5, 9], [9, 7], [2, 3], [3, 5], [7, 1], [12, 20]]
resize("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", "nearest", LAYERS, SIZES)
resize("RESIZE_BILINEAR", "ResizeBilinear", "bilinear", "INT8 FLOAT32", SIZES)
resize("RESIZE_BILINEAR", "ResizeBilinear", "bilinear", "UINT8 INT16", [])
resize("RESIZE_BILINEAR", "ResizeBilinear", "bilinear_at_any_size", "UINT8 INT16", SIZES)


@case("INT8")
def nearest_beyond_tosa(m: Model, kind: str) -> None:
    x = m.input(kind, [1, 40, 3, 1])
    m.op("RESIZE_NEAREST_NEIGHBOR", [x, m.constant([2, 4])], [m.like(x)], "ResizeNearestNeighbor")


@case(f"{SIGNED} FLOAT32", 5)
def lstm(m: Model, kind: str) -> None:
    units, steps, batch, time_major = 6, m.pick(1, 4), m.pick(1, 2), m.pick(False, True)
    x = m.input(kind, [steps, batch, 5] if time_major else [batch, steps, 5])
    hidden, is_float = m.steps(kind, 1), kind == "FLOAT32"
    held, wide = {"INT8": ("INT8", "INT32"), "INT16": ("INT8", "INT64")}.get(kind, (kind, kind))
    m.on_micro = kind == "INT16"

    def matrix(depth: int) -> Tensor:
        values = m.values(held, [units, depth], (-1, 1) if is_float else (-127, 127))
        return m.constant(values, held, None if is_float else (m.random.uniform(0.003, 0.01), 0))

    biases = [m.constant(m.values(wide, [units]) * (1 if is_float else 300), wide) for _ in "ifco"]
    cell: Any = ("FLOAT32", None) if is_float else ("INT16", (2.0 ** m.pick(-15, -12, -11, -9), 0))
    state = [
        m.tensor(kind, [batch, units], hidden, isVariable=True),
        m.tensor(cell[0], [batch, units], cell[1], isVariable=True),
    ]
    weights = [matrix(depth) for depth in [5] * 4 + [units] * 4]
    operands = [x, *weights, *[None] * 3, *biases, None, None, *state, *[None] * 4]
    options = {"fusedActivationFunction": 4, "cellClip": m.pick(0, 0.7), "timeMajor": time_major}
    y = m.tensor(kind, [*x.shape[:2], units], hidden)
    m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [y], "UnidirectionalSequenceLSTM", **options)
    if kind == "INT8":
        m.graph.operators[-1].intermediates = [m.tensor(kind, [0], hidden).index for _ in range(5)]


@case("INT8 FLOAT32", 4)
def svdf(m: Model, kind: str) -> None:
    rank, batch, is_float = m.pick(1, 2), m.pick(1, 2), kind == "FLOAT32"
    held = kind if is_float else m.pick("INT16", "INT8")
    m.on_micro = held == "INT8"

    def weights(of: str, shape: Shape) -> Tensor:
        steps = m.steps(of, 0.5)
        return m.constant(m.values(of, shape), of, steps and (steps[0], 0))

    x, times = m.input(kind, [batch, 5]), weights(held, [3 * rank, 2])
    state = m.tensor(held, [batch, 6 * rank], m.steps(held, 20), isVariable=True)
    wide = kind if is_float else "INT32"
    steps = None if is_float else (np.float32(state.scale) * np.float32(times.scale), 0)
    operands = [
        x,
        weights(kind, [3 * rank, 5]),
        times,
        m.constant(m.values(wide, [3]), wide, steps),
    ]
    y = result(m, kind, [batch, 3])
    m.op("SVDF", [*operands, state], [y], "SVDF", rank=rank, fusedActivationFunction=1)


@case("INT8 INT16 FLOAT32")
def variables(m: Model, kind: str) -> None:
    def handle() -> Tensor:
        resource = m.tensor("RESOURCE")
        m.op("VAR_HANDLE", [], [resource], "VarHandle", container="", sharedName="history")
        return resource

    x = m.input(kind, [1, 2])
    m.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    resource, old, both, new, again = handle(), *(m.like(x, [n, 2]) for n in (2, 3, 2, 2))
    m.op("READ_VARIABLE", [resource], [old])
    m.op("CONCATENATION", [old, x], [both], "Concatenation")
    m.op("SLICE", [both, m.constant([1, 0]), m.constant([2, 2])], [new])
    m.op("ASSIGN_VARIABLE", [resource, new], [])
    m.op("READ_VARIABLE", [resource], [again])
    m.outputs(both, again)
    m.subgraph()
    m.op("ASSIGN_VARIABLE", [handle(), m.constant(m.values(kind, [2, 2]), kind, x.steps)], [])


@case()
def branch(m: Model, _: str) -> None:
    condition = m.input("BOOL", [1], runs=[np.array([True]), np.array([False])])
    x = m.input("INT32", [4])
    m.op("IF", [condition, x], [m.like(x)], "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    for name in "NEG", "ABS":
        m.subgraph()
        x = m.input("INT32", [4])
        m.op(name, [x], [m.like(x)])


@case()
def loop(m: Model, _: str) -> None:
    def carried() -> list[Tensor]:
        return [m.input("INT32", [1], span=(0, 5)), m.input("INT32", [3])]

    inputs = carried()
    m.op(
        "WHILE",
        inputs,
        list(map(m.like, inputs)),
        "While",
        condSubgraphIndex=1,
        bodySubgraphIndex=2,
    )
    m.subgraph()
    m.op("LESS", [carried()[0], m.constant([5])], [m.tensor("BOOL", [1])])
    m.subgraph()
    counter, x = carried()
    outputs = m.like(counter), m.like(x)
    m.op("ADD", [counter, m.constant([1])], outputs[:1], "Add")
    m.op("ADD", [x, counter], outputs[1:], "Add")
    m.outputs(*outputs)


@case()
def ports(m: Model, _: str) -> None:
    image = m.input("UINT8", [1, 6], (0.5, 200), name="camera:0")
    m.input("FLOAT32", [1])
    scores, index = m.tensor("INT8", (), (0.25, -3), name="scores"), m.tensor("INT64", name="index")
    m.op("QUANTIZE", [image], [scores])
    m.op("ARG_MAX", [scores, m.constant(1)], [index], "ArgMax", outputType=4)
    m.outputs(index, scores, scores)
