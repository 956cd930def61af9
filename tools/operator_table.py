"""Write docs/operators.md: what becomes of each TOSA operator, and what it costs in Vela.

Every repair in the table is verified first. The exit status is 1 if one fails, or costs more
cycles than its case allows.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from harness import vela
from harness.product import Product, add_tool_option
from operator_cases import CASES, Case

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
OPERATORS_IN_TOSA = 75
HEAD = f"""\
# Operators

What becomes of each of the {OPERATORS_IN_TOSA} operators of TOSA 1.0 on the U55.
`tools/operator_table.py` writes this page.

- **native**: `check` passes it and `rewrite --emulate` leaves it alone.
- **emulated**: `rewrite --emulate` replaces it by the stated number of operators, with the
  [rules](repairs.md) named.
- **impossible**: it is refused, for the reason given. `compile --auto` runs it on the CPU.

Tensors have the shape `[1,8,8,16]` unless the case gives one. Convolutions, MATMUL and bilinear
RESIZE include their RESCALE. Cycles are the estimate of Vela {vela.VERSION} for
`{vela.ACCELERATOR}`. An operator that is native in one case may need a repair past the
[limits](vela.md#what-vela-compiles).

| Operator | Case | Status | Cycles | How |
|---|---|---|--:|---|
"""


def row(tool: Product, case: Case, folder: Path) -> str:
    source, result = folder / "case.tir", folder / "case.tosa"
    graph = case.graph if "\noutput " in case.graph else f"{case.graph}\noutput %y"
    source.write_text(graph.replace("@", "[1,8,8,16]"))
    done = tool.run("rewrite", source, "-o", result, "--emulate", "--verify", "--format", "json")
    if not done.stdout:
        raise ValueError(done.stderr)
    report = json.loads(done.stdout)
    start = f"| {case.operator} | {case.label} |"
    if not report["written"]:
        if report["verification"]:
            raise ValueError(report["verification"]["message"])
        finding = report["findings"][0]
        if not finding["code"].startswith("U"):
            raise ValueError(f"not valid TOSA: {finding['message']}")
        reasons = (refusal["why"] for refusal in finding["refusals"] if "why" in refusal)
        reason = next(reasons, finding["message"])
        return f"{start} impossible | | {reason} |"
    verdict = vela.verdict(result)
    if verdict.error is not None:
        raise ValueError(verdict.error)
    if case.max_cycles is not None and verdict.cycles > case.max_cycles:
        raise ValueError(f"{verdict.cycles} cycles are more than {case.max_cycles}")
    changes = report["changes"]
    rules = ", ".join(dict.fromkeys(f"`{it['rule']}`" for it in changes))
    how = f"{sum(it['operators'] for it in changes)} by {rules}" if changes else ""
    return f"{start} {'emulated' if changes else 'native'} | {verdict.cycles:,} | {how} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tool_option(parser)
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    args = parser.parse_args()

    rows, faults = [], []
    if (count := len({case.operator for case in CASES})) != OPERATORS_IN_TOSA:
        faults.append(f"the cases cover {count} operators")
    with tempfile.TemporaryDirectory() as folder:
        for case in sorted(CASES, key=lambda it: it.operator):
            try:
                rows.append(row(args.tool, case, Path(folder)) + "\n")
            except ValueError as error:
                faults.append(f"{case.operator} ({case.label}): {error}")
    page = HEAD + "".join(rows)
    if not args.check:
        PAGE.write_text(page)
    elif PAGE.read_text() != page:
        faults.append(f"{PAGE.name} is out of date; run tools/operator_table.py")
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
