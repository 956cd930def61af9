"""Read a .tosa file with Arm's serializer, so that no check relies on our own reader."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tosa_tools import tosa_serializer as ts


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    """As the schema spells it: BOOL, INT8, FP32."""
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    kind: str
    """As the schema spells it: ADD, CONV2D."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attribute: Any


class Model:
    """The main block of a well-formed file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The attributes point into the serializer, which therefore has to outlive them.
        self._serializer = ts.TosaSerializer()
        with _quiet():
            if not self._serializer.deserializeFlatbuffer(path.read_bytes()):
                raise ValueError(f"Arm's serializer cannot read {path}")
        regions = {region.name: region for region in self._serializer.regions}
        self._block = regions.get("main", self._serializer.regions[0]).basicBlocks[0]
        self.tensors = {name: self._tensor(name) for name in self._block.tensors}
        self.operators = [
            Operator(op.op.name, tuple(op.inputs), tuple(op.outputs), op.attributes)
            for op in self._block.operators
        ]
        self.inputs = [self.tensors[name] for name in self._block.inputs]
        self.outputs = [self.tensors[name] for name in self._block.outputs]

    def _tensor(self, name: str) -> Tensor:
        tensor = self._block.getTensorByName(name)
        return Tensor(name, tensor.dtype.name, tuple(tensor.shape))

    def shape_value(self, name: str) -> tuple[int, ...]:
        """The numbers in a constant shape operand."""
        shape = self._block.getShapeByName(name)
        return struct.unpack_from(f"<{shape.rank}q", bytes(shape.data))

    def live_operators(self) -> list[Operator]:
        """The operators on which an output depends."""
        producers = {name: op for op in self.operators for name in op.outputs}
        pending = [port.name for port in self.outputs]
        needed = set()
        while pending:
            name = pending.pop()
            if name not in needed and name in producers:
                needed.add(name)
                pending += producers[name].inputs
        return [op for op in self.operators if needed.intersection(op.outputs)]

    @property
    def is_dynamic(self) -> bool:
        return any(size < 0 for port in self.inputs for size in port.shape)

    @property
    def is_integer(self) -> bool:
        return all(t.dtype == "BOOL" or t.dtype.startswith("INT") for t in self.tensors.values())


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The serializer's C++ side prints a remark on every file from another release."""
    sys.stdout.flush()
    saved = os.dup(1)
    with Path(os.devnull).open("w") as sink:
        os.dup2(sink.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
