"""Puts `tosa-u55 compile` in the place of Vela, after ExecuTorch's lowering to TOSA.

The runtime finds a backend by the name of the class that compiled the delegate, and
backends cannot be subclassed. So this wraps `EthosUBackend.preprocess` itself. Only a
delegate that asks for it in its compile specs is treated differently.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from executorch.backends.arm import arm_vela
from executorch.backends.arm.ethosu import EthosUBackend, EthosUCompileSpec
from executorch.backends.arm.operators import node_visitor
from executorch.backends.arm.tosa import TosaSpecification
from executorch.exir.backend.backend_details import PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch.export import ExportedProgram

from .. import RewriteError
from . import _product

_KEY = "tosa_u55_rewrite_flags"
# With this too, a delegate is only planned, and comes out empty.
PLAN_ONLY = CompileSpec("tosa_u55_plan_only", b"")

_stock_preprocess = EthosUBackend.preprocess
_stock_compile = EthosUBackend._compile_tosa_flatbuffer
_stock_visitors = node_visitor.get_node_visitors


def request(flags: Sequence[str]) -> CompileSpec:
    """The compile spec that marks a delegate as ours. The runtime ignores it."""
    return CompileSpec(_KEY, json.dumps(list(flags)).encode())


def without_u55_limits(spec: TosaSpecification) -> TosaSpecification:
    return TosaSpecification.create_from_string(str(spec).replace("+u55", ""))


def _exact_visitors(spec: TosaSpecification, *rest: Any) -> Any:
    """For the U55, ExecuTorch refuses some types, and writes `>>` as a shift that rounds."""
    return _stock_visitors(without_u55_limits(spec), *rest)


def _preprocess(program: ExportedProgram, specs: list[CompileSpec]) -> PreprocessResult:
    flags = next((json.loads(spec.value) for spec in specs if spec.key == _KEY), None)
    if flags is None:
        return _stock_preprocess(program, specs)
    signature = program.graph_signature
    ports = {"input": len(signature.user_inputs), "output": len(signature.user_outputs)}

    def compile_verified(tosa: bytes, spec: EthosUCompileSpec) -> arm_vela.VelaCompileResult:
        settings = _product.Settings.of(spec, flags)
        if PLAN_ONLY in specs:
            _product.require_worthwhile(tosa, settings)
            return arm_vela.VelaCompileResult(b"")
        archive = _product.build(tosa, settings)
        # The runtime binds the ports by position.
        if any(len(archive[f"{side}_offset"]) != count for side, count in ports.items()):
            raise RewriteError("the delegate's TOSA has other ports than the delegate")

        # ExecuTorch packs the archive that it finds in its folder after calling Vela.
        with TemporaryDirectory() as scratch:
            folder = spec._get_intermediate_path() or scratch
            Path(folder, "output").mkdir(parents=True, exist_ok=True)
            np.savez(Path(folder, "output", "out_vela.npz"), **archive)
            with patch.object(arm_vela, "vela", SimpleNamespace(main=lambda _arguments: None)):
                return _stock_compile(tosa, spec.dump_intermediate_artifacts_to(folder))

    with (
        patch.object(EthosUBackend, "_compile_tosa_flatbuffer", compile_verified),
        patch.object(node_visitor, "get_node_visitors", _exact_visitors),
    ):
        return _stock_preprocess(program, specs)


EthosUBackend.preprocess = staticmethod(_preprocess)
