"""Write Vela's estimates into the headings of the graphs that test the cost model."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import ROOT, vela
from harness.product import Product, add_tool_option

RECORDED = ROOT / "src/passes/target/cost/recorded.txt"
ACCELERATORS = ("ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-256")


def record(tool: Product) -> None:
    preface, *cases = RECORDED.read_text().split("## ")
    with tempfile.TemporaryDirectory() as folder:
        source, model = Path(folder, "case.tir"), Path(folder, "case.tosa")
        for index, case in enumerate(cases):
            heading, text = case.split("\n", 1)
            source.write_text(text)
            tool.run("convert", source, "-o", model).check_returncode()
            figures = []
            for accelerator in ACCELERATORS:
                verdict, log = vela.compile_model(model, accelerator=accelerator)
                if not verdict.compiles:
                    sys.exit(f"Vela fails on {heading}\n{log}")
                figures.append(f"{accelerator}={verdict.cycles}")
            cases[index] = f"{heading.split(':')[0]}: {' '.join(figures)}\n{text}"
    RECORDED.write_text("## ".join([preface, *cases]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tool_option(parser)
    record(parser.parse_args().tool)


if __name__ == "__main__":
    main()
