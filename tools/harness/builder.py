"""Build a TOSA 1.0 graph with Arm's serializer. Each method infers its result's shape."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tosa_tools import tosa_serializer as ts

from harness.model import Tensor
from harness.values import WIDTH, as_stored

Ints = Sequence[int]
_NAN = ts.NanPropagationMode.PROPAGATE
_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL")


def _dtype(name: str) -> Any:
    return getattr(ts.DType, name)


def accumulator(dtype: str) -> str:
    """The result type of a convolution or MATMUL."""
    return "INT48" if dtype == "INT16" else "INT32"


class Builder:
    def __init__(self) -> None:
        self._serializer = ts.TosaSerializer(targetMajor=1, targetMinor=0, targetDraft=False)
        self._block = self._serializer.currRegion.currBasicBlock
        self._count = 0

    def save(self, path: Path, outputs: Sequence[Tensor]) -> Path:
        for tensor in outputs:
            self._block.addOutput(tensor.name)
        path.write_bytes(self._serializer.serialize())
        return path

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _tensor(self, stem: str, dtype: str, shape: Ints, data: object = None) -> Tensor:
        tensor = Tensor(self._name(stem), dtype, tuple(int(size) for size in shape))
        self._block.addTensor(tensor.name, tensor.shape, _dtype(dtype), data)
        return tensor

    def _add(self, kind: str, inputs: Sequence[str], output: str, fields: Sequence[object]) -> None:
        attribute = ts.TosaSerializerAttribute()
        attribute.setAttribute(getattr(ts.Op, kind), *fields)
        self._block.addOperator(getattr(ts.Op, kind), inputs, [output], attribute)

    def op(
        self, kind: str, inputs: Sequence[Tensor], dtype: str, shape: Ints, *fields: object
    ) -> Tensor:
        """Any operator; `fields` are those of its attribute, in the schema's order."""
        result = self._tensor("t", dtype, shape)
        self._add(kind, [tensor.name for tensor in inputs], result.name, fields)
        return result

    def input(self, dtype: str, shape: Ints) -> Tensor:
        tensor = self._tensor("in", dtype, shape)
        self._block.addInput(tensor.name)
        return tensor

    def const(self, dtype: str, values: ArrayLike) -> Tensor:
        data = as_stored(np.asarray(values), dtype)
        tensor = self._tensor("c", dtype, data.shape, data.ravel())
        self._add("CONST", [], tensor.name, [])
        return tensor

    def shape(self, values: Ints) -> Tensor:
        name = self._name("s")
        self._block.addShape(name, len(values), np.array(values, np.int64))
        self._add("CONST_SHAPE", [], name, [])
        return Tensor(name, "SHAPE", (len(values),))

    def unary(self, kind: str, x: Tensor) -> Tensor:
        return self.op(kind, [x], x.dtype, x.shape)

    def binary(self, kind: str, a: Tensor, b: Tensor, *fields: object) -> Tensor:
        dtype = "BOOL" if kind in _COMPARISONS else a.dtype
        if kind in ("MAXIMUM", "MINIMUM"):
            fields = (_NAN,)
        return self.op(kind, [a, b], dtype, np.broadcast_shapes(a.shape, b.shape), *fields)

    def mul(self, a: Tensor, b: Tensor, shift: int = 0) -> Tensor:
        shape = np.broadcast_shapes(a.shape, b.shape)
        return self.op("MUL", [a, b, self.const("INT8", [shift])], "INT32", shape)

    def select(self, flag: Tensor, a: Tensor, b: Tensor) -> Tensor:
        shape = np.broadcast_shapes(flag.shape, a.shape, b.shape)
        return self.op("SELECT", [flag, a, b], a.dtype, shape)

    def negate(self, x: Tensor, zero_points: Ints = (0, 0)) -> Tensor:
        points = [self.const(x.dtype, [point]) for point in zero_points]
        return self.op("NEGATE", [x, *points], x.dtype, x.shape)

    def clamp(self, x: Tensor, low: int, high: int) -> Tensor:
        ends = [
            list(end.to_bytes(WIDTH[x.dtype] // 8, "little", signed=True)) for end in (low, high)
        ]
        return self.op("CLAMP", [x], x.dtype, x.shape, *ends, _NAN)

    def table(self, x: Tensor, entries: Tensor) -> Tensor:
        return self.op("TABLE", [x, entries], "INT8" if x.dtype == "INT8" else "INT32", x.shape)

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return self.op("CAST", [x], dtype, x.shape, False)

    def rescale(
        self,
        x: Tensor,
        dtype: str,
        multipliers: Ints = (1 << 14,),
        shifts: Ints = (14,),
        *,
        scale32: bool = False,
        double_round: bool = False,
        zero_points: Ints = (0, 0),
        unsigned: Sequence[bool] = (False, False),
    ) -> Tensor:
        """Several multipliers make it per-channel."""
        operands = [
            x,
            self.const("INT32" if scale32 else "INT16", multipliers),
            self.const("INT8", shifts),
            self.const(x.dtype, [zero_points[0]]),
            self.const(dtype, [zero_points[1]]),
        ]
        rounding = ts.RoundingMode.DOUBLE_ROUND if double_round else ts.RoundingMode.SINGLE_ROUND
        fields = (scale32, rounding, len(multipliers) > 1, *unsigned)
        return self.op("RESCALE", operands, dtype, x.shape, *fields)

    def reduce(self, kind: str, x: Tensor, axis: int) -> Tensor:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        fields = (axis, _NAN) if kind in ("REDUCE_MAX", "REDUCE_MIN") else (axis,)
        return self.op(kind, [x], x.dtype, shape, *fields)

    def argmax(self, x: Tensor, axis: int) -> Tensor:
        return self.op("ARGMAX", [x], "INT32", x.shape[:axis] + x.shape[axis + 1 :], axis, _NAN)

    def reshape(self, x: Tensor, shape: Ints) -> Tensor:
        assert math.prod(shape) == math.prod(x.shape)
        return self.op("RESHAPE", [x, self.shape(shape)], x.dtype, shape)

    def transpose(self, x: Tensor, perms: Ints) -> Tensor:
        return self.op("TRANSPOSE", [x], x.dtype, [x.shape[axis] for axis in perms], perms)

    def reverse(self, x: Tensor, axis: int) -> Tensor:
        return self.op("REVERSE", [x], x.dtype, x.shape, axis)

    def slice(self, x: Tensor, start: Ints, size: Ints) -> Tensor:
        return self.op("SLICE", [x, self.shape(start), self.shape(size)], x.dtype, size)

    def tile(self, x: Tensor, multiples: Ints) -> Tensor:
        shape = [size * times for size, times in zip(x.shape, multiples, strict=True)]
        return self.op("TILE", [x, self.shape(multiples)], x.dtype, shape)

    def pad(self, x: Tensor, padding: Ints, value: int = 0) -> Tensor:
        shape = [size + sum(padding[2 * axis : 2 * axis + 2]) for axis, size in enumerate(x.shape)]
        operands = [x, self.shape(padding), self.const(x.dtype, [value])]
        return self.op("PAD", operands, x.dtype, shape)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.op("CONCAT", parts, parts[0].dtype, shape, axis)

    def gather(self, values: Tensor, indices: Tensor) -> Tensor:
        return self.op("GATHER", [values, indices], values.dtype, (*indices.shape, values.shape[2]))

    def scatter(self, values: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
        return self.op("SCATTER", [values, indices, rows], values.dtype, values.shape)

    def matmul(self, a: Tensor, b: Tensor, zero_points: Ints = (0, 0)) -> Tensor:
        points = [self.const(a.dtype, [point]) for point in zero_points]
        return self.op("MATMUL", [a, b, *points], accumulator(a.dtype), (*a.shape[:2], b.shape[2]))

    def pool(
        self,
        kind: str,
        x: Tensor,
        kernel: Ints,
        stride: Ints,
        pad: Ints,
        zero_points: Ints = (0, 0),
    ) -> Tensor:
        shape = (x.shape[0], *_slide(x.shape[1:3], kernel, stride, pad, (1, 1)), x.shape[3])
        if kind == "MAX_POOL2D":
            return self.op(kind, [x], x.dtype, shape, kernel, stride, pad, _NAN)
        points = [self.const(x.dtype, [point]) for point in zero_points]
        return self.op(kind, [x, *points], x.dtype, shape, kernel, stride, pad, ts.DType.INT32)

    def conv(
        self,
        kind: str,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        stride: Ints,
        pad: Ints,
        dilation: Ints = (1, 1),
        zero_points: Ints = (0, 0),
    ) -> Tensor:
        """Any of the four convolutions. TRANSPOSE_CONV2D takes `pad` as its out_pad."""
        if kind == "DEPTHWISE_CONV2D":
            kernel, channels = weight.shape[:2], weight.shape[2] * weight.shape[3]
        else:
            kernel, channels = weight.shape[1:-1], weight.shape[0]
        if kind == "TRANSPOSE_CONV2D":
            fields = [pad, stride]
            space = [
                (x.shape[1 + i] - 1) * stride[i] + pad[2 * i] + pad[2 * i + 1] + kernel[i]
                for i in range(2)
            ]
        else:
            fields = [pad, stride, dilation]
            space = _slide(x.shape[1:-1], kernel, stride, pad, dilation)
        points = [self.const(x.dtype, [zero_points[0]]), self.const(weight.dtype, [zero_points[1]])]
        dtype = accumulator(x.dtype)
        shape = (x.shape[0], *space, channels)
        return self.op(
            kind, [x, weight, bias, *points], dtype, shape, *fields, False, _dtype(dtype)
        )

    def resize(self, x: Tensor, mode: str, scale: Ints, offset: Ints, border: Ints) -> Tensor:
        space = [
            ((x.shape[1 + i] - 1) * scale[2 * i] - offset[i] + border[i]) // scale[2 * i + 1] + 1
            for i in range(2)
        ]
        operands = [x, self.shape(scale), self.shape(offset), self.shape(border)]
        dtype = x.dtype if mode == "NEAREST" else accumulator(x.dtype)
        shape = (x.shape[0], *space, x.shape[3])
        return self.op("RESIZE", operands, dtype, shape, getattr(ts.ResizeMode, mode))


def _slide(sizes: Ints, kernel: Ints, stride: Ints, pad: Ints, dilation: Ints) -> list[int]:
    """How many positions a window takes along each spatial axis."""
    return [
        (size - 1 + pad[2 * i] + pad[2 * i + 1] - (kernel[i] - 1) * dilation[i]) // stride[i] + 1
        for i, size in enumerate(sizes)
    ]
