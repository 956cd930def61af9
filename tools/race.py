"""Build .tflite files with `compile --auto` and with Vela, and print our figures over Vela's.

One timeline prices both command streams. Our side also pays for what it runs on the CPU, while the
operators that Vela leaves there are free. Both get the model with its float ports cut off.
"Time" is the CPU time of the compiler: ours with verification, and then with --no-verify.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from harness import cpu_of_children
from harness.product import add_tool_option

Command = Sequence[str | Path]

VELA = Path(sys.executable).with_name("vela")
HIGH_END = ["--system-config", "Ethos_U55_High_End_Embedded", "--config", "Arm/vela.ini"]
SLOW_FLASH = [
    "--system-config",
    "Slow_Flash",
    "--config",
    str(Path(__file__).with_name("race.ini")),
]
BOARDS = {
    "default": ("ethos-u55-128", [*HIGH_END, "--memory-mode", "Shared_Sram"]),
    "slow-flash": ("ethos-u55-64", [*SLOW_FLASH, "--memory-mode", "Shared_Sram"]),
    "all-sram": ("ethos-u55-256", [*HIGH_END, "--memory-mode", "Sram_Only"]),
}
COLUMNS = ("cycles", "SRAM", "flash", "time", "unverified")


def timed(command: Command) -> tuple[str, float]:
    """What the command prints, and its CPU time."""
    before = cpu_of_children()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout, cpu_of_children() - before


def without_float_ports(path: Path) -> bytes:
    """Vela has no figure for a conversion on the CPU, so neither side gets one."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph, names = model.subgraphs[0], schema.BuiltinOperator

    def converts(operator: Any) -> bool:
        code = model.operatorCodes[operator.opcodeIndex]
        kind = max(code.builtinCode, code.deprecatedBuiltinCode)
        return kind in (names.QUANTIZE, names.DEQUANTIZE)

    reads = [tensor for operator in graph.operators for tensor in operator.inputs]
    inner = {}
    for operator in filter(converts, list(graph.operators)):
        [source], [result] = operator.inputs, operator.outputs
        for port, other, ports, readers in (
            (source, result, graph.inputs, 1),
            (result, source, graph.outputs, 0),
        ):
            is_float = graph.tensors[port].type == schema.TensorType.FLOAT32
            if is_float and port in ports and reads.count(port) == readers:
                inner[port] = other
                graph.operators.remove(operator)
    graph.inputs = [inner.get(port, port) for port in graph.inputs]
    graph.outputs = [inner.get(port, port) for port in graph.outputs]
    model.signatureDefs = None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def race(tool: Path, model: Path, board: str, goal: str) -> tuple[list[float], list[float]]:
    """Our figures and Vela's, in the order of the columns."""
    accelerator, memories = BOARDS[board]
    flags = ["--accelerator-config", accelerator, *memories, "--optimise", goal]
    folder = model.parent

    _, seconds = timed([VELA, model, "--output-dir", folder, *flags])
    compiled = model.with_name(f"{model.stem}_vela.tflite")
    sizes = json.loads(timed([tool, "inspect", compiled, "--format", "json"])[0])
    price = json.loads(timed([tool, "profile", compiled, "--format", "json", *flags])[0])
    flash = sizes["command_bytes"] + sizes["weight_bytes"]
    velas = [price["npu_cycles"], sizes["arena_bytes"], flash, seconds, seconds]

    build: Command = [tool, "compile", model, "--auto", "--format", "json", "-o", folder, *flags]
    text, seconds = timed(build)
    report = json.loads(text)
    scratch = sum(memory["contents"].get("scratch", 0) for memory in report["memories"])
    unverified = timed([*build, "--no-verify"])[1]
    return [report["cycles"], scratch, report["flash_bytes"], seconds, unverified], velas


def show(name: str, ratios: Sequence[float], remark: str = "") -> None:
    print(f"{name:<28}{''.join(f'{ratio:11.2f}' for ratio in ratios)}{remark}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tool_option(parser)
    parser.add_argument("models", nargs="+", type=Path, help=".tflite files")
    parser.add_argument("--board", choices=BOARDS, default="default")
    parser.add_argument("--optimise", choices=("Performance", "Size"), default="Performance")
    args = parser.parse_args()
    print(f"{'':<28}{''.join(f'{name:>11}' for name in COLUMNS)}   our cycles, SRAM and flash")
    rows = []
    for path in args.models:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "model.tflite")
            model.write_bytes(without_float_ports(path))
            ours, velas = race(args.tool.path, model, args.board, args.optimise)
        if not velas[0]:
            print(f"{path.stem:<28} Vela puts nothing on the NPU")
            continue
        rows.append([mine / theirs for mine, theirs in zip(ours, velas, strict=True)])
        show(path.stem, rows[-1], "   " + "  ".join(f"{figure:,}" for figure in ours[:3]))
    show("geometric mean", [statistics.geometric_mean(it) for it in zip(*rows, strict=True)])


if __name__ == "__main__":
    main()
