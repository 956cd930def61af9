"""Cases that only move elements, or compute shapes."""

from collections.abc import Sequence
from typing import Any

from builder import Model, Shape
from cases import LAYERS, NUMBERS, SIGNED, case


def move(
    name: str, shape: Shape, *variants: Sequence[Any], table: str | None = None, kinds: str = "INT8"
) -> None:
    """Each variant has the constant operands, and last maybe the options."""
    for number, variant in enumerate(variants):

        @case(kinds, 1, f"{name.lower()}_of_rank_{len(shape)}_{number}")
        def build(m: Model, kind: str, variant: Sequence[Any] = variant) -> None:
            x, options = m.input(kind, shape), variant[-1] if table else {}
            constants = [m.constant(values) for values in variant[: -1 if table else None]]
            m.op(name, [x, *constants], [m.like(x, [])], table, **options)


move("RESHAPE", [2, 6], [[3, -1], {}], [{"newShape": [1, 12]}], table="Reshape")
move("SQUEEZE", [1, 3, 1], [{}], [{"squeezeDims": [-1]}], table="Squeeze")
move("EXPAND_DIMS", [2, 3], [0], [-1])
move("TILE", [2, 3], [[2, 3]], [[1, 1]])
move("BROADCAST_TO", [2, 1], [[3, 2, 4]])
move("TRANSPOSE", [2, 1, 3, 4], [[3, 0, 2, 1]], [[1, 0, 2, -1]])
move("REVERSE_V2", [2, 3, 4], [[1]], [[1, 2]])
move("SLICE", [3, 4, 5], [[1, 0, 2], [2, -1, 1]])
move("PAD", [1, 2, 3, 2], [[[0, 0], [1, 2], [0, 1], [2, 0]]], kinds=LAYERS)
move(
    "MIRROR_PAD",
    [3, 4],
    [[[2, 1], [0, 3]], {"mode": 0}],
    [[[3, 1], [2, 0]], {"mode": 1}],
    table="MirrorPad",
)
move("SPACE_TO_DEPTH", [2, 4, 6, 2], [{"blockSize": 2}], table="SpaceToDepth")
move("DEPTH_TO_SPACE", [2, 2, 3, 8], [{"blockSize": 2}], table="DepthToSpace")
move("SPACE_TO_BATCH_ND", [2, 3, 4, 2], [[2, 3], [[1, 0], [1, 1]]], kinds="INT8 UINT8")
move("SPACE_TO_BATCH_ND", [1, 5, 2], [[2], [[1, 2]]])
move("BATCH_TO_SPACE_ND", [12, 2, 2, 2], [[2, 3], [[1, 0], [1, 2]]])
move("BATCH_TO_SPACE_ND", [2, 4, 2], [[2], [[1, 2]]])
move(
    "STRIDED_SLICE",
    [3, 7, 5],
    [[0, 1, -4], [9, -1, 5], [1, 2, 3], {}],
    [[2, 5, 0], [0, 0, 0], [-1, -2, 1], {"endMask": 5}],
    [[-1, 2], [0, 6], [1, 3], {"shrinkAxisMask": 1, "beginMask": 2}],
    [[0, 0, 1], [0, 0, 4], [1, 1, 2], {"ellipsisMask": 2, "newAxisMask": 1}],
    [[1, 2, 1], [2, 3, 2], [1, 1, 1], {"offset": True}],
    [[0, 0, 0], [0, 0, 0], [2, -3, -1], {"beginMask": 7, "endMask": 7}],
    table="StridedSlice",
    kinds="INT8 FLOAT32",
)


@case("INT8 UINT8")
def padv2(m: Model, kind: str) -> None:
    x = m.input(kind, [2, 3])
    m.op("PADV2", [x, m.constant([[1, 0], [2, 1]]), m.constant([77], kind, x.steps)], [m.like(x)])


@case(f"{LAYERS} BOOL", 2)
def concatenation(m: Model, kind: str) -> None:
    x = m.input(kind, [3, 3])
    other = m.input(kind, [3, 3], None if kind == "UINT8" else x.steps)
    m.op("CONCATENATION", [x, other, x], [m.like(x)], "Concatenation", axis=m.pick(0, -1))


@case("INT8", 3)
def pack_and_unpack(m: Model, kind: str) -> None:
    x, count = m.input(kind, [2, 3]), m.pick(2, 70)
    packed, parts = m.like(x), [m.like(x), m.like(x)]
    operands = [x, *[m.input(kind, [2, 3], x.steps)] * (count - 1)]
    m.op("PACK", operands, [packed], "Pack", valuesCount=count, axis=m.pick(1, -1))
    m.op("UNPACK", [packed], parts, "Unpack", num=2, axis=0)


@case("INT8")
def split(m: Model, kind: str) -> None:
    x = m.input(kind, [4, 6])
    halves, parts = [m.like(x), m.like(x)], [m.like(x), m.like(x), m.like(x)]
    m.op("SPLIT", [m.constant(0), x], halves, "Split", numSplits=2)
    m.op(
        "SPLIT_V", [halves[1], m.constant([1, -1, 2]), m.constant(-1)], parts, "SplitV", numSplits=3
    )
    m.outputs(halves[0], *parts)


@case(NUMBERS, 2)
def gather(m: Model, kind: str) -> None:
    axis, shared, shape = m.pick((0, 0, [5]), (-1, 0, []), (2, 1, [3, 2]), (1, 0, [2, 2]))
    x, indices = m.input(kind, [3, 4, 3]), m.input(m.pick("INT32", "INT64"), shape, span=(0, 2))
    m.op("GATHER", [x, indices], [m.like(x)], "Gather", axis=axis, batchDims=shared)


@case(NUMBERS)
def gather_nd(m: Model, kind: str) -> None:
    x, indices = m.input(kind, [3, 4, 3]), m.input("INT32", [4, m.pick(1, 2, 3)], span=(0, 2))
    m.op("GATHER_ND", [x, indices], [m.like(x)])


@case("INT8 FLOAT32")
def embedding_lookup(m: Model, kind: str) -> None:
    table = m.constant(m.values(kind, [5, 2, 3]), kind, m.steps(kind))
    m.op("EMBEDDING_LOOKUP", [m.input("INT32", [4], span=(0, 4)), table], [m.like(table)])


@case(f"{SIGNED} INT32 INT64 FLOAT32", 2)
def dynamic_update_slice(m: Model, kind: str) -> None:
    x = m.input(kind, [3, 4, 3])
    update = m.input(kind, m.pick([1, 4, 3], [3, 1, 3], [2, 2, 2]), x.steps)
    m.op("DYNAMIC_UPDATE_SLICE", [x, update, m.input("INT32", [3], span=(-1, 4))], [m.like(x)])


@case("INT32 INT64")
def shape_arithmetic(m: Model, kind: str) -> None:
    x = m.input("INT8", [2, 3, 4])
    shape, common, filled, steps = (m.tensor(kind) for _ in range(4))
    count, flat, rank = m.tensor("INT32"), m.like(x), m.tensor("INT32")
    dims, packed, spread = m.tensor("INT32"), m.tensor("INT32", [2]), m.tensor("FLOAT32")
    m.op("SHAPE", [x], [shape], "Shape", outType=2 if kind == "INT32" else 4)
    m.op("BROADCAST_ARGS", [shape, m.constant([2, 1, 1, 1], kind)], [common])
    m.op("FILL", [common, m.constant(7, kind)], [filled])
    m.op("FILL", [shape, m.input("FLOAT32", [])], [spread])
    m.op("RANGE", [m.constant(value, kind) for value in (9, 1, -3)], [steps])
    m.op("CAST", [shape], [dims])
    m.op("REDUCE_PROD", [dims, m.constant([0])], [count], "Reducer")
    m.op("PACK", [m.constant(1), count], [packed], "Pack", valuesCount=2)
    m.op("RESHAPE", [x, packed], [flat])
    m.op("RANK", [flat], [rank])
    m.op("ZEROS_LIKE", [steps], [zeros := m.tensor(kind)])
    m.outputs(filled, spread, steps, flat, rank, zeros)
