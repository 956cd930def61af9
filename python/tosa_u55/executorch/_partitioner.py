"""Decides which operators join the delegate."""

import dataclasses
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
    _aten.gather.default,
    _aten.index_select.default,
    _aten.index.Tensor,
    _aten.bitwise_and.Tensor,
    _aten.bitwise_and.Scalar,
    _aten.bitwise_or.Tensor,
    _aten.bitwise_or.Scalar,
    _aten.bitwise_xor.Tensor,
    _aten.bitwise_xor.Scalar,
    _aten.bitwise_not.default,
    _aten.flip.default,
}


def _is_emulated(_modules: Mapping[str, torch.nn.Module], node: Node) -> bool:
    values = (n.meta.get("val") for n in (node, *node.all_input_nodes))
    return node.target in _EMULATED or any(
        isinstance(value, torch.Tensor) and value.dtype == torch.bool for value in values
    )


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
    """

    def __init__(
        self,
        compile_spec: EthosUCompileSpec,
        additional_checks: Sequence[OperatorSupportBase] | None = None,
        *,
        rewrite_flags: Sequence[str] = (),
    ) -> None:
        if not compile_spec.tosa_spec.is_U55_subset:
            raise ValueError(f"{compile_spec.target} is no Ethos-U55 or U65; use EthosUPartitioner")
        if isinstance(rewrite_flags, str):
            raise TypeError(f"rewrite_flags is a list, such as {[rewrite_flags]}")
        super().__init__(compile_spec, additional_checks)
        self.delegation_spec = DelegationSpec(
            EthosUBackend.__name__,
            [*compile_spec._to_list(), _backend.request_rewrite(rewrite_flags)],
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
            chain(create_op_support(_is_emulated), valid_tosa),
            super()._create_operator_support(containing_program, reporter),
        )
