"""Finds the nodes that keep a program from lowering, by lowering copies of it.

A *trial* lowers the program with only some nodes offered to the delegate. Most programs
pass the first. Otherwise each *suspect*, a node that ExecuTorch itself would have left on
the CPU, is tried alone, once for all that are alike. What fails only in company is found
by bisection.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import torch
from executorch.backends.arm.constants import DQ_OPS, Q_OPS
from torch.fx import Node
from torch.fx.node import map_arg

from .. import _log

# Given the names on offer and whether to go as far as Vela, it says what went wrong.
Trial = Callable[[set[str], bool], Exception | None]


def lowerable(nodes: Sequence[Node], suspects: Sequence[Node], trial: Trial) -> set[str]:
    """The names of as many of `nodes`, which are in order, as lower together."""
    kept = [node.name for node in nodes]

    def drop(name: str, reason: Exception | None) -> None:
        # ExecuTorch wraps the error of a pass in a list of all its passes.
        _log.warning("%s stays on the CPU: %s", name, getattr(reason, "__cause__", None) or reason)
        kept.remove(name)

    if trial(set(kept), True) is None:
        return set(kept)
    verdicts: dict[str, Exception | None] = {}
    for node in suspects:
        if (likeness := _likeness(node)) not in verdicts:
            verdicts[likeness] = trial(_with_quantization(node) & set(kept), False)
        if verdicts[likeness] is not None:
            drop(node.name, verdicts[likeness])
    for compiles in (False, True):
        start = 0
        while kept and (reason := trial(set(kept), compiles)) is not None:
            start = _first_to_fail(kept, start, trial, compiles)
            drop(kept[start], reason)
    return set(kept)


def _first_to_fail(names: Sequence[str], start: int, trial: Trial, compiles: bool) -> int:
    """Where the node is that fails together with those before it. All of them together do."""

    def fails(last: int) -> bool:
        return trial(set(names[: last + 1]), compiles) is not None

    end = len(names) - 1
    return bisect_left(range(end), True, lo=min(start, end), key=fails)


def _with_quantization(node: Node) -> set[str]:
    """`node`, and all that floats connect it to between dequantizing and quantizing."""
    found, pending = {node}, [node]
    while pending:
        near = pending.pop()
        operands = [] if near.target in DQ_OPS else filter(_is_float, near.all_input_nodes)
        readers = near.users if near.target not in (*Q_OPS, *DQ_OPS) and _is_float(near) else []
        new = {*operands, *readers} - found
        found |= new
        pending += new
    return {member.name for member in found}


def _is_float(node: Node) -> bool:
    """A tuple counts, since it has to stay with the nodes that take it apart."""
    value = node.meta.get("val")
    return not isinstance(value, torch.Tensor) or value.is_floating_point()


def _likeness(node: Node) -> str:
    """Equal for nodes that lower alike. A placeholder may be a constant, so it is like no other."""

    def describe(operand: Node) -> str:
        source = operand.all_input_nodes[0] if operand.target in DQ_OPS else operand
        is_unique = source is operand and operand.op == "placeholder"
        return f"{source.meta.get('val')} {operand.name if is_unique else ''}"

    return f"{node.target} {map_arg((node.args, node.kwargs), describe)}"
