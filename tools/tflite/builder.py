"""Builds small .tflite models with LiteRT's own bindings, and runs its reference kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

Array = np.ndarray[Any, Any]
Shape = Sequence[int]
Steps = tuple[Any, Any]
"""A scale and a zero point, or a list of each."""

NARROW = ("INT8", "UINT8", "INT16")


def dtype(kind: str) -> np.dtype[Any]:
    return np.dtype({"RESOURCE": "int32", "INT4": "int8"}.get(kind, kind.lower()))


def floats(values: Any) -> Array:
    return np.asarray(values, np.float32)


@dataclass(frozen=True)
class Tensor:
    index: int
    kind: str
    shape: Shape
    steps: Steps | None

    @property
    def scale(self) -> Any:
        return self.steps[0] if self.steps else 1.0


class Model:
    """Operators go into the subgraph that was started last."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.file = schema.ModelT()
        self.file.version, self.file.operatorCodes, self.file.subgraphs = 3, [], []
        self.file.buffers = [schema.BufferT()]
        self.feeds: list[list[Array]] = []
        self.on_micro = False
        self.subgraph()

    def subgraph(self) -> None:
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.file.subgraphs.append(self.graph)

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def steps(self, kind: str, reach: float = 4.0) -> Steps | None:
        """A random quantization of about -reach to reach."""
        if kind not in NARROW:
            return None
        scale = reach * self.random.uniform(0.5, 2) / (32768 if kind == "INT16" else 128)
        middle = {"INT8": 0, "UINT8": 128}.get(kind)
        return scale, 0 if middle is None else middle + int(self.random.integers(-60, 60))

    def values(self, kind: str, shape: Shape, span: Sequence[float] | None = None) -> Array:
        if kind.startswith("FLOAT"):
            low, high = span or (-4, 4)
            return self.random.uniform(low, high, shape).astype(dtype(kind))
        if span is None:
            limits = np.iinfo(dtype(kind)) if kind in NARROW else None
            span = (limits.min, limits.max) if limits else (0, 1) if kind == "BOOL" else (-9, 9)
        return self.random.integers(int(span[0]), int(span[1]) + 1, shape).astype(dtype(kind))

    def tensor(
        self, kind: str, shape: Shape = (), steps: Steps | None = None, **fields: Any
    ) -> Tensor:
        tensor = schema.TensorT()
        tensor.type, tensor.shape = getattr(schema.TensorType, kind), list(shape)
        if steps:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(steps[0]).tolist()
            tensor.quantization.zeroPoint = np.broadcast_to(steps[1], np.size(steps[0])).tolist()
            tensor.quantization.quantizedDimension = fields.pop("axis", 0)
        fields.pop("axis", None)
        vars(tensor).update(fields)
        self.graph.tensors.append(tensor)
        return Tensor(len(self.graph.tensors) - 1, kind, shape, steps)

    def input(
        self,
        kind: str,
        shape: Shape,
        steps: Steps | None = None,
        span: Sequence[float] | None = None,
        runs: list[Array] | None = None,
        name: str | None = None,
    ) -> Tensor:
        tensor = self.tensor(kind, shape, steps or self.steps(kind), name=name)
        self.graph.inputs.append(tensor.index)
        if len(self.file.subgraphs) == 1:
            self.feeds.append(runs or [self.values(kind, shape, span) for _ in range(3)])
        return tensor

    def bounded(self, x: Tensor, most: int = 9) -> Tensor:
        """Arithmetic on an int64 is lowered only if it provably stays within 32 bits."""
        for name, end in (("MINIMUM", most), ("MAXIMUM", -most)) if x.kind == "INT64" else ():
            self.op(name, [x, self.constant(end, x.kind)], [x := self.like(x)])
        return x

    def constant(
        self, values: Any, kind: str = "INT32", steps: Steps | None = None, axis: int = 0
    ) -> Tensor:
        array = np.asarray(values, dtype(kind))
        data = np.frombuffer(array.tobytes(), np.uint8)
        if kind == "INT4":
            nibbles = np.append(data, np.uint8(0))[: (data.size + 1) // 2 * 2] & 15
            data = nibbles[::2] | nibbles[1::2] << 4
        self.file.buffers.append(schema.BufferT())
        self.file.buffers[-1].data = data
        return self.tensor(kind, array.shape, steps, buffer=len(self.file.buffers) - 1, axis=axis)

    def like(self, other: Tensor, shape: Shape | None = None) -> Tensor:
        return self.tensor(other.kind, other.shape if shape is None else shape, other.steps)

    def op(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        table: str | None = None,
        **options: Any,
    ) -> None:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.version = 2 if name == "BROADCAST_TO" else 1
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.file.operatorCodes)
        operator.inputs = [tensor.index if tensor else -1 for tensor in inputs]
        operator.outputs = [tensor.index for tensor in outputs]
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")(**options)
        self.file.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.graph.outputs = operator.outputs

    def custom(
        self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **options: Any
    ) -> None:
        self.op("CUSTOM", inputs, outputs)
        self.file.operatorCodes[-1].customCode = name
        self.graph.operators[-1].customOptions = list(flexbuffers.Dumps(options))

    def outputs(self, *tensors: Tensor) -> None:
        self.graph.outputs = [tensor.index for tensor in tensors]

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def reference(model: bytes) -> Any:
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        # Otherwise a SOFTMAX after a RESHAPE can overwrite a tensor that is still to be read.
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    return interpreter


def run(model: bytes, runs: Sequence[Sequence[Array]], on_micro: bool = False) -> list[list[Array]]:
    """The outputs of one run after another. TFLite Micro has the few kernels that LiteRT lacks."""
    results = []
    if on_micro:
        from tflite_micro.python.tflite_micro import runtime

        micro = runtime.Interpreter.from_bytes(model, arena_size=1 << 24)
        count = schema.Model.GetRootAs(model).Subgraphs(0).OutputsLength()
        for inputs in runs:
            for place, array in enumerate(inputs):
                micro.set_input(array, place)
            micro.invoke()
            results.append([micro.get_output(place).copy() for place in range(count)])
        return results
    interpreter = reference(model)
    for inputs in runs:
        for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        ports = interpreter.get_output_details()
        results.append([interpreter.get_tensor(port["index"]) for port in ports])
    return results


def runs_for(path: Path, count: int = 3) -> list[list[Array]]:
    """Inputs over the whole range of each integer port, and from -1 to 1 for floats.

    NAME.input.npy beside the file is the input of one more run, which comes first.
    """
    model, given = path.read_bytes(), path.with_suffix(".input.npy")
    maker = Model(np.random.default_rng(0))
    kinds = {number: name for name, number in vars(schema.TensorType).items() if name.isupper()}
    main = schema.Model.GetRootAs(model).Subgraphs(0)
    ports = [main.Tensors(index) for index in main.InputsAsNumpy()]

    def values(port: Any) -> Array:
        kind, shape = kinds[port.Type()], [port.Shape(axis) for axis in range(port.ShapeLength())]
        return maker.values(kind, shape, (-1, 1) if kind == "FLOAT32" else None)

    first = [[np.load(given).reshape(values(ports[0]).shape)]] if given.exists() else []
    return first + [[values(port) for port in ports] for _ in range(count)]
