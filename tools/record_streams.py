"""Record the command streams in tests/streams, to which `cargo test` holds the simulator.

Vela compiles each NAME.tir for the NPUs in its `# npus:` line, to NAME.NPU.npz. Each file gets two
more members: the bytes of some inputs, and of the outputs that Arm's reference model gives.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness import ROOT, reference, vela
from harness.model import Model, Tensor
from harness.product import Product, add_tool_option
from harness.values import Array, as_stored, bounds

FOLDER = ROOT / "tests" / "streams"


def directive(source: Path, name: str) -> list[str]:
    lines = (line.split() for line in source.read_text().splitlines())
    return next((words[2:] for words in lines if words[:2] == ["#", f"{name}:"]), [])


def packed(ports: Sequence[Tensor], values: Sequence[Array]) -> Array:
    parts = (as_stored(v, port.dtype).tobytes() for port, v in zip(ports, values, strict=True))
    return np.frombuffer(b"".join(parts), np.uint8)


def record(tool: Product, source: Path, scratch: Path) -> None:
    binary, archive = scratch / "model.tosa", scratch / "model.npz"
    tool.run("convert", source, "-o", binary).check_returncode()
    model, random = Model(binary), np.random.default_rng(0)
    inputs: list[Array] = [
        random.integers(*bounds(port.dtype), port.shape, endpoint=True) for port in model.inputs
    ]
    outputs = reference.run(model, inputs)
    if outputs is None:
        raise SystemExit(f"{source}: the reference model gives no result")
    for npu in directive(source, "npus"):
        verdict, _ = vela.compile_model(binary, directive(source, "flags"), f"ethos-{npu}", archive)
        if not verdict.compiles:
            raise SystemExit(f"{source}: {verdict.error}")
        with np.load(archive) as members:
            kept = {name: members[name] for name in members if "quantization" not in name}
        kept["test_input"] = packed(model.inputs, inputs)
        kept["test_output"] = packed(model.outputs, outputs)
        np.savez_compressed(source.with_suffix(f".{npu}.npz"), **kept)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tool_option(parser)
    args = parser.parse_args()
    for source in sorted(FOLDER.glob("*.tir")):
        with tempfile.TemporaryDirectory() as scratch:
            record(args.tool, source, Path(scratch))
    return 0


if __name__ == "__main__":
    sys.exit(main())
