"""Has tosa-u55 price, compile and verify the TOSA of one delegate."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from executorch.backends.arm.ethosu import EthosUCompileSpec

from .. import RewriteError, _rewrite, _stream

# Any repair may take this much SRAM, and a larger one this many times its operands and
# results. The CPU would hold those as floats.
_FREE_SRAM = 256 << 10
_SRAM_PER_BYTE = 16
# The CPU does a SCATTER by copying, at about a cycle a byte, and leaving the NPU has a cost.
_HAND_OVER_CYCLES = 50_000


@dataclass(frozen=True)
class Settings:
    """The flags for tosa-u55, and those that ExecuTorch has for Vela."""

    ours: tuple[str, ...]
    vela: tuple[str, ...]

    @staticmethod
    def of(spec: EthosUCompileSpec, flags: Sequence[str]) -> "Settings":
        words = " ".join(spec.compiler_flags).split()
        # The build sets the first two itself, and has no use for the third.
        dropped = ("--accelerator-config", "--output-format", "--separate-persistent-region")
        return Settings(
            ours=("--emulate", f"--accelerator={spec.target}", *flags),
            vela=tuple(word for word in words if not word.startswith(dropped)),
        )


def require_worthwhile(tosa: bytes, settings: Settings) -> None:
    """Raises unless every operator is native or has a repair that pays."""
    _, report = _rewrite(tosa, ("--no-verify", *settings.ours))
    if not report["written"]:
        raise RewriteError("; ".join(finding["message"] for finding in report["findings"]))
    for step in report["plan"]:
        if step["step"] == "repaired" and not _pays(step):
            raise RewriteError(f"the repair of {step['operator']} costs too much: {step['cost']}")


@functools.lru_cache(maxsize=64)
def build(tosa: bytes, settings: Settings) -> dict[str, Any]:
    """The verified stream. A delegate is built on trial first, so the result is kept."""
    require_worthwhile(tosa, settings)
    return _stream.archive(tosa, [*settings.ours, "--", *settings.vela])


def _pays(step: dict[str, Any]) -> bool:
    """Whether a repair is better than leaving its operator to the CPU."""
    cost, size = step["cost"], step["bytes"]
    match step["operator"]:
        case "GATHER":
            return True  # The partitioner's `max_gather` has let it through.
        case "SCATTER":
            return bool(cost["cycles"] <= _HAND_OVER_CYCLES + size)
        case _:
            return bool(cost["sram"] <= max(_FREE_SRAM, _SRAM_PER_BYTE * size))
