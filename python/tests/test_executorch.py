"""Lowers models with the real ExecuTorch and Vela. Run by tools/test-executorch."""

import math
import struct

import models
import pytest
import torch
import tosa_reference_model
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.schema import DelegateCall, KernelCall, ScalarType
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import tosa_u55
from tosa_u55.executorch import EmulatingCompileSpec, EmulatingPartitioner

STOCK = EthosUCompileSpec, EthosUPartitioner
OURS = EmulatingCompileSpec, EmulatingPartitioner
# The pairs of tensor type and element size that the Ethos-U runtime copies.
ELEMENT_SIZE = {ScalarType.BOOL: 1, ScalarType.CHAR: 1, ScalarType.SHORT: 2, ScalarType.INT: 4}


class Lowered:
    def __init__(self, model_type, flow, folder, **options):
        torch.manual_seed(0)
        folder.mkdir(exist_ok=True)
        spec_type, partitioner_type = flow
        model = model_type().eval()
        spec = spec_type("ethos-u55-128").dump_intermediate_artifacts_to(str(folder))
        quantizer = EthosUQuantizer(spec).set_global(get_symmetric_quantization_config())
        self.example = model.example
        self.folder = folder

        graph = torch.export.export(model, model.example()).module(check_guards=False)
        observed = prepare_pt2e(graph, quantizer)
        for _ in range(8):
            observed(*model.example())
        self.quantized = convert_pt2e(observed)
        edge = to_edge_transform_and_lower(
            torch.export.export(self.quantized, model.example()),
            partitioner=[partitioner_type(spec, **options)],
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
        self.graph = edge.exported_program().module(check_guards=False)
        self.pte = edge.to_executorch().buffer
        (folder / "model.pte").write_bytes(self.pte)
        self.program = deserialize_pte_binary(self.pte).program
        self.plan = self.program.execution_plan[0]

    def calls(self, kind):
        steps = (step.instr_args for step in self.plan.chains[0].instructions)
        return [step for step in steps if isinstance(step, kind)]

    def counts(self):
        """Delegates, and CPU operators other than quantizing and dequantizing."""
        names = [self.plan.operators[call.op_index].name for call in self.calls(KernelCall)]
        return len(self.calls(DelegateCall)), sum("quantize" not in name for name in names)

    def run(self, *inputs):
        """Runs the program, with Arm's reference model on the file that Vela was given."""
        tosa = (self.folder / "out.tosa").read_bytes()

        class Interpreter(torch.fx.Interpreter):
            def call_function(self, target, args, kwargs):
                if target is not executorch_call_delegate:
                    return super().call_function(target, args, kwargs)
                # The runtime copies bytes, so a bool arrives as an int8.
                raw = [a.view(torch.int8) if a.dtype == torch.bool else a for a in args[1:]]
                outputs, status = tosa_reference_model.run(tosa, [a.numpy() for a in raw])
                assert status == tosa_reference_model.GraphStatus.TOSA_VALID
                return [torch.from_numpy(output) for output in outputs]

        return Interpreter(self.graph).run(*inputs)


def blocks(stream):
    while stream:
        name, size = struct.unpack_from("<16sI", stream)
        yield name.rstrip(b"\0").decode(), stream[32 : 32 + size]
        stream = stream[32 + math.ceil(size / 16) * 16 :]


def assert_runtime_can_bind_ports(lowered):
    (call,) = lowered.calls(DelegateCall)
    delegate = lowered.plan.delegates[call.delegate_index]
    assert delegate.id == "EthosUBackend"
    stream = dict(blocks(lowered.program.backend_delegate_data[delegate.processed.index].data))
    assert stream["cmd_data"].startswith(b"COP1")
    ports = [
        (math.prod(port[:6]), port[6])
        for kind in ("inputs", "outputs")
        for port in struct.iter_unpack("<9i", stream[kind][4:])
    ]
    tensors = [lowered.plan.values[index].val for index in call.args]
    assert ports == [(math.prod(t.sizes), ELEMENT_SIZE[t.scalar_type]) for t in tensors]


@pytest.mark.parametrize(
    ("model", "stock_counts", "tolerance"),
    [
        (models.MaskedAttention, (3, 3), 0.05),  # a few quantization steps
        (models.ThresholdHead, (1, 2), 0),
        (models.Embedding, (1, 1), 0.05),
        (models.BoolPorts, (0, 4), 0),
        (models.UnpackPixels, (1, 2), 0),
    ],
)
def test_lowers_to_one_delegate_that_computes_the_same(model, stock_counts, tolerance, tmp_path):
    ours = Lowered(model, OURS, tmp_path / "ours", rewrite_flags=["--verify"])
    # Coming second, this also shows that the stock flow is left as it was.
    stock = Lowered(model, STOCK, tmp_path / "stock")
    print(f"\n{model.__name__}: delegates, CPU operators: {stock.counts()} -> {ours.counts()}")
    assert (stock.counts(), ours.counts()) == (stock_counts, (1, 0))
    assert_runtime_can_bind_ports(ours)
    for _ in range(4):
        inputs = ours.example()
        torch.testing.assert_close(
            ours.run(*inputs), ours.quantized(*inputs), atol=tolerance, rtol=0, check_dtype=False
        )


@pytest.mark.parametrize(("limit", "counts"), [(50 * 8, (1, 0)), (50 * 8 - 1, (1, 1))])
def test_a_large_gather_stays_on_the_cpu(limit, counts, tmp_path):
    assert Lowered(models.Embedding, OURS, tmp_path, max_gather=limit).counts() == counts


def test_an_input_that_the_rewrite_drops_is_never_bound_wrongly(tmp_path):
    with pytest.raises(tosa_u55.RewriteError, match=r"has 2 inputs, .* only 1"):
        Lowered(models.IgnoresAnInput, OURS, tmp_path)


def test_a_failed_rewrite_says_why(tmp_path):
    with pytest.raises(tosa_u55.RewriteError, match="--no-such-flag"):
        Lowered(models.BoolPorts, OURS, tmp_path, rewrite_flags=["--no-such-flag"])


def test_another_npu_is_refused():
    with pytest.raises(ValueError, match="ethos-u85-256 is no Ethos-U55"):
        EmulatingPartitioner(EthosUCompileSpec("ethos-u85-256"))
