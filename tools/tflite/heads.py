"""Cases of what surrounds a network: spectra, rankings, detections and layers left in floats."""

import numpy as np
from builder import Model, Shape, Tensor, floats
from cases import LAYERS, activation, case
from layers import convolution


@case(LAYERS, 3)
def top_k(m: Model, kind: str) -> None:
    x = m.input(kind, m.pick([9], [2, 3, 7]), span=m.pick(None, (0, 3)))
    m.op("TOPK_V2", [x, m.constant(m.pick(1, 3, 7))], [m.like(x), m.tensor("INT32")])


@case("INT8 UINT8 INT32 FLOAT32", 3)
def scatter_nd(m: Model, kind: str) -> None:
    rank = m.pick(1, 2)
    known = m.constant(m.pick([[2, 0], [0, 1], [1, 1]], [[1, 0], [2, 2], [1, 0]]))
    indices = known if rank == 2 else m.input("INT32", [3, rank], span=(0, 2))
    updates = m.input(kind, [3, *[4, 3, 2][rank:]])
    m.op("SCATTER_ND", [indices, updates, m.constant([4, 3, 2])], [m.like(updates)])


@case("INT32 INT64", 2)
def one_hot(m: Model, kind: str) -> None:
    operands = [m.input(kind, [2, 3], span=(-1, 4)), m.constant(4)]
    operands += [m.constant(value, "FLOAT32") for value in (2.5, -1)]
    m.op("ONE_HOT", operands, [m.tensor("FLOAT32")], "OneHot", axis=m.pick(-1, 0, 1))


@case()
def power(m: Model, _: str) -> None:
    bases = floats([-2.5, -1, 0, 0.3, 1, 7]).reshape(6, 1)
    x = m.input("FLOAT32", bases.shape, runs=[bases])
    exponents = [m.constant(it, "FLOAT32") for it in (2, 0.3, [-3, -2, -0.5, 0, 1, 1.5, 4])]
    powers = [m.tensor("FLOAT32") for _ in exponents]
    for exponent, y in zip(exponents, powers, strict=True):
        m.op("POW", [x, exponent], [y])
    m.outputs(*powers)


@case()
def spectrum(m: Model, _: str) -> None:
    whole, flat = m.tensor("COMPLEX64"), m.tensor("COMPLEX64")
    m.op("RFFT2D", [m.input("FLOAT32", [2, 3, 13]), m.constant([2, 16])], [whole])
    m.op("RESHAPE", [whole, m.constant([4, -1])], [flat])
    parts = {name: m.tensor("FLOAT32") for name in ("REAL", "IMAG", "COMPLEX_ABS")}
    for name, part in parts.items():
        m.op(name, [flat], [part])
    m.outputs(*parts.values())


def detection(title: str, **options: object) -> None:
    @case("UINT8 FLOAT32", 2, f"detection_{title}")
    def build(m: Model, kind: str) -> None:
        boxes, classes = 24, m.pick(3, 4)
        steps = (1 / 256, 0) if kind == "UINT8" else None
        anchors = m.constant(
            m.values(kind, [boxes, 4], (60, 160) if steps else (0.2, 0.6)), kind, steps
        )
        # Which of several equal classes comes first is up to the C++ library.
        ranks = [np.resize(m.random.permutation(250)[:61], [1, boxes, classes]) for _ in range(3)]
        runs = [it.astype(np.uint8) if steps else floats(it / 256) for it in ranks]
        operands = [
            m.input(kind, [1, boxes, 4]),
            m.input(kind, [1, boxes, classes], steps, runs=runs),
            anchors,
        ]
        usual = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3}
        real = {"nms_score_threshold": 0.2, "nms_iou_threshold": 0.5}
        real |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
        results = [m.tensor("FLOAT32") for _ in range(4)]
        m.custom("TFLite_Detection_PostProcess", operands, results, **(usual | real | options))


detection("fast")
detection("fast_with_two_classes", max_classes_per_detection=2)
detection("regular", use_regular_nms=True, nms_iou_threshold=0.2)
detection("regular_of_few", use_regular_nms=True, detections_per_class=2, max_detections=8)


def hybrid(m: Model, shape: Shape, axis: int, by_channel: bool) -> list[Tensor]:
    scales = m.random.uniform(0.002, 0.006, shape[axis] if by_channel else 1)
    weights = m.constant(m.values("INT8", shape, (-127, 127)), "INT8", (scales, 0), axis)
    return [weights, m.constant(m.values("FLOAT32", [shape[axis]]), "FLOAT32")]


@case("INT8", 4)
def hybrid_conv_2d(m: Model, _: str) -> None:
    x = m.input("FLOAT32", [m.pick(1, 2), 6, 7, 4], span=m.pick((-4, 4), (1, 3), (-9, 1)))
    operands = [x, *hybrid(m, [4, 3, 2, 4], 0, m.pick(False, True))]
    m.op("CONV_2D", operands, [m.like(x)], "Conv2D", **convolution(m))


@case("INT8", 2)
def hybrid_depthwise_conv_2d(m: Model, _: str) -> None:
    x, options = m.input("FLOAT32", [2, 6, 7, 3]), convolution(m) | {"depthMultiplier": 2}
    operands = [x, *hybrid(m, [1, 3, 2, 6], 3, True)]
    m.op("DEPTHWISE_CONV_2D", operands, [m.like(x)], "DepthwiseConv2D", **options)


@case("INT8", 6)
def hybrid_fully_connected(m: Model, _: str) -> None:
    runs = [m.values("FLOAT32", [3, 12]) * floats([[1], [0], [9]]) for _ in range(3)]
    x, options = m.input("FLOAT32", [3, 12], runs=runs), activation(m)
    options |= {"asymmetricQuantizeInputs": m.pick(False, True)}
    operands = [x, *hybrid(m, [5, 12], 0, m.pick(False, True))]
    m.op("FULLY_CONNECTED", operands, [m.like(x)], "FullyConnected", **options)


@case("INT8", 4)
def hybrid_batch_matmul(m: Model, _: str) -> None:
    options = {key: m.pick(False, True) for key in ("adjX", "adjY", "asymmetricQuantizeInputs")}
    x = m.input("FLOAT32", [2, 5, 5])
    m.op("BATCH_MATMUL", [x, hybrid(m, [5, 5], 0, False)[0]], [m.like(x)], "BatchMatMul", **options)


@case("INT8", 4)
def hybrid_embedding_lookup(m: Model, _: str) -> None:
    operands = [m.input("INT32", [4], span=(0, 4)), hybrid(m, [5, 3], 0, m.pick(False, True))[0]]
    m.op("EMBEDDING_LOOKUP", operands, [m.tensor("FLOAT32")])
