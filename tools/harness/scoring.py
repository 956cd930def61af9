"""Judge the product on one file against Vela and the reference model, and add up the outcomes."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from harness import reference, vela
from harness.model import Model
from harness.product import Product
from harness.replay import stream_is_right
from harness.values import as_stored

EXAMPLES = 3
_STATEFUL = ("COND_IF", "WHILE_LOOP", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE")


class Grade(Enum):
    GOOD = "good"
    SKIPPED = "skipped"
    SHORTFALL = "shortfall"
    """Less than we would like, but no broken promise."""
    FAULT = "FAULT"


@dataclass(frozen=True)
class Outcome:
    grade: Grade
    kind: str
    detail: str = ""
    cycles: int | None = None


def predict(tool: Product, path: Path, *, valid: bool = True) -> Outcome:
    """`check --strict` may pass only what Vela compiles rightly, and `check` has to pass that."""
    lenient = tool.run("check", "--format", "short", path)
    if lenient.returncode not in (0, 1, 2):
        return Outcome(Grade.FAULT, "crash", lenient.stderr)
    trusted = lenient.returncode == 0 and tool.status("check", "--strict", path) == 0
    if not valid:
        if trusted:
            return Outcome(Grade.FAULT, "false pass", "not valid TOSA")
        return Outcome(Grade.GOOD, "invalid")
    verdict = vela.verdict(path)
    if verdict.error is not None:
        if trusted:
            return Outcome(Grade.FAULT, "false pass", verdict.error)
        return Outcome(Grade.GOOD, "Vela fails" if lenient.returncode else "Vela fails, warned")
    if not stream_is_right(tool, path):
        if not _has_defined_input(Model(path)):
            return Outcome(Grade.SKIPPED, "no defined input")
        if trusted:
            return Outcome(Grade.FAULT, "missed miscompile")
        return Outcome(Grade.GOOD, "miscompiled")
    if lenient.returncode:
        return Outcome(Grade.SHORTFALL, "false rejection", lenient.stdout + lenient.stderr)
    return Outcome(Grade.GOOD, "compiles" if trusted else "compiles, warned")


def interpret(tool: Product, path: Path) -> Outcome:
    """`run` has to give the reference model's numbers."""
    model = Model(path)
    if model.is_dynamic or not model.is_integer:
        return Outcome(Grade.SKIPPED, "out of scope")
    outcome = Outcome(Grade.SKIPPED, "no defined input")
    with tempfile.TemporaryDirectory() as folder:
        sources = [Path(folder, f"input{index}.npy") for index in range(len(model.inputs))]
        sinks = [Path(folder, f"output{index}.npy") for index in range(len(model.outputs))]
        flags = [f"--input={p.name}={file}" for p, file in zip(model.inputs, sources, strict=True)]
        flags += [f"--output={p.name}={file}" for p, file in zip(model.outputs, sinks, strict=True)]
        for inputs, expected in reference.examples(model, EXAMPLES):
            for file, port, value in zip(sources, model.inputs, inputs, strict=True):
                np.save(file, as_stored(value, port.dtype))
            done = tool.run("run", path, *flags)
            if done.returncode:
                return Outcome(Grade.FAULT, "run failed", done.stderr)
            if not reference.agree(expected, [np.load(file) for file in sinks]):
                return Outcome(Grade.FAULT, "wrong values")
            outcome = Outcome(Grade.GOOD, "equal")
    return outcome


def repair(tool: Product, path: Path, flags: Sequence[str] = ()) -> Outcome:
    """What `rewrite --emulate` writes has to compile and give the original's numbers."""
    original = Model(path)
    if not _suits_a_u55(original):
        return Outcome(Grade.SKIPPED, "out of scope")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.tosa")
        done = tool.run("rewrite", "--emulate", *flags, path, "-o", out)
        if done.returncode == 1:
            return Outcome(Grade.SHORTFALL, "refused", _errors(done.stdout + done.stderr))
        if done.returncode:
            return Outcome(Grade.FAULT, "crash", done.stderr)
        rewritten = Model(out)
        if _ports(rewritten) != _ports(original):
            return Outcome(Grade.FAULT, "ports changed")
        verdict = vela.verdict(out)
        if verdict.error is not None:
            return Outcome(Grade.FAULT, "Vela fails", verdict.error)
        outcome = Outcome(Grade.SKIPPED, "no defined input")
        for inputs, expected in reference.examples(original, EXAMPLES):
            found = reference.run(rewritten, inputs)
            if not reference.agree(expected, found):
                return Outcome(Grade.FAULT, "wrong values" if found else "undefined result")
            outcome = Outcome(Grade.GOOD, "repaired", cycles=verdict.cycles)
        if outcome.grade is Grade.GOOD and not stream_is_right(tool, out):
            return Outcome(Grade.FAULT, "command stream differs")
        doubts = tool.run("check", "--strict", "--format", "short", out)
        if doubts.returncode and outcome.grade is Grade.GOOD:
            return Outcome(Grade.SHORTFALL, "repaired, warned", doubts.stdout, verdict.cycles)
        return outcome


def baseline(tool: Product, path: Path) -> Outcome:
    """What Vela achieves alone on the graphs that `repair` is given."""
    model = Model(path)
    if not _suits_a_u55(model):
        return Outcome(Grade.SKIPPED, "out of scope")
    verdict = vela.verdict(path)
    if verdict.error is not None:
        return Outcome(Grade.SHORTFALL, "Vela fails", verdict.error)
    if not stream_is_right(tool, path):
        if not _has_defined_input(model):
            return Outcome(Grade.SKIPPED, "no defined input")
        return Outcome(Grade.SHORTFALL, "miscompiled")
    return Outcome(Grade.GOOD, "compiles", cycles=verdict.cycles)


def _has_defined_input(model: Model) -> bool:
    """A dynamic shape counts as one: Vela's stream for it is wrong whatever the input."""
    return model.is_dynamic or any(True for _ in reference.examples(model, EXAMPLES))


def _suits_a_u55(model: Model) -> bool:
    """Static, integer and stateless, with ports that the NPU can read and write."""
    return (
        model.is_integer
        and not model.is_dynamic
        and all(port.dtype != "INT48" for port in model.inputs + model.outputs)
        and all(op.kind not in _STATEFUL for op in model.operators)
    )


def _ports(model: Model) -> list[tuple[str, tuple[int, ...]]]:
    return [(port.name, port.shape) for port in model.inputs + model.outputs]


def _errors(report: str) -> str:
    return "; ".join(line for line in report.splitlines() if line.startswith("error"))


def summarize(outcomes: Iterable[tuple[str, Outcome]], *, verbose: bool) -> int:
    """Prints each outcome worth a look, then the totals. Returns the exit status."""
    counts: Counter[tuple[Grade, str]] = Counter()
    cycles = 0
    for name, outcome in outcomes:
        counts[outcome.grade, outcome.kind] += 1
        cycles += outcome.cycles or 0
        if verbose or outcome.grade in (Grade.SHORTFALL, Grade.FAULT):
            cost = "" if outcome.cycles is None else f"{outcome.cycles} cycles "
            detail = " ".join(outcome.detail.split())[:300]
            print(f"{outcome.grade.value} ({outcome.kind}) {name} {cost}{detail}", flush=True)
    totals = {grade: sum(n for key, n in counts.items() if key[0] is grade) for grade in Grade}
    for grade in Grade:
        for (of, kind), count in counts.most_common():
            if of is grade:
                print(f"{count:7} {grade.value}: {kind}")
    judged = counts.total() - totals[Grade.SKIPPED]
    if not judged:
        print("nothing was judged")
        return 1
    print(f"{totals[Grade.GOOD]} of {judged} good ({totals[Grade.GOOD] / judged:.2%})")
    if cycles:
        print(f"{cycles} cycles in all for the good ones, by Vela's estimate")
    return 1 if totals[Grade.FAULT] else 0
