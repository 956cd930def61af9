"""Runs `tosa-u55 rewrite --emulate` between ExecuTorch's TOSA lowering and Vela.

The runtime finds a backend by the name of the class that compiled the delegate, and
backends cannot be subclassed. So this wraps `EthosUBackend.preprocess` itself. Only a
delegate that asks for the rewrite in its compile specs is treated differently.
"""

import copy
import json
import math
import struct
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

from executorch.backends.arm.arm_vela import VelaCompileResult
from executorch.backends.arm.ethosu import EthosUBackend, EthosUCompileSpec
from executorch.backends.arm.operators.op_tosa_rshift_tensor import RshiftVisitor
from executorch.backends.arm.tosa import TosaSpecification
from executorch.exir.backend.backend_details import PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch.export import ExportedProgram

from .. import RewriteError, rewrite

_KEY = "tosa_u55_rewrite_flags"

_stock_preprocess = EthosUBackend.preprocess
_stock_compile = EthosUBackend._compile_tosa_flatbuffer
_stock_right_shift = RshiftVisitor.define_node


def request_rewrite(flags: Sequence[str]) -> CompileSpec:
    """The compile spec that marks a delegate for rewriting. The runtime ignores it."""
    return CompileSpec(_KEY, json.dumps(["--emulate", *flags]).encode())


def without_u55_limits(spec: TosaSpecification) -> TosaSpecification:
    return TosaSpecification.create_from_string(str(spec).replace("+u55", ""))


def _exact_right_shift(visitor: RshiftVisitor, *args: Any) -> None:
    """For the U55, ExecuTorch writes `>>` as a shift that rounds, which is off by one."""
    exact = copy.copy(visitor)
    exact.tosa_spec = without_u55_limits(visitor.tosa_spec)
    _stock_right_shift(exact, *args)


def _preprocess(program: ExportedProgram, specs: list[CompileSpec]) -> PreprocessResult:
    request = next((spec for spec in specs if spec.key == _KEY), None)
    if request is None:
        return _stock_preprocess(program, specs)

    def compile_rewritten(tosa: bytes, spec: EthosUCompileSpec) -> VelaCompileResult:
        return _stock_compile(rewrite(tosa, json.loads(request.value)), spec)

    arguments = len(program.graph_signature.user_inputs)
    with (
        patch.object(EthosUBackend, "_compile_tosa_flatbuffer", compile_rewritten),
        patch.object(RshiftVisitor, "define_node", _exact_right_shift),
    ):
        result = _stock_preprocess(program, specs)

    # The runtime binds arguments by position, and Vela drops an input that nothing reads.
    if (bound := _count_inputs(result.processed_bytes)) != arguments:
        raise RewriteError(
            f"the delegate has {arguments} inputs, but after the rewrite its result "
            f"depends on only {bound}, so the runtime would bind the wrong tensors. "
            "Look for a comparison or mask that is the same for every input."
        )
    return result


def _count_inputs(stream: bytes) -> int:
    """Walks the delegate's blocks: a 32-byte header each, then data padded to 16."""
    at = 0
    while True:
        name, size, first_word = struct.unpack_from("<16sI12xi", stream, at)
        if name.rstrip(b"\0") == b"inputs":
            return int(first_word)
        at += 32 + math.ceil(size / 16) * 16


EthosUBackend.preprocess = staticmethod(_preprocess)
