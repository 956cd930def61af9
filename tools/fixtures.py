"""Have Vela confirm the verdicts in vela-fixtures/verdicts.tsv, or record them anew."""

import argparse
import difflib
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import ROOT, vela
from harness.product import Product, add_tool_option
from harness.replay import stream_is_right

FIXTURES = ROOT / "vela-fixtures"
RECORD = FIXTURES / "verdicts.tsv"


def row(tool: Product, fixture: Path) -> str:
    """The fixture's line in the record. The cache is bypassed: this is the real check."""
    with tempfile.TemporaryDirectory() as folder:
        model = fixture
        if fixture.suffix == ".tir":
            model = Path(folder, "case.tosa")
            converted = tool.run("convert", fixture, "-o", model)
            if converted.returncode:
                raise SystemExit(converted.stderr)
        word = verdict_on(tool, model, replay=fixture.parent.name != "models")
    return f"{fixture.relative_to(FIXTURES).as_posix()}\t{word}\n"


def verdict_on(tool: Product, path: Path, *, replay: bool) -> str:
    """`miscompiles` says that the command stream, on our simulator of the NPU, is wrong."""
    verdict, _ = vela.compile_model(path)
    if not verdict.compiles:
        return "fails"
    return "miscompiles" if replay and not stream_is_right(tool, path) else "compiles"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tool_option(parser)
    parser.add_argument("--refresh", action="store_true", help="rewrite the record")
    args = parser.parse_args()

    fixtures = sorted(path for path in FIXTURES.rglob("*") if path.suffix in (".tosa", ".tir"))
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(row, args.tool), fixtures))
    found = [f"# Vela {vela.VERSION}, {vela.ACCELERATOR}\n", *rows]
    if args.refresh:
        RECORD.write_text("".join(found))
        print(f"recorded {len(rows)} verdicts of Vela {vela.VERSION}")
        return 0
    recorded = RECORD.read_text().splitlines(keepends=True)
    if recorded != found:
        sys.stdout.writelines(difflib.unified_diff(recorded, found, "recorded", "found", n=0))
        print("the record is out of date; `tools/oracles --refresh` rewrites it")
        return 1
    print(f"Vela {vela.VERSION} confirms all {len(rows)} verdicts")
    return 0


if __name__ == "__main__":
    sys.exit(main())
