"""Compile a model with Vela and play its command stream on our model of the NPU."""

import math
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness import reference, vela
from harness.model import Model
from harness.npu import Npu, StreamError
from harness.values import Array, as_stored

_COMMAND = re.compile(r"^0x\w+: +(?:(\w{8}) )? *(\w{4}) \w{4} - NPU_(\w+)", re.MULTILINE)


def departs(model: Model, examples: int) -> bool:
    """Whether Vela's command stream gives other numbers than the reference model."""
    program = _Program(model)
    try:
        for inputs, expected in reference.examples(model, examples):
            found = program.run(inputs)
            if found is not None and not reference.agree(expected, found):
                return True
    except StreamError:
        return True
    return False


class _Program:
    """A model that Vela compiles."""

    def __init__(self, model: Model) -> None:
        self._model = model
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "model.npz")
            _, log = vela.compile_model(
                model.path, ["--verbose-register-command-stream"], keep=archive
            )
            with np.load(archive) as members:
                self._weights = np.frombuffer(members["weight_data"].tobytes(), np.uint8)
                self._scratch_size = int(members["scratch_size"])
                self._input_offsets = members["input_offset"].tolist()
                self._output_offsets = members["output_offset"].tolist()
        self._commands = [
            (name, int(parameter, 16), int(payload or "0", 16))
            for payload, parameter, name in _COMMAND.findall(log)
        ]

    def run(self, inputs: Sequence[Array]) -> list[Array] | None:
        """Raises StreamError if the stream strays outside its memory or has lost an output."""
        npu = Npu(self._weights, self._scratch_size)
        # Vela leaves out the inputs that reach no output.
        read = {name for op in self._model.live_operators() for name in op.inputs}
        given = [it for it in zip(self._model.inputs, inputs, strict=True) if it[0].name in read]
        if len(self._model.outputs) != len(self._output_offsets):
            raise StreamError("an output is missing")
        if len(given) != len(self._input_offsets):
            # A kernel that sees only padding reads nothing, and the rest can no longer be matched.
            return None
        for (port, value), offset in zip(given, self._input_offsets, strict=True):
            data = np.frombuffer(as_stored(value, port.dtype).tobytes(), np.uint8)
            npu.scratch[offset : offset + data.size] = data
        for command in self._commands:
            npu.execute(*command)
        outputs = []
        for port, offset in zip(self._model.outputs, self._output_offsets, strict=True):
            dtype, count = as_stored(np.zeros(0), port.dtype).dtype, math.prod(port.shape)
            if offset + count * dtype.itemsize > len(npu.scratch):
                raise StreamError("an output lies outside the memory")
            outputs.append(np.frombuffer(npu.scratch, dtype, count, offset))
        return outputs
