"""Lowers models with the real ExecuTorch and Vela. Run by tools/test-executorch."""

import math
import struct
import subprocess

import models
import numpy as np
import pytest
import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import (
    EthosUQuantizer,
    get_symmetric_a16w8_quantization_config,
    get_symmetric_quantization_config,
)
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.schema import DelegateCall, KernelCall
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import tosa_u55
from tosa_u55.executorch import EmulatingCompileSpec, EmulatingPartitioner

STOCK = EthosUCompileSpec, EthosUPartitioner
OURS = EmulatingCompileSpec, EmulatingPartitioner


class Lowered:
    def __init__(self, model_type, flow, folder, **options):
        torch.manual_seed(0)
        folder.mkdir(exist_ok=True)
        spec_type, partitioner_type = flow
        model = model_type().eval()
        spec = spec_type("ethos-u55-128").dump_intermediate_artifacts_to(str(folder))
        is_int16 = getattr(model, "int16", False)
        config = (
            get_symmetric_a16w8_quantization_config
            if is_int16
            else get_symmetric_quantization_config
        )
        quantizer = EthosUQuantizer(spec).set_global(config())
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

    def on_the_cpu(self):
        """The CPU's operators, other than quantizing and dequantizing."""
        names = (self.plan.operators[call.op_index].name for call in self.calls(KernelCall))
        return [name for name in names if "quantize" not in name]

    def counts(self):
        return len(self.calls(DelegateCall)), len(self.on_the_cpu())

    def run(self, *inputs):
        """Runs the program, with each delegate's command stream on our simulator of the NPU."""
        folder = self.folder

        class Interpreter(torch.fx.Interpreter):
            def run_node(self, node):
                if node.target is not executorch_call_delegate:
                    return super().run_node(node)
                (delegate, *arguments), _ = self.fetch_args_kwargs_from_env(node)
                return play(delegate.processed_bytes, arguments, node.meta["val"], folder)

        return Interpreter(self.graph).run(*inputs)


def play(delegate, arguments, results, folder):
    """Binds the ports by position and copies bytes, as the Ethos-U runtime does."""
    stream = dict(blocks(delegate))
    archive = {
        "cmd_data": np.frombuffer(stream["cmd_data"], np.uint8),
        "weight_data": np.frombuffer(stream["weight_data"], np.uint8),
        "scratch_shape": struct.unpack("<I", stream["scratch_size"]),
        "scratch_fast_shape": [0],
        "weight_region": 0,
        "scratch_region": 1,
    }
    command = [tosa_u55.executable(), "run", folder / "delegate.npz"]
    for side, tensors in (("input", arguments), ("output", results)):
        ports = np.array(list(struct.iter_unpack("<9i", stream[f"{side}s"][4:]))).reshape(-1, 9)
        assert [(math.prod(port[:6]), port[6]) for port in ports] == [
            (tensor.numel(), tensor.element_size()) for tensor in tensors
        ]
        archive[f"{side}_shape"] = ports[:, :6]
        for column, field in enumerate(("elem_size", "offset", "region"), 6):
            archive[f"{side}_{field}"] = ports[:, column]
        command += [f"--{side}={at}={folder}/{side}{at}.npy" for at in range(len(ports))]
    for at, tensor in enumerate(arguments):
        raw = tensor.contiguous().numpy().view(f"<i{tensor.element_size()}")
        np.save(folder / f"input{at}.npy", raw.reshape(archive["input_shape"][at]))
    np.savez(folder / "delegate.npz", **archive)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    outputs = (torch.from_numpy(np.load(folder / f"output{at}.npy")) for at in range(len(results)))
    return [
        raw.view(like.dtype).reshape(like.shape) for raw, like in zip(outputs, results, strict=True)
    ]


def blocks(stream):
    while stream:
        name, size = struct.unpack_from("<16sI", stream)
        yield name.rstrip(b"\0").decode(), stream[32 : 32 + size]
        stream = stream[32 + math.ceil(size / 16) * 16 :]


def assert_computes_the_same(lowered, tolerance=0):
    assert all(delegate.id == "EthosUBackend" for delegate in lowered.plan.delegates)
    for _ in range(3):
        inputs = lowered.example()
        expected = lowered.quantized(*inputs)
        torch.testing.assert_close(lowered.run(*inputs), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("model", "stock_counts", "tolerance"),
    [
        (models.MaskedAttention, (3, 3), 0.05),  # a few quantization steps
        (models.ThresholdHead, (1, 2), 0),
        (models.Embedding, (1, 1), 0.05),
        (models.BoolPorts, (0, 4), 0),
        (models.UnpackPixels, (1, 2), 0),
        (models.Int16Bmm, (0, 1), 0.01),
        (models.WideTransposedConv, (0, 1), 0.05),
        (models.Frames, (0, 1), 0.05),
        (models.ResizeByThree, (0, 1), 0.05),
    ],
)
def test_lowers_to_one_delegate_that_computes_the_same(model, stock_counts, tolerance, tmp_path):
    ours = Lowered(model, OURS, tmp_path / "ours", rewrite_flags=["--verify"])
    # Coming second, this also shows that the stock flow is left as it was.
    stock = Lowered(model, STOCK, tmp_path / "stock")
    print(f"\n{model.__name__}: delegates, CPU operators: {stock.counts()} -> {ours.counts()}")
    assert (stock.counts(), ours.counts()) == (stock_counts, (1, 0))
    assert_computes_the_same(ours, tolerance)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int16, torch.int32], ids=str)
def test_every_operator_lowers_for_every_type(dtype, tmp_path):
    lowered = Lowered(lambda: models.EveryOperator(dtype), OURS, tmp_path)
    print(f"\n{dtype}: on the CPU: {' '.join(lowered.on_the_cpu())}")
    assert lowered.calls(DelegateCall)
    assert_computes_the_same(lowered)


@pytest.mark.parametrize(("limit", "counts"), [(50 * 8, (1, 0)), (50 * 8 - 1, (1, 1))])
def test_a_large_gather_stays_on_the_cpu(limit, counts, tmp_path):
    assert Lowered(models.Embedding, OURS, tmp_path, max_gather=limit).counts() == counts


def test_an_input_that_the_rewrite_drops_is_never_bound_wrongly(tmp_path):
    assert_computes_the_same(Lowered(models.IgnoresAnInput, OURS, tmp_path))


def test_a_wrong_flag_is_an_error_and_not_a_reason_to_use_the_cpu(tmp_path):
    with pytest.raises(tosa_u55.RewriteError, match="--no-such-flag"):
        Lowered(models.BoolPorts, OURS, tmp_path, rewrite_flags=["--no-such-flag"])


def test_another_npu_is_refused():
    with pytest.raises(ValueError, match="ethos-u85-256 is no Ethos-U55"):
        EmulatingPartitioner(EthosUCompileSpec("ethos-u85-256"))
