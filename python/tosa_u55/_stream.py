"""Builds one verified command stream, as the arrays of Vela's raw format. It needs no PyTorch."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from . import RewriteError, _failure, _log, _run

# The format gives every port this many dimensions.
_RANK = 6


def archive(tosa: bytes, flags: Sequence[str]) -> dict[str, Any]:
    """The very bytes that `tosa-u55 compile` has checked, with the places of the ports."""
    with TemporaryDirectory() as folder:
        done = _run(["compile", "-", "-o", folder, "--keep", folder, "--format=json", *flags], tosa)
        if done.returncode != 0:
            raise _failure(done)
        report, part = json.loads(done.stdout), Path(folder, "part_0")
        if report["placement"]["npu_parts"] != 1 or report["cpu_cycles"]:
            raise RewriteError("the delegate needs more than one command stream alone")
        commands, weights = (
            (part / f"{name}.bin").read_bytes() for name in ("commands", "weights")
        )
        call = json.loads((part / "call.json").read_text())
    _log.info("%(cycles)d cycles, %(sram_bytes)d bytes of SRAM, %(flash_bytes)d of flash", report)
    for warning in report["warnings"]:
        _log.warning("%s", warning)

    arrays: dict[str, Any] = {
        "cmd_data": np.frombuffer(commands, np.uint8),
        "weight_data": np.frombuffer(weights, np.uint8),
        "weight_region": 0,
    }
    for region, name in enumerate(("scratch", "scratch_fast"), start=1):
        size = call[f"{name}_size"]
        arrays |= {f"{name}_shape": [size], f"{name}_size": size, f"{name}_region": region}
    for side in ("input", "output"):
        ports = report[f"{side}s"]
        if any(port["size"] == 0 for port in ports):
            raise RewriteError("an input of the delegate has no effect, so it has no place")
        shapes = [[1] * (_RANK - len(port["shape"])) + port["shape"] for port in ports]
        arrays |= {
            f"{side}_shape": shapes,
            f"{side}_elem_size": [
                port["size"] // np.prod(port["shape"], dtype=int) for port in ports
            ],
            f"{side}_offset": [port["offset"] - call["scratch_offset"] for port in ports],
            f"{side}_region": [1] * len(ports),
        }
    return {name: np.asarray(it, getattr(it, "dtype", np.int64)) for name, it in arrays.items()}
