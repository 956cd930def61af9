"""Operators that Vela compiles to something other than their meaning (see docs/u55.md).

Vela's exit status cannot reveal these, so the scores need a list that is independent of `check`.
It holds the cases that one operator shows by itself, and outputs that Vela lost.
"""

from fractions import Fraction

from harness.model import Model, Operator
from harness.vela import Verdict


def is_miscompiled(model: Model, verdict: Verdict) -> bool:
    if model.is_dynamic or verdict.outputs < len(set(model.outputs)):
        return True
    return any(_is_wrong(model, op) for op in model.live_operators())


def _is_wrong(model: Model, op: Operator) -> bool:
    if op.kind == "ARITHMETIC_RIGHT_SHIFT":
        return not op.attribute.round
    if op.kind not in ("CAST", "REVERSE", "RESIZE"):
        return False
    source = model.tensors[op.inputs[0]]
    if op.kind == "RESIZE":
        scale = model.shape_value(op.inputs[1])
        return min(source.shape[1:3]) > 1 and Fraction(*scale[:2]) != Fraction(*scale[2:])
    if op.kind == "CAST" and (source.dtype, model.tensors[op.outputs[0]].dtype) == (
        "INT16",
        "INT8",
    ):
        # Any other int16 value might be known to fit.
        return source in model.inputs
    return source.dtype == "INT32"
