"""Compile a model with Vela and play its command stream on the product's simulator."""

import tempfile
from pathlib import Path

from harness import vela
from harness.product import Product

TRIALS = 40


def stream_is_right(tool: Product, model: Path) -> bool:
    """Whether `verify` passes Vela's stream. A stream that cannot be compared does not pass."""
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "model.npz")
        verdict, _ = vela.compile_model(model, keep=archive)
        return verdict.compiles and not tool.status("verify", model, archive, f"--trials={TRIALS}")
