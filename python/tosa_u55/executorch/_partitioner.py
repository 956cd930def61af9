"""Decides which operators join the delegate."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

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
from executorch.backends.arm.operator_support.tosa_supported_operators import (
    CheckResolvedTensorShapes,
    tosa_support_factory,
)
from executorch.exir.backend.partitioner import DelegationSpec
from executorch.exir.backend.utils import WhyNoPartitionReporter
from executorch.exir.dialects._ops import ops
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.passes.operator_support import (
    OperatorSupportBase,
    any_chain,
    chain,
    create_op_support,
)

from . import _backend

_aten = ops.edge.aten

# Any operator that reads or writes bool is emulated too.
_EMULATED = {
    ops.edge.dim_order_ops._to_dim_order_copy.default,  # a cast
    _aten.bitwise_and.Tensor,
    _aten.bitwise_and.Scalar,
    _aten.bitwise_or.Tensor,
    _aten.bitwise_or.Scalar,
    _aten.bitwise_xor.Tensor,
    _aten.bitwise_xor.Scalar,
    _aten.bitwise_not.default,
    _aten.flip.default,
}


def _gather_comparisons(node: Node) -> int | None:
    """The NPU gathers by comparing every index with every row. None if this is no gather."""
    if node.target in (_aten.gather.default, _aten.index_select.default):
        table, axis, index = node.args[:3]
        indices = {axis: index}
    elif node.target == _aten.index.Tensor:
        table = node.args[0]
        indices = {axis: index for axis, index in enumerate(node.args[1]) if index is not None}
    else:
        return None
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


class EmulatingPartitioner(EthosUPartitioner):  # type: ignore[misc]
    """An `EthosUPartitioner` that also takes what `tosa-u55 rewrite --emulate` repairs.

    Args:
        compile_spec: For an Ethos-U55 or U65.
        additional_checks: An operator that one of these rejects stays on the CPU.
        rewrite_flags: More flags for `tosa-u55 rewrite`, such as `--verify`.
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
        self._max_gather = max_gather
        self.delegation_spec = DelegationSpec(
            EthosUBackend.__name__,
            [*compile_spec._to_list(), _backend.request_rewrite(rewrite_flags)],
        )

    def _is_emulated(self, _modules: Mapping[str, torch.nn.Module], node: Node) -> bool:
        if (comparisons := _gather_comparisons(node)) is not None:
            return comparisons <= self._max_gather
        values = (n.meta.get("val") for n in (node, *node.all_input_nodes))
        return node.target in _EMULATED or any(
            isinstance(value, torch.Tensor) and value.dtype == torch.bool for value in values
        )

    def _create_operator_support(
        self, containing_program: ExportedProgram, reporter: WhyNoPartitionReporter
    ) -> OperatorSupportBase:
        valid_tosa = tosa_support_factory(
            _backend.without_u55_limits(self.tosa_spec),
            containing_program,
            reporter,
            [*(self.additional_checks or ()), CheckResolvedTensorShapes(reporter)],
        )
        # Ours goes first, or the stock check would report these operators as rejected.
        return any_chain(
            chain(valid_tosa, create_op_support(self._is_emulated)),
            super()._create_operator_support(containing_program, reporter),
        )
