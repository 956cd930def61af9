"""Decides which operators join the delegate."""

import copy
import dataclasses
import functools
import logging
import math
from collections.abc import Sequence
from unittest.mock import patch

import torch
from executorch.backends.arm.common.pipeline_config import (
    ArmPassPipelineConfig,
    SoftmaxDecompositionConfig,
)
from executorch.backends.arm.ethosu import (
    EthosUBackend,
    EthosUCompileSpec,
    EthosUPartitioner,
)
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.backends.arm.tosa.specification import TosaLoweringContext
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.partitioner import DelegationSpec, PartitionResult
from executorch.exir.backend.utils import WhyNoPartitionReporter
from executorch.exir.dialects._ops import ops
from executorch.exir.program._fake_program import get_fake_program
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.passes.operator_support import (
    OperatorSupportBase,
    any_chain,
    chain,
    create_op_support,
)

from . import _backend, _product, _search

_aten = ops.edge.aten

_SMALLEST_MODEL = b"%y: i32[1] = abs %x: i32[1]\noutput %y"


def _gather_comparisons(node: Node) -> int:
    """The NPU gathers by comparing every index with every row. 0 if this is no gather."""
    if node.target in (_aten.gather.default, _aten.index_select.default):
        table, axis, index = node.args[:3]
        indices = {axis: index}
    elif node.target == _aten.index.Tensor:
        table = node.args[0]
        indices = {axis: index for axis, index in enumerate(node.args[1]) if index is not None}
    else:
        return 0
    rows = math.prod(table.meta["val"].shape[axis] for axis in indices)
    lookups = torch.broadcast_shapes(*(index.meta["val"].shape for index in indices.values()))
    return int(rows * math.prod(lookups))


class EmulatingCompileSpec(EthosUCompileSpec):  # type: ignore[misc]
    """An `EthosUCompileSpec` that has `masked_fill` quantized. Give it to the quantizer.

    ExecuTorch leaves `masked_fill` in floating point for the U55, which cuts the
    delegate in two whatever the partitioner does.
    """

    def _create_default_pipeline_config(self) -> ArmPassPipelineConfig:
        return dataclasses.replace(
            super()._create_default_pipeline_config(),
            softmax=SoftmaxDecompositionConfig.MASKED,
        )


class EmulatingPartitioner(TOSAPartitioner):  # type: ignore[misc]
    """Like `EthosUPartitioner`, but it also takes what `tosa-u55 compile --emulate` repairs.

    It lowers a copy of the program first. A node that fails there, or whose repair costs
    too much, stays on the CPU, and the `tosa_u55` logger says why.

    Args:
        compile_spec: For an Ethos-U55 or U65.
        additional_checks: An operator that one of these rejects stays on the CPU.
        rewrite_flags: More of the flags of `tosa-u55 rewrite`, such as `--optimize`.
        max_gather: A gather stays on the CPU if its indices times its rows exceed this.
            On the NPU it takes about that many bytes of SRAM.
    """

    def __init__(
        self,
        compile_spec: EthosUCompileSpec,
        additional_checks: Sequence[OperatorSupportBase] | None = None,
        *,
        rewrite_flags: Sequence[str] = (),
        max_gather: int = 1 << 18,
    ) -> None:
        if not compile_spec.tosa_spec.is_U55_subset:
            raise ValueError(f"{compile_spec.target} is no Ethos-U55 or U65; use EthosUPartitioner")
        if isinstance(rewrite_flags, str):
            raise TypeError(f"rewrite_flags is a list, such as {[rewrite_flags]}")
        super().__init__(compile_spec, additional_checks)
        self.tosa_spec = _backend.without_u55_limits(compile_spec.tosa_spec)
        self.delegation_spec = DelegationSpec(
            EthosUBackend.__name__, [*compile_spec._to_list(), _backend.request(rewrite_flags)]
        )
        self._requires_resolved_tensor_shapes = True
        self._settings = _product.Settings.of(compile_spec, rewrite_flags)
        self._max_gather = max_gather
        self._weights: dict[str, torch.Tensor] = {}
        # The nodes that may join a delegate, once the search for them is under way.
        self._offered: set[str] | None = None

    def transform_for_pre_decomposition(self, exported_program: ExportedProgram) -> ExportedProgram:
        program = super().transform_for_pre_decomposition(exported_program)
        # `partition` is shown only the shapes of the weights.
        self._weights.update(program.state_dict)
        return program

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        if self._offered is not None:
            return super().partition(exported_program)
        # A wrong flag or a missing Vela would otherwise put everything on the CPU.
        _product.build(_SMALLEST_MODEL, self._settings)

        reporter = WhyNoPartitionReporter()
        ours = self._create_operator_support(exported_program, reporter)
        stock = self._stock_support(exported_program, reporter)
        modules = dict(exported_program.graph_module.named_modules())
        with TosaLoweringContext(self.tosa_spec):
            nodes = [node for node in exported_program.graph.nodes if node.op == "call_function"]
            nodes = [node for node in nodes if ours.is_node_supported(modules, node)]
            suspects = [node for node in nodes if not stock.is_node_supported(modules, node)]

        real = get_fake_program(exported_program)
        for name, blank in exported_program.state_dict.items():
            real.state_dict[name] = self._weight(name, blank)
        offered = _search.lowerable(nodes, suspects, functools.partial(self._trial, real))
        return self._offering(offered).partition(exported_program)

    def _offering(self, names: set[str]) -> "EmulatingPartitioner":
        partitioner = copy.copy(self)
        partitioner._offered = names
        return partitioner

    def _trial(self, program: ExportedProgram, names: set[str], compiles: bool) -> Exception | None:
        """Why `program` does not lower with these nodes on offer."""
        partitioner = self._offering(names)
        spec = copy.copy(self.compile_spec).dump_intermediate_artifacts_to(None)
        partitioner.intermediate_path = None
        ours = [self.delegation_spec.compile_specs[-1], *([] if compiles else [_backend.PLAN_ONLY])]
        partitioner.delegation_spec = DelegationSpec(EthosUBackend.__name__, spec._to_list() + ours)
        # ExecuTorch logs the whole graph when it fails.
        executorch_log = logging.getLogger("executorch.backends.arm.common.debug")
        try:
            with patch.object(executorch_log, "disabled", True):
                to_backend(program, partitioner)
        except Exception as error:  # ExecuTorch raises every kind.
            return error
        return None

    def _weight(self, name: str, blank: torch.Tensor) -> torch.Tensor:
        """The real weight, or a stand-in if the program came through `to_edge` without us."""
        weight = self._weights.get(name)
        if weight is not None and (weight.shape, weight.dtype) == (blank.shape, blank.dtype):
            return weight
        generator = torch.Generator().manual_seed(0)
        low = int(blank.is_floating_point())
        stand_in = torch.randint(low, 2, blank.shape, generator=generator).to(blank.dtype)
        is_parameter = isinstance(blank, torch.nn.Parameter)
        return torch.nn.Parameter(stand_in, requires_grad=False) if is_parameter else stand_in

    def _stock_support(
        self, program: ExportedProgram, reporter: WhyNoPartitionReporter
    ) -> OperatorSupportBase:
        stock = EthosUPartitioner(self.compile_spec, self.additional_checks)
        stock._custom_partition_ops = self._custom_partition_ops
        return stock._create_operator_support(program, reporter)

    def _create_operator_support(
        self, containing_program: ExportedProgram, reporter: WhyNoPartitionReporter
    ) -> OperatorSupportBase:
        is_small = create_op_support(lambda _, node: _gather_comparisons(node) <= self._max_gather)
        is_offered = create_op_support(
            lambda _, node: self._offered is None or node.name in self._offered
        )
        valid_tosa = super()._create_operator_support(containing_program, reporter)
        # Ours goes first, or the stock check would report these operators as rejected.
        stock = self._stock_support(containing_program, reporter)
        return chain(is_offered, any_chain(chain(valid_tosa, is_small), stock))
